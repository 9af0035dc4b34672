"""The explorer's endpoints, through Flask's test client."""

import json
import os
import queue
import re
import shlex
import socket
import threading
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import urlsplit
from urllib.request import url2pathname

import pytest
from assertions import assert_raises_code
from explorers import TOKEN, ApiClient
from oracle import AISLES, collect_row_keys, collect_rule_keys

import paras_db
from paras_db.index import get_query_builder
from paras_db.model.thresholds import parse_threshold
from paras_db.query.options import BasketSelection

pytest.importorskip("paras_db.explorer", reason="install paras-db[explore] to test the explorer")

from paras_db.explorer import download, serve_explorer

SETTING = {"support": "1%", "confidence": "0.3"}
PIN = {"pin_support": "2%", "pin_confidence": "0.1"}
SLICE = {"in.shop": "N", "from": "2024-01-10", "to": "2024-03-20"}
PATHS = [f"/{TOKEN}/{path}" for path in ("", "api/summary", "static/main.js")]


@pytest.fixture(scope="module")
def shop_api(shop):
    return ApiClient(shop)


@pytest.fixture(scope="module")
def paper_api(paper):
    return ApiClient(paper)


@pytest.fixture(scope="module")
def search_api(tmp_path_factory):
    """An explorer in which each item to search for has one rule, with the consequent "zz"."""
    names = ["1", "12", "Whole milk", "a*", "ab", "it's [x]?", "crème", "RED  MUG", "Tea", "tea"]
    names += ["beef", "canned beer", *(f"{letter} beer" for letter in "cdfg")]
    path = tmp_path_factory.mktemp("search") / "names.duckdb"
    with paras_db.ingest([[name, "zz"] for name in names], path, min_support=0) as index:
        yield ApiClient(index)


def get_rule_ids(rows):
    return [int(row["rule_id"]) for row in rows]


@pytest.mark.slow
def test_lenders_match_oracle(case):
    index, oracle, seed = case
    *_, (support, confidence) = oracle.generate_settings(seed, 1)
    region = ApiClient(index).get("region", support=support, confidence=confidence)
    expected = oracle.find_direct_lenders(
        oracle.compute_corner(oracle.select_locations(support, confidence))
    )
    actual = {(lender["support"], lender["confidence"]) for lender in region["lenders"]}
    assert actual == {tuple(map(float, point)) for point in expected}


@pytest.mark.slow
def test_region_steps_match_oracle(case):
    index, oracle, seed = case
    *_, (support, confidence) = oracle.generate_settings(seed, 1)
    steps = ApiClient(index).get("region", support=support, confidence=confidence)["steps"]
    points = oracle.select_locations(support, confidence)
    for axis_index, axis in enumerate(("support", "confidence")):
        actual = {
            direction: step and parse_threshold(step["exact"], axis)
            for direction, step in steps[axis].items()
        }
        lower_step = oracle.q2(support, confidence)[f"next_{axis}"]
        upper_bound = oracle.compute_corner(points)[axis_index]
        remaining_points = {point for point in points if point[axis_index] > upper_bound}
        higher_step = oracle.compute_corner(remaining_points)[axis_index]
        assert actual == {
            "more": lower_step and float(lower_step),
            "fewer": float(higher_step) if upper_bound < 1 else None,
        }


@pytest.mark.slow
def test_changes_since_pinned_setting_match_oracle(case):
    index, oracle, seed = case
    api = ApiClient(index)
    pinned, _, setting = oracle.generate_settings(seed, 1)
    non_redundant, productive = seed % 2, seed // 2 % 2

    def get_expected_keys(thresholds):
        rules = {r for r in oracle.q1(*thresholds) if not productive or oracle.is_productive(r)}
        return collect_rule_keys(
            r for r in rules if not non_redundant or rules.isdisjoint(oracle.dominators[r.key])
        )

    before, after = get_expected_keys(pinned), get_expected_keys(setting)
    parameters = {"support": setting[0], "confidence": setting[1]}
    parameters |= {"pin_support": pinned[0], "pin_confidence": pinned[1]}
    parameters |= {"non_redundant": non_redundant, "productive": productive}
    counts = api.get("counts", **parameters)
    assert (counts["total"], counts["matching"]) == (len(oracle.q1(*setting)), len(after))
    assert (counts["gained"], counts["lost"]) == (len(after - before), len(before - after))
    lost = collect_row_keys(api.get("rules", **parameters, change="lost")["rules"])
    assert lost <= before - after
    assert len(lost) == min(20, len(before - after))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "subcommand"),
    [
        ({}, "query"),
        ({"non_redundant": 1, "sort": "conviction", "item": "milk"}, "query"),
        ({"productive": 1, "consequent": "E"}, "query"),
        ({"sort": "support", "ascending": 1}, "query"),
        ({"y": "lift", "least": 2}, "query"),
        ({**PIN, "change": "changed", "non_redundant": 1}, "diff"),
        ({**PIN, "change": "gained", "antecedent": "bread", "sort": "confidence"}, "diff"),
    ],
)
def test_pages_csv_sql_and_command_return_same_rules(shop_api, shop, cli, options, subcommand):
    parameters = SETTING | options
    statements = shop_api.get("statements", **parameters)
    expected = get_rule_ids(shop.sql(statements["sql"]).to_pylist())
    assert len(expected) > 20
    pages = [shop_api.get("rules", **parameters, page=page)["rules"] for page in (1, 2)]
    assert list(map(get_rule_ids, pages)) == [expected[:20], expected[20:40]]
    assert shop_api.get("counts", **parameters)[options.get("change", "matching")] == len(expected)
    assert get_rule_ids(shop_api.get("rules.csv", **parameters)) == expected
    arguments = shlex.split(statements["command"])
    assert arguments[:2] == ["paras-db", subcommand]
    assert get_rule_ids(json.loads(cli(*arguments[1:], "--format", "json").out)) == expected


@pytest.mark.parametrize(
    ("term", "consequent", "expected"),
    [
        pytest.param("1", "zz", ["1"], id="full_name"),
        pytest.param("MILK", "zz", ["Whole milk"], id="substring"),
        pytest.param("1*", "zz", ["1", "12"], id="pattern"),
        pytest.param("a*", "zz", ["a*"], id="name_with_wildcard"),
        pytest.param("a*", "Z", ["a*"], id="name_with_wildcard_and_substring"),
        pytest.param("'s [x]?", "zz", ["it's [x]?"], id="literal_brackets"),
        pytest.param("creme", "z", ["crème"], id="accents"),
        pytest.param("RED MUG", "z", ["RED  MUG"], id="spacing"),
        pytest.param("Tea", "z", ["Tea"], id="full_name_is_case_sensitive"),
        pytest.param("TEA", "z", ["Tea", "tea"], id="substring_ignores_case"),
    ],
)
def test_search_term_selects_items(search_api, term, consequent, expected):
    page = search_api.get("rules", support=0, confidence=0, antecedent=term, consequent=consequent)
    assert sorted(rule["antecedent"][0] for rule in page["rules"]) == expected


def test_suggestions_complete_a_partial_name(search_api):
    assert [item["name"] for item in search_api.get("items", item="mil")] == ["Whole milk"]


def test_suggestions_list_substring_matches_before_fuzzy_matches(search_api):
    *substring_matches, fuzzy_match = (
        item["name"] for item in search_api.get("items", item="beer")
    )
    assert set(substring_matches) == {"canned beer", *(f"{letter} beer" for letter in "cdfg")}
    assert fuzzy_match == "beef"


@pytest.mark.slow
@pytest.mark.parametrize("filters", [{"item": "milk"}, {"productive": 1, "y": "lift", "least": 2}])
def test_steps_change_filtered_count_in_their_direction(shop_api, filters):
    parameters = {"support": "2%", "confidence": "0.3"} | filters

    def count_rules(**overrides):
        return shop_api.get("counts", **parameters | overrides)["matching"]

    for axis, steps in shop_api.get("region", **parameters)["steps"].items():
        name = axis if axis in SETTING else "least"
        more, fewer = ({name: steps[direction]["exact"]} for direction in ("more", "fewer"))
        assert count_rules(**more) > count_rules() > count_rules(**fewer)


@pytest.mark.slow
def test_file_lists_segment_values(kept):
    index, _ = kept
    assert sorted(ApiClient(index).get("file")["segments"][0]["values"]) == ["N", "S"]


@pytest.mark.slow
@pytest.mark.parametrize(("level", "map_item"), [({}, str), ({"level": "aisle"}, AISLES.get)])
def test_rule_baskets_of_slice_match_orders(kept, level, map_item):
    index, orders = kept
    api, selection = ApiClient(index), SLICE | level
    selected = [o for o in orders if o.shop == "N" and SLICE["from"] <= str(o.day) <= SLICE["to"]]
    summary = api.get("summary", **selection)
    assert f"from {len(selected)} baskets" in summary["description"]
    for rule in api.get("rules", **selection, **summary["floors"]["exact"])["rules"][:2]:
        items = {*rule["item_names"]["antecedent"], *rule["item_names"]["consequent"]}
        expected_ids = {o.id for o in selected if items <= set(map(map_item, o.amounts))}
        baskets = api.get("baskets", **selection, **rule["address"])
        actual = api.get("breakdown", **selection, **rule["address"])
        assert sum(row["support_count"] for row in actual["trend"]) == len(expected_ids)
        segment_counts = [(v["slice"], v["support_count"]) for v in actual["segments"][0]["values"]]
        assert segment_counts == [("N", len(expected_ids))]
        assert len(baskets) == min(4, len(expected_ids))
        assert {basket["attributes"][0] for basket in baskets} <= expected_ids


@pytest.mark.slow
def test_segment_value_with_quotes_is_a_literal(kept):
    index, _ = kept
    response = ApiClient(index).get_response("summary", **{"in.shop": "N' OR 'a' = 'a"})
    assert response.status_code == 400
    assert "No basket" in response.text


@pytest.mark.slow
def test_requested_slice_is_intersected_with_initial_selection(kept):
    index, orders = kept
    api = ApiClient(index, BasketSelection("shop = 'N' -- the north"))
    expected_count = sum(o.shop == "N" and str(o.day) >= "2024-01-10" for o in orders)
    description = api.get("summary", **{"from": "2024-01-10"})["description"]
    assert f"from {expected_count} baskets" in description


@pytest.mark.slow
@pytest.mark.parametrize(
    ("filters", "expected_title"),
    [
        ({"consequent": "mil"}, "Non-redundant rules"),
        ({"antecedent": "milk"}, "Rules"),
        ({"y": "lift", "confidence": 0.3}, "Rules"),
    ],
)
def test_map_legend_states_whether_redundant_rules_are_counted(shop_api, filters, expected_title):
    cell_layer = shop_api.get("map", non_redundant=1, **filters)["layer"][0]
    assert cell_layer["encoding"]["color"]["legend"]["title"] == expected_title


def test_copied_command_works_in_any_directory(shop, cli, monkeypatch, tmp_path):
    monkeypatch.chdir(shop.path.parent)
    monkeypatch.setenv("PARAS_DB", str(shop.path))
    with paras_db.open(shop.path.name) as index:
        arguments = shlex.split(ApiClient(index).get("statements", **SETTING)["command"])
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("PARAS_DB")
    assert cli(*arguments[1:]).code == 0


def test_counts_include_rules_hidden_as_redundant(paper_api):
    counts = paper_api.get("counts", support=0.1, confidence=0.1, non_redundant=1, consequent="X")
    assert counts == {"total": 12, "matching": 2, "hidden": 3}


@pytest.mark.slow
@pytest.mark.parametrize(("support", "confidence"), [(0.1, "1/6"), (0.1, 0.2), (0.2, 0.3)])
def test_rule_redundancy_matches_q1(paper, paper_api, support, confidence):
    expected_ids = get_rule_ids(paper.rules(support, confidence, non_redundant=True).to_pylist())
    for rule_id in range(1, 13):
        rule = paper_api.get("redundancy", rule=rule_id, support=support, confidence=confidence)
        is_listed = rule["meets_thresholds"] and not rule["dominator_counts"]["matching"]
        assert is_listed == (rule_id in expected_ids)


def test_dominators_excluded_by_filters_do_not_make_rule_redundant(paper_api):
    parameters = {"support": 0.1, "confidence": 0.1, "antecedent": ["X", "Z"]}
    (rule_id,) = get_rule_ids(paper_api.get("rules", **parameters, non_redundant=1)["rules"])
    counts = paper_api.get("redundancy", rule=rule_id, **parameters)["dominator_counts"]
    assert (counts["at_setting"], counts["matching"]) == (2, 0)


def test_rule_lists_at_most_five_dominators(tmp_path):
    with paras_db.ingest([list("abcdef")], tmp_path / "one.duckdb", min_support=1) as index:
        rule = ApiClient(index).get("redundancy", rule=1, support=1, confidence=1)
        assert rule["dominator_counts"]["total"] == len(index.dominating_rules(1)) > 5
    assert len(rule["dominators"]) == 5


@pytest.mark.parametrize(
    ("endpoint", "parameters", "code", "subject"),
    [
        ("rules", {"support": "1); DROP TABLE rules"}, "invalid_threshold", "support"),
        ("region", {"support": "0.001"}, "below_floor", "0.01"),
        ("counts", {"confidence": "50"}, "threshold_out_of_range", "50%"),
        ("rules", {"sort": "lift; SELECT 1"}, "invalid_choice", "sort"),
        ("rules", {**PIN, "change": "' OR true"}, "invalid_choice", "change"),
        ("rules", {"change": "lost"}, "missing_parameter", "pin_support"),
        ("rules", {"page": "0"}, "integer_out_of_range", "page"),
        ("rules", {"page": "9" * 5000}, "not_an_integer", "page"),
        ("rule", {"rule": "99999999"}, "integer_out_of_range", "rule"),
        ("map", {"non_redundant": "maybe"}, "invalid_choice", "non_redundant"),
        ("summary", {"sql": "FROM rules"}, "unknown_parameter", "'sql'"),
        ("summary", {"in.shop": "N"}, "unknown_segment", "'shop'"),
        ("summary", {"from": "2024-01-01"}, "no_dates", "from"),
        ("summary", {"level": "aisle"}, "baskets_not_kept", "A level"),
        ("rules", {"y": "1; SELECT 1", "least": 1}, "invalid_choice", "y "),
        ("rules", {"y": "lift", "least": "high"}, "invalid_number", "The lift threshold"),
        ("network", {"width": "9999"}, "integer_out_of_range", "width"),
        ("rule", {"if": "mlik", "then": "bread"}, "unknown_item", '"milk"'),
        ("rule", {"if": "milk"}, "missing_parameter", "then"),
        ("findings", {"cross_category": "aisle"}, "disabled_control", "no categories"),
        ("rules", {"item": ["a"] * 21}, "too_many_searches", "20"),
        ("counts", {"item": "no\0such"}, "unknown_item", "No frequent item"),
        ("rules.csv", {"item": "no such"}, "unknown_item", "No frequent item"),
    ],
)
def test_invalid_parameter_gets_one_line_error(shop_api, endpoint, parameters, code, subject):
    response = shop_api.get_response(endpoint, **SETTING | parameters)
    assert (response.status_code, response.json["code"]) == (400, code)
    assert subject in response.json["text"]
    assert "\n" not in response.json["text"]


@pytest.mark.parametrize("path", PATHS)
def test_response_has_strict_content_security_policy(paper_api, path):
    with paper_api.http.get(path, headers={"Host": "127.0.0.1:8642"}) as response:
        assert response.status_code == 200
        assert "default-src 'none'" in response.headers["Content-Security-Policy"]
        assert "unsafe" not in response.headers["Content-Security-Policy"]


@pytest.mark.parametrize("path", PATHS)
def test_other_host_header_is_rejected(paper_api, path):
    assert paper_api.http.get(path, headers={"Host": "localhost.example"}).status_code == 400


def test_cross_site_request_is_rejected(paper_api):
    headers = {"Sec-Fetch-Site": "cross-site"}
    assert paper_api.http.get(f"/{TOKEN}/api/summary", headers=headers).status_code == 403


def test_post_is_rejected(paper_api):
    assert paper_api.http.post(f"/{TOKEN}/api/rules").status_code == 405


@pytest.mark.parametrize("prefix", ["", "/0123", "/0123abcde", "/é", "/."])
def test_every_route_requires_token(paper_api, prefix):
    for route in paper_api.app.url_map.iter_rules():
        response = paper_api.http.get(prefix + re.sub("<.*>", "summary", route.rule))
        assert response.status_code == 403
        assert "paras-db explore printed" in response.text
        assert TOKEN not in response.text


@pytest.fixture
def launch_explorer(cli, paper, monkeypatch):
    """Return a function that runs `explore` with a mock server and a mock browser."""
    opened_uris = queue.Queue()
    monkeypatch.setattr("webbrowser.open", opened_uris.put)

    def launch():
        result = SimpleNamespace()

        def record_redirect_file():
            result.path = Path(url2pathname(urlsplit(opened_uris.get(timeout=30)).path))
            result.content = result.path.read_text()
            result.directory_mode = result.path.parent.stat().st_mode

        server = SimpleNamespace(run=record_redirect_file)
        monkeypatch.setattr("paras_db.explorer.server.create_server", lambda *_, **__: server)
        result.url = cli("explore", "--db", paper.path, "--port", 0).out.strip()
        result.token = result.url.split("/")[-2]
        return result

    return launch


@pytest.mark.slow
def test_each_launch_has_new_token(launch_explorer):
    first, second = launch_explorer().token, launch_explorer().token
    assert first != second
    assert len(first) == len(second) == 32


@pytest.mark.slow
def test_browser_gets_token_through_private_file(launch_explorer):
    launch = launch_explorer()
    assert launch.url in launch.content
    assert launch.token not in str(launch.path)
    assert os.name == "nt" or not launch.directory_mode & 0o077


def test_closing_download_stops_its_query(paper):
    thread_count = threading.active_count()
    chunks = download.iter_csv_chunks(get_query_builder(paper).sql("FROM range(1000000000000)"))
    assert next(chunks).startswith(b'"range"\n0\n')
    chunks.close()
    assert threading.active_count() == thread_count


def test_download_raises_error_that_occurs_after_first_rows(paper, monkeypatch):
    def fail_after_first_row(_query, _format_name, file):
        file.write(b"rule_id\n1\n")
        raise paras_db.LimitError("The query ran out of memory.", code="query_out_of_memory")

    monkeypatch.setattr(download, "write_rows", fail_after_first_row)
    with assert_raises_code(paras_db.LimitError, "query_out_of_memory"):
        list(download.iter_csv_chunks(get_query_builder(paper).sql("FROM rules")))


def test_port_in_use_raises_error_that_names_port_option(paper):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        with assert_raises_code(paras_db.ParasError, "port_unavailable", port=port) as error_info:
            serve_explorer(get_query_builder(paper), port, print)
    assert error_info.value.option_names == ["port"]


def test_findings_have_a_note_only_if_basket_size_was_not_allowed_for(paper_api, shop_api):
    note = paper_api.get("findings")["unstratified_note"]
    assert "Basket size was not allowed for" in note["text"]
    assert shop_api.get("findings")["unstratified_note"] is None


def test_rule_has_the_verdict_of_explain(shop, shop_api):
    (rule,) = shop.explain(antecedent=["butter", "milk"], consequent="bread").to_pylist()
    verdict = shop_api.get("rule", rule=rule["rule_id"], **SETTING)["verdict"]
    assert verdict == rule["verdict"]
    assert "basket size can explain" in verdict
