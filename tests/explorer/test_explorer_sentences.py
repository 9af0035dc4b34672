"""The sentences on the explorer's page, read in Chromium, are true of the generated orders."""

import re

import pytest
from claims import (
    NUMBER,
    Population,
    assert_rounded,
    assert_share,
    generate_orders,
    ingest_orders,
    parse_integer,
)
from explorers import serve_in_thread
from pages import wait_until_idle

import paras_db

pytestmark = pytest.mark.slow

ORDERS = Population(generate_orders(seed=0))
POPULATIONS = {
    "": ORDERS,
    "in.shop=south": ORDERS.select_orders(lambda order: order.shop == "south"),
    "level=aisle": ORDERS.group_by_aisle(),
}


@pytest.fixture(scope="module")
def index(tmp_path_factory):
    with ingest_orders(ORDERS.orders, tmp_path_factory.mktemp("orders") / "a.duckdb") as index:
        yield index


@pytest.fixture(scope="module")
def open_page(index):
    with serve_in_thread(index) as url:

        def open_query(page, query):
            page.goto(f"{url}?{query}")
            wait_until_idle(page)

        yield open_query


def read_sides(element):
    return [
        element.locator(f".{side} .item").all_text_contents()
        for side in ("antecedent", "consequent")
    ]


def read_rows(element):
    rows = [row.locator("th, td").all_text_contents() for row in element.locator("tr").all()]
    assert len(rows) > 1
    return rows[1:]


@pytest.mark.parametrize("query", POPULATIONS)
def test_findings_and_their_details_are_true(page, open_page, query):
    population = POPULATIONS[query]
    open_page(page, query)
    assert f"from {len(population.orders)} baskets" in page.text_content("#summary")
    entries = page.locator("#finding-list li").all()
    assert int(page.text_content("#finding-count").split()[0]) == len(entries) > 0
    for entry in entries:
        evidence = entry.locator(".note").text_content().removesuffix(" Details")
        population.check_evidence(evidence, *read_sides(entry))

    entries[0].get_by_role("button", name="Details").click()
    page.wait_for_selector("#examples li")
    wait_until_idle(page)
    sides = read_sides(entries[0])
    assert list(population.check_explanation(page.text_content("#sentence"))) == sides
    both, antecedent, consequent = (
        population.count_orders(*labels) for labels in (sides[0] + sides[1], *sides)
    )
    neither = len(population.orders) - antecedent - consequent + both
    cells = [int(cell) for row in read_rows(page.locator("#rule-numbers")) for cell in row[1:]]
    assert cells == [both, antecedent - both, consequent - both, neither]
    observed_text, *expected_texts = page.locator("#tests > div > :last-child").all_text_contents()
    assert parse_integer(observed_text.split()[0]) == both
    if "shop" not in query:
        for text, (expected, _) in zip(expected_texts, population.run_tests(*sides), strict=True):
            assert_rounded(text, expected)
    for shop, counts, share, lift in read_rows(page.locator("#segments")):
        segment = population.select_orders(
            lambda order, shop=shop: (order.shop or "(none)") == shop
        )
        segment.check_counts(counts, *sides)
        assert_share(share, segment.get_confidence(*sides))
        assert_rounded(lift, segment.get_lift(*sides))
    for example in page.locator("#examples li").all():
        order_id, others = example.text_content().split()[0], example.locator(".item")
        (order,) = population.select_orders(lambda order, id=order_id: order.id == id).orders
        labels = [*sides[0], *sides[1], *others.all_text_contents()]
        assert Population([order]).count_orders(*labels) == 1
        remainder = re.search(r"and (\d+) more", example.text_content())
        assert len(labels) + (int(remainder[1]) if remainder else 0) == len(order.amounts)


@pytest.mark.parametrize("query", ["", "in.shop=south"])
def test_item_recommendations_are_true(page, open_page, query):
    open_page(page, f"{query}&focus=a")
    antecedent = page.locator("#item-title .item").all_text_contents()
    for label, counts, share, lift, _ in read_rows(page.locator("#recommendations")):
        POPULATIONS[query].check_counts(counts, antecedent, [label])
        assert_share(share, POPULATIONS[query].get_confidence(antecedent, [label]))
        assert_rounded(lift, POPULATIONS[query].get_lift(antecedent, [label]))


@pytest.mark.parametrize(
    ("query", "item", "expected"),
    [("", "alone", "No item that"), ("", "rare", "too few"), ("in.shop=south", "local", "in none")],
)
def test_item_without_recommendations_gets_true_reason(page, open_page, query, item, expected):
    open_page(page, f"{query}&focus={item}")
    message = page.text_content("#item-body" if expected == "in none" else "#recommendations")
    assert expected in message
    POPULATIONS[query].check_no_recommendations(message, page.text_content("#item-title .item"))


def test_rule_table_and_its_counts_are_true(page, open_page, index):
    open_page(page, "support=0.1&confidence=0.5&item=d&sort=support")
    counts = re.findall(NUMBER, page.text_content("#counts"))
    assert list(map(parse_integer, counts)) == [
        index.count(0.1, 0.5, item="d"),
        index.count(0.1, 0.5),
    ]
    for row in page.locator("#rules tr").all()[:8]:
        sides = read_sides(row)
        count, support, confidence, lift = row.locator(".number").all_text_contents()
        assert int(count) == ORDERS.count_orders(*sides[0], *sides[1])
        assert_share(support, ORDERS.get_confidence([], sides[0] + sides[1]))
        assert_share(confidence, ORDERS.get_confidence(*sides))
        assert_rounded(lift, ORDERS.get_lift(*sides))


def test_index_with_amounts_and_without_baskets_is_described_truly(page, index, tmp_path):
    with (
        paras_db.ingest(index.path, tmp_path / "shared.duckdb") as copy,
        serve_in_thread(copy) as url,
    ):
        page.goto(f"{url}?focus=alone")
        wait_until_idle(page)
        ORDERS.check_no_recommendations(page.text_content("#recommendations"), "Voucher")
        entry = page.locator("#finding-list li").first
        evidence = entry.locator(".note").text_content().removesuffix(" Details")
        ORDERS.check_evidence(evidence, *read_sides(entry))
