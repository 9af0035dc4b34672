"""The published figures of the PARAS paper's running example."""

import pytest
from oracle import FIGURE_6


def format_rules(rules):
    """Return the rules of a result table as sorted strings such as "XY>Z"."""
    rows = rules.to_pylist()
    return sorted(f"{''.join(row['antecedent'])}>{''.join(row['consequent'])}" for row in rows)


@pytest.mark.parametrize(("lower", "upper", "neighbors", "rules"), FIGURE_6)
def test_regions_match_figure_6(paper, lower, upper, neighbors, rules):
    region, *neighbor_rows = paper.neighbors(*upper).to_pylist()
    assert (region["lower_support"], region["lower_confidence"]) == lower
    assert (region["upper_support"], region["upper_confidence"]) == upper
    adjacent = [
        (row["upper_support"], row["upper_confidence"]) for row in neighbor_rows if row["adjacent"]
    ]
    assert sorted(adjacent) == neighbors
    assert format_rules(paper.region_rules(*upper)) == rules


def test_section_5_1_redundancy_depends_on_the_setting(paper):
    assert format_rules(paper.rules(0.1, 0.1, non_redundant=True)) == ["X>YZ", "Y>XZ", "Z>XY"]
    # At 0.2, X => YZ is below the confidence threshold. Z => XY still dominates XZ => Y.
    assert format_rules(paper.rules(0.1, 0.2, non_redundant=True)) == [
        "X>Y", "X>Z", "XY>Z", "Y>X", "Y>Z", "Z>XY",
    ]  # fmt: skip


def test_section_5_1_simple_dominators(paper):
    (rule,) = paper.rules(0, 0, antecedent=["X", "Y"]).to_pylist()
    assert format_rules(paper.dominating_rules(rule["rule_id"])) == ["X>YZ", "Y>XZ"]
    (row,) = [
        row for row in paper.dominators(0.1, 0.25).to_pylist() if row["rule_id"] == rule["rule_id"]
    ]
    assert (row["simple_support"], row["simple_confidence"]) == (0.1, 1 / 6)
    assert row["strict_support"] is None
