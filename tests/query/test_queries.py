"""Q1 to Q5 agree with the brute-force oracle."""

from fractions import Fraction

import pytest
from oracle import collect_row_keys, collect_rule_keys, convert_fractions_to_floats

import paras_db

BOUND_COLUMNS = (
    *("lower_support", "upper_support", "lower_confidence", "upper_confidence"),
    "own_rules",
)


def get_upper_corner(region):
    return region["upper_support"], region["upper_confidence"]


def get_bounds(region):
    return [region[name] for name in BOUND_COLUMNS]


def to_floats(location):
    return tuple(None if value is None else float(value) for value in location)


def fetch_regions_by_id(index):
    return {row["region_id"]: row for row in index.sql("FROM regions").to_pylist()}


def test_itemsets_view_has_each_frequent_itemset_sorted(case):
    index, oracle, _ = case
    rows = index.sql("FROM itemsets").to_pylist()
    assert {frozenset(row["items"]): row["support_count"] for row in rows} == oracle.itemsets
    assert len(rows) == index.info.itemsets
    assert all(row["items"] == sorted(row["items"]) for row in rows)


@pytest.mark.parametrize("non_redundant", [False, True])
def test_rules_and_count_match_the_oracle(case, non_redundant):
    index, oracle, seed = case
    for setting in oracle.generate_settings(seed, 8):
        expected = collect_rule_keys(oracle.q1(*setting, non_redundant))
        assert collect_row_keys(index.rules(*setting, non_redundant=non_redundant)) == expected
        assert index.count(*setting, non_redundant=non_redundant) == len(expected)


@pytest.mark.parametrize("macro", ["q1", "q1_by_neighbors"])
@pytest.mark.parametrize("non_redundant", [False, True])
def test_q1_macro_matches_the_oracle(case, macro, non_redundant):
    index, oracle, seed = case
    for support, confidence in oracle.generate_settings(seed, 8):
        rules = index.sql(
            f"FROM {macro}({support}, {confidence}, non_redundant := {non_redundant})"
        )
        assert collect_row_keys(rules) == collect_rule_keys(
            oracle.q1(support, confidence, non_redundant)
        )


def test_region_matches_the_oracle(case):
    index, oracle, seed = case
    for setting in oracle.generate_settings(seed, 12):
        (region,) = index.region(*setting).to_pylist()
        expected = convert_fractions_to_floats(oracle.q2(*setting))
        assert {name: region[name] for name in expected} == expected


def test_region_rules_are_the_rules_that_the_region_owns(case):
    index, oracle, seed = case
    for setting in oracle.generate_settings(seed, 12):
        (region,) = index.region(*setting).to_pylist()
        rules = index.region_rules(*setting)
        assert collect_row_keys(rules) == collect_rule_keys(oracle.q3(*setting))
        assert set(rules["region_id"].to_pylist()) == {region["region_id"]} - {None}


def test_rules_are_the_same_at_both_corners_of_the_region(case):
    index, oracle, seed = case
    for setting in oracle.generate_settings(seed, 6):
        (region,) = index.region(*setting).to_pylist()
        lower_corner = [
            region[f"lower_{axis}"] + (0 if region[f"lower_{axis}_included"] else 1e-9)
            for axis in ("support", "confidence")
        ]
        for corner in (lower_corner, get_upper_corner(region)):
            assert collect_row_keys(index.rules(*corner)) == collect_rule_keys(oracle.q1(*setting))


@pytest.mark.parametrize("depth", [1, 2, None])
def test_neighbors_match_the_oracle(case, depth):
    index, oracle, seed = case
    for setting in oracle.generate_settings(seed + (depth or 0), 5):
        origin, *neighbors = index.neighbors(*setting, depth).to_pylist()
        assert (origin["depth"], origin["adjacent"]) == (0, False)

        expected = oracle.q4(*setting, depth)
        by_corner = {get_upper_corner(row): row for row in neighbors}
        assert len(by_corner) == len(neighbors)
        assert {corner: (row["depth"], row["adjacent"]) for corner, row in by_corner.items()} == {
            to_floats(location): value for location, value in expected.items()
        }

        sample = [(location, by_corner[to_floats(location)]) for location in list(expected)[:7]]
        for location, row in [(setting, origin), *sample]:
            assert get_bounds(row) == get_bounds(convert_fractions_to_floats(oracle.q2(*location)))
            assert (row["region_id"] is None) == (row["own_rules"] == 0)


def test_dominators_match_the_oracle(case):
    index, oracle, seed = case
    region_ids = {get_upper_corner(row): key for key, row in fetch_regions_by_id(index).items()}
    for setting in oracle.generate_settings(seed, 10):
        rules = {rule.key: rule for rule in oracle.q3(*setting)}
        rows = index.dominators(*setting).to_pylist()
        assert collect_row_keys(rows) == rules.keys()
        for row in rows:
            (key,) = collect_row_keys([row])
            locations = map(to_floats, oracle.find_dominating_locations(rules[key]))
            for kind, location in zip(("simple", "strict"), locations, strict=True):
                assert (row[f"{kind}_support"], row[f"{kind}_confidence"]) == location
                assert row[f"{kind}_region_id"] == region_ids.get(location)


def test_stored_regions_match_the_oracle(case):
    index, oracle, _ = case
    expected = [
        convert_fractions_to_floats(oracle.q2(*location))
        for location in sorted(oracle.rule_locations, reverse=True)
    ]
    regions = fetch_regions_by_id(index).values()
    assert list(map(get_bounds, regions)) == list(map(get_bounds, expected))


def test_stored_edges_match_the_oracle(case):
    index, oracle, _ = case
    regions = fetch_regions_by_id(index)
    edges = [
        tuple(get_upper_corner(regions[region_id]) for region_id in edge.values())
        for edge in index.sql("FROM neighbor_edges").to_pylist()
    ]
    assert sorted(edges) == sorted(
        (to_floats(location), to_floats(lender))
        for location in oracle.rule_locations
        for lender in oracle.find_direct_lenders(location)
    )


def test_stored_dominating_locations_match_the_oracle(case):
    index, oracle, _ = case
    rows = index.sql(
        "SELECT antecedent, consequent, d.* EXCLUDE (rule_id) "
        "FROM rules JOIN dominating_locations AS d USING (rule_id)"
    ).to_pylist()
    assert {collect_row_keys([row]).pop(): tuple(row.values())[2:] for row in rows} == {
        rule.key: to_floats(sum(oracle.find_dominating_locations(rule), ()))
        for rule in oracle.rules
    }


def test_thresholds_are_inclusive_despite_floating_point_rounding(tmp_path):
    # 0.07 * 100 > 7, 0.6 / 0.8 < 0.75 and 1.1 / 100 > 0.011 in floating point.
    baskets = [["a", "b"]] * 70 + [["c", "d"]] * 600 + [["c"]] * 200 + [["e", "f"]] * 11
    with paras_db.ingest(baskets + [[]] * 119, tmp_path / "i.duckdb", min_support="1.1%") as index:
        assert len(index.rules("1.1%", 1)) == 5
        assert len(index.rules(0.07, 1)) == 3
        assert len(index.rules(0.6, 0.75)) == 2
        assert len(index.rules(Fraction(601, 1000), 0)) == 0
