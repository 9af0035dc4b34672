"""Ingests with --target and --non-redundant: their input, limits, appends and published figures."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from assertions import assert_raises_code
from oracle import collect_row_keys, generate_random_baskets

import paras_db
from paras_db.errors import DataError, LimitError, UsageError
from paras_db.messages import list_options

SCOPES = [{"non_redundant": True}, {"target": "a"}]
TABLE = {
    "sky": ["sun", "sun", "sun", "rain", "rain", "rain", "sun"],
    "play": ["yes", "yes", None, "no", None, "yes", None],
}


def ingest_in_memory(source, **options):
    return paras_db.ingest(source, ":memory:", **options)


@pytest.mark.parametrize("keep_baskets", [False, True])
@pytest.mark.parametrize(("target", "items"), [("play", ["no", "yes"]), ("play=yes", ["yes"])])
def test_rows_with_an_empty_target_are_left_out(target, items, keep_baskets):
    with ingest_in_memory(
        pa.table(TABLE), layout="table", target=target, keep_baskets=keep_baskets
    ) as index:
        assert (index.info.baskets, index.info.targets) == (4, [f"play={item}" for item in items])
        assert "Left out 3 rows with an empty 'play', as unknown." in index.notes
        (rule,) = index.rules(0.25, 0, consequent="play=yes").to_pylist()
        assert (rule["antecedent"], rule["confidence"], rule["lift"]) == (["sky=sun"], 1, 4 / 3)


def test_a_consequent_in_a_sparse_column_points_to_the_target_scope(cli, tmp_path):
    pq.write_table(pa.table(TABLE), tmp_path / "in.parquet")
    cli("ingest", "in.parquet", "--layout", "table")
    assert "--target play" in cli("query", "q1", "0.2", "0", "--consequent", "play=yes").err
    assert "--target" not in cli("query", "q1", "0.2", "0", "--consequent", "sky=sun").err
    cli("ingest", "in.parquet", "--layout", "table", "--target", "play", "--force")
    assert "the productive rules for play=no, play=yes" in cli("info").out


@pytest.mark.parametrize(
    ("options", "code"),
    [
        ({"target": "play", "non_redundant": True}, "conflicting_scopes"),
        ({"non_redundant": True, "max_length": 3}, "non_redundant_with_max_length"),
    ],
)
def test_conflicting_scope_options_are_rejected(options, code):
    with assert_raises_code(UsageError, code):
        ingest_in_memory(pa.table(TABLE), layout="table", **options)


def test_unknown_target_error_suggests_close_matches():
    with assert_raises_code(UsageError, "unknown_target", term="plya") as error:
        ingest_in_memory(pa.table(TABLE), layout="table", target="plya")
    assert error.value.fields["suggestions"].startswith("play")


def test_scope_is_rejected_for_itemset_counts(examples):
    with assert_raises_code(UsageError, "scope_needs_baskets"):
        ingest_in_memory(
            examples / "paper_lattice.csv", layout="itemsets", baskets=100, non_redundant=True
        )


def test_targets_that_leave_no_row_are_rejected():
    with assert_raises_code(DataError, "all_targets_empty", columns="'a' or 'b'"):
        ingest_in_memory(
            pa.table({"a": ["x", None], "b": [None, "y"]}), layout="table", target=["a", "b"]
        )


@pytest.mark.parametrize("scope", SCOPES)
def test_max_rules_applies_to_the_stored_rules(scope):
    baskets = generate_random_baskets(5, item_count=10, max_baskets=300)
    with ingest_in_memory(baskets, max_rules=20, **scope) as automatic:
        floor = round(automatic.info.min_support * len(baskets))
        assert 0 < automatic.info.rules <= 20
    with assert_raises_code(LimitError, "too_many_rules", limit=20) as error:
        ingest_in_memory(baskets, max_rules=20, min_support=f"{floor - 1}/N", **scope)
    support = error.value.fields["min_support"]
    with ingest_in_memory(baskets, max_rules=20, min_support=support, **scope) as requested:
        assert requested.info.rules == automatic.info.rules


@pytest.mark.parametrize("scope", SCOPES)
def test_a_floor_above_every_item_gives_an_empty_index(scope):
    with ingest_in_memory([["a"], ["b"]], min_support=1, **scope) as index:
        assert (index.info.rules, len(index.rules(1, 1)), len(index.findings())) == (0, 0, 0)


def test_limit_error_of_a_full_index_suggests_the_scopes():
    with pytest.raises(LimitError) as error:
        ingest_in_memory(
            generate_random_baskets(5, item_count=10, max_baskets=300), max_rules=20, min_support=0
        )
    assert error.value.option_names[-2:] == ["target", "non_redundant"]


def test_note_on_a_high_floor_suggests_the_scopes():
    with ingest_in_memory(
        generate_random_baskets(5, item_count=10, max_baskets=300), max_rules=20
    ) as index:
        assert [option.name for option in list_options(index.notes[-1])] == [
            "target",
            "non_redundant",
        ]


@pytest.mark.parametrize("scope", [{"non_redundant": True}, {"target": "play"}])
def test_an_append_keeps_the_scope(scope, tmp_path):
    path, first = tmp_path / "kept.duckdb", pa.table(TABLE)
    later = pa.table({"sky": ["fog", "fog", "sun"], "play": ["maybe", None, "no"]})
    paras_db.ingest(first, path, layout="table", keep_baskets=True, **scope).close()
    with (
        paras_db.ingest(later, path, append=True) as appended,
        ingest_in_memory(pa.concat_tables([first, later]), layout="table", **scope) as expected,
    ):
        assert appended.info.scope == expected.info.scope
        assert appended.sql("FROM rules") == expected.sql("FROM rules")


def test_export_of_a_scope_cannot_be_ingested_as_all_itemsets(tmp_path):
    baskets = [["a", "b", "c"], ["a", "b"], ["c"]]
    with ingest_in_memory(baskets, non_redundant=True) as index:
        index.export(tmp_path)
        assert collect_row_keys(pq.read_table(tmp_path / "rules.parquet")) == collect_row_keys(
            index.sql("FROM rules")
        )
    closed = pq.read_table(tmp_path / "itemsets.parquet")["items"].to_pylist()
    assert sorted(closed) == [["a", "b"], ["a", "b", "c"], ["c"]]
    with assert_raises_code(DataError, "missing_subset"):
        ingest_in_memory(tmp_path / "itemsets.parquet", layout="itemsets")
    with ingest_in_memory(baskets, target="a") as index:
        assert sorted(index.export(tmp_path, force=True)) == sorted(tmp_path.iterdir())
    assert not (tmp_path / "itemsets.parquet").exists()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "support", "confidence", "rules", "closed"),
    [
        ("mushroom.dat", 0.2, 0.5, 22_000, 1_197),
        ("connect.dat.xz", 0.9, 0.9, 319_352, 3_486),
        ("mushroom.dat", 0.01, 0.5, 790_849, 51_640),
    ],
)
def test_non_redundant_counts_match_published_figures(
    real_data, name, support, confidence, rules, closed
):
    floors = {"min_support": support, "min_confidence": confidence}
    with ingest_in_memory(real_data / name, non_redundant=True, **floors) as index:
        assert (index.info.rules, len(index.itemsets(support, closed=True))) == (rules, closed)


@pytest.mark.slow
def test_target_counts_match_published_figures(real_data):
    with ingest_in_memory(real_data / "mushrooms.csv", target="type=p", min_support="9/N") as index:
        counts = index.count("82/N", 0), index.count("9/N", 0), index.count("9/N", 1)
        assert counts == (2_506, 4_212, 1_684)
        assert index.count("9/N", 0, max_antecedent=3) == 1_642
