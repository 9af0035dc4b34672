"""An interrupted or killed process leaves no partial result and no lasting temporary file."""

import os
import signal
import stat
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from storage_tools import (
    TIMEOUT_SECONDS,
    WAIT_FOR_STDIN,
    assert_unchanged,
    build_command,
    start_paused_command,
    start_process,
)

import paras_db

pytestmark = pytest.mark.slow

ENDLESS_QUERY = "SELECT sum(hash(range)) FROM range(1000000000000000)"
WAIT_IN_NATIVE_CODE = "import hashlib; hashlib.pbkdf2_hmac('sha256', b'', b'', 2**31 - 1)"
"""Python cannot run a signal handler until this call returns."""

parametrize_wait_code = pytest.mark.parametrize(
    "wait_code", [WAIT_FOR_STDIN, WAIT_IN_NATIVE_CODE], ids=["idle", "native"]
)


def assert_signal_stops(process, signal_number=signal.SIGINT):
    process.send_signal(signal_number)
    assert process.wait(TIMEOUT_SECONDS) == 130
    assert process.stderr.read().strip() == "Stopped."


@pytest.mark.parametrize(
    "function_path",
    [
        "paras_db.readers.read_dataset",
        "paras_db.rules.regions.find_regions",
        "paras_db.storage.format.create_tables",
    ],
)
def test_interrupted_ingest_leaves_the_old_index(
    index_path, reingest_arguments, temp_directory, function_path
):
    with (
        assert_unchanged(index_path.parent),
        start_paused_command(function_path, *reingest_arguments) as process,
    ):
        assert_signal_stops(process)
    assert not os.listdir(temp_directory)


@pytest.mark.parametrize("signal_number", [signal.SIGTERM, signal.SIGHUP])
@parametrize_wait_code
def test_termination_signal_removes_staged_files(
    index_path, reingest_arguments, temp_directory, signal_number, wait_code
):
    query_arguments = ["query", "q1", 0.1, 0.1, "--db", index_path]
    query_arguments += ["-o", index_path.with_name("out.csv")]
    arguments = reingest_arguments if signal_number == signal.SIGTERM else query_arguments
    function_path = "paras_db.storage.atomic_write.publish_files"
    with (
        assert_unchanged(index_path.parent),
        start_paused_command(function_path, *arguments, wait_code=wait_code) as process,
    ):
        assert_signal_stops(process, signal_number)
    assert not os.listdir(temp_directory)


@parametrize_wait_code
def test_interrupted_export_leaves_no_files(index_path, temp_directory, wait_code):
    arguments = ["export", index_path.parent / "out", "--db", index_path]
    function_path = "paras_db.storage.export.write_parquet"
    with start_paused_command(function_path, *arguments, wait_code=wait_code) as process:
        assert_signal_stops(process)
    assert os.listdir(index_path.parent) == [index_path.name]
    assert not os.listdir(temp_directory)


def test_interrupt_stops_a_query_that_is_writing_rows(index_path, temp_directory):
    query = "SELECT range FROM range(1000000000000000) WHERE range < 2000000 OR hash(range) = 1"
    with start_process(
        build_command("sql", query, "--format", "csv", "--db", index_path)
    ) as process:
        assert process.stdout.readline() == '"range"\n'
        with ThreadPoolExecutor(1) as pool:
            pool.submit(process.stdout.read)
            assert_signal_stops(process)
    assert not os.listdir(temp_directory)


def test_index_is_usable_after_keyboard_interrupt_in_a_query(index_path):
    program = f"""import os, signal, threading, paras_db, pyarrow
signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores SIGINT.
index = paras_db.open({str(index_path)!r})
for _ in range(4):
    try:
        threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT)).start()
        index.sql({ENDLESS_QUERY!r})
    except KeyboardInterrupt:
        print(len(index.sql("FROM info")), end="")"""
    assert (
        subprocess.check_output([sys.executable, "-c", program], timeout=TIMEOUT_SECONDS) == b"1111"
    )


def test_private_spill_directory_is_removed_only_after_its_process_dies(index_path, temp_directory):
    program = (
        f"import paras_db; index = paras_db.open({str(index_path)!r}); print(flush=True); input()"
    )
    with start_process([sys.executable, "-c", program]) as reader:
        reader.stdout.readline()
        (spill_directory,) = temp_directory.iterdir()
        assert stat.S_IMODE(spill_directory.stat().st_mode) == 0o700
        os.utime(spill_directory, (0, 0))
        paras_db.open(index_path).close()
        assert list(temp_directory.iterdir()) == [spill_directory]
    paras_db.open(index_path).close()
    assert not os.listdir(temp_directory)


@pytest.mark.parametrize("format_name", ["csv", "json", "parquet"])
def test_closed_stdout_ends_a_query_silently(shop, temp_directory, format_name):
    argv = build_command("query", "q1", 0.01, 0, "--format", format_name, "--db", shop.path)
    with start_process(argv) as process:
        assert process.stdout.buffer.read(1)
        process.stdout.close()
        assert (process.stderr.read(), process.wait(TIMEOUT_SECONDS)) == ("", 0)
    assert not os.listdir(temp_directory)
