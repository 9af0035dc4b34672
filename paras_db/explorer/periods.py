"""The periods of a trend on a time axis."""

from datetime import date, timedelta

_DAYS_BY_PERIOD = {"day": 1, "week": 7, "month": 31, "quarter": 92, "year": 366}
"""The greatest length of each period."""
_MAX_PERIOD_COUNT = 40


def choose_axis_period(first_date: date, last_date: date) -> str:
    """Return the shortest period of which about `_MAX_PERIOD_COUNT` span both dates.

    Periods without baskets count too, because a time axis gives them the same width.
    """
    day_count = (last_date - first_date).days + 1
    for period, length in _DAYS_BY_PERIOD.items():
        if day_count <= length * _MAX_PERIOD_COUNT:
            return period
    return "year"


def parse_period(label: str, period: str) -> tuple[date, date]:
    """Return the first day of the period that `rule_by` calls `label`, and that of the next."""
    if period in ("day", "week"):
        start = date.fromisoformat(label)
        return start, start + timedelta(_DAYS_BY_PERIOD[period])
    year, _, part = label.partition("-")
    month = 3 * int(part.removeprefix("Q")) - 2 if period == "quarter" else int(part or 1)
    start = date(int(year), month, 1)
    return start, (start + timedelta(_DAYS_BY_PERIOD[period])).replace(day=1)
