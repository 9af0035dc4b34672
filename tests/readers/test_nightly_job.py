"""The two commands of a nightly job, on SQLite and on a real PostgreSQL. All data is generated."""

import json
import os
import subprocess
import sys
import sysconfig

import duckdb
import filelock
import pytest
from database_servers import execute_statements, fetch_rows

import paras_db

RETRY_EXIT_CODE = 75
COUNT_NAMES = ("added_count", "replaced_count", "skipped_count", "deleted_count")
ORDER_OPTIONS = ["--id", "order_id", "--item", "product"]


@pytest.fixture(params=["sqlite", pytest.param("postgresql", marks=pytest.mark.slow)])
def shop_url(request, tmp_path):
    """A database with 10 orders of tea and milk, and 10 of bread and jam."""
    url = f"sqlite:///{tmp_path / 'shop.db'}"
    if request.param == "postgresql":
        url = request.getfixturevalue("postgresql_url")
    execute_statements(
        url,
        "DROP TABLE IF EXISTS order_lines",
        "DROP TABLE IF EXISTS recommendations",
        "CREATE TABLE order_lines "
        "(order_id INT, product TEXT, quantity INT, price NUMERIC, updated_at DATE)",
    )
    insert_orders(url, range(10), ["tea", "milk"], "2026-01-01")
    insert_orders(url, range(10, 20), ["bread", "jam"], "2026-01-01")
    return url


@pytest.fixture
def append_orders(cli, shop_url):
    """Appends the orders that changed since a date, and returns the outcome."""

    def run_append(since, *options):
        query = f"SELECT * FROM order_lines WHERE updated_at >= '{since}'"
        append_options = ["--append", "--on-conflict", "replace", *options]
        outcome = cli("ingest", shop_url, "--sql", query, *ORDER_OPTIONS, *append_options)
        assert outcome.code == 0, outcome.err
        return outcome

    return run_append


def insert_orders(url, order_ids, products, day):
    rows = [f"({order}, '{product}', 1, 2, '{day}')" for order in order_ids for product in products]
    execute_statements(url, f"INSERT INTO order_lines VALUES {', '.join(rows)}")


def parse_counts(outcome):
    summary = json.loads(outcome.out)
    return [summary[name] for name in COUNT_NAMES]


def fetch_top_recommendations(url):
    return dict(fetch_rows(url, "SELECT for_item, item FROM recommendations WHERE rank = 1"))


def test_second_night_publishes_new_and_corrected_orders(cli, shop_url, append_orders):
    publish_command = ["recommend", "--every-item", "-o", shop_url, "--table", "recommendations"]
    assert parse_counts(append_orders("2026-01-01", "--format", "json")) == [20, 0, 0, 0]
    assert cli(*publish_command, "--force").code == 0
    assert fetch_top_recommendations(shop_url)["tea"] == "milk"

    execute_statements(shop_url, "DELETE FROM order_lines WHERE order_id < 10")
    insert_orders(shop_url, [*range(10), 20, 21], ["tea", "lemon"], "2026-01-02")
    assert parse_counts(append_orders("2026-01-01", "--format", "json")) == [2, 10, 10, 0]
    assert cli(*publish_command, "--force").code == 0
    expected = {"tea": "lemon", "lemon": "tea", "bread": "jam", "jam": "bread"}
    assert fetch_top_recommendations(shop_url) == expected


@pytest.mark.parametrize(("since", "skipped_count"), [("2026-01-01", 20), ("2026-01-02", 0)])
def test_night_without_changes_leaves_the_file_untouched(append_orders, since, skipped_count):
    append_orders("2026-01-01")
    before = os.stat("paras.duckdb")
    assert parse_counts(append_orders(since, "--format", "json")) == [0, 0, skipped_count, 0]
    after = os.stat("paras.duckdb")
    assert (after.st_ino, after.st_mtime_ns) == (before.st_ino, before.st_mtime_ns)


@pytest.mark.parametrize("shop_url", ["sqlite"], indirect=True)
class TestSummaries:
    def test_json_has_the_fields_of_info_with_counts_and_notes(self, cli, append_orders):
        summary = json.loads(append_orders("2026-01-01", "--format", "json").out)
        info = json.loads(cli("info", "--format", "json").out)
        assert list(summary) == [*info, *COUNT_NAMES, "notes"]
        assert {name: summary[name] for name in info} == info
        assert summary["notes"][0].startswith("Distinct items: 4.")

    def test_append_summary_is_short(self, shop_url, append_orders):
        append_orders("2026-01-01", "--min-support", "0")
        insert_orders(shop_url, [20], ["tea", "milk"], "2026-01-02")
        (line,) = append_orders("2026-01-02").err.splitlines()
        assert line.endswith(
            "1 added, 0 replaced, 0 skipped, 0 deleted. It has 21 baskets and 4 rules."
        )

    def test_append_with_only_a_predicate_deletes(self, cli, append_orders):
        append_orders("2026-01-01")
        outcome = cli("ingest", "--append", "--where", "basket_id::INT >= 3", "--format", "json")
        assert parse_counts(outcome) == [0, 0, 0, 3]


def test_python_reports_the_counts_of_an_append(tmp_path):
    path = tmp_path / "index.duckdb"
    paras_db.ingest([["a", "b"]], path, append=True).close()
    with paras_db.ingest([["a"], ["b", "c"]], path, append=True) as index:
        assert (index.ingest_counts.added_count, index.info.baskets) == (2, 3)


def test_concurrent_writer_is_retryable(cli, examples):
    with filelock.FileLock(".paras.duckdb.lock"):
        assert cli("ingest", examples / "shop.csv", "--append").code == RETRY_EXIT_CODE


@pytest.mark.parametrize(
    "arguments",
    [
        ["info", "--db", "locked.duckdb"],
        ["ingest", "locked.duckdb"],
        ["ingest", "locked.duckdb", "--sql", "SELECT 1"],
        ["info", "--db", "{index}", "-o", "duckdb:///locked.duckdb", "--table", "result"],
    ],
)
def test_duckdb_file_that_another_process_writes_is_retryable(cli, shop, arguments):
    duckdb.connect("locked.duckdb").close()
    script = "import duckdb; held = duckdb.connect('locked.duckdb'); print(flush=True); input()"
    with subprocess.Popen(
        [sys.executable, "-c", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as holder:
        holder.stdout.readline()
        outcome = cli(*(argument.format(index=shop.path) for argument in arguments))
        holder.communicate(b"\n")
    assert outcome.code == RETRY_EXIT_CODE, outcome.err


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="the example is a POSIX shell script")
@pytest.mark.parametrize("shop_url", ["sqlite"], indirect=True)
def test_example_script_publishes_recommendations(examples, shop_url, tmp_path):
    search_path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])
    variables = {
        "SHOP_URL": shop_url,
        "PARAS_DB": str(tmp_path / "shop.duckdb"),
        "PATH": search_path,
    }
    command = ["sh", examples / "nightly.sh", "2026-01-01"]
    stdout = subprocess.check_output(command, env=os.environ | variables)
    assert json.loads(stdout)["added_count"] == 20
    assert fetch_top_recommendations(shop_url)["bread"] == "jam"
