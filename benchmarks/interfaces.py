"""Each feature through Python, plain SQL and a whole CLI process, at two index sizes."""

import shlex

import duckdb

from benchmarks.harness import Row
from benchmarks.queries import get_large_index, get_standard_index

QUERIES_BY_COMMAND = {
    "query q1 0.0004 0.6 --non-redundant": lambda index: index.rules(
        0.0004, 0.6, non_redundant=True
    ),
    "query q1 0.0001 0.6 --item 368 --limit 20": lambda index: index.rules(
        0.0001, 0.6, item="368", limit=20
    ),
    "query q4 0.0004 0.6": lambda index: index.neighbors(0.0004, 0.6),
    "suggest --rules 1000": lambda index: index.suggest(1000),
    "diff 0.0004 0.6 0.00039 0.6": lambda index: index.diff(0.0004, 0.6, 0.00039, 0.6),
    "explain 3000000": lambda index: index.dominating_rules(3_000_000),
    "recommend 25 52 368 829": lambda index: index.recommend(["25", "52", "368", "829"]),
}


def measure(bench):
    """Yield the rows of this section."""
    indexes = [get_standard_index(bench)]
    if not bench.quick:
        indexes.append(get_large_index(bench))
    for index in indexes:
        size = f"{index.info.rules / 1e6:.0f} million rules"
        with duckdb.connect() as connection:
            connection.execute(f"ATTACH '{index.path}' AS shared (READ_ONLY); USE shared")
            for command_line, query in QUERIES_BY_COMMAND.items():
                sql = query(index.as_sql)
                durations = {
                    "Python": bench.time_call(lambda query=query, index=index: query(index), 5)[0],
                    "SQL": bench.time_call(lambda sql=sql: connection.sql(sql).to_arrow_table(), 5)[
                        0
                    ],
                    "CLI": bench.time_process(*shlex.split(command_line), "--db", index.path)[0],
                }
                for interface, seconds in durations.items():
                    yield Row(f"`{command_line}`", seconds, column=f"{interface}, {size}")
        for command_line, arguments in {
            "export DIR": ["export", bench.work_directory / "exported", "--force"],
            "plot -o FILE": ["plot", "-o", bench.work_directory / "space.png"],
        }.items():
            seconds, peak_gb = bench.time_process(*arguments, "--db", index.path, runs=1)
            yield Row(f"`{command_line}`, memory", peak_gb, "GB", column=f"CLI, {size}")
            yield Row(f"`{command_line}`", seconds, column=f"CLI, {size}")
