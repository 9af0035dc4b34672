"""Each view of an open explorer on Online Retail: all of its requests, as the page sends them."""

import json
import statistics
import time
from urllib.parse import urlencode

from benchmarks.explorer import PANELS, start_explorer
from benchmarks.harness import Row, make_limit_row
from benchmarks.reporting import RETAIL_OPTIONS

MAX_SECONDS = 0.3


def measure(bench):
    """Yield the rows of this section."""
    source = bench.data_directory / "online_retail.csv.xz"
    bench.time_ingest(source, *RETAIL_OPTIONS, "--customer", "CustomerID", runs=1)
    with start_explorer(bench.work_directory / "ingested.duckdb") as fetch_all:
        yield from measure_views(fetch_all, 2 if bench.quick else 7)


def measure_views(fetch_all, run_count):
    """Yield each view's median over `run_count` inputs. They differ, so no response is cached."""

    def time_steps(steps):
        """Send the paths of each step together, and return the seconds of all steps."""
        start = time.perf_counter()
        for paths in steps:
            fetch_all([f"api/{path}" for path in paths])
        return time.perf_counter() - start

    (summary,) = map(json.loads, fetch_all(["api/summary"]))
    seconds = time_steps([["findings", "network?width=620&height=580"]])
    yield make_limit_row("The findings and the network", seconds, MAX_SECONDS, "s")
    (findings,) = map(json.loads, fetch_all(["api/findings"]))
    for label, build_steps in list_views(summary).items():
        first_seconds, *seconds = (
            time_steps(build_steps(finding, index))
            for index, finding in enumerate(findings["findings"][: run_count + 1])
        )
        note = f"the first took {first_seconds:.2f} s"
        yield make_limit_row(label, statistics.median(seconds), MAX_SECONDS, "s", note)
    for label, steps in [
        (
            "Applying a slice (France)",
            [["summary?in.Country=France"], ["findings?in.Country=France"]],
        ),
        ("Stronger and weaker (France)", [["changes?in.Country=France"]]),
    ]:
        yield Row(label, time_steps(steps), note="mines baskets, and shows progress")


def list_views(summary):
    """Return by label a function from a finding and its index to the steps of a view."""

    def build_item_steps(finding, _):
        query = urlencode({"focus": finding["address"]["then"][0]})
        return [[f"item?{query}"], [f"{name}?{query}" for name in summary["item_sections"]]]

    def build_rule_steps(finding, _):
        query = urlencode(finding["address"], doseq=True)
        return [[f"{name}?{query}" for name in ("rule", "breakdown", "baskets")]]

    def build_setting_steps(_, index):
        return [[f"{panel}?support={100 + index}/N&confidence=0.5" for panel in PANELS]]

    def build_search_steps(finding, _):
        query = urlencode({"item": finding["address"]["then"][0]})
        setting = "support=0.005&confidence=0.5"
        return [[f"map?{query}", *(f"{panel}?{setting}&{query}" for panel in PANELS)]]

    def build_suggestion_steps(finding, _):
        return [[f"items?{urlencode({'item': finding['consequent'][0][:5]})}"]]

    return {
        "Suggestions for typed text": build_suggestion_steps,
        "An item's page": build_item_steps,
        "A rule's details": build_rule_steps,
        "The rules at another setting": build_setting_steps,
        "The rules and the map of a search": build_search_steps,
    }
