"""Naive sequences and repurchases, over a table with the columns `customer`, `date` and `item`."""

import math
from collections import Counter, defaultdict
from itertools import permutations
from statistics import median


def list_purchase_dates(lines):
    """Return the sorted distinct dates of each item, by customer."""
    histories = defaultdict(lambda: defaultdict(set))
    for line in lines.to_pylist():
        if line["customer"] is not None and line["date"] is not None:
            histories[line["customer"]][line["item"]].add(line["date"])
    return [
        {item: sorted(dates) for item, dates in history.items()} for history in histories.values()
    ]


def list_first_dates(lines):
    """Return the first date of each item, by customer."""
    return [
        {item: dates[0] for item, dates in history.items()}
        for history in list_purchase_dates(lines)
    ]


def count_sequences(lines, within_days):
    """Return (customer_count, antecedent_count, reverse_count, median_days) by pair of items."""
    customers = list_first_dates(lines)
    counts = {}
    for a, b in permutations(set(lines["item"].to_pylist()), 2):
        delays = [
            (first[b] - first[a]).days if b in first else math.inf
            for first in customers
            if a in first
        ]
        if window_delays := [delay for delay in delays if 0 < delay <= within_days]:
            counts[a, b] = (
                len(window_delays),
                sum(delay > 0 for delay in delays),
                sum(0 < -delay <= within_days for delay in delays),
                median(window_delays),
            )
    return counts


def compute_expected_counts(lines, within_days, pairs):
    """Return the expected count of each of `pairs`, for data in which every item is major."""
    customers = list_first_dates(lines)
    visits = [(number, day) for number, first in enumerate(customers) for day in {*first.values()}]
    periods = _assign_periods(Counter(day for _, day in visits))
    items = {item for first in customers for item in first}
    new_items = {(c, day): {b for b in customers[c] if customers[c][b] == day} for c, day in visits}
    missing_items = {
        (c, day): {b for b in items if b not in customers[c] or customers[c][b] > day}
        for c, day in visits
    }

    def estimate_hazards(exposures):
        buyer_exposures, other_exposures = defaultdict(list), Counter()
        for (c, day), exposure in exposures.items():
            for b in new_items[c, day]:
                buyer_exposures[b, periods[day]].append(exposure)
            for b in missing_items[c, day]:
                other_exposures[b, periods[day]] += exposure
        hazards = Counter()
        for key, values in buyer_exposures.items():
            odds = sum(values) / max(other_exposures[key], sum(values) * 1e-6)
            hazards[key] = len(values) / sum(values) * math.log(1 + odds)
        return hazards

    exposures = {visit: len(new_items[visit]) for visit in visits}
    for _ in range(2):
        hazards = estimate_hazards(exposures)
        for c, day in visits:
            total_hazard = sum(hazards[b, periods[day]] for b in missing_items[c, day])
            total_hazard += sum(hazards[b, periods[day]] for b in new_items[c, day]) / 2
            exposures[c, day] = len(new_items[c, day]) / total_hazard
    hazards = estimate_hazards(exposures)

    expected_counts = dict.fromkeys(pairs, 0)
    for a, b in pairs:
        for c, first in enumerate(customers):
            if a in first and b in missing_items[c, first[a]]:
                days = {day for day in first.values() if 0 < (day - first[a]).days <= within_days}
                total_hazard = sum(exposures[c, day] * hazards[b, periods[day]] for day in days)
                expected_counts[a, b] += 1 - math.exp(-total_hazard)
    return expected_counts


def count_repurchases(lines, within_days):
    """Return (customer_count, repurchase_rate, median_days) by item."""
    last_date = max(filter(None, lines["date"].to_pylist()))
    histories = list_purchase_dates(lines)
    counts = {}
    for item in {item for history in histories for item in history}:
        purchases = [history[item] for history in histories if item in history]
        observed = [dates for dates in purchases if (last_date - dates[0]).days >= within_days]
        intervals = [(dates[1] - dates[0]).days for dates in observed if len(dates) > 1]
        intervals = [days for days in intervals if days <= within_days]
        counts[item] = (
            len(purchases),
            len(intervals) / len(observed) if observed else None,
            median(intervals) if intervals else None,
        )
    return counts


def _assign_periods(visit_counts):
    """Return a period for each day: its month, and the hundreds of earlier visits in that month."""
    periods, earlier_counts = {}, Counter()
    for day in sorted(visit_counts):
        month = day.year, day.month
        periods[day] = month, earlier_counts[month] // 100
        earlier_counts[month] += visit_counts[day]
    return periods
