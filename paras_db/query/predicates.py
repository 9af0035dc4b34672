"""Build `where` predicates from segment values and dates, for front ends that accept no SQL."""

from collections.abc import Mapping
from datetime import date

from paras_db.query.segments import get_segment_position
from paras_db.runtime.sql_quoting import quote_identifier, quote_literal
from paras_db.sql.loader import load_statement
from paras_db.storage.session import Session


def build_slice_predicate(
    segment_values: Mapping[str, str], first_date: date | None, last_date: date | None
) -> str | None:
    """Return a predicate for these segment values and inclusive dates, or None if none is set."""
    conditions = [
        f"{quote_identifier(segment)} = {quote_literal(value)}"
        for segment, value in segment_values.items()
    ]
    if first_date:
        conditions.append(f"date::DATE >= '{first_date}'")
    if last_date:
        conditions.append(f"date::DATE <= '{last_date}'")
    return " AND ".join(conditions) or None


def fetch_frequent_values(session: Session, segment: str, limit: int) -> list[str]:
    """Return up to `limit` values of `segment`, the most frequent first."""
    rows = session.fetch_rows(
        load_statement("frequent_segment_values"),
        {"segment_position": get_segment_position(session, segment), "limit": limit},
    )
    return [row["value"] for row in rows]
