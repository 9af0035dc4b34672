"""How long the explorer and the plot take. Meant for T10I4D100K at floors 0.0001 and 0.1."""

import re
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from importlib.resources import files
from pathlib import Path
from subprocess import PIPE
from urllib.error import HTTPError
from urllib.request import ProxyHandler, build_opener

import paras_db

SUPPORT, CONFIDENCE = 0.0001, 0.6
PANELS = ("region", "counts", "rules")
"""The page requests these together whenever the setting changes."""

_BROWSER_CONNECTIONS = 6
_opener_without_proxy = build_opener(ProxyHandler({}))


def measure(index_path: Path, quick: bool) -> dict[str, float]:
    """Return median seconds by label. The server caches no response that depends on a setting."""
    run_count = 3 if quick else 15
    start_count = 1 if quick else 3
    setting = f"support={SUPPORT}&confidence={CONFIDENCE}"
    first_load_seconds = []
    for _ in range(start_count):
        with start_explorer(index_path) as fetch_all:
            first_load_seconds.append(_time_once(partial(_load_page, fetch_all)))
    results = {"first_page_load": statistics.median(first_load_seconds)}
    with start_explorer(index_path) as fetch_all:
        for name, query in [("all", setting), ("non_redundant", f"{setting}&non_redundant=1")]:
            change_setting = partial(fetch_all, [f"api/{panel}?{query}" for panel in PANELS])
            results[f"change_of_setting_{name}"] = _time_after_warm_up(change_setting, run_count)
    with paras_db.open(index_path) as index:
        results["plot_png"] = _time_after_warm_up(
            lambda: index.plot(SUPPORT, CONFIDENCE).png(), start_count
        )
    return results


@contextmanager
def start_explorer(index_path: Path) -> Iterator[Callable[[Sequence[str]], list[bytes]]]:
    """Start a server, and yield a function that fetches several paths concurrently."""
    command = [sys.executable, "-m", "paras_db", "explore", "--port", "0", "--no-browser"]
    with (
        subprocess.Popen(
            [*command, "--db", str(index_path)], stdout=PIPE, stderr=PIPE, text=True
        ) as server,
        ThreadPoolExecutor(_BROWSER_CONNECTIONS) as pool,
    ):
        try:
            assert server.stdout and server.stderr
            base_url = server.stdout.readline().strip()
            if not base_url:
                raise RuntimeError(server.stderr.read())

            def fetch_path(path: str) -> bytes:
                try:
                    with _opener_without_proxy.open(base_url + path) as response:
                        return response.read()
                except HTTPError as error:
                    error.add_note(f"GET {path}: {error.read().decode()}")
                    raise

            yield lambda paths: list(pool.map(fetch_path, paths))
        finally:
            server.terminate()


def _load_page(fetch_all: Callable[[Sequence[str]], list[bytes]]) -> None:
    """Send every request of a first visit, in the browser's order. Rendering is not included."""
    fetch_all([""])
    static_names = (file.name for file in files("paras_db.explorer").joinpath("static").iterdir())
    fetch_all(
        ["vega.js", *(f"static/{name}" for name in static_names if re.search(r"\.(js|css)$", name))]
    )
    fetch_all(["api/file"])
    fetch_all(["api/summary"])
    fetch_all(["api/findings", "api/network?width=620&height=580"])


def _time_once(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def _time_after_warm_up(action: Callable[[], object], run_count: int) -> float:
    """Return the median seconds of `run_count` calls of `action`, after one untimed call."""
    action()
    return statistics.median(_time_once(action) for _ in range(run_count))
