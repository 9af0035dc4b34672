"""The report, the network and the matrix, on generated orders with planted effects."""

import random
import re
import shutil
from collections import Counter
from datetime import date, timedelta
from html import unescape
from itertools import chain, combinations
from xml.etree import ElementTree

import pytest
from assertions import assert_raises_code
from oracle import ORDER_COLUMNS, Order, build_order_lines, compute_upper_tail

import paras_db
from paras_db.index import get_session
from paras_db.query.segments import (
    fetch_largest_segment_values,
    fetch_rule_trends,
    fetch_segment_differences,
)

pytest.importorskip("paras_db.output.report", reason="install paras-db[explore] to test reports")

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
MIN_CHART_TEXT_HEIGHT = """Math.min(...[...document.querySelectorAll(".chart text")]
    .map((text) => text.getBoundingClientRect().height).filter(Boolean))"""
MAX_CELL_RIGHT_EDGE = """Math.max(...[...document.querySelectorAll("th, td")]
    .map((cell) => cell.getBoundingClientRect().right))"""
SPECIAL_NAMES = [
    *("<script>alert(1)</script>", "<img src=x onerror=alert(2)>", "]]>&amp;\ufffe"),
    *(
        "{{ 7 * 7 }}",
        "'\"\\N\x1b",
        "__proto__",
        "日本語のとても長い商品名" * 3,
        "x" * 900,
        "\u200b",
    ),
]


@pytest.fixture(scope="module")
def orders():
    """Generated orders: a implies b except in the south, c implies d, and the north buys more f."""
    rng, generated_orders = random.Random(5), []
    for number in range(900):
        shop = rng.choice(["north"] * 9 + ["south"] * 5 + ["west"] * 5 + [None])
        shop = "kiosk" if number < 5 else shop
        items = {item for item in "abcdef" if rng.random() < 0.25} or {"e"}
        probabilities = {
            "b": ("a" in items) * (0.1 if shop == "south" else 0.9),
            "d": ("c" in items) * 0.95,
            "f": (shop == "north") * 0.5,
        }
        items |= {item for item, chance in probabilities.items() if rng.random() < chance}
        day = date(2024, 1, 1) + timedelta(rng.randrange(330))
        generated_orders.append(
            Order(f"ORDER{number}", day, shop, dict.fromkeys(sorted(items), 2.5))
        )
    return generated_orders


@pytest.fixture(scope="module")
def orders_index(orders, tmp_path_factory):
    path = tmp_path_factory.mktemp("orders") / "orders.duckdb"
    with paras_db.ingest(
        build_order_lines(orders), path, min_support=0.005, **ORDER_COLUMNS
    ) as index:
        yield index


def ingest_triples(names, path):
    """Return an index of generated baskets in which each three consecutive `names` co-occur."""
    rng, groups = random.Random(1), [names[start : start + 3] for start in range(0, len(names), 3)]
    baskets = [rng.sample(group, rng.choice([2, 3, 3])) for group in groups * 80]
    return paras_db.ingest(baskets, path)


@pytest.fixture(scope="module")
def names_index(tmp_path_factory):
    with ingest_triples(SPECIAL_NAMES, tmp_path_factory.mktemp("names") / "names.duckdb") as index:
        yield index


def count_orders(orders, *items):
    return sum(order.amounts.keys() >= set(items) for order in orders)


def extract_text(path):
    html = re.sub(r"<(script|style)>.*?</\1>", "", path.read_text("utf-8"), flags=re.S)
    return " ".join(unescape(re.sub("<[^>]*>", " ", html)).split())


def get_datasets(index, kind, *setting, **options):
    return index.plot(*setting, kind=kind, **options).spec["datasets"]


def assert_nodes_do_not_overlap(spec):
    nodes = spec["datasets"]["nodes"]
    for node in nodes:
        assert -1 <= node["x1"] < node["x2"] <= spec["width"] + 1
        assert -1 <= node["y1"] < node["y2"] <= spec["height"] + 1
    for a, b in combinations(nodes, 2):
        assert any(a[f"{n}2"] <= b[f"{n}1"] or b[f"{n}2"] <= a[f"{n}1"] for n in "xy")


def test_network_links_planted_pairs(orders_index, orders):
    network = get_datasets(orders_index, "network")
    item_by_position = {(node["x"], node["y"]): node["item"] for node in network["nodes"]}
    count_by_pair = {
        "".join(
            sorted(
                item_by_position[link["x"], link["y"]] + item_by_position[link["x2"], link["y2"]]
            )
        ): link["count"]
        for link in network["links"]
    }
    assert count_by_pair == {pair: count_orders(orders, *pair) for pair in ("ab", "cd")}
    assert {node["label"] for node in network["nodes"]} == {"AA", "BB", "CC", "DD"}


@pytest.mark.parametrize(
    ("options", "items"),
    [({"item": "c"}, "cd"), ({"where": "shop = 'south'"}, "cd"), ({"item_none": "d"}, "ab")],
)
@pytest.mark.slow
def test_filters_and_slices_restrict_network(orders_index, options, items):
    assert {
        node["item"] for node in get_datasets(orders_index, "network", **options)["nodes"]
    } == set(items)


@pytest.mark.slow
def test_longer_rules_link_items_without_pair_rules(tmp_path):
    baskets = [["a", "b", "c"]] * 100
    baskets += [[item, f"x{item}{n}", f"y{item}{n}"] for item in "abc" for n in range(100)]
    with paras_db.ingest(baskets, tmp_path / "a.duckdb") as index:
        assert "No items go" in index.plot(kind="network", max_antecedent=1, max_consequent=1).svg()
        nodes = get_datasets(index, "network")["nodes"]
    assert {node["item"] for node in nodes} == set("abc")


def test_matrix_has_lift_of_every_pair(orders_index, orders):
    cells = get_datasets(orders_index, "matrix")["pairs"]
    assert len(cells) == 4 * 3
    for cell in cells:
        a, b = cell["antecedent"], cell["consequent"]
        expected = count_orders(orders, a) * count_orders(orders, b) / len(orders)
        assert cell["lift"] == pytest.approx(count_orders(orders, a, b) / expected)


def test_matrix_has_associated_items_in_adjacent_rows(orders_index):
    rows = {
        cell["antecedent"]: cell["row"] for cell in get_datasets(orders_index, "matrix")["pairs"]
    }
    assert abs(rows["a"] - rows["b"]) == abs(rows["c"] - rows["d"]) == 1


@pytest.mark.parametrize("length", [3, 35, 200])
@pytest.mark.slow
def test_network_nodes_are_legible_and_do_not_overlap(tmp_path, length):
    names = [f"{number} {'WIDE NAME ' * 20}"[:length] for number in range(60)]
    with ingest_triples(names, tmp_path / "a.duckdb") as index:
        spec = index.plot(kind="network").spec
    assert_nodes_do_not_overlap(spec)
    assert len(spec["datasets"]["nodes"]) >= 10
    assert spec["layer"][-1]["mark"]["fontSize"] > 9.8


@pytest.mark.parametrize("kind", ["space", "network", "matrix"])
@pytest.mark.slow
def test_svg_renders_markup_in_names_as_text(names_index, kind):
    svg = ElementTree.fromstring(names_index.plot(kind=kind).svg())
    assert not svg.findall(".//{*}script")
    assert "<script>" in "".join(svg.itertext())


@pytest.mark.parametrize("kind", ["network", "matrix"])
@pytest.mark.slow
def test_plot_command_draws_each_kind(cli, orders_index, tmp_path, kind):
    assert (
        cli("plot", "1%", "20%", "--kind", kind, "--db", orders_index.path, "-o", "a.svg").code == 0
    )
    assert "min support 0.01; min confidence 0.2" in (tmp_path / "a.svg").read_text("utf-8")
    assert orders_index.plot(kind=kind)._repr_png_()[0].startswith(b"\x89PNG")


@pytest.mark.slow
def test_trends_match_explain(orders_index):
    rules = orders_index.rules(0.01, 0.5, sort="support", limit=30).to_pylist()[::4]
    period, bars = fetch_rule_trends(get_session(orders_index), rules)
    assert period == "month"
    assert max(len(rule["antecedent"]) for rule in rules) > 1
    for rule, trend in zip(rules, bars, strict=True):
        assert [(f"{b['start']:%Y-%m}", b["baskets"], b["support_count"]) for b in trend] == [
            (row["slice"], row["baskets"], row["support_count"])
            for row in orders_index.explain(rule["rule_id"], by="month").to_pylist()
        ]


def test_largest_segment_values_have_planted_typical_item(orders_index, orders):
    values = {
        row["value"]: row for row in fetch_largest_segment_values(get_session(orders_index), "shop")
    }
    sizes = Counter(order.shop for order in orders)
    assert {v: row["baskets"] for v, row in values.items()} == {
        shop: sizes[shop] for shop in ("north", "south", "west")
    }
    north = [order for order in orders if order.shop == "north"]
    assert (values["north"]["item"], values["north"]["item_count"]) == (
        "FF",
        count_orders(north, "f"),
    )
    assert values["north"]["revenue"] == sum(sum(order.amounts.values()) for order in north)
    assert values["west"]["item"] is None


def test_segment_differences_find_only_planted_effect(orders_index, orders):
    rules = [{"antecedent": [a], "consequent": [b]} for a, b in ("cd", "ab")]
    (difference,) = fetch_segment_differences(get_session(orders_index), "shop", rules)
    south = [order for order in orders if order.shop == "south"]
    x, a, b, n = (count_orders(group, *items) for group in (south, orders) for items in ("ab", "a"))
    assert (difference["rule_index"], difference["value"]) == (1, "south")
    assert (difference["support_count"], difference["antecedent_count"]) == (x, a)
    assert (difference["total_support_count"], difference["total_antecedent_count"]) == (b, n)
    assert difference["p_value"] == pytest.approx(
        compute_upper_tail(a - x, a, n - b, n), rel=1e-6, abs=0
    )


@pytest.mark.slow
def test_report_has_every_section(orders_index, orders, tmp_path):
    path = orders_index.report(tmp_path / "a.html")
    text = extract_text(path)
    revenue = sum(sum(order.amounts.values()) for order in orders)
    for part in [
        f"Baskets 900 Items 6 Dates 1 Jan 2024 to 25 Nov 2024 Revenue {revenue:,.0f}",
        f"AA goes with BB . In {count_orders(orders, *'ab')} "
        f"of the {count_orders(orders, 'a')} baskets with AA",
        *("Items that go together", "Pairs of the main items", "What differs by shop"),
        *(
            "Jan 2024: ",
            "AA goes with BB south",
            "No finding is clearly stronger or weaker since 28 Aug",
        ),
        "How to read this report",
    ]:
        assert part in text


@pytest.mark.slow
def test_report_omits_order_ids_and_small_segment_values(orders_index, tmp_path):
    path = orders_index.report(tmp_path / "a.html")
    assert not re.search("ORDER|kiosk", path.read_text("utf-8"))


@pytest.mark.slow
def test_report_command_applies_filters_slice_and_level(cli, orders_index, orders, tmp_path):
    options = "--where", "shop = 'north'", "--level", "aisle", "--item-none", "z"
    assert cli("report", "--db", orders_index.path, "-o", "a.html", *options).code == 0
    text = extract_text(tmp_path / "a.html")
    assert (
        "Only baskets where shop = 'north'. Each item counts as its aisle. Only rules with: item "
        f"none z. Baskets {sum(order.shop == 'north' for order in orders)} "
    ) in text
    assert "AA" not in text
    assert "What differs" not in text


@pytest.mark.parametrize(
    ("baskets", "expected_text"),
    [([["a"], ["b"]], "There are no rules"), ([["a", "b"]] * 3, "The 1 rule ")],
)
@pytest.mark.slow
def test_report_without_findings_states_that(tmp_path, baskets, expected_text):
    with paras_db.ingest(baskets, tmp_path / "a.duckdb") as index:
        text = extract_text(index.report(tmp_path / "a.html"))
    assert "Nothing here is clearly more than chance" in text
    assert expected_text in text


@pytest.mark.slow
def test_report_size_is_bounded_for_long_names(tmp_path):
    with ingest_triples([f"{n} {'&' * 900}" for n in range(300)], tmp_path / "a.duckdb") as index:
        assert index.report(tmp_path / "a.html").stat().st_size < 2_500_000


@pytest.mark.parametrize(
    ("name", "options", "code"),
    [
        ("a.pdf", {}, "invalid_report_suffix"),
        ("a.html", {"sort": "revenue"}, "no_amounts"),
        ("a.html", {"where": "true"}, "baskets_not_kept"),
        ("a.html", {"item": "no such"}, "query_failed"),
        ("a.html", {"srt": "revenue"}, "unknown_option"),
    ],
)
def test_invalid_argument_writes_no_file(shop, tmp_path, name, options, code):
    with assert_raises_code(paras_db.ParasError, code):
        shop.report(tmp_path / name, **options)
    assert not list(tmp_path.iterdir())


def test_notebook_html_lists_findings_as_text(tmp_path):
    with ingest_triples(["<b>", "<i>", "<u>", *"abcdef"], tmp_path / "a.duckdb") as index:
        root = ElementTree.fromstring(index._repr_html_().replace("<br>", " "))
    assert len(root.findall(".//li")) == 3
    assert re.search("<.> goes with <.>", "".join(root.itertext()))
    assert index._repr_html_() is None


@pytest.mark.skipif(not CHROMIUM, reason="install chromium to run the browser tests")
@pytest.mark.slow
def test_report_table_searches_and_sorts_in_browser(orders_index, names_index, tmp_path):
    playwright = pytest.importorskip("playwright.sync_api")
    with playwright.sync_playwright() as driver:
        offline_arguments = ["--disable-background-networking", "--disable-component-update"]
        page, events = (
            driver.chromium.launch(executable_path=CHROMIUM, args=offline_arguments).new_page(),
            [],
        )
        for event in ("dialog", "pageerror", "console", "request"):
            page.on(event, lambda payload: events.append(payload))

        def read_column(position):
            return page.locator(f"#rules tbody td:nth-child({position})").all_inner_texts()

        page.goto(orders_index.report(tmp_path / "orders.html").as_uri())
        page.get_by_role("button", name="Lift").click()
        rules = orders_index.rules(productive=True, max_consequent=1, sort="lift").to_pylist()
        lift_by_sides = {
            frozenset([tuple(rule["antecedent"]), tuple(rule["consequent"])]): rule["lift"]
            for rule in rules
        }
        assert read_column(6) == [f"{lift:.2f}" for lift in lift_by_sides.values()][:25]
        page.get_by_role("button", name="Show more").click()
        assert len(read_column(6)) > 25
        page.get_by_role("searchbox").fill("éé Cc")
        expected_count = sum({"c", "e"} <= set(chain(*sides)) for sides in lift_by_sides)
        assert page.locator("output").inner_text().endswith(f" of {expected_count}.")

        page.set_viewport_size({"width": 390, "height": 800})
        assert page.evaluate(MIN_CHART_TEXT_HEIGHT) >= 9
        assert page.evaluate(MAX_CELL_RIGHT_EDGE) <= 390
        playwright.expect(page.locator(".segment th", has_text="Elsewhere").first).to_be_visible()
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")

        page.goto(names_index.report(tmp_path / "names.html").as_uri())
        page.get_by_role("searchbox").fill("<img")
        assert SPECIAL_NAMES[1] in read_column(1) + read_column(2)
        assert page.locator("img").count() == 0
        assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    assert len(events) == 2  # The request for each page.


@pytest.mark.slow
def test_network_does_not_truncate_online_retail_labels(real_data, tmp_path):
    columns = {"id": "InvoiceNo", "item": "StockCode", "label": "Description"}
    source = real_data / "online_retail_head.csv"
    with paras_db.ingest(source, tmp_path / "a.duckdb", min_support=0.02, **columns) as index:
        spec = index.plot(kind="network").spec
    assert_nodes_do_not_overlap(spec)
    for node in spec["datasets"]["nodes"]:
        assert "".join(node["lines"]).replace(" ", "") == node["label"].replace(" ", "")
