"""Decode itemset ids to item names. Arrow's `take` is several times faster than a SQL join."""

from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from paras_db.model.filters import SIDES
from paras_db.sql.loader import load_statement
from paras_db.storage.duckdb_errors import make_damaged_file_error
from paras_db.storage.info import IndexInfo

_MIN_THREADED_ROWS = 50_000
_MAX_CHUNK_ROWS = 65_536
_MAX_CHUNK_BYTES = 1 << 30
"""One Arrow string array can hold at most 2 GB."""

TableFetcher = Callable[[str, Mapping[str, object]], pa.Table]
"""Runs a statement with its parameters."""


class NameDecoder:
    """Lookup arrays from itemset id to item ids, and from item id to name and label.

    Itemsets are loaded on demand. Ids rise as support falls, so a query needs a prefix of them.
    Ids are used as array indices, so a file with deleted rows raises IndexFileError.
    """

    def __init__(self, fetch_table: TableFetcher, info: IndexInfo, path: Path) -> None:
        self._fetch_table = fetch_table
        self._itemset_count = info.itemsets
        self._path = path
        # Ids start at 1, so element 0 of each array is a filler.
        self._item_ids_by_itemset = self._fetch_lookup_array("SELECT 0, []::INTEGER[]", {}, 0, 0)
        self._texts_by_suffix = {"": self._fetch_item_texts("items", info.items)}
        if info.has_labels:
            self._texts_by_suffix["_labels"] = self._fetch_item_texts("labels", info.items)

    def decode_names(self, rules: pa.Table, max_row_bytes: int) -> pa.Table:
        """Return `rules` with lists of names in both sides, and label columns if there are labels.

        `max_row_bytes` is an upper bound on the size of a decoded row.
        """
        max_itemset_id = max(pc.max(rules[side]).as_py() or 0 for side in SIDES)
        item_ids_by_itemset = self._load_itemsets(max_itemset_id)
        chunk_rows = max(1, min(_MAX_CHUNK_ROWS, _MAX_CHUNK_BYTES // max_row_bytes))
        outputs = [(side, suffix) for suffix in self._texts_by_suffix for side in SIDES]

        def decode_column(output: tuple[str, str]) -> pa.ChunkedArray:
            side, suffix = output
            itemset_ids, texts = rules[side].combine_chunks(), self._texts_by_suffix[suffix]
            chunks = []
            for start in range(0, len(itemset_ids), chunk_rows):
                item_ids = item_ids_by_itemset.take(itemset_ids[start : start + chunk_rows])
                chunks.append(
                    pa.ListArray.from_arrays(item_ids.offsets, texts.take(item_ids.values))
                )
            return pa.chunked_array(chunks, pa.list_(pa.string()))

        if len(rules) > _MIN_THREADED_ROWS:
            with ThreadPoolExecutor(len(SIDES)) as pool:
                decoded_columns = list(pool.map(decode_column, outputs))
        else:
            decoded_columns = [decode_column(output) for output in outputs]
        columns = dict(zip(rules.column_names, rules.columns, strict=True))
        for (side, suffix), column in zip(outputs, decoded_columns, strict=True):
            columns[side + suffix] = column
        return pa.Table.from_arrays(list(columns.values()), list(columns))

    def _fetch_item_texts(self, column: str, item_count: int) -> pa.Array:
        """Return the names or labels of the items, indexed by item id."""
        statement = (
            f"SELECT 0, '' UNION ALL (SELECT item_id, {column}[1] "
            f"FROM ({load_statement('single_item_names')}) ORDER BY item_id)"
        )
        return self._fetch_lookup_array(statement, {}, 0, item_count)

    def _load_itemsets(self, max_itemset_id: int) -> pa.Array:
        """Return the item ids by itemset id, loaded at least up to `max_itemset_id`."""
        loaded = self._item_ids_by_itemset  # Read once, because another thread may replace it.
        first_id = len(loaded)
        if max_itemset_id < first_id:
            return loaded
        # Doubling the loaded prefix keeps the total cost of concatenation linear.
        last_id = max(max_itemset_id, min(2 * first_id, self._itemset_count))
        parameters = {"first_id": first_id, "last_id": last_id}
        statement = load_statement("itemset_item_ids")
        new_itemsets = self._fetch_lookup_array(statement, parameters, first_id, last_id)
        loaded = pa.concat_arrays([loaded, new_itemsets])
        self._item_ids_by_itemset = loaded
        return loaded

    def _fetch_lookup_array(
        self, statement: str, parameters: Mapping[str, object], first_id: int, last_id: int
    ) -> pa.Array:
        """Return the second column of `statement`, whose first must be `first_id` to `last_id`."""
        table = self._fetch_table(statement, parameters)
        ids, values = (column.combine_chunks() for column in table.columns)
        id_steps = pc.unique(pc.pairwise_diff(ids).drop_null()).to_pylist()
        is_consecutive = id_steps in ([], [1])
        if len(ids) != last_id + 1 - first_id or ids[0].as_py() != first_id or not is_consecutive:
            raise make_damaged_file_error(self._path)
        return values
