"""Ctrl-C raises KeyboardInterrupt from every public call."""

import signal
import subprocess
import sys
import threading

import pytest
from storage_tools import TIMEOUT_SECONDS, copy_index_file

import paras_db
from paras_db.runtime.database import connect_duckdb
from paras_db.runtime.signals import defer_interrupts, interrupt_main_thread, propagate_interrupts
from paras_db.storage.session import Session

BASKETS = [["a", "b"], ["a", "b", "c"], ["b", "c"]]
ENDLESS_QUERIES = {
    "before_first_batch": "SELECT sum(hash(range)) FROM range(1000000000000000)",
    "after_first_batch": "FROM range(1000000000000000) WHERE range < 2000000 OR hash(range) = 1",
}


@pytest.fixture(autouse=True)
def default_handler():
    """A background job starts with SIGINT ignored."""
    previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, previous_handler)


@pytest.fixture
def index(tmp_path):
    with paras_db.ingest(BASKETS, tmp_path / "index.duckdb", keep_baskets=True) as index:
        yield index


def raise_error_after_interrupt(*args, **kwargs):
    """Receive Ctrl-C and raise an unrelated error, as native code does."""
    try:
        signal.raise_signal(signal.SIGINT)
    except KeyboardInterrupt:
        raise SystemError("returned a result with an exception set") from None


def finish_stream(index):
    stream = paras_db.Stream()
    stream.add(BASKETS)
    stream.finish(":memory:")


PUBLIC_CALLS = {
    "ingest": lambda index: paras_db.ingest(BASKETS, ":memory:"),
    "open": lambda index: paras_db.open(index.path),
    "slice": lambda index: index.slice(where="len(items) = 2"),
    "finish": finish_stream,
    "export": lambda index: index.export(index.path.with_name("export")),
    "rules": lambda index: index.rules(0.5, 0.5),
    "count": lambda index: index.count(0.5, 0.5),
    "as_batches": lambda index: index.as_batches.rules(0.5, 0.5),
}


@pytest.mark.parametrize("name", PUBLIC_CALLS)
def test_public_call_raises_keyboard_interrupt(index, monkeypatch, name):
    monkeypatch.setattr(Session, "install_macros", raise_error_after_interrupt)
    with pytest.raises(KeyboardInterrupt):
        PUBLIC_CALLS[name](index)
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


def test_upgrade_raises_keyboard_interrupt(paper, tmp_path, monkeypatch):
    monkeypatch.setattr("paras_db.indexing.upgrade.apply_migrations", raise_error_after_interrupt)
    with pytest.raises(KeyboardInterrupt):
        paras_db.upgrade(copy_index_file(paper, tmp_path))


def test_interrupted_duckdb_query_during_ingest_raises_keyboard_interrupt(tmp_path):
    def run_endless_query(stage, fraction):
        with connect_duckdb({"threads": 1}) as connection:
            threading.Timer(0.1, interrupt_main_thread).start()
            connection.execute(ENDLESS_QUERIES["before_first_batch"])

    with pytest.raises(KeyboardInterrupt):
        paras_db.ingest(BASKETS, tmp_path / "index.duckdb", progress=run_endless_query)
    assert list(tmp_path.iterdir()) == []


def test_error_in_later_call_is_not_reported_as_interrupt(index):
    with pytest.raises(KeyboardInterrupt):
        propagate_interrupts(raise_error_after_interrupt)()
    with pytest.raises(paras_db.UsageError):
        index.sql("FROM missing_table")


def test_application_signal_handler_stays_installed():
    received_signals = []
    signal.signal(signal.SIGINT, lambda number, frame: received_signals.append(number))
    propagate_interrupts(signal.raise_signal)(signal.SIGINT)
    assert received_signals == [signal.SIGINT]


def test_deferred_block_completes_within_public_call():
    completed_steps = []

    @propagate_interrupts
    def run_block():
        with defer_interrupts():
            signal.raise_signal(signal.SIGINT)
            completed_steps.append("after signal")

    with pytest.raises(KeyboardInterrupt):
        run_block()
    assert completed_steps == ["after signal"]


def test_warning_points_at_calling_line(index):
    with pytest.warns(UserWarning, match="Ignored") as warnings:
        index.recommend(["a", "unknown"])
    assert [warning.filename for warning in warnings] == [__file__]


@pytest.mark.slow
@pytest.mark.parametrize("statement", ENDLESS_QUERIES.values(), ids=ENDLESS_QUERIES)
def test_interrupt_stops_streamed_query(paper, statement):
    for _ in range(4):  # DuckDB misses the signal only when a worker thread has the task.
        with pytest.raises(KeyboardInterrupt):
            threading.Timer(0.2, interrupt_main_thread).start()
            paper.as_batches.sql(statement).read_all()


@pytest.mark.slow
def test_abandoned_reader_cancels_its_query(paper):
    program = f"""import time, paras_db
index = paras_db.open({str(paper.path)!r})
reader = index.as_batches.sql(
    "FROM range(1000000000000000) WHERE range < 300000 OR hash(range) = 1"
)
time.sleep(0.5)  # Worker threads start on the rows that never arrive.
del reader
print(index.info.rules)"""
    output = subprocess.check_output([sys.executable, "-c", program], timeout=TIMEOUT_SECONDS)
    assert int(output) == paper.info.rules
