"""Resolve search terms to item names."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from paras_db.errors import UsageError
from paras_db.sql.loader import load_statement
from paras_db.storage.session import Session


def resolve_item_terms(
    session: Session, terms: Sequence[str], patterns: bool = False
) -> dict[str, list[str]]:
    """Return the sorted names of the items that each term matches by name, label or category."""
    names_by_term: dict[str, list[str]] = {term: [] for term in terms}
    if terms:
        parameters = {"terms": list(terms), "patterns": patterns}
        for row in session.fetch_rows(load_statement("resolve_item_terms"), parameters):
            names_by_term[row["term"]].append(row["name"])
    return names_by_term


def describe_unknown_items(session: Session, terms: Sequence[str]) -> list[str]:
    """Return a message with near matches for each of `terms` that matches no item."""
    names_by_term = resolve_item_terms(session, terms)
    return [
        _describe_unknown_item(session, term) for term, names in names_by_term.items() if not names
    ]


def make_unknown_item_error(session: Session, term: str) -> UsageError:
    """Return the error, with near matches, for a `term` that matches no item."""
    description = _describe_unknown_item(session, term)
    return UsageError("{description}", code="unknown_item", description=description, term=term)


def resolve_unique_items(session: Session, terms: Sequence[str]) -> list[str]:
    """Return the sorted item names for `terms`. Raise UsageError unless each matches one item."""
    names_by_term = resolve_item_terms(session, terms)
    for term, names in names_by_term.items():
        if not names:
            raise make_unknown_item_error(session, term)
        if len(names) > 1:
            (row,) = session.fetch_rows(
                load_statement("describe_ambiguous_term"), {"term": term, "names": names}
            )
            raise UsageError(
                "{description}",
                code="ambiguous_item",
                description=row["message"],
                term=term,
                names=names,
            )
    return sorted({names[0] for names in names_by_term.values()})


def build_search_filters(session: Session, searches: Mapping[str, Sequence[str]]) -> dict[str, Any]:
    """Return the item filters for `searches`, which has the terms of each filter by its name.

    A term that matches an item exactly selects that item. Any other is a substring, or a pattern
    if it contains `*`.
    """
    all_terms = {term for terms in searches.values() for term in terms}
    names_by_term = resolve_item_terms(session, list(all_terms))
    if all(names_by_term.values()):
        return dict(searches)
    filters = {
        filter_name: [_build_pattern(term, is_exact=bool(names_by_term[term])) for term in terms]
        for filter_name, terms in searches.items()
    }
    return {**filters, "patterns": True}


def _describe_unknown_item(session: Session, term: str) -> str:
    (row,) = session.fetch_rows(
        "SELECT _paras_store.describe_unknown_item($term) AS message", {"term": term}
    )
    return str(row["message"])


def _build_pattern(term: str, *, is_exact: bool) -> str:
    """Return an item pattern for `term`, in which only `*` is a wildcard, unless `is_exact`."""
    if is_exact:
        return f'"{term}"'
    escaped = re.sub(r'["?\[\\]', r"\\\g<0>", term)
    return escaped if "*" in term else f"*{escaped}*"
