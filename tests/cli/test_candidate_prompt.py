"""Picking a reading of ambiguous input by number, on a pseudo-terminal."""

import os
import sys
from contextlib import ExitStack
from threading import Thread

import pytest

import paras_db
from paras_db.cli import run

pty = pytest.importorskip("pty")
LINES = "sale,thing,cost\n" + "".join(
    f"{n // 2},item {'abc'[n % 3]},{n % 3}.5\n" for n in range(12)
)


@pytest.fixture
def run_on_terminal(tmp_path, monkeypatch):
    """Ingests `LINES` with the typed text waiting, and returns the exit code and the screen."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "lines.csv").write_text(LINES)

    def invoke(typed_text):
        with ExitStack() as stack:
            controller, terminal = pty.openpty()
            stack.callback(os.close, controller)
            patch = stack.enter_context(monkeypatch.context())
            patch.setattr(sys, "stdin", stack.enter_context(open(terminal)))
            patch.setattr(sys, "stderr", stack.enter_context(open(os.dup(terminal), "w")))
            patch.setenv("TERM", "dumb")
            screen = bytearray()

            def read_screen():
                while not screen.endswith(b"\0"):
                    screen.extend(os.read(controller, 1 << 16))

            reader = Thread(target=read_screen, daemon=True)
            reader.start()
            os.write(controller, typed_text.encode())
            code = run(["ingest", "lines.csv", "--db", "index.duckdb"])
            print("\0", end="", file=sys.stderr, flush=True)
            reader.join()
            return code, screen.decode()

    return invoke


@pytest.mark.parametrize(("typed_text", "keeps_baskets"), [("1\n", True), ("9\nx\n2\n", False)])
def test_number_continues_with_that_reading(run_on_terminal, typed_text, keeps_baskets):
    code, screen = run_on_terminal(typed_text)
    assert code == 0
    assert "2. If so, and only the rules are needed:" in screen
    with paras_db.open("index.duckdb") as index:
        assert (index.info.baskets, index.info.keeps_baskets) == (6, keeps_baskets)


@pytest.mark.parametrize("typed_text", ["\n", "\x04"])
def test_empty_answer_stops(run_on_terminal, typed_text):
    code, screen = run_on_terminal(typed_text)
    assert (code, os.path.exists("index.duckdb")) == (1, False)
    assert "Type a number from 1 to" in screen


def test_there_is_no_prompt_without_terminal(cli, saved):
    result = cli("ingest", saved(LINES))
    assert result.code == 1
    assert "Type a number" not in result.err
