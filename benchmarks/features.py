"""Findings, slices, appends, scopes, reports and resumed streams, through each interface.

Python opens the file each time, in a process that has run the job before. "Page" is the first
response of a new explorer server.
"""

import shlex
import shutil
import warnings
from functools import partial
from itertools import starmap
from urllib.parse import urlencode

import duckdb
import pandas as pd

import paras_db
from benchmarks.answers import write_order_lines
from benchmarks.explorer import start_explorer
from benchmarks.harness import Row
from paras_db.messages import Option, format_as_arguments

RETAIL_COLUMNS = {
    "id": "InvoiceNo", "item": "StockCode", "quantity": "Quantity",
    "price": "UnitPrice", "date": "InvoiceDate", "segment": "Country",
}  # fmt: skip
QUEST_COLUMNS = {
    "id": "invoice", "item": "code", "quantity": "quantity",
    "price": "price", "date": "sold", "segment": "region",
}  # fmt: skip


def measure(bench):
    """Yield the rows of this section."""
    warnings.simplefilter("ignore")
    for title, source, columns, segment_value, target, support in [
        (
            "small",
            bench.data_directory / "online_retail.csv.xz",
            RETAIL_COLUMNS,
            "Germany",
            "85123A",
            0.02,
        ),
        (
            "large",
            write_order_lines(bench.get_path("T10I4D1000K")),
            QUEST_COLUMNS,
            "region 1",
            "636",
            0.002,
        ),
    ]:
        jobs = Jobs(bench, source, columns, support)
        for label, durations in jobs.time_all(segment_value, target):
            for interface in ("Python", "SQL", "CLI", "Page"):
                yield Row(label, durations.get(interface), column=f"{interface}, {title}")


class Jobs:
    """The timed jobs on one dataset. Each method gives seconds by interface name."""

    def __init__(self, bench, source, columns, support):
        self.bench, self.columns, self.setting = bench, columns, (support, 0.5)
        self.source, self.parts = source, _split_orders(bench, source, columns["id"])
        self.index_path, self.append_path = (
            bench.work_directory / "features.duckdb",
            bench.work_directory / "scratch.duckdb",
        )
        self.item_columns = {name: columns[name] for name in ("id", "item", "quantity")}

    def time_all(self, segment_value, target):
        """Yield (label, seconds by interface) for every job."""
        support, confidence = self.setting
        segment = self.columns["segment"]
        where = f"{segment} = '{segment_value}'"
        report_path = self.bench.work_directory / "report.html"
        slice_parameters = urlencode(
            {"support": support, "confidence": confidence, f"in.{segment}": segment_value}
        )
        yield (
            "Ingest with dates, prices and a segment",
            self.time_ingest(self.index_path, **self.columns),
        )
        yield (
            "Findings",
            self.time_query(lambda index: index.findings(), "findings", "findings()", "findings"),
        )
        yield (
            "Q1 of a slice",
            self.time_query(
                lambda index: index.rules(support, confidence, where=where),
                f"query q1 {support} {confidence} --where {shlex.quote(where)}",
                api_path=f"rules?{slice_parameters}",
            ),
        )
        yield (
            "`compare` with the rest",
            self.time_query(
                lambda index: index.compare(support, confidence, where=where),
                f"compare {support} {confidence} --where {shlex.quote(where)}",
            ),
        )
        yield (
            "`report`",
            self.time_query(
                lambda index: index.report(report_path),
                f"report -o {shlex.quote(str(report_path))}",
            ),
        )
        yield "Append a tenth", self.time_append()
        for flag, scope in [
            ("--non-redundant", {"non_redundant": True}),
            (f"--target={target}", {"target": target}),
        ]:
            name = flag.partition("=")[0]
            yield (
                f"Ingest with `{name}`",
                self.time_ingest(self.index_path, flag, scope, **self.item_columns),
            )
            api_path = f"rules?support={support}&confidence={confidence}"
            yield (
                f"Q1 of that `{name}` index",
                self.time_query(
                    lambda index: index.rules(support, confidence),
                    f"query q1 {support} {confidence}",
                    f"q1({support}, {confidence})",
                    api_path,
                ),
            )
        yield "Resume a stream for the last tenth", self.time_resume()

    def time_query(self, query, command_line, sql=None, api_path=None):
        """Time one query in Python and the CLI, and in SQL and the explorer if those are given."""

        def run_in_python():
            with paras_db.open(self.index_path) as index:
                return query(index)

        def run_in_sql():
            with duckdb.connect() as connection:
                connection.execute(f"ATTACH '{self.index_path}' AS shared (READ_ONLY); USE shared")
                return connection.sql(f"FROM {sql}").to_arrow_table()

        durations = {
            "Python": self.bench.time_call(run_in_python, 3)[0],
            "CLI": self.bench.time_process(*shlex.split(command_line), "--db", self.index_path)[0],
        }
        if sql:
            durations["SQL"] = self.bench.time_call(run_in_sql, 3)[0]
        if api_path:
            with start_explorer(self.index_path) as fetch_all:
                durations["Page"] = self.bench.time_call(
                    lambda: fetch_all([f"api/{api_path}"]), 1, warm_up=False
                )[0]
        return durations

    def time_ingest(self, db, flag=None, scope=None, **columns):
        """Time an ingest into `db`. `flag` and `scope` give its scope to the CLI and Python."""

        def run_in_python():
            db.unlink(missing_ok=True)
            paras_db.ingest(self.source, db, min_support=floor, **scope or {}, **columns).close()

        floor = self.setting[0] / 2
        arguments = (
            *([flag] if flag else []),
            "--min-support",
            floor,
            *format_as_arguments(starmap(Option, columns.items())),
        )
        return {
            "Python": self.bench.time_call(run_in_python, 3)[0],
            "CLI": self.bench.time_ingest(self.source, *arguments, db=db)[0],
        }

    def time_append(self):
        """Time appending the last tenth of the orders to an index of the others."""
        (earlier, later), floor = self.parts, self.setting[0] / 2
        initial_path = self.bench.work_directory / "earlier.duckdb"
        paras_db.ingest(
            earlier, initial_path, min_support=floor, force=True, **self.columns
        ).close()
        reset = partial(shutil.copyfile, initial_path, self.append_path)
        arguments = "ingest", later, "--append", "--db", self.append_path
        return {
            "Python": self.bench.time_call(
                lambda: paras_db.ingest(later, reset(), append=True).close(), 3
            )[0],
            "CLI": self.bench.time_process(*arguments, setup=reset)[0],
        }

    def time_resume(self):
        """Time loading a saved stream, adding the last tenth of the orders, and saving it."""

        def run_in_python():
            stream = paras_db.Stream.load(initial_path)
            stream.add(later, **self.item_columns)
            stream.recount()
            stream.save(state_path)

        earlier, later = self.parts
        initial_path, state_path = (
            self.bench.work_directory / "earlier.stream",
            self.bench.work_directory / "resumed.stream",
        )
        initial_path.unlink(missing_ok=True)
        options = (
            "--min-support",
            self.setting[0],
            *format_as_arguments(starmap(Option, self.item_columns.items())),
        )
        self.bench.time_process("stream", earlier, *options, "--state", initial_path, runs=1)
        reset = partial(shutil.copyfile, initial_path, state_path)
        return {
            "Python": self.bench.time_call(run_in_python, 3)[0],
            "CLI": self.bench.time_process(
                "stream", later, *options, "--state", state_path, setup=reset
            )[0],
        }


def _split_orders(bench, source, id_column):
    """Return the paths of two CSV files: the first nine tenths of the orders, and the rest."""
    paths = [bench.work_directory / f"{source.stem}-{part}.csv" for part in ("earlier", "later")]
    if not paths[1].exists():
        lines = pd.read_csv(source, dtype=str, keep_default_na=False)
        order_numbers, order_ids = pd.factorize(lines[id_column])
        is_later = order_numbers >= 0.9 * len(order_ids)
        lines[~is_later].to_csv(paths[0], index=False)
        lines[is_later].to_csv(paths[1], index=False)
    return paths
