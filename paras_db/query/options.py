"""The keyword arguments of queries, parsed into immutable values.

Each `from_keywords` reads the keys that its class owns and ignores the others, so one mapping can
be parsed into several values. `check_keyword_names` rejects the keys that nothing owns.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self

from paras_db.errors import UsageError
from paras_db.messages import Option
from paras_db.model.filters import RECOMMENDATION_FILTERS, RULE_FILTERS, SIDES
from paras_db.model.index_features import check_group_by
from paras_db.model.keywords import (
    AttributeKeywords,
    DiffKeywords,
    ReadKeywords,
    RulesKeywords,
    SelectionKeywords,
)
from paras_db.model.measures import MEASURES, NO_AMOUNTS_MESSAGE
from paras_db.model.ranges import split_intervals
from paras_db.model.thresholds import Threshold
from paras_db.query.option_values import (
    check_option_names,
    is_fraction_filter,
    is_set,
    parse_filter_values,
    parse_fraction_option,
    parse_integer_option,
    validate_choice,
)
from paras_db.query.reingest import build_missing_columns_hint
from paras_db.storage.info import IndexInfo
from paras_db.storage.session import Session, require_baskets

RECOMMENDATION_SORT_KEYS = ("score", "confidence_low", "confidence", "lift")
RECOMMENDATION_FILTER_NAMES = ("min_lift", "patterns", *RECOMMENDATION_FILTERS)
_ITEMSET_FILTERS = (
    *("closed", "maximal", "item", "item_any", "item_none", "patterns"),
    *("min_size", "max_size"),
)
_RULE_LIST_KEYWORDS = RulesKeywords.__annotations__ | DiffKeywords.__annotations__
_READ_KEYWORDS = ReadKeywords.__annotations__ | AttributeKeywords.__annotations__
_DEFAULT_RECOMMENDATION_LIMIT = 10
_MAX_REQUIRED_ITEMS = 50
"""The macros give each required item one bit of a 62-bit mask."""


def check_keyword_names(keywords: Mapping[str, object], keyword_type: type) -> None:
    """Raise UsageError for the first key of `keywords` that the TypedDict does not declare."""
    check_option_names(keywords, keyword_type.__annotations__)


def check_rule_keyword_names(keywords: Mapping[str, object], keyword_type: type) -> None:
    """Check the names as `check_keyword_names` does, for a query that is a variant of `rules`.

    A keyword of `rules` or `diff` that `keyword_type` lacks is an error only if it is set.
    """
    check_option_names(keywords, _RULE_LIST_KEYWORDS)
    for name, value in keywords.items():
        if name not in keyword_type.__annotations__ and is_set(value):
            raise make_inapplicable_option_error(name)


def make_inapplicable_option_error(name: str) -> UsageError:
    """Return the error for an option that other queries take, but this one does not."""
    return UsageError(
        "{name} does not apply to this query.",
        hint="Leave it out.",
        code="inapplicable_option",
        name=Option(name),
    )


def get_optional_threshold(
    axis: Literal["support", "confidence"],
    positional_value: Threshold | None,
    keywords: Mapping[str, Any],
) -> Threshold | None:
    """Return the threshold on `axis`, which is given by position or as the keyword `min_<axis>`."""
    keyword_value: Threshold | None = keywords.get(f"min_{axis}")
    if positional_value is not None and keyword_value is not None:
        raise UsageError(
            "Give the {axis} once, by position or as {name}.",
            code="duplicate_threshold",
            axis=axis,
            name=Option(f"min_{axis}"),
        )
    return keyword_value if positional_value is None else positional_value


def get_required_threshold(
    axis: Literal["support", "confidence"],
    positional_value: Threshold | None,
    keywords: Mapping[str, Any],
) -> Threshold:
    """Return the threshold as `get_optional_threshold` does, or raise UsageError if it is unset."""
    threshold = get_optional_threshold(axis, positional_value, keywords)
    if threshold is None:
        raise UsageError(
            "Give the {axis}, by position or as {name}.",
            code="missing_threshold",
            axis=axis,
            name=Option(f"min_{axis}"),
        )
    return threshold


def get_read_keywords(keywords: Mapping[str, Any]) -> dict[str, Any]:
    """Return the keywords that say how to read an input, without the None and empty ones."""
    return {
        name: value
        for name, value in keywords.items()
        if name in _READ_KEYWORDS
        and value is not None
        and not (isinstance(value, tuple | list) and not value)
    }


def require_amounts(info: IndexInfo) -> None:
    """Raise UsageError unless the index has the amounts that revenue is computed from."""
    if not info.has_amounts:
        raise UsageError(NO_AMOUNTS_MESSAGE, code="no_amounts")


@dataclass(frozen=True)
class BasketSelection:
    """The kept baskets that a query is about. It is false if it selects all of them unchanged.

    Attributes:
        where: A SQL predicate over the view `baskets`.
        level: A category that replaces each item.
        group_by: With "customer", the baskets of each customer that pass `where` become one.
    """

    where: str | None = None
    level: str | None = None
    group_by: Literal["customer"] | None = None

    def __bool__(self) -> bool:
        return self.where is not None or self.level is not None or self.group_by is not None

    def merge_keywords(self, keywords: Mapping[str, Any]) -> Self:
        """Return a copy in which each field that `keywords` set replaces its own."""
        changes = {name: keywords.get(name) for name in self.to_keywords()}
        return replace(self, **{name: new for name, new in changes.items() if new is not None})

    def to_keywords(self) -> SelectionKeywords:
        """Return the keyword arguments that select the same baskets."""
        return {"where": self.where, "level": self.level, "group_by": self.group_by}

    def validate(self, session: Session) -> None:
        """Raise UsageError if this selects baskets that the index does not keep."""
        check_group_by(self.group_by)
        if self.group_by is not None and not session.info.has_customers:
            raise UsageError(
                "{option.group_by} needs the customer of each basket, which {path} does not keep.",
                hint=build_missing_columns_hint(session, ["customer"]),
                code="customers_not_kept",
                path=session.path,
            )
        if self.where is not None:
            require_baskets(session, Option("where"))
        elif self.level is not None:
            require_baskets(session, Option("level"))


@dataclass(frozen=True)
class RuleFilters:
    """The filters of a query.

    Attributes:
        values: The filters that are set, by name. Item terms are sorted lists. Thresholds are
            unparsed, because "12/N" depends on the index that answers the query.
        non_redundant: Whether to leave out each rule that another rule in the result dominates.
    """

    values: Mapping[str, Any] = field(default_factory=dict)
    non_redundant: bool = False

    def __post_init__(self) -> None:
        item_count = sum(len(self.values.get(name, ())) for name in (*SIDES, "item"))
        if item_count > _MAX_REQUIRED_ITEMS:
            raise UsageError(
                "The item filters name {item_count} required items; the maximum is {maximum}.",
                hint="Use {option.item_any} to match any of them.",
                code="too_many_required_items",
                item_count=item_count,
                maximum=_MAX_REQUIRED_ITEMS,
            )

    @classmethod
    def from_keywords(
        cls, keywords: Mapping[str, Any], names: Collection[str] = RULE_FILTERS
    ) -> Self:
        """Parse `non_redundant`, and the filters among `names`."""
        return cls(parse_filter_values(keywords, names), bool(keywords.get("non_redundant")))

    @classmethod
    def from_itemset_keywords(cls, keywords: Mapping[str, Any]) -> Self:
        """Parse the filters of the macro `frequent_itemsets`."""
        return cls.from_keywords(keywords, _ITEMSET_FILTERS)

    def to_keywords(self) -> dict[str, Any]:
        """Return the keyword arguments that set the same filters."""
        return self._set_non_redundant(self.values)

    def resolve_values(self, info: IndexInfo) -> dict[str, Any]:
        """Return `values` for the index `info`, with each threshold as a number."""
        if self.values.keys() & {"min_revenue", "max_revenue"}:
            require_amounts(info)
        resolved = dict(self.values)
        for name in self.values.keys() & {*SIDES, "item"}:
            resolved[name] = split_intervals(self.values[name], info.range_columns)
        for name in filter(is_fraction_filter, self.values):
            resolved[name] = parse_fraction_option(self.values[name], name, info.baskets)
        return resolved

    def to_macro_options(self, info: IndexInfo) -> dict[str, Any]:
        """Return the named arguments of a macro of the index `info` that set these filters."""
        return self._set_non_redundant(self.resolve_values(info))

    def _set_non_redundant(self, values: Mapping[str, Any]) -> dict[str, Any]:
        return {"non_redundant": True, **values} if self.non_redundant else dict(values)


@dataclass(frozen=True)
class RuleOptions:
    """The options of a list of rules. `RulesKeywords` and `DiffKeywords` describe each."""

    filters: RuleFilters = field(default_factory=RuleFilters)
    via: str | None = None
    change: str | None = None
    sort: str | None = None
    ascending: bool = False
    limit: int | None = None
    skip: int = 0

    @classmethod
    def from_keywords(cls, keywords: Mapping[str, Any]) -> Self:
        """Parse the filters, the sort order and the paging."""
        return cls(
            RuleFilters.from_keywords(keywords),
            via=_parse_choice(keywords, "via", ("ranges", "neighbors")),
            change=_parse_choice(keywords, "change", ("gained", "lost")),
            sort=_parse_choice(keywords, "sort", tuple(MEASURES)),
            ascending=bool(keywords.get("ascending")),
            limit=_parse_row_count(keywords, "limit"),
            skip=_parse_row_count(keywords, "skip") or 0,
        )


@dataclass(frozen=True)
class RecommendationOptions:
    """The options of a recommendation. `RecommendKeywords` describes each."""

    min_support: Threshold | None = None
    min_confidence: Threshold | None = None
    sort: str | None = None
    fill_best_sellers: bool = False
    limit: int | None = _DEFAULT_RECOMMENDATION_LIMIT
    filters: RuleFilters = field(default_factory=RuleFilters)

    @classmethod
    def from_keywords(cls, keywords: Mapping[str, Any]) -> Self:
        """Parse the thresholds, the filters, `sort` and `limit`."""
        limit = keywords.get("limit", _DEFAULT_RECOMMENDATION_LIMIT)
        return cls(
            min_support=keywords.get("min_support"),
            min_confidence=keywords.get("min_confidence"),
            sort=_parse_choice(keywords, "sort", RECOMMENDATION_SORT_KEYS),
            fill_best_sellers=bool(keywords.get("fill_best_sellers")),
            limit=None if limit is None else parse_integer_option(limit, "limit", minimum=1),
            filters=RuleFilters.from_keywords(keywords, RECOMMENDATION_FILTER_NAMES),
        )


def _parse_choice(keywords: Mapping[str, Any], name: str, choices: tuple[str, ...]) -> str | None:
    value = keywords.get(name)
    return validate_choice(value, Option(name), choices) if is_set(value) else None


def _parse_row_count(keywords: Mapping[str, Any], name: str) -> int | None:
    value = keywords.get(name)
    return parse_integer_option(value, name, minimum=0) if is_set(value) else None
