"""A basket counts once, however often and under whatever name its file is read."""

import gzip
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
from assertions import assert_raises_code
from oracle import generate_drifting_baskets
from streams import ignore_stream_warnings

import paras_db
from paras_db import Stream
from paras_db.runtime.spill import unpack_arrays

pytestmark = ignore_stream_warnings

SAVED_DIRECTORY = Path(__file__).parent / "saved"
BASKETS = [sorted(basket) for basket in generate_drifting_baskets(0, 400, item_count=8) if basket][
    :300
]
BASKET_OPTIONS = ("--layout", "baskets", "--separator", ",")
ORDER_OPTIONS = ("--id", "order", "--item", "sku")
ORDER_COLUMNS = {"id": "order", "item": "sku"}


def write_baskets(path, start, end):
    path.parent.mkdir(exist_ok=True)
    path.write_text("".join(",".join(basket) + "\n" for basket in BASKETS[start:end]))
    return path


def write_orders(path, start, end):
    lines = [f"T{number},{item}\n" for number in range(start, end) for item in BASKETS[number]]
    path.write_text("order,sku\n" + "".join(lines))
    return path


def assert_counted_once(stream, basket_count):
    expected = Stream()
    expected.add(BASKETS[:basket_count])
    assert stream.baskets == basket_count
    assert stream.itemsets() == expected.itemsets()


@pytest.fixture
def state_path(tmp_path):
    return tmp_path / "s.stream"


@pytest.fixture
def run_stream(cli, state_path):
    def run(*paths, options=BASKET_OPTIONS, exit_code=0):
        result = cli("stream", *paths, *options, "--state", state_path)
        assert result.code == exit_code, result.err
        return result

    return run


def test_file_in_a_renamed_directory_counts_once(run_stream, state_path, tmp_path):
    run_stream(write_baskets(tmp_path / "old" / "log.csv", 0, 100))
    (tmp_path / "old").rename(tmp_path / "new")
    assert "Skipped the first 100 baskets" in run_stream(tmp_path / "new" / "log.csv").err
    assert_counted_once(Stream.load(state_path), 100)


def test_grown_copy_adds_only_its_new_baskets(run_stream, state_path, tmp_path):
    run_stream(write_baskets(tmp_path / "log.csv", 0, 100))
    run_stream(write_baskets(tmp_path / "copy.csv", 0, 150))
    run_stream(write_baskets(tmp_path / "log.csv", 0, 200))
    assert_counted_once(Stream.load(state_path), 200)


def test_grown_compressed_copy_adds_only_its_new_baskets(run_stream, state_path, tmp_path):
    run_stream(write_baskets(tmp_path / "log.csv", 0, 100))
    text = write_baskets(tmp_path / "log.csv", 0, 150).read_bytes()
    (tmp_path / "log.csv.gz").write_bytes(gzip.compress(text))
    run_stream(tmp_path / "log.csv.gz")
    assert_counted_once(Stream.load(state_path), 150)


def test_rotated_log_is_resumed_and_its_successor_is_new(run_stream, state_path, tmp_path):
    run_stream(write_baskets(tmp_path / "log.csv", 0, 100))
    rotated = write_baskets(tmp_path / "log.1.csv", 0, 150)
    run_stream(rotated, write_baskets(tmp_path / "log.csv", 150, 200))
    run_stream(rotated, write_baskets(tmp_path / "log.csv", 150, 250))
    assert_counted_once(Stream.load(state_path), 250)


def test_moved_files_count_once_if_one_has_a_single_line(run_stream, state_path, tmp_path):
    for directory in (tmp_path / "old", tmp_path / "new"):
        run_stream(write_baskets(directory / "a", 0, 1), write_baskets(directory / "b", 1, 100))
    assert_counted_once(Stream.load(state_path), 100)


def test_copy_of_the_second_file_of_a_run_is_rejected(run_stream, state_path, tmp_path):
    run_stream(write_baskets(tmp_path / "a", 0, 100), write_baskets(tmp_path / "b", 100, 200))
    run_stream(write_baskets(tmp_path / "c", 100, 200), exit_code=2)
    assert_counted_once(Stream.load(state_path), 200)


def test_file_named_with_its_copy_is_rejected(run_stream, state_path, tmp_path):
    run_stream(original := write_baskets(tmp_path / "a", 0, 100))
    run_stream(original, write_baskets(tmp_path / "b", 0, 100), exit_code=2)
    assert_counted_once(Stream.load(state_path), 100)


def test_new_file_with_the_same_first_baskets_counts_in_full(run_stream, state_path, tmp_path):
    run_stream(write_baskets(tmp_path / "a", 0, 100))
    new_path = write_baskets(tmp_path / "b", 0, 99)
    new_path.write_text(new_path.read_text() + "x,y\n" * 21)
    run_stream(new_path)
    assert Stream.load(state_path).baskets == 220


@pytest.mark.parametrize(("name", "options"), [("baskets", ()), ("orders", ORDER_OPTIONS)])
def test_released_stream_recognizes_its_moved_input(run_stream, state_path, name, options):
    shutil.copy(SAVED_DIRECTORY / f"{name}_0.2.0.stream", state_path)
    run_stream(SAVED_DIRECTORY / f"{name}.csv", options=options or BASKET_OPTIONS)
    assert Stream.load(state_path).baskets == 120


def test_command_counts_overlapping_order_files_once(run_stream, state_path, tmp_path):
    run_stream(write_orders(tmp_path / "a.csv", 0, 100), options=ORDER_OPTIONS)
    result = run_stream(write_orders(tmp_path / "b.csv", 60, 200), options=ORDER_OPTIONS)
    assert "Skipped 40 orders" in result.err
    run_stream(write_orders(tmp_path / "b.csv", 60, 250), options=ORDER_OPTIONS)
    assert_counted_once(Stream.load(state_path), 250)


@pytest.mark.parametrize("spool_mb", [0, 10])
def test_add_counts_overlapping_orders_once_across_save_and_load(state_path, tmp_path, spool_mb):
    stream = Stream(spool_mb=spool_mb)
    stream.add(write_orders(tmp_path / "a.csv", 0, 100), **ORDER_COLUMNS)
    stream.add(write_orders(tmp_path / "b.csv", 60, 200), **ORDER_COLUMNS)
    stream.save(state_path)
    stream = Stream.load(state_path)
    stream.add(write_orders(tmp_path / "c.csv", 30, 250), **ORDER_COLUMNS)
    assert_counted_once(stream, 250)


def test_add_ignores_the_order_and_repetition_of_an_orders_lines():
    stream = Stream()
    stream.add(pa.table({"order": ["1", "1"], "sku": ["a", "b"]}), **ORDER_COLUMNS)
    stream.add(pa.table({"order": ["1", "1", "1"], "sku": ["b", "a", "b"]}), **ORDER_COLUMNS)
    assert stream.baskets == 1


@pytest.mark.parametrize("other_item", ["a", "unseen"])
def test_add_rejects_a_known_order_id_with_other_items(other_item):
    stream = Stream()
    stream.add(pa.table({"order": ["T1", "T1"], "sku": ["a", "b"]}), **ORDER_COLUMNS)
    with assert_raises_code(paras_db.DataError, "order_changed", order_id="T1"):
        stream.add(pa.table({"order": ["T1", "T1"], "sku": ["a", other_item]}), **ORDER_COLUMNS)
    assert stream.baskets == 1


def test_state_without_baskets_has_no_order_ids_and_8_bit_checksums(state_path, tmp_path):
    stream = Stream(spool_mb=0)
    stream.add(write_orders(tmp_path / "a.csv", 100, 200), **ORDER_COLUMNS)
    stream.save(state_path)
    assert b"T150" not in state_path.read_bytes()
    with zipfile.ZipFile(state_path) as archive:
        _, checksums = unpack_arrays(archive.read("orders"))
    assert checksums.dtype == np.uint8
