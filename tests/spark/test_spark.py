"""Mining on Spark gives the rows and notes of a local ingest. All data here is generated."""

import gzip
import os
import random
import shutil
import sys
from itertools import count
from typing import NamedTuple

import pyarrow as pa
import pytest
from assertions import assert_raises_code
from pyarrow import parquet
from stored_test_results import generate_baskets_with_rules, read_test_results

import paras_db
from paras_db.errors import DataError, LimitError, ParasError
from paras_db.messages import list_options
from paras_db.readers import ReadOptions

pytest.importorskip("pyspark", reason="install paras-db[spark] to run the Spark tests")
if not (shutil.which("java") or os.environ.get("JAVA_HOME")):
    pytest.skip("install Java 17 or later to run the Spark tests", allow_module_level=True)

from pyspark import StorageLevel, TaskContext
from pyspark.ml.fpm import FPGrowth
from pyspark.sql import SparkSession
from pyspark.sql.functions import col
from standalone_cluster import STARTUP_TIMEOUT_SECONDS, run_standalone_cluster

from paras_db.spark import plan, stages
from paras_db.spark.dataset import read_on_spark

pytestmark = pytest.mark.slow

RELATIONS = ("itemsets", "rules", "regions", "neighbor_edges", "dominating_locations")
ORDER_TEXT = "order,item,n\n1,tea,1\n2,jam,1\n"
ORDER_OPTIONS = {"id": "order", "item": "item", "quantity": "n"}
MESSY_LINES = {
    "Shop": ["n", "n ", "s", "s", None, "s", "n", "n", "s", "s"],
    "Order.No": ["1", " 1", "1", "1", "2", "", "007", "7", "7", "8"],
    "Product": ["tea ", "jam", "tea", "tea", "jam", "jam", None, "jam", "it's ü", "tea"],
    "Qty": ["1", "2,5", None, "1", "1", "1", "1", "1", "3", "-1"],
}


def generate_baskets(basket_count=600, item_count=40, seed=0):
    rng = random.Random(seed)
    names = [f"i{index}" for index in range(item_count)]
    weights = [1 / (index + 3) for index in range(item_count)]
    return [rng.choices(names, weights, k=rng.randint(0, 8)) for _ in range(basket_count)]


def build_order_lines():
    lines = [
        ("ns"[number % 2], str(100 + number // 2), item, ("1", "2", "-1")[position % 3])
        for number, basket in enumerate(generate_baskets(300))
        for position, item in enumerate(basket)
    ]
    lines += zip(*MESSY_LINES.values(), strict=True)
    random.Random(1).shuffle(lines)
    return pa.table(list(map(list, zip(*lines, strict=True))), names=list(MESSY_LINES))


class IndexContents(NamedTuple):
    relations: dict
    metadata: tuple
    notes: list
    test_results: tuple


def read_contents(index):
    """Close `index`, and return all of it that must not depend on the partitioning."""
    with index:
        info = index.info
        return IndexContents(
            {name: index.sql(f"FROM {name} ORDER BY ALL") for name in RELATIONS},
            (info.baskets, info.min_support, info.max_length, info.cap_reached, info.layout),
            # The examples in notes depend on the order of the baskets.
            sorted(note.split("A sample")[0].split(", as in")[0] for note in index.notes),
            read_test_results(index),
        )


def start_session(master, extra_settings=None):
    os.environ.setdefault("PYSPARK_PYTHON", sys.executable)
    settings = {
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.driver.host": "127.0.0.1",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.sql.shuffle.partitions": "2",
        "spark.log.level": "OFF",
        # Compiling a query takes longer than interpreting it over so few rows.
        "spark.sql.codegen.wholeStage": "false",
        **(extra_settings or {}),
    }
    return SparkSession.builder.master(master).config(map=settings).getOrCreate()


@pytest.fixture(scope="module", autouse=True)
def configure_java_processes():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SPARK_LOCAL_IP", "127.0.0.1")
        # No JVM runs long enough to gain from the optimizing compiler or a concurrent collector.
        patch.setenv("JAVA_TOOL_OPTIONS", "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC")
        yield


@pytest.fixture(scope="class")
def spark():
    with start_session("local[2]") as session:
        yield session


@pytest.fixture
def build_index(tmp_path):
    numbers = count()
    return lambda source, **options: paras_db.ingest(
        source, tmp_path / f"{next(numbers)}.duckdb", **options
    )


@pytest.fixture
def assert_rejected(build_index, tmp_path):
    """Return a function that asserts that an ingest fails with one line and writes no file."""

    def assert_ingest_fails(source, code, **options):
        with assert_raises_code(ParasError, code) as exception_info:
            build_index(source, **options)
        assert "\n" not in str(exception_info.value)
        assert not list(tmp_path.iterdir())
        return exception_info.value

    return assert_ingest_fails


@pytest.fixture
def overlapping_files(tmp_path):
    """Two files, not in order of name. Order 1 is repeated, 2 corrected and 3 partly returned."""
    lines_by_name = {
        "first day.parquet": ["1 tea 1", "1 jam 1", "2 tea 1", "2 ham 1", "3 tea 2", "3 jam 1"],
        "corrections.parquet": ["1 jam 1", "1 tea 1", "2 tea 1", "2 egg 1", "3 tea -1", "3 jam -1"],
    }
    for name, lines in lines_by_name.items():
        rows = [dict(zip(ORDER_OPTIONS.values(), line.split(), strict=True)) for line in lines]
        parquet.write_table(pa.Table.from_pylist(rows), tmp_path / name)
    return [tmp_path / name for name in lines_by_name]


def create_dataframe(spark, baskets, partition_count=2):
    table = pa.table({"items": pa.array(baskets, pa.list_(pa.string()))})
    return spark.createDataFrame(table).repartition(partition_count)


class TestExistingSession:
    def test_skewed_baskets_with_empty_partitions_match_local(
        self, spark, build_index, monkeypatch
    ):
        monkeypatch.setattr(plan, "MAX_GROUP_ENTRIES", 1500)
        baskets = [["bag", *basket] for basket in generate_baskets()]
        baskets += [["bag", "tinsel", "tree", f"i{n % 9}"] for n in range(30)]
        baskets += [["alone"]] * 4
        table = pa.table({"day": [n // 300 * 2 for n in range(len(baskets))], "items": baskets})
        by_time = spark.createDataFrame(table).repartitionById(5, col("day").cast("int"))
        index = build_index(by_time, item="ITEMS", min_support="3/N")
        assert index.info.sources == ["Spark DataFrame"]
        assert index.sql("FROM itemsets WHERE items = ['bag', 'tinsel', 'tree']").num_rows == 1
        assert read_contents(index) == read_contents(build_index(baskets, min_support="3/N"))

    def test_findings_of_baskets_partitioned_by_size_match_local(self, spark, build_index):
        baskets = [*generate_baskets_with_rules(), [], []]
        table = pa.table({"size": [len(set(basket)) for basket in baskets], "items": baskets})
        by_size = spark.createDataFrame(table).repartitionByRange(3, "size")
        options = {"min_support": 0.02, "max_length": 3}
        with (
            build_index(by_size, item="items", **options) as actual,
            build_index(baskets, **options) as expected,
        ):
            assert read_test_results(actual) == read_test_results(expected)
            assert read_test_results(actual).stratification_names == ["size"]
            finding_ids = expected.findings()["rule_id"].to_pylist()
            assert actual.findings()["rule_id"].to_pylist() == finding_ids != []

    def test_baskets_of_one_size_have_no_stratification(self, spark, build_index):
        baskets = [["tea", "jam"], ["ham", "egg", "egg"]] * 50
        actual = read_contents(build_index(create_dataframe(spark, baskets), min_support=0.1))
        assert actual == read_contents(build_index(baskets, min_support=0.1))
        assert actual.test_results.sound_rules
        assert actual.test_results.stratification_names == []

    def test_session_settings_and_cache_are_left_unchanged(self, spark, build_index, monkeypatch):
        baskets = create_dataframe(spark, generate_baskets(50))
        persisted = []
        original_persist = type(baskets).persist

        def record_persist(dataframe, *arguments):
            persisted.append(dataframe)
            return original_persist(dataframe, *arguments)

        monkeypatch.setattr(type(baskets), "persist", record_persist)
        settings = spark.conf.getAll
        build_index(baskets, min_support=0.5).close()
        assert spark.conf.getAll == settings
        assert [dataframe.storageLevel for dataframe in persisted] == [StorageLevel.NONE]

    def test_messy_arrays_with_automatic_floor_and_max_length_match_local(self, spark, build_index):
        baskets = [*generate_baskets(), None, [], [None, " i1 ", "i1", ""], ["a\0b", "I1", "é"]] * 2
        table = pa.table({"id": range(len(baskets)), "a.b": baskets})
        options = {"max_rules": 3000, "max_length": 3}
        actual = read_contents(build_index(spark.createDataFrame(table).coalesce(2), **options))
        assert actual == read_contents(build_index(table, **options))
        assert any("stays within 3,000 rules" in note for note in actual.notes)

    def test_order_lines_match_local(self, spark, build_index):
        options = {"id": ["shop", "order.no"], "item": "product", "quantity": "QTY"}
        options["min_support"] = "1/N"
        lines = spark.createDataFrame(build_order_lines()).repartition(2)
        actual = read_contents(build_index(lines, **options))
        assert actual == read_contents(build_index(build_order_lines(), **options))
        assert "Skipped 2 lines with no id." in actual.notes

    @pytest.mark.parametrize(("on_conflict", "as_urls"), [("merge", False), ("replace", True)])
    def test_orders_in_two_files_match_local(
        self, spark, build_index, overlapping_files, on_conflict, as_urls
    ):
        options = {**ORDER_OPTIONS, "on_conflict": on_conflict, "min_support": 0}
        sources = [f"file://{path}" for path in overlapping_files] if as_urls else overlapping_files
        actual = read_contents(build_index(sources, spark=spark, **options))
        assert actual == read_contents(build_index(overlapping_files, **options))
        assert "Skipped 1 order that an earlier file had." in actual.notes

    def test_conflict_between_files_raises_local_error(self, spark, build_index, overlapping_files):
        with pytest.raises(DataError) as expected:
            build_index(overlapping_files, **ORDER_OPTIONS)
        with pytest.raises(DataError) as actual:
            build_index(overlapping_files, spark=spark, **ORDER_OPTIONS)
        assert str(actual.value) == str(expected.value)

    def test_timestamp_items_do_not_depend_on_session_time_zone(self, spark, build_index):
        original_zone = spark.conf.get("spark.sql.session.timeZone")
        spark.conf.set("spark.sql.session.timeZone", "Asia/Tokyo")
        try:
            lines = spark.sql("SELECT 1 AS id, TIMESTAMP '2024-03-31 23:30:00-04:00' AS item")
            with build_index(lines, id="id", item="item") as index:
                items = index.sql("SELECT items FROM itemsets")["items"].to_pylist()
        finally:
            spark.conf.set("spark.sql.session.timeZone", original_zone)
        assert items == [["2024-04-01 03:30:00Z"]]

    def test_item_and_basket_filters_match_local(self, spark, build_index):
        options = {"exclude": ["I1*", "none"], "max_basket_size": 4, "min_support": "2/N"}
        actual = read_contents(build_index(create_dataframe(spark, generate_baskets()), **options))
        assert actual == read_contents(build_index(generate_baskets(), **options))
        assert any("baskets of more than 4 items" in note for note in actual.notes)

    def test_order_files_in_two_encodings_match_local(self, spark, build_index, tmp_path):
        rows = [
            ";".join(cell or "" for cell in row.values()) for row in build_order_lines().to_pylist()
        ]
        paths = [tmp_path / "a[1].csv", tmp_path / "b.csv"]
        for part, (path, encoding) in enumerate(zip(paths, ["utf-8-sig", "utf-16"], strict=True)):
            path.write_text("\n".join(["Export", ";".join(MESSY_LINES), *rows[part::2]]), encoding)
        options = {"id": "order.no", "item": "product", "min_support": "2/N"}
        options["on_conflict"] = "merge"
        index = build_index(paths, spark=spark, **options)
        assert index.info.sources == ["a[1].csv", "b.csv"]
        assert read_contents(index) == read_contents(build_index(paths, **options))

    def test_text_and_parquet_files_match_local(self, spark, build_index, tmp_path):
        paths = [tmp_path / name for name in ("a.txt.gz", "empty.txt", "b.parquet")]
        paths[0].write_bytes(gzip.compress("\n".join(map(",".join, generate_baskets())).encode()))
        paths[1].touch()
        parquet.write_table(pa.table({"items": generate_baskets(seed=1)}), paths[2])
        actual = read_contents(build_index(paths, spark="local[2]", min_support=0.005))
        assert actual == read_contents(build_index(paths, min_support=0.005))
        assert spark.range(3).count() == 3

    def test_parquet_url_without_frequent_items_matches_local(self, spark, build_index, tmp_path):
        path = tmp_path / "numbers.parquet"
        parquet.write_table(pa.table({"items": [[1.0, 2.5], [3.0], None]}), path)
        index = build_index(path.as_uri(), spark=spark, min_support=0.9)
        assert index.info.sources == ["numbers.parquet"]
        assert read_contents(index) == read_contents(build_index(path, min_support=0.9))

    def test_mllib_itemsets_match_local(self, spark, build_index):
        baskets = [sorted(set(basket)) for basket in generate_baskets(200)]
        model = FPGrowth(minSupport=0.0299).fit(create_dataframe(spark, baskets))
        index = build_index(model.freqItemsets, layout="itemsets", baskets=200, min_support=0.03)
        assert index.info.sources == ["Spark DataFrame"]
        assert (
            read_contents(index).relations
            == read_contents(build_index(baskets, min_support=0.03)).relations
        )

    def test_too_many_itemsets_raise_local_error(self, spark, build_index):
        baskets = [[f"i{n}" for n in range(40)]]
        with pytest.raises(LimitError) as expected:
            build_index(baskets, min_support=0)
        with pytest.raises(LimitError) as actual:
            build_index(create_dataframe(spark, baskets, 1), min_support=0)
        assert str(actual.value) == str(expected.value)

    def test_executor_error_is_printed_like_local_error(self, spark, cli, tmp_path):
        (tmp_path / "bad.csv").write_text("order,item,n\n1,tea,1\n2,jam,lots\n")
        arguments = "ingest", "bad.csv", "--id", "order", "--item", "item", "--quantity", "n"
        actual = cli(*arguments, "--spark", "local[2]")
        assert actual == cli(*arguments)
        assert "Line 3 of bad.csv" in actual.err

    @pytest.mark.parametrize(
        ("first_text", "second_text", "options", "code"),
        [
            ("tea,jam\n", 'tea,jam\ntea,"jam\n', {"layout": "baskets"}, "unclosed_quote"),
            (ORDER_TEXT, ORDER_TEXT + "3,jam,1,1\n", {"id": "order", "item": "item"}, "ragged_row"),
            (
                ORDER_TEXT,
                "3,tea,1\n4,tea,1\n",
                {"id": "order", "item": "item"},
                "ambiguous_header",
            ),
        ],
        ids=["baskets", "before the shuffle of orders", "subclass with candidates"],
    )
    def test_executor_error_keeps_its_structure(
        self, spark, build_index, tmp_path, first_text, second_text, options, code
    ):
        paths = [tmp_path / "a.csv", tmp_path / "b.csv"]
        paths[0].write_text(first_text)
        paths[1].write_text(second_text)
        with assert_raises_code(DataError, code) as expected:
            build_index(paths, **options)
        with assert_raises_code(DataError, code) as actual:
            build_index(paths, spark=spark, **options)
        assert actual.type is expected.type
        assert vars(actual.value) == vars(expected.value)
        assert actual.value.option_names == expected.value.option_names

    def test_executor_note_keeps_its_options(self, spark, tmp_path):
        path = tmp_path / "baskets.txt"
        path.write_text("tea;jam\ntea;milk\n")
        with read_on_spark(path, spark, ReadOptions(layout="baskets")) as dataset:
            options = [option.name for note in dataset.notes for option in list_options(note)]
        assert "separator" in options

    def test_error_in_mining_stage_passes_through_later_stages(self, spark, monkeypatch):
        def raise_limit_error(mining_plan, batches):
            raise LimitError("At most {limit}.", code="test_limit", limit=3)

        monkeypatch.setattr(plan, "MAX_GROUP_ENTRIES", 500)
        monkeypatch.setattr(stages, "partition_suffixes", raise_limit_error)
        baskets = create_dataframe(spark, generate_baskets())
        with assert_raises_code(LimitError, "test_limit", limit=3):
            paras_db.ingest(baskets, ":memory:", min_support="3/N")

    @pytest.mark.parametrize(
        ("options", "code", "option_names"),
        [
            ({"layout": "table"}, "spark_unsupported_layout", []),
            ({"id": "nope", "item": "product"}, "unknown_column", []),
            ({"date": "Qty"}, "inapplicable_option", ["date"]),
            ({"fill_down": "Shop"}, "inapplicable_option", ["fill_down"]),
            ({"encoding": "utf-8"}, "inapplicable_option", ["encoding"]),
            ({"spark": "local[1]"}, "spark_session_mismatch", ["spark"]),
        ],
    )
    def test_invalid_option_for_dataframe_is_rejected(
        self, spark, assert_rejected, options, code, option_names
    ):
        error = assert_rejected(spark.createDataFrame(build_order_lines()), code, **options)
        assert error.option_names == option_names

    @pytest.mark.parametrize(
        ("options", "code", "option_names"),
        [
            ({"spark": "local[2]", "label": "x"}, "inapplicable_option", ["label"]),
            ({"spark": "local[2]", "sql": "FROM input"}, "inapplicable_option", ["sql"]),
            ({"spark": "local[7]"}, "spark_master_conflict", ["spark"]),
            ({"spark": 4}, "invalid_spark_master", ["spark"]),
        ],
    )
    def test_invalid_option_for_path_is_rejected(
        self, spark, assert_rejected, examples, options, code, option_names
    ):
        assert assert_rejected(examples / "shop.csv", code, **options).option_names == option_names

    @pytest.mark.parametrize(
        ("source", "code"), [("-", "spark_pipe"), ([["tea"]], "spark_unsupported_source")]
    )
    def test_source_that_executors_cannot_read_is_rejected(
        self, spark, assert_rejected, source, code
    ):
        assert_rejected(source, code, spark=spark)

    def test_empty_dataframe_is_rejected(self, spark, assert_rejected):
        assert_rejected(create_dataframe(spark, [], 1), "no_baskets")

    def test_failing_query_reports_root_cause(self, spark, assert_rejected):
        failing = spark.range(1).selectExpr("array(string(raise_error('test failure'))) AS items")
        assert "test failure" in assert_rejected(failing, "spark_failed").fields["reason"]

    def test_url_of_other_format_than_parquet_is_rejected(self, spark, assert_rejected, examples):
        error = assert_rejected((examples / "shop.csv").as_uri(), "spark_failed", spark=spark)
        assert "Parquet" in error.fields["reason"]

    def test_missing_url_is_rejected(self, spark, assert_rejected, tmp_path):
        error = assert_rejected((tmp_path / "missing").as_uri(), "spark_failed", spark=spark)
        assert "does not exist" in error.fields["reason"]


def test_command_reports_invalid_master_url(cli, examples):
    result = cli("ingest", examples / "shop.csv", "--spark", "local[many]")
    assert result.code == 1
    assert "Could not parse Master URL" in result.err.splitlines()[-1]


def test_command_starts_and_stops_its_own_session(cli, examples, build_index):
    result = cli("ingest", examples / "shop.csv", "--spark", "local[2]", "--min-support", "1%")
    assert result.code == 0
    assert SparkSession.getActiveSession() is None
    expected = read_contents(build_index(examples / "shop.csv", min_support=0.01))
    actual = read_contents(paras_db.open())
    assert (actual.relations, actual.metadata) == (expected.relations, expected.metadata)


@pytest.mark.skipif(sys.platform == "win32", reason="spark-class is a shell script")
def test_standalone_cluster_with_a_retried_task_gives_local_result(build_index, tmp_path):
    marker_path = tmp_path / "failed"

    def exit_on_first_attempt(batches):
        yield from batches
        if (TaskContext.get().partitionId(), TaskContext.get().attemptNumber()) == (1, 0):
            marker_path.touch()
            os._exit(1)

    work_directories = [tmp_path / "worker_1", tmp_path / "worker_2"]
    wait_for_both_workers = {
        "spark.cores.max": "2",
        "spark.scheduler.minRegisteredResourcesRatio": "1",
        "spark.scheduler.maxRegisteredResourcesWaitingTime": f"{STARTUP_TIMEOUT_SECONDS}s",
    }
    with (
        run_standalone_cluster(work_directories) as master_url,
        start_session(master_url, wait_for_both_workers) as cluster,
    ):
        baskets = create_dataframe(cluster, generate_baskets())
        index = build_index(
            baskets.mapInArrow(exit_on_first_attempt, baskets.schema), min_support=0.005
        )
    assert marker_path.exists()
    executor_logs = [list(directory.glob("app-*/*/stderr")) for directory in work_directories]
    assert list(map(len, executor_logs)) == [1, 1]
    assert read_contents(index) == read_contents(build_index(generate_baskets(), min_support=0.005))
