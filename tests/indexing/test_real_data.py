"""Known answers for public datasets."""

import csv

import pytest

import paras_db

pytestmark = pytest.mark.slow

READ_OPTIONS = {
    "titanic.csv": {"layout": "table"},
    "mushrooms.csv": {"layout": "table"},
    "online_retail_head.csv": {"id": "InvoiceNo", "item": "StockCode"},
}
FILES = [
    "T10I4D100K.dat",
    "chess.dat",
    "groceries.csv",
    "mushroom.dat",
    "retail.dat",
    *READ_OPTIONS,
]


def ingest_file(data_directory, name, output_directory, **options):
    read_options = READ_OPTIONS.get(name, {})
    path = output_directory / "i.duckdb"
    return paras_db.ingest(data_directory / name, path, **read_options, **options)


def count_rows(index, from_clause):
    return index.sql(f"SELECT count(*) AS n {from_clause}")["n"][0].as_py()


@pytest.fixture(scope="module")
def groceries(real_data, tmp_path_factory):
    with ingest_file(
        real_data, "groceries.csv", tmp_path_factory.mktemp("g"), min_support=0.001
    ) as index:
        yield index


@pytest.mark.parametrize("name", FILES)
def test_counts_match_the_reference_table(real_data, tmp_path, name):
    with (real_data / "expected.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row.pop("file") == name]
    assert rows
    for row in rows:
        s, c = row.pop("min_support"), row.pop("min_confidence")
        with ingest_file(
            real_data, name, tmp_path, min_support=s, min_confidence=c, force=True
        ) as index:
            assert {
                "baskets": index.info.baskets,
                "itemsets": count_rows(index, "FROM itemsets"),
                "rules": count_rows(index, f"FROM q1({s}, {c}, item_names := false)"),
                "single_consequent_rules": count_rows(
                    index, index.as_sql.rules(s, c, max_consequent=1)
                ),
                "non_redundant_rules": len(index.rules(s, c, non_redundant=True)),
                "regions": count_rows(index, "FROM regions"),
                "neighbor_edges": count_rows(index, "FROM neighbor_edges"),
            } == {key: int(value) for key, value in row.items()}


@pytest.mark.parametrize("name", FILES)
def test_automatic_floor_is_the_lowest_within_max_rules(real_data, tmp_path, name):
    with ingest_file(real_data, name, tmp_path) as index:
        floor = round(index.info.min_support * index.info.baskets)
        assert 0 < index.info.rules <= 1_000_000
    assert floor >= 3
    if floor > 3:
        with pytest.raises(paras_db.LimitError):
            ingest_file(
                real_data, name, tmp_path, min_support=f"{floor - 1}/N", max_rules=10**6, force=True
            )


@pytest.mark.parametrize(("name", "support"), [("chess.dat", 0.1), ("mushroom.dat", 0.01)])
def test_too_many_rules_fail_with_feasible_options_and_write_nothing(
    real_data, tmp_path, name, support
):
    with pytest.raises(paras_db.LimitError) as error:
        ingest_file(real_data, name, tmp_path, min_support=support)
    assert error.value.option_names[:2] == ["min_support", "max_length"]
    assert error.value.fields["max_length"] == 5
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("name", "s", "c", "expected"),
    [
        ("groceries.csv", 0.001, 0.5, [5668, 5096]),
        ("groceries.csv", 0.001, 0.8, [410, 392]),
        ("groceries.csv", 0.005, 0.5, [120, 119]),
        ("titanic.csv", 0.005, 0.8, [71, 25]),
        ("mushrooms.csv", 0.3, 0.6, [11494, 664]),
    ],
)
def test_rule_counts_match_r_arules(real_data, tmp_path, name, s, c, expected):
    with ingest_file(real_data, name, tmp_path, min_support=s) as index:
        filters = [{}, {"productive": True}]
        assert [
            len(index.rules(s, c, max_consequent=1, **options)) for options in filters
        ] == expected


def test_groceries_results_match_r_arules(groceries):
    kinds = [{}, {"closed": True}, {"maximal": True}]
    assert [len(groceries.itemsets(0.001, **kind)) for kind in kinds] == [13492, 13464, 7794]
    assert len(groceries.rules(0.001, 0.5, max_consequent=1, consequent="whole milk")) == 2679
    assert (
        len(groceries.rules(0.001, 0.5, max_consequent=1, antecedent="yogurt", min_lift=3)) == 555
    )
    (top,) = groceries.rules(0.001, 0.5, max_consequent=1, significant=0.01, limit=1).to_pylist()
    assert top["antecedent"] == ["Instant food products", "soda"]
    assert (top["consequent"], top["support_count"]) == (["hamburger meat"], 12)
    assert top["lift"] == pytest.approx(18.99565, abs=5e-6)
    assert top["p_value"] == pytest.approx(6.116445e-14, rel=1e-6, abs=0)
    published = {
        "confidence": 0.6315789,
        "leverage": 0.0011559,
        "conviction": 2.6240395,
        "jaccard": 0.0359281,
        "kulczynski": 0.3341381,
        "cosine": 0.1522406,
        "certainty": 0.6189082,
    }
    assert {name: round(top[name], 7) for name in published} == published
