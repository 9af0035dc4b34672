"""The findings that are stronger or weaker in the latest baskets than in the earlier ones."""

from dataclasses import dataclass
from datetime import date, timedelta

from paras_db.query.builder import QueryBuilder
from paras_db.query.item_pairs import RuleSelection
from paras_db.query.labels import qualify_labels
from paras_db.storage.session import Row

_MAX_RECENT_DAYS = 90
_MIN_PERIOD_BASKETS = 30


@dataclass(frozen=True)
class RecentChanges:
    """Rows of `compare`, the clearest first. Slice a has the baskets from `start_date` on."""

    start_date: date
    stronger: list[Row]
    weaker: list[Row]


def find_recent_changes(selection: RuleSelection, summary: Row) -> RecentChanges | None:
    """Compare the last 90 days, or the later half of a shorter history, with the days before.

    `summary` is the result of `fetch_basket_summary` for the index of `selection`. Returns None
    without dates, or if either period has too few baskets to compare.
    """
    session = selection.session
    if summary["first_date"] is None:
        return None
    first_date, last_date = summary["first_date"].date(), summary["last_date"].date()
    recent_days = min(_MAX_RECENT_DAYS, ((last_date - first_date).days + 1) // 2)
    start_date = last_date - timedelta(recent_days - 1)
    is_recent, is_earlier = f"date >= DATE '{start_date}'", f"date < DATE '{start_date}'"
    (counts,) = session.fetch_rows(
        f"SELECT count_if({is_recent}) AS recent, count_if({is_earlier}) AS earlier FROM baskets"
    )
    if min(counts.values()) < _MIN_PERIOD_BASKETS:
        return None
    comparison = QueryBuilder(session).compare(
        where=is_recent, versus=is_earlier, **selection.query.to_options()
    )
    rows = list(qualify_labels(session, comparison.fetch_table().to_pylist()))
    return RecentChanges(
        start_date,
        stronger=[row for row in rows if row["change"] == "stronger"],
        weaker=[row for row in rows if row["change"] == "weaker"],
    )
