"""Recommendations for one basket, for many baskets, and for every item.

Ranking in memory imports Arrow and Numba, so this module imports it on first use.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, Self

from paras_db.query.coverage import parse_covered_thresholds
from paras_db.query.item_search import describe_unknown_items
from paras_db.query.lazy_query import Conversion, LazyQuery, MacroCall, wrap_table
from paras_db.query.options import RecommendationOptions
from paras_db.runtime.sql_quoting import SqlValue
from paras_db.storage.session import Session

if TYPE_CHECKING:
    import pyarrow as pa

    from paras_db.query.basket_ranker import BasketRanker
    from paras_db.query.recommender import Recommender

_MAX_TABLE_ROWS = 120_000
_MAX_CACHED_TERMS = 10_000
_MAX_RECENT_OPTIONS = 4
_MAX_MACRO_BASKET_SIZE = 30
"""A larger basket is always ranked in memory, because SQL may have to count its pairs."""


@dataclass(frozen=True, kw_only=True)
class _ComputedQuery(LazyQuery):
    """A macro call whose table `compute_table` returns.

    Rows still come from the macro, which is faster than loading all rules for a single command.
    """

    compute_table: Callable[[], "pa.Table"]

    def fetch_table(self) -> "pa.Table":
        return self.compute_table()


class _EveryItemQuery(_ComputedQuery):
    """A call of `bought_together`, whose batches are also computed in memory."""

    def iter_batches(self, convert: Conversion | None = None) -> Iterator["pa.Table"]:
        return wrap_table(self.session, self.compute_table()).iter_batches(convert)


@dataclass(frozen=True)
class RecommendationQueries:
    """Builds the recommendation queries of one index.

    Attributes:
        session: An index of all rules.
        macro_options: The named arguments that all recommendation macros share.
    """

    session: Session
    macro_options: Mapping[str, Any]

    @classmethod
    def create(cls, session: Session, options: RecommendationOptions) -> Self:
        """Resolve `options` for the index `session`."""
        support = confidence = None
        if options.min_support is not None or options.min_confidence is not None:
            support, confidence = parse_covered_thresholds(
                session, options.min_support, options.min_confidence
            )
        ranking: dict[str, SqlValue] = {"s": support, "c": confidence, "top": options.limit}
        if options.sort is not None:
            ranking["sort"] = options.sort
        if options.fill_best_sellers:
            ranking["fill_best_sellers"] = True
        return cls(session, ranking | options.filters.to_macro_options(session.info))

    @property
    def limit(self) -> int | None:
        """The maximum number of items for each basket."""
        limit: int | None = self.macro_options["top"]
        return limit

    def get_ranker(self, *, single_items: bool = False) -> "BasketRanker":
        """Return the ranker for these options. With `single_items`, each basket is one item."""
        from paras_db.query.basket_ranker import get_ranker

        return get_ranker(self.session, self.macro_options, single_items=single_items)

    def build_recommender(self) -> "Recommender":
        """Return a recommender that needs no index."""
        return self.get_ranker().build_recommender(self.limit)

    def query_basket(self, terms: list[str]) -> LazyQuery:
        """Return the recommendations for one basket."""
        call = MacroCall("recommend", [terms], self.macro_options)
        compute_table = partial(self._fetch_basket_table, call, terms)
        return _ComputedQuery(self.session, call, compute_table=compute_table)

    def query_every_item(self) -> LazyQuery:
        """Return the recommendations for each item on its own."""
        call = MacroCall("bought_together", [], self.macro_options)
        return _EveryItemQuery(self.session, call, compute_table=self._rank_every_item)

    def query_named_table(self, table_name: str) -> LazyQuery:
        """Return the recommendations for a database table with `basket_id` and `items`."""
        return LazyQuery(self.session, MacroCall("recommend_for", [table_name], self.macro_options))

    def query_baskets(self, batches: Iterable[tuple["pa.Array", "pa.Array"]]) -> LazyQuery:
        """Return the recommendations for batches of basket ids and lists of names or labels."""
        tables = ({"result_table": table} for table in self._rank_batches(batches))
        return LazyQuery(self.session, "FROM result_table", input_tables=tables)

    def _fetch_basket_table(self, call: MacroCall, terms: list[str]) -> "pa.Table":
        """Rank in memory, except on the first use of these options on a file.

        Loading the rules takes as long as several calls of the macro, and imports Numba.
        """
        cache = self.session.get_cache(_BasketQueryCache)
        if self.macro_options not in cache.recent_options:
            older_options = cache.recent_options[: _MAX_RECENT_OPTIONS - 1]
            cache.recent_options = (self.macro_options, *older_options)
            if not self.session.in_memory and len(terms) <= _MAX_MACRO_BASKET_SIZE:
                return LazyQuery(self.session, call).fetch_table()
        return self._rank_basket(terms)

    def _rank_basket(self, terms: list[str]) -> "pa.Table":
        import numpy as np

        ranker = self.get_ranker()
        item_ids = ranker.items.resolve_basket_terms(terms)
        ranked = ranker.rank_baskets(np.array([0, len(item_ids)]), item_ids, self.limit)
        return ranker.formatter.build_table(ranked)

    def _rank_every_item(self) -> "pa.Table":
        import numpy as np

        from paras_db.runtime.arrays import to_arrow

        ranker = self.get_ranker(single_items=True)
        item_ids = ranker.items.list_ids_by_name()
        columns = {"for_item": ranker.items.names.take(to_arrow(item_ids))}
        if self.session.info.has_labels:
            columns["for_label"] = ranker.items.labels.take(to_arrow(item_ids))
        ranked = ranker.rank_baskets(np.arange(len(item_ids) + 1), item_ids, self.limit)
        return ranker.formatter.build_table(ranked, **columns)

    def _rank_batches(
        self, batches: Iterable[tuple["pa.Array", "pa.Array"]]
    ) -> Iterator["pa.Table"]:
        """Yield the results in tables of a bounded size, and at least one for each batch."""
        ranker = self.get_ranker()
        baskets_per_table = max(1, _MAX_TABLE_ROWS // (self.limit or len(ranker.items)))
        for ids, item_lists in batches:
            offsets, item_ids = ranker.items.encode_baskets(item_lists)
            for start in range(0, max(len(ids), 1), baskets_per_table):
                end = start + baskets_per_table
                ranked = ranker.rank_baskets(offsets[start : end + 1], item_ids, self.limit)
                yield ranker.formatter.build_table(ranked, basket_id=ids[start:end])


class _BasketQueryCache:
    """What repeated queries for one basket on one index have in common."""

    def __init__(self) -> None:
        self.recent_options: tuple[Mapping[str, Any], ...] = ()
        self.known_terms: set[str] | None = None
        self.message_by_unknown_term: dict[str, str] = {}


def describe_unknown_terms(session: Session, terms: list[str]) -> list[str]:
    """Like `describe_unknown_items`, with no SQL for a known term or a repeated one."""
    cache = session.get_cache(_BasketQueryCache)
    if cache.known_terms is None:
        words = session.fetch_table("SELECT DISTINCT word FROM _paras_store.list_item_words()")
        cache.known_terms = set(words["word"].to_pylist())
    messages = []
    for term in terms:
        if term in cache.known_terms:
            continue
        message = cache.message_by_unknown_term.get(term)
        if message is None:
            if len(cache.message_by_unknown_term) >= _MAX_CACHED_TERMS:
                cache.message_by_unknown_term.clear()
            (message,) = describe_unknown_items(session, [term])
            cache.message_by_unknown_term[term] = message
        messages.append(message)
    return messages
