"""The values of the endpoints for items, slices, trends and the nearest rules."""

from collections import defaultdict
from datetime import date

import pytest
from explorers import ApiClient, generate_store_lines

from paras_db.model.thresholds import parse_threshold
from paras_db.query.options import BasketSelection

pytest.importorskip("paras_db.explorer", reason="install paras-db[explore] to test the explorer")

from paras_db.explorer.periods import choose_axis_period, parse_period

LINES = generate_store_lines()


@pytest.fixture(scope="module")
def api(store):
    return ApiClient(store)


def count_orders(*items, shops=None):
    lines = [line for line in LINES if shops is None or line["shop"] in shops]
    return len(set.intersection(*({x["id"] for x in lines if x["item"] == item} for item in items)))


def format_counts(antecedent, consequent, shops):
    both = count_orders(antecedent, consequent, shops=shops)
    return f"{both} of {count_orders(antecedent, shops=shops)}"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("text", "expected"),
    [("t1", "t1"), ("Pasta", "pa"), ("teacup PINK", "t2"), ("lemon", "le"), ("dairy", "ch")],
)
def test_text_with_one_closest_match_is_that_item(api, text, expected):
    item = api.get("item", focus=text)["item"]
    assert (item["name"], item["basket_count"]) == (expected, count_orders(expected))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("text", "expected"),
    [("Mug", {"m1", "m2"}), ("drinks", {"co", "le"}), ("lemnoade", {"le"}), ("zzz", set())],
)
def test_ambiguous_or_misspelled_text_gives_choices(api, text, expected):
    assert {choice["name"] for choice in api.get("item", focus=text)["choices"]} == expected


@pytest.mark.slow
def test_repurchases_match_orders(api):
    days_by_buyer = defaultdict(set)
    for line in LINES:
        if line["item"] == "co":
            days_by_buyer[line["buyer"]].add(line["day"])
    last_day = max(line["day"] for line in LINES)
    histories = [sorted(days) for days in days_by_buyer.values()]
    observed = [days for days in histories if (last_day - days[0]).days >= 90]
    repeated = [days for days in observed if days[1:] and (days[1] - days[0]).days <= 90]
    actual = api.get("repurchases", focus="co")
    counts = [actual[f"{name}_count"] for name in ("customer", "observed", "repurchase")]
    assert counts == [len(histories), len(observed), len(repeated)]


@pytest.mark.slow
def test_slice_is_compared_with_rest_of_initial_slice(store):
    api = ApiClient(store, BasketSelection("shop <> 'island'"))
    changes = api.get("changes", **{"in.shop": "south"})
    (rule,) = changes["weaker"]
    (antecedent,), (consequent,) = rule["address"].values()
    assert {antecedent, consequent} == {"pa", "ch"}
    assert rule["here"]["baskets"] == format_counts(antecedent, consequent, ["south"])
    assert rule["elsewhere"]["baskets"] == format_counts(antecedent, consequent, ["north"])


@pytest.mark.slow
def test_command_for_setting_below_floors_of_slice_keeps_the_slice(api):
    statements = api.get("statements", support="1/N", confidence=0.5, **{"in.shop": "north"})
    assert statements["sql"] is None
    assert "--where" in statements["command"]


@pytest.mark.slow
def test_rule_with_two_bounds_of_a_column_opens_by_its_address(target_table):
    api = ApiClient(target_table)
    for rule in api.get("rules", **api.get("summary")["floors"]["exact"])["rules"][:5]:
        assert api.get("rule", **rule["address"])["rule_id"] == rule["rule_id"]


def get_nearest_thresholds(api, **parameters):
    nearest = api.get("region", **parameters)["nearest"]
    return {measure: threshold["exact"] for measure, threshold in nearest.items()}


def test_nearest_rules_keep_a_threshold_that_need_not_change(shop):
    nearest = get_nearest_thresholds(ApiClient(shop), support=0.45, confidence=0.1)
    top_support = max(shop.rules(0.01, 0.1)["support"].to_pylist())
    assert nearest.keys() == {"support"}
    assert parse_threshold(nearest["support"], "support") == top_support


@pytest.mark.slow
def test_nearest_rules_of_search_are_the_same_in_the_non_redundant_scope(shop, non_redundant_shop):
    full, scoped = (
        get_nearest_thresholds(ApiClient(index), support=0.45, confidence=0.1, item="milk")
        for index in (shop, non_redundant_shop)
    )
    assert scoped == full


@pytest.mark.slow
def test_nearest_rules_lower_confidence_if_no_point_of_a_lift_map_has_rules(shop):
    api, parameters = ApiClient(shop), {"y": "lift", "consequent": "beer"}
    nearest = get_nearest_thresholds(api, support=0.4, confidence=1, least=1, **parameters)
    setting = {"support": nearest["support"], "confidence": nearest["confidence"]}
    assert api.get("counts", **setting, least=nearest.get("lift", 1), **parameters)["matching"]


@pytest.mark.parametrize(
    ("label", "period", "expected"),
    [
        ("2024-02-29", "day", ("2024-02-29", "2024-03-01")),
        ("2024-12-30", "week", ("2024-12-30", "2025-01-06")),
        ("2023-02", "month", ("2023-02-01", "2023-03-01")),
        ("2023-Q1", "quarter", ("2023-01-01", "2023-04-01")),
        ("2023-Q4", "quarter", ("2023-10-01", "2024-01-01")),
        ("2023", "year", ("2023-01-01", "2024-01-01")),
    ],
)
def test_period_label_gives_its_bounds(label, period, expected):
    assert tuple(map(str, parse_period(label, period))) == expected


@pytest.mark.parametrize(
    ("last_day", "expected"),
    [
        ("2024-02-09", "day"),
        ("2024-02-10", "week"),
        ("2024-12-31", "month"),
        ("2099-01-01", "year"),
    ],
)
def test_axis_period_depends_on_the_span(last_day, expected):
    assert choose_axis_period(date(2024, 1, 1), date.fromisoformat(last_day)) == expected
