"""A query for a list of rules, as a value that Python, the command line and the explorer share."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Self

from paras_db.model.filters import INHERITED_FILTERS, RULE_FILTERS, STATISTICAL_TESTS
from paras_db.model.thresholds import Setting
from paras_db.query.lazy_query import LazyQuery, MacroCall
from paras_db.query.options import RuleOptions, make_inapplicable_option_error, require_amounts
from paras_db.runtime.sql_quoting import SqlValue, format_macro_call
from paras_db.storage.info import IndexInfo
from paras_db.storage.session import Row, Session

RULE_QUERY_OPTIONS = (
    *("non_redundant", *RULE_FILTERS),
    *("owned", "via", "change", "sort", "ascending", "limit", "skip"),
)
_MAX_PAGE_ROWS = 1000


@dataclass(frozen=True)
class RuleQuery:
    """The rules at a setting, with every value resolved for one index.

    Attributes:
        setting: The minimum support and confidence.
        filters: The filters that are set, as the macros take them.
        owned: Keep only the rules that the setting's region owns. With "lenders", a region that
            owns none gives those of its direct lenders.
        since: An earlier setting. The result is then the rules gained and lost since that one.

    `RulesKeywords` and `DiffKeywords` describe the other attributes.
    """

    setting: Setting
    filters: Mapping[str, Any] = field(default_factory=dict)
    non_redundant: bool = False
    owned: bool | Literal["lenders"] = False
    via: str | None = None
    since: Setting | None = None
    change: str | None = None
    sort: str | None = None
    ascending: bool = False
    limit: int | None = None
    skip: int = 0

    @classmethod
    def create(
        cls, setting: Setting, options: RuleOptions, info: IndexInfo, since: Setting | None = None
    ) -> Self:
        """Resolve `options` for the index `info`."""
        if options.via and since:
            raise make_inapplicable_option_error("via")
        if options.change and not since:
            raise make_inapplicable_option_error("change")
        if options.sort == "revenue":
            require_amounts(info)
        return cls(
            setting,
            options.filters.resolve_values(info),
            non_redundant=options.filters.non_redundant,
            via=options.via,
            since=since,
            change=options.change,
            sort=options.sort,
            ascending=options.ascending,
            limit=options.limit,
            skip=options.skip,
        )

    def to_options(self) -> dict[str, Any]:
        """Return the options that differ from their defaults, by keyword."""
        values = vars(self) | dict(self.filters)
        defaults = vars(RuleQuery(self.setting))
        return {
            name: values[name]
            for name in RULE_QUERY_OPTIONS
            if values.get(name) != defaults.get(name)
        }

    def remove_paging(self) -> Self:
        """Return a query for all matching rules, in no particular order."""
        return replace(self, sort=None, ascending=False, limit=None, skip=0)

    def bind_session(self, session: Session) -> "LazyRuleQuery":
        """Return this query on the index `session`, ready to run."""
        return LazyRuleQuery(session, self.to_macro_call(), query=self)

    @property
    def is_expensive(self) -> bool:
        """Whether selecting the rules takes much longer than sorting or counting them."""
        compares_rules = self.non_redundant and self.filters.keys() - INHERITED_FILTERS
        return bool(compares_rules or self.filters.keys() & STATISTICAL_TESTS)

    def to_count_call(self) -> MacroCall:
        """Return a call whose one row has the number of this query's rows, as `rules`."""
        is_paged = self.limit is not None or self.skip
        call = (self if is_paged else self.remove_paging()).to_macro_call()
        if call.macro == "q1":
            return MacroCall("count_rules", call.arguments, call.options)
        return call.to_count_call()

    def to_macro_call(self) -> MacroCall:
        """Return the simplest call for this query, since `find_rules` takes longest to plan."""
        options = {
            "top" if name == "limit" else name: value for name, value in self.to_options().items()
        }
        if self.since:
            return MacroCall("diff", (*self.since, *self.setting), options, has_sides=True)
        if options == {"owned": True}:
            return MacroCall("q3", self.setting, has_sides=True)
        macro = "q1" if options.keys() <= {"non_redundant"} else "find_rules"
        return MacroCall(macro, self.setting, options, has_sides=True)


class _RuleCountCache(dict[str, int]):
    """The numbers of rules that one index has counted, by the SQL of the counting call."""


@dataclass(frozen=True, kw_only=True)
class LazyRuleQuery(LazyQuery):
    """A `RuleQuery` on an index. Its first rows and its row count do not need the whole result."""

    query: RuleQuery

    def iter_rows(self, first: int | None = None) -> Iterator[Row]:
        limits = [limit for limit in (first, self.query.limit) if limit is not None]
        if not limits or min(limits) > _MAX_PAGE_ROWS:
            return super().iter_rows(first)
        page_query = replace(self.query, limit=min(limits))
        if page_query.is_expensive:
            return iter(self._fetch_page_and_cache_count(page_query))
        return iter(page_query.bind_session(self.session).fetch_rows())

    def count_rows(self) -> int:
        cache, count_sql = self.session.get_cache(_RuleCountCache), self._format_count_sql()
        if count_sql not in cache:
            cache[count_sql] = self.session.fetch_rows(f"FROM {count_sql}")[0]["rules"]
        row_count = max(0, cache[count_sql] - self.query.skip)
        return row_count if self.query.limit is None else min(row_count, self.query.limit)

    def count_rows_if_cheap(self) -> int | None:
        return None if self.query.is_expensive else self.count_rows()

    def _format_count_sql(self) -> str:
        return self.query.remove_paging().to_count_call().to_sql()

    def _fetch_page_and_cache_count(self, query: RuleQuery) -> list[Row]:
        """Select the rules once for both the page and the count, which usually follows it."""
        all_rules = query.remove_paging().to_macro_call().to_sql(item_names=False)
        paging: list[SqlValue] = [query.sort, query.ascending, query.limit, query.skip]
        page = format_macro_call(
            "_paras_store.sort_and_paginate", ["unpaged_rules", 0, *paging, True], {}
        )
        rows = self.session.fetch_rows(
            f"WITH unpaged_rules AS MATERIALIZED (FROM {all_rules}) "
            f"SELECT *, (SELECT count(*) FROM unpaged_rules) AS total_count FROM {page}"
        )
        total_counts = [row.pop("total_count") for row in rows]
        if total_counts:
            self.session.get_cache(_RuleCountCache)[self._format_count_sql()] = total_counts[0]
        return rows
