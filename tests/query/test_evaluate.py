"""`evaluate` replicates findings with the stratified tests. All data is generated."""

import pyarrow as pa
import pyarrow.compute as pc
import pytest
from null_data import NULL_COLUMNS, NULL_GENERATORS, plant_itemset

import paras_db

pytestmark = pytest.mark.slow

FILLER_BASKETS = [[f"filler{number}", f"filler{number + 1}"] for number in range(200)]
PAIR_BASKETS = [["a", "b"]] * 60 + FILLER_BASKETS


def count_findings(index, source=None, **keywords):
    (row,) = index.evaluate(source, **keywords).to_pylist()
    return row["findings"], row["findings_held"], row["stratifications"]


def build_lines(baskets, first_id=0):
    """Return order lines in which a and b are sold only in January, and in the north."""
    rows = []
    for number, basket in enumerate(baskets, first_id):
        has_pair_item = bool({"a", "b"} & set(basket))
        date, store = ("2024-01-10", "north") if has_pair_item else ("2024-06-10", "south")
        rows += [{"id": number, "item": item, "date": date, "store": store} for item in basket]
    return pa.Table.from_pylist(rows)


@pytest.fixture(scope="module")
def pair_index():
    """An index with dates and a segment, whose one finding is a with b."""
    lines = build_lines(PAIR_BASKETS)
    for name, value in {"date": "2024-01-10", "store": "north"}.items():
        lines = lines.drop_columns(name).append_column(name, [[value] * len(lines)])
    with paras_db.ingest(lines, ":memory:", **NULL_COLUMNS) as index:
        yield index


def test_random_items_in_baskets_of_two_sizes_have_no_findings():
    lines = NULL_GENERATORS["bimodal"](0)
    with paras_db.ingest(lines, ":memory:", **NULL_COLUMNS, max_length=2) as index:
        assert count_findings(index, where="date >= '2024-09-01'") == (0, 0, [])


def test_planted_pair_and_triple_hold_up():
    lines = NULL_GENERATORS["skewed"](0, item_count=20)
    lines = plant_itemset(plant_itemset(lines, ["a", "b"], 1), ["x", "y", "z"], 2)
    with paras_db.ingest(lines, ":memory:", **NULL_COLUMNS, max_length=3) as index:
        actual = count_findings(index, where="date >= '2024-07-01'")
    assert actual == (2, 2, ["size", "period", "store"])


def test_findings_that_size_explains_in_the_test_baskets_do_not_hold_up():
    pairs = [[f"item{number:02}", f"item{number + 1:02}"] for number in range(0, 40, 2)]
    lines = NULL_GENERATORS["bimodal"](0, item_count=40)
    test_baskets = lines.group_by("id").aggregate([("item", "list")])["item_list"].to_pylist()
    with paras_db.ingest(pairs * 30, ":memory:") as index:
        finding_count, replicated_count, _ = count_findings(index, test_baskets)
    assert finding_count == 20
    assert replicated_count <= 3  # One of 20 is expected at the level 0.05.


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        ([], (1, 1, [])),
        (["date"], (1, 0, ["period"])),
        (["store"], (1, 0, ["store"])),
        (["date", "store"], (1, 0, ["period", "store"])),
    ],
)
def test_input_is_stratified_by_the_columns_that_it_has(pair_index, columns, expected):
    lines = build_lines(PAIR_BASKETS, first_id=1000).select(["id", "item", *columns])
    assert count_findings(pair_index, lines) == expected


def test_known_orders_are_left_out_with_their_attributes(pair_index):
    known_lines = build_lines(FILLER_BASKETS[:50])
    known_lines = known_lines.set_column(3, "store", pc.utf8_upper(known_lines["store"]))
    lines = pa.concat_tables([known_lines, build_lines(PAIR_BASKETS, first_id=1000)])
    assert count_findings(pair_index, lines.drop_columns("date")) == (1, 0, ["store"])


def test_table_of_item_lists_may_have_null_items(pair_index):
    item_lists = [["a", None], [], None, *PAIR_BASKETS]
    table = pa.table({"basket_id": range(1000, 1000 + len(item_lists)), "items": item_lists})
    assert count_findings(pair_index, table) == (1, 1, ["size"])


def test_table_layout_is_not_stratified_by_size():
    table = pa.table({"x": ["p", "q"] * 50, "y": ["p", "q"] * 50, "z": ["r", None, None, "r"] * 25})
    with paras_db.ingest(table, ":memory:", layout="table") as index:
        assert count_findings(index, table) == (2, 2, [])
