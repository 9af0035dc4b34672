"""Sequences and repurchases: the queries about each customer's purchases over time."""

from collections.abc import Mapping
from typing import Any

from paras_db.errors import UsageError
from paras_db.model.filters import ITEM_FILTERS
from paras_db.model.keywords import ItemFilterKeywords, ItemTerms, SelectionKeywords
from paras_db.model.thresholds import Threshold
from paras_db.query.index_resolver import IndexResolver, resolve_index_with_baskets
from paras_db.query.lazy_query import LazyQuery, MacroCall
from paras_db.query.option_values import parse_fraction_option, parse_integer_option
from paras_db.query.options import (
    BasketSelection,
    RuleFilters,
    check_keyword_names,
    make_inapplicable_option_error,
)
from paras_db.query.reingest import build_missing_columns_hint
from paras_db.runtime.sql_quoting import SqlValue
from paras_db.storage.session import Session


class SequenceKeywords(SelectionKeywords, ItemFilterKeywords, total=False):
    """The keywords of `Index.find_sequences`.

    Attributes:
        within_days: The maximum number of days from the antecedent to the consequent. Default 30.
        min_customers: The inclusive lower bound on `customer_count`. Default 3.
        alpha: The significance level of the tests, before correction. Default 0.05.
        all_pairs: Also return the pairs that fail the tests.
        limit: The maximum number of sequences.
    """

    within_days: int | None
    min_customers: int | None
    alpha: Threshold | None
    all_pairs: bool | None
    limit: int | None


class RepurchaseKeywords(SelectionKeywords, total=False):
    """The keywords of `Index.find_repurchases`.

    Attributes:
        within_days: The maximum number of days from the first purchase to the next. Default 90.
        item, item_any: Return only these items. A row has one item, so the two are equivalent.
        item_none: Leave out these items.
        patterns: Read each item as a pattern with `*`, `?` and `[abc]`.
        limit: The maximum number of items.
    """

    within_days: int | None
    item: ItemTerms | None
    item_any: ItemTerms | None
    item_none: ItemTerms | None
    patterns: bool | None
    limit: int | None


def query_sequences(
    resolver: IndexResolver, selection: BasketSelection, keywords: Mapping[str, Any]
) -> LazyQuery:
    """Return the call of `find_sequences` for `SequenceKeywords`."""
    check_keyword_names(keywords, SequenceKeywords)
    options = _parse_shared_options(keywords)
    if keywords.get("alpha") is not None:
        options["alpha"] = parse_fraction_option(keywords["alpha"], "alpha")
    if keywords.get("all_pairs"):
        options["all_pairs"] = True
    session = _resolve_index(resolver, selection, "sequences")
    return LazyQuery(session, MacroCall("find_sequences", [], options))


def query_repurchases(
    resolver: IndexResolver, selection: BasketSelection, keywords: Mapping[str, Any]
) -> LazyQuery:
    """Return the call of `find_repurchases` for `RepurchaseKeywords`."""
    check_keyword_names(keywords, RepurchaseKeywords)
    options = _parse_shared_options(keywords)
    session = _resolve_index(resolver, selection, "repurchases")
    return LazyQuery(session, MacroCall("find_repurchases", [], options))


def _parse_shared_options(keywords: Mapping[str, Any]) -> dict[str, SqlValue]:
    """Return the item filters and the integers that `keywords` set, as arguments of a macro."""
    filters = RuleFilters.from_keywords(keywords, (*ITEM_FILTERS, "patterns"))
    options: dict[str, SqlValue] = dict(filters.values)
    for name in ("within_days", "min_customers"):
        if keywords.get(name) is not None:
            options[name] = parse_integer_option(keywords[name], name, minimum=1)
    if keywords.get("limit") is not None:
        options["top"] = parse_integer_option(keywords["limit"], "limit", minimum=0)
    return options


def _resolve_index(resolver: IndexResolver, selection: BasketSelection, subject: str) -> Session:
    """Return an index of the selected baskets. `subject` names the query in errors."""
    if selection.group_by is not None:
        raise make_inapplicable_option_error("group_by")
    _require_customers_and_dates(resolver.session, subject)
    session = resolve_index_with_baskets(resolver.session, selection, subject)
    resolver.report_temporary_index(session)
    return session


def _require_customers_and_dates(session: Session, subject: str) -> None:
    """Raise UsageError, with an ingest command, unless the kept baskets have both columns."""
    is_kept = {"customer": session.info.has_customers, "date": session.info.has_dates}
    missing_names = [name for name in is_kept if not is_kept[name]]
    if missing_names:
        raise UsageError(
            "Finding {subject} needs the customer and the date of each basket, and {path} has no "
            "{missing_columns}.",
            hint=build_missing_columns_hint(session, missing_names),
            code="customers_or_dates_not_kept",
            subject=subject,
            path=session.path,
            missing_columns=" and no ".join(f"{name}s" for name in missing_names),
        )
