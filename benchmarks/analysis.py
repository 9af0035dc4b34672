"""Filters, other axes, suggestions and the explorer on the standard index. These have no peer."""

from benchmarks import explorer
from benchmarks.harness import Row, make_slowdown_row
from benchmarks.queries import get_standard_index

SETTING = (0.0001, 0.6)
QUERIES = {
    "Rules with two given antecedent items": lambda index: index.rules(
        *SETTING, antecedent=["368", "829"]
    ),
    "Top 20 with an item on either side": lambda index: index.rules(*SETTING, item="368", limit=20),
    "Top 20 with a pattern": lambda index: index.rules(
        *SETTING, consequent="36*", patterns=True, limit=20
    ),
    "Top 20 productive, by leverage": lambda index: index.rules(
        *SETTING, productive=True, max_consequent=1, min_lift=3, sort="leverage", limit=20
    ),
    "Fisher test at 0.002, 0.6": lambda index: index.rules(0.002, 0.6, significant=0.01),
    "diff, non-redundant": lambda index: index.diff(*SETTING, 0.0001, 0.601, non_redundant=True),
    "explain": lambda index: index.explain(3_000_000),
    "Dominating rules": lambda index: index.dominating_rules(3_000_000),
    "Closed itemsets at 0.005": lambda index: index.itemsets(0.005, closed=True),
    "recommend": lambda index: index.recommend(["25", "52", "368", "829"]),
    "suggest 1,000": lambda index: index.suggest(1000),
}
FILTERS = {"a consequent": {"consequent": "368"}, "productive rules": {"productive": True}}


def measure(bench):
    """Yield the rows of this section."""
    index, durations = get_standard_index(bench), {}
    for label, query in QUERIES.items():
        durations[label], rows = bench.time_call(lambda query=query: query(index), 9)
        yield Row(label, durations[label], note=f"{len(rows):,} rows")
    seconds, _ = bench.time_call(lambda: index.suggest(1000, non_redundant=True), 9)
    yield make_slowdown_row(
        "The same, non-redundant", seconds, durations["suggest 1,000"], 1.5, "plain suggest"
    )
    yield from measure_other_axes(bench, index)
    yield from measure_filtered_redundancy(bench, index)
    yield measure_all_neighbors(bench)
    baskets = bench.read_baskets("T10I4D100K")
    seconds, rows = bench.time_call(lambda: index.recommend_many(baskets), 3, warm_up=False)
    yield Row("recommend for 100,000 baskets", seconds, note=f"{len(rows):,} rows")
    for label, seconds in explorer.measure(index.path, bench.quick).items():
        yield Row(f"Explorer: {label.replace('_', ' ')}", seconds)


def time_count(bench, index, **options):
    """Return the seconds to count matching rules. It uses SQL, since `Index.count` is cached."""
    statement = index.as_sql.rules(index.info.min_support, index.info.min_confidence, **options)
    statement_without_names = statement.replace(")", ", item_names := false)", 1)
    return bench.time_call(
        lambda: index.sql(f"SELECT count(*) FROM ({statement_without_names})"), 5
    )[0]


def measure_other_axes(bench, index):
    """Yield rows for Q2 and `suggest` with a lift axis, against counting the same rules."""
    for subject, filters in FILTERS.items():
        count_seconds = time_count(bench, index, min_lift=3, **filters)
        for label, query in {
            "Q2 with a lift axis": lambda filters: index.region(0.0004, 0.6, min_lift=3, **filters),
            "suggest 50 by lift": lambda filters: index.suggest(50, by="lift", **filters),
        }.items():
            seconds, _ = bench.time_call(lambda query=query, filters=filters: query(filters), 5)
            yield make_slowdown_row(
                f"{label}, for {subject}", seconds, count_seconds, 3, "counting those rules"
            )


def measure_filtered_redundancy(bench, index):
    """Yield a row for recomputing redundancy under an item filter, against the ingest."""
    floors = "--min-support", index.info.min_support, "--min-confidence", index.info.min_confidence
    ingest_seconds, _ = bench.time_ingest("T10I4D100K", *floors)
    seconds = time_count(bench, index, non_redundant=True, item_none="368")
    yield make_slowdown_row(
        "Redundancy among nearly all rules, filtered", seconds, ingest_seconds, 1, "the ingest"
    )


def measure_all_neighbors(bench):
    """Return a row for Q4 with unlimited depth, against Q1."""
    chess = bench.get_index("chess", 0.75, 0)
    q4_seconds, _ = bench.time_call(lambda: chess.neighbors(0.75, 0, depth=None), 5)
    q1_seconds, _ = bench.time_call(lambda: chess.rules(0.75, 0), 5)
    return make_slowdown_row(
        "Q4 to any depth on chess at 0.75", q4_seconds, q1_seconds, 10, "its Q1"
    )
