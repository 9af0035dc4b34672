"""The Python API in a real Jupyter kernel that cannot import ipywidgets."""

import json
from dataclasses import dataclass, field

import pytest

jupyter_client = pytest.importorskip("jupyter_client")
pytest.importorskip("ipykernel")

pytestmark = pytest.mark.slow

STARTUP_TIMEOUT_SECONDS = 60
CELL_TIMEOUT_SECONDS = 600
"""The first ingest on a machine compiles the kernels."""
ENDLESS_QUERY = "SELECT sum(hash(range))::VARCHAR AS items FROM range(1000000000000000)"
INTERRUPT_REQUEST = "ready for interrupt"


@dataclass
class CellResult:
    error_name: str | None = None
    traceback: str = ""
    stdout: str = ""
    displayed: dict = field(default_factory=dict)
    """The value of the cell's last expression, by MIME type."""
    display_updates: list = field(default_factory=list)
    stderr: str = ""


class Notebook:
    def __init__(self, manager, client):
        self.manager = manager
        self.client = client

    def run_cell(self, code, expected_error=None):
        """Run `code`, and interrupt the kernel when it prints `INTERRUPT_REQUEST`."""
        result = CellResult()

        def record_message(message):
            content = message["content"]
            if message["msg_type"] == "error":
                result.error_name = content["ename"]
                result.traceback = "\n".join(content["traceback"])
            elif message["msg_type"] == "execute_result":
                result.displayed = content["data"]
            elif message["msg_type"] == "update_display_data":
                result.display_updates.append(content["data"])
            elif message["msg_type"] == "stream" and content["name"] == "stderr":
                result.stderr += content["text"]
            elif message["msg_type"] == "stream":
                result.stdout += content["text"]
                if INTERRUPT_REQUEST in content["text"]:
                    self.manager.interrupt_kernel()

        self.client.execute_interactive(
            code, timeout=CELL_TIMEOUT_SECONDS, output_hook=record_message, stop_on_error=False
        )
        assert result.error_name == expected_error, result.traceback
        return result

    def interrupt_cell(self, code):
        request_interrupt = f"threading.Timer(0.5, print, [{INTERRUPT_REQUEST!r}]).start()"
        self.run_cell(f"{request_interrupt}\n{code}", expected_error="KeyboardInterrupt")


@pytest.fixture(scope="module")
def notebook(examples, shop, tmp_path_factory):
    """A kernel whose variable `index` is the generated shop, ingested there with its baskets."""
    directory = tmp_path_factory.mktemp("notebook")
    manager = jupyter_client.KernelManager()
    manager.start_kernel(cwd=str(directory))
    client = manager.client()
    try:
        client.start_channels()
        client.wait_for_ready(STARTUP_TIMEOUT_SECONDS)
        notebook = Notebook(manager, client)
        notebook.run_cell(
            f"""import os, sys, threading
sys.modules["ipywidgets"] = None  # Importing it now fails, even where it is installed.
import paras_db
source = {str(examples / "shop.csv")!r}
index = paras_db.ingest(source, "shop.duckdb", min_support=0.01, keep_baskets=True)"""
        )
        yield notebook
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)


def test_opened_index_returns_the_same_rules(notebook, shop):
    result = notebook.run_cell('print(paras_db.open("shop.duckdb").rules(0.02, 0.5).to_pylist())')
    assert result.stdout == f"{shop.rules(0.02, 0.5).to_pylist()}\n"


def test_index_is_displayed_as_html(notebook, shop):
    assert f"{shop.info.rules:,} rules" in notebook.run_cell("index").displayed["text/html"]


def test_ingest_shows_progress_and_then_clears_it(notebook):
    *updates, last_update = notebook.run_cell('paras_db.ingest(source, ":memory:")').display_updates
    assert {"Reading", "Writing rules"} <= {update["text/plain"] for update in updates}
    assert all(update["text/html"].startswith("<progress") for update in updates)
    assert last_update == {"text/plain": ""}


def test_progress_callback_replaces_the_progress_bar(notebook):
    result = notebook.run_cell('paras_db.ingest(source, ":memory:", progress=print)')
    assert (result.display_updates, "Reading" in result.stdout) == ([], True)


def test_example_notebook_runs_without_warnings(notebook, examples):
    cells = json.loads((examples / "tour.ipynb").read_text("utf-8"))["cells"]
    sources = ["".join(cell["source"]) for cell in cells if cell["cell_type"] == "code"]
    notebook.run_cell(f"os.symlink({str(examples / 'orders.csv')!r}, 'orders.csv')")
    results = [notebook.run_cell(source) for source in sources]
    assert [result.stderr for result in results if result.stderr] == []
    assert all(result.displayed for result in results)


def test_slice_contains_the_selected_baskets(notebook, shop):
    expected_count = shop.sql("SELECT support_count FROM itemsets WHERE items = ['salsa']")[0][0]
    code = """print(index.slice(where="list_contains(items, 'salsa')").info.baskets)"""
    assert notebook.run_cell(code).stdout == f"{expected_count}\n"


def test_plot_is_displayed_as_image(notebook):
    displayed = notebook.run_cell("index.plot(0.02, 0.5)").displayed
    assert any(mime_type.startswith("image/") for mime_type in displayed)


def test_interrupted_query_leaves_index_usable(notebook, shop):
    notebook.interrupt_cell(f"index.sql({ENDLESS_QUERY!r})")
    assert notebook.run_cell("print(index.count(0.02, 0.5))").stdout == f"{shop.count(0.02, 0.5)}\n"


def test_interrupted_ingest_leaves_no_file(notebook):
    notebook.interrupt_cell(
        f'paras_db.ingest("duckdb://", "interrupted.duckdb", sql={ENDLESS_QUERY!r}, threads=2)'
    )
    code = 'print([name for name in os.listdir() if "interrupted" in name])'
    assert notebook.run_cell(code).stdout == "[]\n"
