"""Read the baskets of an index, and select those that pass a SQL predicate."""

import re
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, fields, replace
from functools import partial

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from paras_db.errors import DataError, UsageError
from paras_db.indexing.baskets.derivation import derive_baskets
from paras_db.indexing.baskets.order_rows import filter_rows, list_returned_items
from paras_db.indexing.baskets.store import (
    CATALOG_VALUE_SCHEMA,
    ROW_SCHEMA,
    VARIANT_SCHEMA,
    BasketRows,
    StoredBaskets,
    iter_relation_rows,
)
from paras_db.messages import Message, Option
from paras_db.model.index_features import IndexFeatures
from paras_db.readers.values.strings import to_numpy_mask
from paras_db.runtime.arrays import Bools, Int64s, to_numpy
from paras_db.runtime.formatting import format_count
from paras_db.runtime.resources import Resources
from paras_db.runtime.searching import find_sorted_indexes
from paras_db.runtime.sql_quoting import quote_literal
from paras_db.sql.loader import load_statement
from paras_db.storage.connection import IN_MEMORY
from paras_db.storage.duckdb_errors import trim_duckdb_message
from paras_db.storage.session import Session
from paras_db.storage.writer import fill_index_without_rules

_BASKETS_QUERY = "FROM _paras_store.list_public_baskets() AS baskets"
"""The columns of the view `baskets`, followed by " stored", which is the stored row."""
_CREDIT_NOTES_QUERY = "FROM _paras_store.list_public_credit_notes() AS baskets"
_MAX_EXAMPLE_VALUES = 5


@dataclass(frozen=True)
class FilteredBaskets:
    """The baskets that passed a predicate, and the sorted `basket_no` of the other orders."""

    baskets: StoredBaskets
    removed_baskets: Int64s
    removed_credit_notes: Int64s


def fetch_baskets(
    session: Session, rows: BasketRows, where: str | None = None, *, invert: bool = False
) -> StoredBaskets:
    """Copy the baskets of `session` that pass `where` to `rows`, without their lines.

    With `invert`, copy all other baskets instead. Raises DataError if no basket is selected.
    """
    with _open_selection(session, _BASKETS_QUERY, where) as baskets:
        if where is not None:
            is_true = duckdb.CoalesceOperator(
                _parse_predicate(where), duckdb.ConstantExpression(False)
            )
            baskets = baskets.filter(~is_true if invert else is_true)
        stored_rows = baskets.project('" stored".*')
        if where is not None and _can_have_subquery(where):
            stored_rows = stored_rows.order("basket_no")  # A subquery's join loses the order.
        rows.add_relation(stored_rows)
    if not rows.count:
        raise _make_empty_selection_error(session, where, invert)
    return _fetch_catalog(session, rows)


def fetch_item_tables(session: Session, rows: BasketRows) -> StoredBaskets:
    """Return the catalog, variants and catalog values of `session`, together with `rows`."""
    return replace(
        _fetch_catalog(session, rows),
        variants=session.fetch_table("FROM _paras_store.item_variants").cast(VARIANT_SCHEMA),
        catalog_values=session.fetch_table("FROM _paras_store.catalog_values").cast(
            CATALOG_VALUE_SCHEMA
        ),
    )


def fetch_orders(session: Session, rows: BasketRows, where: str | None) -> StoredBaskets:
    """Like `fetch_baskets`, with the lines. Without `where`, the credit notes are included."""
    baskets = fetch_item_tables(session, rows)
    rejected_numbers = np.zeros(0, np.int64)
    if where is None:
        credit_notes = session.fetch_table("FROM _paras_store.credit_notes").cast(ROW_SCHEMA)
        baskets = replace(baskets, credit_notes=credit_notes)
    else:
        rejected_numbers = np.union1d(*_find_rejected_orders(session, _BASKETS_QUERY, where))
    with session.open_relation("FROM _paras_store.baskets") as relation:
        for batch in iter_relation_rows(relation):
            rows.add_rows(filter_rows(batch, ~_has_number_in(batch, rejected_numbers)))
    if not rows.count:
        raise _make_empty_selection_error(session, where, invert=False)
    return baskets


def filter_baskets(
    baskets: StoredBaskets, where: str, resources: Resources, *, keep_unknown: bool = False
) -> FilteredBaskets:
    """Apply `where` to orders that are not in an index yet, in the same sandbox as an index's.

    A deletion sets `keep_unknown`: as in SQL's DELETE, a NULL predicate removes nothing. Otherwise
    a credit note with a NULL predicate stays only if a basket of its customer does.
    """
    notes = list(baskets.notes)
    if _can_read_items(where):
        baskets = derive_baskets(baskets)
    with closing(_create_predicate_session(baskets, where, resources)) as session:
        removed, unknown = _find_rejected_orders(session, _BASKETS_QUERY, where)
        if not keep_unknown:
            removed = np.union1d(removed, unknown)
        if len(removed) == baskets.rows.count:
            raise _make_empty_selection_error(session, where, invert=False)
        false_notes, unknown_notes = _find_rejected_orders(session, _CREDIT_NOTES_QUERY, where)

    credit_notes = baskets.credit_notes
    rows = baskets.rows.create_empty_copy()
    is_kept_note = ~_has_number_in(credit_notes, false_notes)
    lacks_customer = _has_number_in(credit_notes, unknown_notes) & (not keep_unknown)
    for batch in baskets.rows.iter_with_lines():
        batch = filter_rows(batch, ~_has_number_in(batch, removed))
        rows.add_rows(batch)
        if lacks_customer.any():
            is_known = pc.is_in(credit_notes["customer"], batch["customer"], skip_nulls=True)
            lacks_customer &= ~to_numpy_mask(is_known)
    is_kept_note &= ~lacks_customer

    notes.append(f"Left out {format_count(len(removed), 'basket')} where not {where}")
    if keep_unknown and len(unknown):
        notes.append(
            Message(
                "Kept {baskets} for which the predicate is unknown (NULL). To delete such baskets, "
                "use {strict_predicate}.",
                baskets=format_count(len(unknown), "basket"),
                strict_predicate=Option("where", "(PREDICATE) IS TRUE"),
            )
        )
    kept_notes = filter_rows(credit_notes, is_kept_note)
    return FilteredBaskets(
        replace(baskets, rows=rows, credit_notes=kept_notes, notes=notes),
        removed,
        to_numpy(credit_notes["basket_no"])[~is_kept_note],
    )


def join_predicates(predicates: Sequence[str]) -> str | None:
    """Return the conjunction of `predicates`, or None if there are none."""
    if len(predicates) < 2:
        return next(iter(predicates), None)
    # A line comment at the end of a predicate would hide the closing parenthesis.
    return " AND ".join(
        f"({predicate}\n)" if "--" in predicate else f"({predicate})" for predicate in predicates
    )


def _fetch_catalog(session: Session, rows: BasketRows) -> StoredBaskets:
    features = IndexFeatures(
        **{field.name: getattr(session.info, field.name) for field in fields(IndexFeatures)}
    )
    catalog = session.fetch_table("SELECT name, label, categories FROM _paras_store.catalog")
    return StoredBaskets(features=features, rows=rows, catalog=catalog)


def _create_predicate_session(baskets: StoredBaskets, where: str, resources: Resources) -> Session:
    """Return an index in memory with the columns of `baskets` that `where` may need."""
    omitted_columns = [] if _can_read_items(where) else ["item_nos", "amounts"]
    tables = {
        **baskets.get_tables(),
        "baskets": (rows.drop_columns(omitted_columns) for rows in baskets.rows),
        "credit_notes": [list_returned_items(baskets.credit_notes)],
    }
    fill = partial(
        fill_index_without_rules,
        features=baskets.features,
        basket_count=baskets.rows.count,
        basket_tables=tables,
        threads=resources.threads,
    )
    return Session(IN_MEMORY, resources.memory_bytes, fill)


@contextmanager
def _open_selection(
    session: Session, query: str, where: str | None
) -> Iterator[duckdb.DuckDBPyRelation]:
    """Yield `query` as a relation, and translate the errors of applying `where` to it."""
    if where is not None:
        session.install_macros(f"FROM baskets {where}")
    with (
        session.open_relation(query) as relation,
        _translate_predicate_errors(where, relation.columns[:-1]),
    ):
        yield relation


def _find_rejected_orders(session: Session, query: str, where: str) -> tuple[Int64s, Int64s]:
    """Return the sorted `basket_no` of the rows of `query` where `where` is false, and is NULL."""
    with _open_selection(session, query, where) as relation:
        # Unlike a cast, NOT accepts the same types as a filter.
        is_false = (~_parse_predicate(where)).alias("is_false")
        number = duckdb.SQLExpression('" stored".basket_no').alias("basket_no")
        rejected = relation.project(number, is_false).filter("is_false IS NOT FALSE")
        rows = rejected.order("basket_no").to_arrow_table()
    numbers, is_unknown = to_numpy(rows["basket_no"]), to_numpy_mask(rows["is_false"].is_null())
    return numbers[~is_unknown], numbers[is_unknown]


def _has_number_in(rows: pa.Table, sorted_numbers: Int64s) -> Bools:
    return find_sorted_indexes(sorted_numbers, to_numpy(rows["basket_no"])) >= 0


def _make_empty_selection_error(session: Session, where: str | None, invert: bool) -> DataError:
    return DataError(
        "{quantifier} basket passes the predicate {where!r}.",
        hint="{available_values}",
        code="empty_selection",
        quantifier="Every" if invert else "No",
        where=where,
        available_values=_describe_available_values(session),
    )


def _can_read_items(where: str) -> bool:
    """Return false only if `where` cannot depend on a basket's items or amount."""
    pattern = r"(?i)\b(items|amount|baskets|stored|columns|from|select)\b|[*#]"
    return not isinstance(where, str) or bool(re.search(pattern, where))


def _parse_predicate(where: str) -> duckdb.Expression:
    """Parse `where` as a single expression, so that it cannot contain another statement."""
    if not isinstance(where, str) or not where.strip():
        raise UsageError(
            "{option.where} takes a SQL predicate, such as \"date >= '2024-01-01'\".",
            code="empty_predicate",
        )
    return duckdb.SQLExpression(where)


def _can_have_subquery(where: str) -> bool:
    return bool(re.search(r"(?i)\b(from|select|in)\b", where))


@contextmanager
def _translate_predicate_errors(where: str | None, column_names: list[str]) -> Iterator[None]:
    """Convert DuckDB's errors about `where` to a UsageError that lists `column_names`."""
    try:
        yield
    except (duckdb.Error, OSError) as error:
        match = re.match(
            r"(Parser|Binder|Catalog|Conversion|Invalid Input) Error: (.*)",
            trim_duckdb_message(str(error)),
        )
        if where is None or not match:
            raise
        raise UsageError(
            "Cannot use the predicate {where!r}: {reason}.",
            hint="Baskets have the columns {columns}; text and dates go in single quotes.",
            code="invalid_predicate",
            where=where,
            reason=re.split(r" Candidate | Did you mean", match[2])[0].rstrip(".!"),
            columns=", ".join(column_names),
        ) from None


def _describe_available_values(session: Session) -> str:
    """Return sentences with the date range and the most frequent values of each segment."""
    sentences = []
    if session.info.has_dates:
        (row,) = session.fetch_rows(
            "SELECT min(date)::DATE AS earliest, max(date)::DATE AS latest FROM baskets"
        )
        sentences.append(f"Dates run from {row['earliest']} to {row['latest']}.")
    for position, name in enumerate(session.info.segments, start=1):
        rows = session.fetch_rows(
            load_statement("list_frequent_segment_values"),
            {"position": position, "max_values": _MAX_EXAMPLE_VALUES},
        )
        values = ", ".join(quote_literal(row["value"]) for row in rows)
        sentences.append(f"{name} has values such as {values}.")
    return " ".join(sentences) or "Look at the view `baskets`, and change it."
