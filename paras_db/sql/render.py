"""Render the Jinja templates in `sql/templates/` into the views and macros of an index.

Templates get the functions of `DefinitionCollector`, the constants in `_MODEL_CONSTANTS`, and the
variables of `IndexParameters`. Text from a user or a file must pass through the filter `literal` or
`identifier`. Jinja is imported on the first rendering, so querying a file does not load it.
"""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, fields
from functools import cache
from typing import TYPE_CHECKING, Any, Self
from uuid import UUID

from paras_db.model import customer_constants, filters, measures, recommendation_constants
from paras_db.model.index_features import IndexFeatures
from paras_db.model.ranges import RANGE_ITEM_PATTERN, RangeMetadata
from paras_db.model.scope import Scope
from paras_db.runtime.sql_quoting import quote_identifier, quote_literal
from paras_db.sql.definitions import Definition, DefinitionCollector

if TYPE_CHECKING:
    import jinja2

_PERIODS = ("hour", "weekday", "day", "week", "month", "quarter", "year")
_MODEL_CONSTANTS = {
    "INHERITED_FILTERS": filters.INHERITED_FILTERS,
    "ITEM_FILTERS": filters.ITEM_FILTERS,
    "MEASURE_BOUNDS": filters.MEASURE_BOUNDS,
    "RECOMMENDATION_FILTERS": filters.RECOMMENDATION_FILTERS,
    "RULE_FILTERS": filters.RULE_FILTERS,
    "SIDES": filters.SIDES,
    "SIZE_FILTERS": filters.SIZE_FILTERS,
    "STATISTICAL_TESTS": filters.STATISTICAL_TESTS,
    "MEASURES": measures.MEASURES,
    "MAIN_MEASURES": measures.MAIN_MEASURES,
    "OTHER_MEASURES": measures.OTHER_MEASURES,
    "NO_AMOUNTS_MESSAGE": measures.NO_AMOUNTS_MESSAGE,
    "CUSTOMERS": customer_constants,
    "RANGE_ITEM_PATTERN": RANGE_ITEM_PATTERN,
    "RECOMMENDING": recommendation_constants,
}


@dataclass(frozen=True, kw_only=True)
class IndexParameters:
    """The metadata that the templates depend on. The defaults describe an empty index."""

    basket_count: int = 0
    item_count: int = 0
    rule_count: int = 0
    region_count: int = 0
    cap_count: int = 0
    is_table: bool = False
    support_floor: float = 0.0
    confidence_floor: float = 0.0
    build_id: UUID = field(default=UUID(int=0))
    features: IndexFeatures = field(default_factory=IndexFeatures)
    scope: Scope = field(default_factory=Scope)
    ranges: RangeMetadata = field(default_factory=RangeMetadata)

    @classmethod
    def from_metadata(cls, metadata: Mapping[str, Any]) -> Self:
        """Parse a row of `_paras_store.metadata`.

        Templates insert the numbers and the id without quoting, so parsing them here keeps SQL
        that is stored in a file's metadata from being executed.

        Raises:
            ValueError: If a number or the id is malformed.
        """
        features = {feature.name: metadata[feature.name] for feature in fields(IndexFeatures)}
        return cls(
            basket_count=int(metadata["baskets"]),
            item_count=int(metadata["items"]),
            rule_count=int(metadata["rules"]),
            region_count=int(metadata["regions"]),
            cap_count=int(metadata["cap_count"]),
            is_table=metadata.get("layout") == "table",
            support_floor=float(metadata["min_support"]),
            confidence_floor=float(metadata["min_confidence"]),
            build_id=UUID(str(metadata["build_id"])),
            features=IndexFeatures(**features),
            scope=Scope(non_redundant=bool(metadata["non_redundant"]), targets=metadata["targets"]),
            ranges=RangeMetadata(
                range_columns=metadata["range_columns"],
                rejected_cuts=int(metadata["rejected_cuts"]),
            ),
        )

    def get_template_variables(self) -> dict[str, object]:
        """Return the fields, and the values that are derived from them."""
        periods = _PERIODS if self.features.has_dates else ()
        return {
            **vars(self),
            "basket_noun": self.features.choose_basket_noun(is_table=self.is_table),
            "measures": measures.list_available_measures(self.features),
            "predicts_from_ranges": bool(self.scope.targets and self.ranges.range_columns),
            "search_item_count": self.ranges.count_search_items(self.item_count),
            # The narrowest integer type in which the product of two counts cannot overflow.
            "product_type": "BIGINT" if self.basket_count**2 < 2**63 else "HUGEINT",
            # Whether a search term can match an item other than by its name.
            "has_item_aliases": bool(self.features.has_labels or self.features.categories),
            # The values that the parameter `per` accepts.
            "slice_names": [*self.features.segments, *periods],
        }


def render_index_definitions(parameters: IndexParameters) -> dict[str, Definition]:
    """Return the definitions of an index by name. Each refers only to those before it."""
    return _render_template("index", _MODEL_CONSTANTS | parameters.get_template_variables())


def render_item_matching_definitions() -> dict[str, Definition]:
    """Return `_paras_store.match_item_terms` and what it uses, which need no index."""
    return _render_template("item_matching", {})


def _render_template(name: str, variables: Mapping[str, object]) -> dict[str, Definition]:
    collector = DefinitionCollector()
    template = _get_environment().get_template(f"{name}.sql.jinja")
    template.render(variables, **collector.get_template_variables())
    return collector.definitions


@cache
def _get_environment() -> "jinja2.Environment":
    """Return the environment. Compiling the templates is slow, so their bytecode is cached."""
    import jinja2

    from paras_db.runtime.kernel_cache import find_cache_directory

    class OptionalBytecodeCache(jinja2.FileSystemBytecodeCache):
        """Ignores a cache directory that has become full, unwritable or missing."""

        def dump_bytecode(self, bucket: jinja2.bccache.Bucket) -> None:
            with suppress(OSError):
                super().dump_bytecode(bucket)

    cache_directory = find_cache_directory()
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("paras_db.sql"),
        bytecode_cache=OptionalBytecodeCache(str(cache_directory)) if cache_directory else None,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        auto_reload=False,
    )
    environment.filters.update(literal=quote_literal, identifier=quote_identifier)
    return environment
