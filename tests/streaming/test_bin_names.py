"""The name of a binned item covers the value of every row that a stream has counted for it."""

import random

import pyarrow as pa
import pytest
from streams import ignore_stream_warnings

from paras_db import Stream

pytestmark = ignore_stream_warnings


def add_ages(stream, ages):
    stream.add(pa.table({"age": list(ages)}), bins=4)


def get_item_counts(stream):
    return {row["items"][0]: row["count_low"] for row in stream.itemsets().to_pylist()}


def test_outer_bin_widens_in_the_lattice_and_in_the_index(tmp_path):
    stream = Stream()
    add_ages(stream, range(20, 60))
    add_ages(stream, range(90, 100))
    expected = {"age=20..29": 10, "age=30..39": 10, "age=40..49": 10, "age=50..99": 20}
    assert get_item_counts(stream) == expected
    with stream.finish(tmp_path / "s.duckdb", keep_baskets=True) as index:
        rows = index.sql(
            "SELECT items[1] AS item, count(*) AS n FROM baskets GROUP BY ALL"
        ).to_pylist()
    assert {row["item"]: row["n"] for row in rows} == expected


@pytest.mark.parametrize("seed", range(3))
def test_each_name_counts_exactly_the_rows_in_its_range_across_restarts(seed, tmp_path):
    rng, stream, ages = random.Random(seed), Stream(), []
    for spread in (20, 30, 25, 50):
        new_ages = [rng.randint(50 - spread, 50 + spread) for _ in range(40)]
        add_ages(stream, new_ages)
        ages += new_ages
        stream.save(tmp_path / "s")
        stream = Stream.load(tmp_path / "s")
        counts = get_item_counts(stream)
        assert sum(counts.values()) == len(ages)
        for name, count in counts.items():
            minimum, maximum = map(int, name.removeprefix("age=").split(".."))
            assert count == sum(minimum <= age <= maximum for age in ages)


def test_item_keeps_its_name_if_the_widened_name_is_in_use():
    stream = Stream()
    stream.add([["age=50..99"]])
    add_ages(stream, range(20, 60))
    add_ages(stream, range(90, 100))
    counts = get_item_counts(stream)
    assert (counts["age=50..59"], counts["age=50..99"]) == (10, 11)


def test_grown_table_is_resumed_after_its_bins_widen(cli, tmp_path):
    path, state_path = tmp_path / "ages.csv", tmp_path / "s.stream"
    for end in (60, 80, 100):
        path.write_text("age\n" + "".join(f"{age}\n" for age in range(20, end)))
        result = cli("stream", path, "--layout", "table", "--bins", 4, "--state", state_path)
        assert result.code == 0, result.err
    stream = Stream.load(state_path)
    assert (stream.baskets, get_item_counts(stream)["age=50..99"]) == (80, 50)
