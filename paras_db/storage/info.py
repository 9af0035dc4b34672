"""The metadata of an index."""

from dataclasses import dataclass, fields
from datetime import datetime
from pathlib import Path
from typing import Any, Self, get_origin

from paras_db.model.index_features import IndexFeatures
from paras_db.model.ranges import RangeMetadata
from paras_db.model.scope import Scope
from paras_db.storage.duckdb_errors import make_damaged_file_error


@dataclass(frozen=True)
class IndexInfo(IndexFeatures, Scope, RangeMetadata):
    """The row of the `info` view."""

    baskets: int
    items: int
    itemsets: int
    rules: int
    regions: int
    min_support: float
    min_confidence: float
    max_length: int | None
    cap_reached: bool
    layout: str
    sources: list[str]
    input_options: list[str]
    sparse_columns: list[str]
    is_stratified: bool
    format_version: int
    paras_db_version: str
    created_at: datetime

    @property
    def predicts_from_ranges(self) -> bool:
        """Whether there are targets and range items. Most other rules among those are trivial."""
        return bool(self.targets and self.range_columns)

    @property
    def basket_noun(self) -> str:
        """What messages call one of the baskets: "basket", "row" or "customer"."""
        return self.choose_basket_noun(is_table=self.layout == "table")

    @classmethod
    def from_rows(cls, rows: list[dict[str, Any]], path: Path) -> Self:
        """Parse the rows of the `info` view of the untrusted file at `path`.

        Raise IndexFileError unless there is one row, with every field in its declared type.
        """
        if len(rows) != 1:
            raise make_damaged_file_error(path)
        (row,) = rows
        for field in fields(cls):
            expected_type: Any = list if get_origin(field.type) is list else field.type
            if field.name not in row or not isinstance(row[field.name], expected_type):
                raise make_damaged_file_error(path)
        return cls(**{field.name: row[field.name] for field in fields(cls)})
