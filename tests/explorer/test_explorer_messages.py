"""Every endpoint, on every kind of index: it answers, and its messages have no SQL and no flags."""

import re

import pytest
from explorers import ApiClient

from paras_db.query.options import BasketSelection

pytest.importorskip("paras_db.explorer", reason="install paras-db[explore] to test the explorer")
pytestmark = pytest.mark.slow

FLAG_OR_SQL = re.compile(
    r"(?<![\w-])--?[a-z]|\b(SELECT|FROM|WHERE|AND|NOT|NULL)\b|::|_paras_store|:="
    r"| [<>]?= '|\\'|\w\(\)|predicate|Binder|\.duckdb"
)
COPIED_OR_DATA_KEYS = {"command", "sql", "name", "layer", "encoding"}
INDEX_FIXTURES = ["shop", "paper", "store", "non_redundant_shop", "target_table"]


@pytest.fixture(scope="module")
def get_api(request):
    """Return a function from the name of an index's fixture to its client."""
    clients = {}

    def get_client(name):
        if name not in clients:
            clients[name] = ApiClient(request.getfixturevalue(name))
        return clients[name]

    return get_client


def assert_plain_text(value):
    if isinstance(value, dict):
        value = [child for key, child in value.items() if key not in COPIED_OR_DATA_KEYS]
    if isinstance(value, list):
        for child in value:
            assert_plain_text(child)
    elif isinstance(value, str):
        assert not FLAG_OR_SQL.search(value), value


def list_control_changes(summary, rule):
    """Return the parameters that each control of the rules view sets, by the control's name."""
    return {
        "non_redundant": {"non_redundant": 1},
        "productive": {"productive": 1},
        "y": {"y": "lift", "least": 1},
        "item": {"item": rule["item_names"]["antecedent"][0]},
        "antecedent": {"antecedent": rule["item_names"]["antecedent"][0]},
        "consequent": {"consequent": rule["item_names"]["consequent"][0]},
        "pin": {"pin_support": 0.5, "pin_confidence": 0.5, "change": "changed"},
        "sort": {"sort": summary["measures"][-1]},
    }


@pytest.mark.parametrize("fixture", INDEX_FIXTURES[1:])
def test_each_rules_control_works_unless_it_is_disabled(get_api, fixture):
    api = get_api(fixture)
    summary = api.get("summary")
    setting = summary["initial_setting"]["exact"]
    rule = api.get("rules", **setting)["rules"][0]
    assert_plain_text(api.get("redundancy", **setting, **rule["address"]))
    for name, changes in list_control_changes(summary, rule).items():
        if reason := summary["disabled_controls"].get(name):
            assert reason in api.get_response("rules", **setting, **changes).json["text"]
            continue
        endpoints = ["counts", "rules"] + (["region", "map"] if name not in ("pin", "sort") else [])
        for endpoint in endpoints:
            assert_plain_text(api.get(endpoint, **setting, **changes))


@pytest.mark.parametrize("fixture", INDEX_FIXTURES)
def test_findings_rules_and_item_sections_answer_in_plain_text(get_api, fixture):
    api = get_api(fixture)
    summary = api.get("summary")
    rule = api.get("rules", **summary["initial_setting"]["exact"])["rules"][0]
    name = rule["item_names"]["antecedent"][0]
    responses = [summary, api.get("file"), api.get("findings"), api.get("rule", **rule["address"])]
    responses += [api.get(endpoint, focus=name) for endpoint in ("item", *summary["item_sections"])]
    if not summary["has_targets"]:
        responses.append(api.get("network", width=600, height=600))
    assert_plain_text(responses)


@pytest.mark.parametrize(
    ("fixture", "endpoint", "parameters", "expected"),
    [
        ("store", "summary", {"in.shop": "kiosk"}, "only 1 basket"),
        (
            "store",
            "summary",
            {"in.shop": "kiosk", "to": "2024-02-01"},
            "No basket is in this slice",
        ),
        ("store", "summary", {"from": "2024-03-01", "to": "2024-02-01"}, "is after the last day"),
        ("store", "summary", {"level": "shelf"}, "aisle"),
        ("store", "changes", {"from": "2020-01-01"}, "Every basket is in this slice"),
        ("store", "rule", {"if": "co", "then": "le"}, "None of these baskets"),
        ("store", "counts", {"support": 0, "confidence": 0}, "too many rules"),
        ("store", "counts", {"support": 1, "confidence": 0, "item": "zebra"}, "No item matches"),
        ("shop", "summary", {"level": "aisle"}, "does not keep"),
        ("shop", "summary", {"group_by": "customer"}, "customer"),
        ("shop", "counts", {"support": 0.001, "confidence": 0}, "below this index's floor"),
        ("shop", "rule", {"if": ["salsa", "flour", "beer"], "then": "pasta"}, "does not keep"),
        ("paper", "rule", {"rule": 99}, "12"),
        ("non_redundant_shop", "rule", {"if": ["salsa", "flour"], "then": "pasta"}, "scope"),
        (
            "target_table",
            "counts",
            {"support": 1, "confidence": 0, "antecedent": "churn=yes"},
            "try the other side",
        ),
    ],
)
def test_error_is_in_plain_text(get_api, fixture, endpoint, parameters, expected):
    error = get_api(fixture).get_response(endpoint, **parameters).json
    assert expected in error["text"]
    assert_plain_text(error)


def test_error_offers_its_command_apart_from_its_text(get_api):
    error = get_api("shop").get_response("counts", support=0.001, confidence=0).json
    assert error["command"].startswith("paras-db ingest ")
    assert "--min-support 0.001" in error["command"]


def test_initial_slice_is_named_without_its_predicate(store):
    file = ApiClient(store, BasketSelection("shop = 'island'")).get("file")
    assert "15 of the 1,301 baskets; shop island; 2024-" in file["initial_slice"]["text"]
    assert "--where" in file["initial_slice"]["command"]
    assert_plain_text(file)
