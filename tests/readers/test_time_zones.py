"""The date of a typed timestamp does not depend on the machine's time zone."""

import os
import subprocess
import sys
from datetime import UTC, datetime
from pathlib import Path

import duckdb
import pandas as pd
import pyarrow as pa
import pytest
from loading import load_dates
from pyarrow import parquet

ORDER_OPTIONS = {"id": "id", "item": "item"}
QUERY = "SELECT 1 AS id, 'tea' AS item, TIMESTAMPTZ '2024-03-31 23:30:00-04' AS day"
# DuckDB reads TZ once for each process.
PRINT_DATES_SCRIPT = f"""
import duckdb
from loading import load_dates

for source, query in [
    ("shop.duckdb", "FROM lines"),
    ("shop.parquet", None),
    ("shop.parquet", "FROM input"),
    (None, "SELECT id, item, day::TIMESTAMP AS day FROM 'shop.parquet'"),
    (duckdb.sql({QUERY!r}), None),
]:
    print(*load_dates(source, sql=query, id="id", item="item"))
"""


@pytest.mark.slow
def test_timestamptz_is_read_in_utc_in_any_system_time_zone(tmp_path):
    with duckdb.connect(tmp_path / "shop.duckdb") as connection:
        connection.execute(f"CREATE TABLE lines AS {QUERY}")
        connection.table("lines").write_parquet(str(tmp_path / "shop.parquet"))
    python_path = os.pathsep.join([str(Path(__file__).parent), *sys.path])
    environment = os.environ | {
        "TZ": "America/Chicago",
        "PYTHONPATH": python_path,
    }
    output = subprocess.check_output(
        [sys.executable, "-c", PRINT_DATES_SCRIPT], cwd=tmp_path, env=environment, text=True
    )
    assert output.splitlines() == ["2024-04-01 03:30:00"] * 5


@pytest.mark.parametrize(
    "query", [None, "FROM input", "SELECT id, item, day::TIMESTAMP AS day FROM input"]
)
@pytest.mark.parametrize(
    ("zone", "expected"),
    [("America/New_York", datetime(2024, 3, 31, 23, 30)), ("+05:30", datetime(2024, 4, 1, 9))],
)
def test_column_zone_applies_with_and_without_sql(tmp_path, query, zone, expected):
    day = pa.array([datetime(2024, 4, 1, 3, 30, tzinfo=UTC)], pa.timestamp("us", zone))
    parquet.write_table(pa.table({"id": [1], "item": ["tea"], "day": day}), tmp_path / "a.parquet")
    assert load_dates(tmp_path / "a.parquet", sql=query, **ORDER_OPTIONS) == [expected]


def test_datetimes_with_different_offsets_keep_their_wall_clock():
    days = list(map(datetime.fromisoformat, ["2024-01-31 23:30-05:00", "2024-07-01 00:30-04:00"]))
    lines = pd.DataFrame({"id": [1, 2], "item": "tea", "day": pd.Series(days, dtype=object)})
    assert load_dates(lines, **ORDER_OPTIONS) == [day.replace(tzinfo=None) for day in days]
