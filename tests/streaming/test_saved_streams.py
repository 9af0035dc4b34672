"""Streams that paras-db 0.2.0 saved load with their lattice, baskets and order ids."""

import csv
import pickle
from pathlib import Path

import pytest
from streams import (
    assert_same_index,
    assert_stream_invariants,
    count_itemsets,
    ignore_stream_warnings,
)

from paras_db import Stream

SAVED_DIRECTORY = Path(__file__).parent / "saved"


def read_baskets():
    with open(SAVED_DIRECTORY / "baskets.csv", newline="") as file:
        return list(csv.reader(file))


@ignore_stream_warnings
@pytest.mark.parametrize("name", ["baskets", "orders"])
def test_released_stream_loads_its_thresholds_and_lattice(name):
    stream, expected = Stream.load(SAVED_DIRECTORY / f"{name}_0.2.0.stream"), Stream(0.1, 0.3)
    expected.add(read_baskets())
    assert stream.baskets == 120
    assert stream._engine.get_settings() == expected._engine.get_settings()
    assert stream.itemsets() == expected.itemsets()


@ignore_stream_warnings
def test_released_pickle_equals_the_saved_stream():
    stream = pickle.loads((SAVED_DIRECTORY / "baskets_0.2.0.pickle").read_bytes())
    assert stream.itemsets() == Stream.load(SAVED_DIRECTORY / "baskets_0.2.0.stream").itemsets()


@ignore_stream_warnings
def test_released_stream_accepts_more_baskets():
    stream, baskets = Stream.load(SAVED_DIRECTORY / "baskets_0.2.0.stream"), read_baskets()
    stream.add(baskets[:50])
    assert stream.baskets == 170
    assert_stream_invariants(stream, count_itemsets(baskets + baskets[:50]))


def test_released_stream_finishes_with_its_baskets_and_order_ids(tmp_path):
    stream, path = Stream.load(SAVED_DIRECTORY / "orders_0.2.0.stream"), tmp_path / "s.duckdb"
    with stream.finish(path, keep_baskets=True) as index:
        actual = {
            row["basket_id"]: sorted(row["items"]) for row in index.sql("FROM baskets").to_pylist()
        }
    assert actual == {f"T{number}": basket for number, basket in enumerate(read_baskets())}
    assert_same_index(path, SAVED_DIRECTORY / "baskets.csv", min_support=0.1, min_confidence=0.3)
