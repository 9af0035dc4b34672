"""A merchant's tasks in Chromium: items, findings, slices, scopes and a narrow screen."""

import re
from itertools import pairwise

import pytest
from explorers import serve_in_thread
from pages import (
    apply_slice,
    expect,
    get_listed_rule_ids,
    get_url_parameters,
    intercept_request,
    open_url,
    submit_text,
    wait_until_idle,
)

import paras_db
from paras_db.query.options import BasketSelection

pytestmark = pytest.mark.slow

TEACUP_RULE = "if=t1&then=t2"
LIST_BROKEN_WORDS = """chips => chips.flatMap((chip) =>
    [...chip.textContent.matchAll(/\\w+/g)].filter((word) => {
        const range = new Range();
        range.setStart(chip.firstChild, word.index);
        range.setEnd(chip.firstChild, word.index + word[0].length);
        return range.getClientRects().length > 1;
    }).map(String))"""


@pytest.fixture(scope="module")
def store_url(store):
    with serve_in_thread(store) as url:
        yield url


@pytest.fixture(scope="module")
def shop_url(shop):
    with serve_in_thread(shop) as url:
        yield url


def list_widths(locator):
    return locator.evaluate_all("nodes => nodes.map(node => node.getBoundingClientRect().width)")


def test_typed_text_opens_the_item_or_a_list_to_pick_from(page, store_url):
    open_url(page, store_url)
    submit_text(page, "#item-query", "Pasta")
    expect(page.locator("#item-title")).to_have_text("pasta")
    submit_text(page, "#item-query", "mug")
    rows = page.locator("#item-body tr:has(td)")
    expect(rows).to_have_text([re.compile(r"Mug \[m[12]\]\d{3}$")] * 2)
    rows.get_by_role("button", name="Mug [m2]").click()
    expect(page.locator("#item-title")).to_have_text("Mug [m2]")


def test_suggestion_is_picked_by_click_or_by_keyboard(page, store_url):
    open_url(page, store_url)
    page.locator("#item-query").fill("teacup")
    page.get_by_role("option", name=re.compile(r"Pink teacup\s*\d+ baskets")).click()
    expect(page.locator("#item-title")).to_have_text("Pink teacup")

    page.locator("#to-rules").click()
    page.locator("#term").fill("lemo")
    expect(page.locator("#term-suggestions li")).to_have_count(1)
    page.keyboard.press("ArrowDown")
    page.keyboard.press("Enter")
    expect(page.locator("#searches")).to_contain_text("Either side has lemonade")
    expect(page.locator("#term-suggestions")).to_be_hidden()


def test_late_suggestions_do_not_cover_the_submitted_item(page, store_url):
    open_url(page, store_url)
    route = intercept_request(
        page, "**/api/items?*", lambda: page.locator("#item-query").fill("cola")
    )
    page.keyboard.press("Enter")
    with page.expect_response("**/api/items?*"):
        route.continue_()
    page.locator("#substitutes .item").click()
    expect(page.locator("#item-title")).to_have_text("lemonade")
    expect(page.locator("#item-query-suggestions")).to_be_hidden()


def test_item_page_has_companions_sequences_and_repurchases(page, store_url):
    open_url(page, f"{store_url}?focus=printer")
    expect(page.locator("#sequences tr:has(td)")).to_have_text(re.compile(r"ink100 of 100.*7 days"))
    expect(page.locator("#repurchases")).to_contain_text("100 customers bought it.")
    submit_text(page, "#item-query", "green teacup")
    expect(page.locator("#recommendations .item").first).to_have_text("Pink teacup")


def test_slow_section_shows_progress_and_not_the_previous_item(page, store_url):
    open_url(page, f"{store_url}?focus=t1")
    link = page.locator("#recommendations .item").first
    route = intercept_request(page, "**/api/recommendations?*", link.click)
    expect(page.locator("#progress")).to_be_visible()
    expect(page.locator("#recommendations")).to_be_empty()
    route.continue_()
    expect(page.locator("#recommendations .item").first).to_have_text("Green teacup")
    expect(page.locator("#progress")).to_be_hidden()


def test_item_that_a_slice_never_sold_has_no_sections(page, store_url):
    open_url(page, f"{store_url}?in.shop=north&focus=k1")
    expect(page.locator("#item-body")).to_have_text("It is in none of these baskets.")
    expect(page.locator("#item-sections")).to_be_hidden()


def test_every_finding_is_listed(page, tmp_path):
    baskets = [[f"a{number}", f"b{number}"] for number in range(120)] * 12
    index = paras_db.ingest(baskets, tmp_path / "pairs.duckdb", min_support=0)
    with index, serve_in_thread(index) as url:
        open_url(page, url)
        expect(page.locator("#finding-count")).to_have_text("120 findings")
        page.locator("#finding-list li").nth(119).get_by_text("Details").click()
        expect(page.locator("#verdict")).to_contain_text("passes every test")


def test_finding_bars_are_proportional_to_its_counts(page, store, store_url):
    finding = store.findings().to_pylist()[0]
    open_url(page, store_url)
    bars = page.locator("#finding-list .bars").first
    observed = f"{finding['support_count']} baskets, {finding['customer_count']} customers"
    expect(bars).to_have_text(f"Observed{observed}Expected{finding['expected_count']:.0f}")
    observed_width, expected_width = list_widths(bars.locator(".bar"))
    assert observed_width / expected_width == pytest.approx(finding["adjusted_lift"], rel=0.01)


def test_rule_details_name_the_test_that_explains_it(page, shop_url):
    open_url(page, f"{shop_url}?if=butter&if=milk&then=bread")
    expect(page.locator("#verdict")).to_contain_text("It is no finding")
    explaining_rows = page.locator("#tests > div", has_text="which can explain it")
    expect(explaining_rows).to_have_text([re.compile("Expected from basket size")])


def test_switch_hides_pairs_within_one_category(page, store_url):
    open_url(page, store_url)
    for selector in ("#finding-list", "#network"):
        expect(page.locator(selector)).to_contain_text("teacup")
    page.get_by_label("Hide pairs within one aisle").check()
    for selector in ("#finding-list", "#network"):
        expect(page.locator(selector)).not_to_contain_text("teacup")
        expect(page.locator(selector)).to_contain_text("parmesan")


def test_slice_lists_what_is_stronger_than_elsewhere(page, store_url):
    open_url(page, f"{store_url}?view=changes")
    expect(page.locator("#no-slice")).to_be_visible()
    page.get_by_label("shop").select_option("north")
    apply_slice(page)
    assert set(page.locator("#stronger .item").all_text_contents()) == {"pasta", "parmesan"}
    expect(page.locator("#weaker")).to_contain_text("Nothing is clearly weaker here.")
    page.locator("#stronger").get_by_text("Details").click()
    expect(page.locator("#verdict")).to_contain_text("passes every test")


def test_applying_a_slice_keeps_the_state(page, store_url):
    state = "support=0.05&confidence=0.4&item=pasta&productive=1&sort=support&focus=pa&view=rules"
    open_url(page, f"{store_url}?{state}")
    before = get_url_parameters(page)
    page.get_by_label("shop").select_option("north")
    apply_slice(page)
    assert get_url_parameters(page) == before | {"in.shop": "north"}
    expect(page.locator("#item-title")).to_have_text("pasta")


def test_start_over_keeps_the_slice(page, store_url):
    open_url(page, f"{store_url}?in.shop=north&item=zebra")
    page.get_by_role("link", name="Start over").click()
    expect(page.locator("#rules tr").first).to_be_visible()
    expect(page.get_by_label("shop")).to_have_value("north")


def test_unusable_slice_is_explained_and_can_be_changed(page, store_url):
    open_url(page, f"{store_url}?in.shop=kiosk&focus=pa")
    expect(page.get_by_role("alert")).to_contain_text("This slice has only 1 basket")
    page.locator("[name=to]").fill("2024-02-01")
    apply_slice(page)
    expect(page.get_by_role("alert")).to_contain_text("No basket is in this slice.")
    page.locator("[name=from]").fill("2024-03-01")
    apply_slice(page)
    expect(page.get_by_role("alert")).to_contain_text(
        "is after the last day, 2024-02-01. Swap them."
    )
    page.get_by_role("link", name="Remove the slice").click()
    expect(page.locator("#item-title")).to_have_text("pasta")


def test_page_names_the_slice_that_it_was_started_with(page, store):
    with serve_in_thread(store, BasketSelection("shop = 'north'", "aisle")) as url:
        open_url(page, url)
        expect(page.locator("#initial-slice")).to_contain_text("baskets; shop north; 2024-")
        expect(page.locator("[name='in.shop'] :checked")).to_have_text("north")
        expect(page.locator("[name=level] :checked")).to_have_text("aisle")
        expect(page.locator("#cross-category")).to_be_disabled()


def test_bookmark_opens_the_same_rule_after_an_append(page, tmp_path):
    path, options = tmp_path / "grows.duckdb", {"min_support": 0, "keep_baskets": True}
    with (
        paras_db.ingest([["a", "b"], ["a"]], path, **options) as index,
        serve_in_thread(index) as url,
    ):
        open_url(page, f"{url}?view=rules&rule=1")
        expect(page.locator("#sentence")).to_contain_text("Of the 1 basket with b")
        bookmark = page.url
        assert "rule" not in get_url_parameters(page)
        paras_db.ingest([["c", "d"]] * 5, path, append=True).close()
        open_url(page, bookmark)
        expect(page.locator("#rule-title .item")).to_have_text(["b", "a"])


def test_download_after_the_file_is_replaced_says_why_and_then_works(page, tmp_path):
    path = tmp_path / "replaced.duckdb"
    with paras_db.ingest([["a", "b"]], path, min_support=0) as index, serve_in_thread(index) as url:
        open_url(page, f"{url}?support=0&confidence=0")
        paras_db.ingest([["c", "d"]], path, min_support=0, force=True).close()
        page.locator("#download").click()
        expect(page.locator("#notice")).to_contain_text("The index file was replaced")
        wait_until_idle(page)
        with page.expect_download() as download:
            page.locator("#download").click()
        assert '""d""' in download.value.path().read_text()


def test_non_redundant_index_disables_what_it_cannot_answer(page, non_redundant_shop):
    with serve_in_thread(non_redundant_shop) as url:
        open_url(page, url)
        page.locator("#finding-list .item").first.click()
        expect(page.locator("#item-findings li").first).to_be_visible()
        page.locator("#item-rules").click()
        assert get_listed_rule_ids(page)
        expect(page.locator("#fewer-support")).to_contain_text("Raise to")
        expect(page.locator("#non_redundant")).to_be_checked()
        for selector in ("#non_redundant", "#productive", "#y", "#side [value=antecedent]"):
            expect(page.locator(selector)).to_be_disabled()
        expect(page.locator("#scope-note")).to_contain_text("only the non-redundant rules")
        expect(page.locator("#error")).to_be_hidden()


def test_target_index_lists_predictions_and_their_items(page, target_table):
    with serve_in_thread(target_table) as url:
        open_url(page, url)
        entry = page.locator("#finding-list li").first
        expect(entry).to_contain_text(re.compile(r"predicts? churn=.*Observed[\d,]+ rows"))
        entry.locator(".consequent .item").click()
        expect(page.locator("#item-findings li").first).to_be_visible()
        expect(page.locator("#error")).to_be_hidden()


def test_nearest_rules_are_reached_from_the_corner_of_a_lift_map(page, shop_url):
    open_url(page, f"{shop_url}?support=0.45&confidence=0.1&y=lift&least=50")
    page.locator("#empty-state .nearest").click()
    assert get_listed_rule_ids(page)
    assert get_url_parameters(page)["confidence"] == "0.1"


def test_setting_below_the_floors_is_mined_from_kept_baskets(page, store, store_url):
    with pytest.warns(paras_db.DerivedWarning):
        expected_count = store.count(0.01, 0.5)
    open_url(page, f"{store_url}?support=0.01&confidence=0.5")
    expect(page.locator("#count")).to_have_text(f"{expected_count:,} rules")
    expect(page.locator("#below-floors")).to_be_visible()
    page.locator("#copy-sql").dispatch_event("click")
    expect(page.locator("#copied")).to_contain_text("only the command can repeat them")


def test_typed_confidence_is_applied_by_a_click_on_a_lift_map(page, shop_url):
    open_url(page, f"{shop_url}?support=0.05&confidence=0.1&y=lift&least=1")
    page.locator("#confidence").fill("0.35")
    page.locator("#map").click()
    page.wait_for_url(re.compile(r"(?=.*confidence=0\.35)(?!.*least=1(&|$))"))
    expect(page.locator("#confidence")).to_have_value("0.35")


def test_steps_are_labeled_with_decimals(page, store_url):
    open_url(page, f"{store_url}?support=0.05&confidence=0.3")
    expect(page.locator("#steps button")).to_have_text([re.compile(r"rules at 0\.\d{1,6}$")] * 4)


def test_legend_gradient_does_not_depend_on_the_address(page, store_url):
    open_url(page, store_url)
    page.locator("#finding-list .item").first.click()
    page.set_viewport_size({"width": 1100, "height": 700})
    legend = page.locator("#network .role-legend-gradient path")
    expect(legend).to_have_attribute("fill", re.compile(r"^url\(#"))


def test_trend_of_a_sparse_slice_has_a_time_axis(page, store, store_url):
    open_url(page, f"{store_url}?in.shop=island&{TEACUP_RULE}")
    expect(page.locator("#trend")).to_contain_text("By month")
    statement = "SELECT DISTINCT month(date) AS m FROM baskets WHERE shop = 'island' ORDER BY m"
    month_gaps = [b - a for a, b in pairwise(store.sql(statement)["m"].to_pylist())]
    bars = page.locator("#trend .mark-rect.role-mark path")
    positions = bars.evaluate_all("nodes => nodes.map(node => node.getBBox().x)")
    pixel_gaps = [b - a for a, b in pairwise(positions)]
    assert max(month_gaps) > 1
    assert [round(gap / min(pixel_gaps)) for gap in pixel_gaps] == month_gaps


def test_example_basket_has_a_plain_date_and_labeled_values(page, store_url):
    open_url(page, f"{store_url}?{TEACUP_RULE}")
    pattern = r"o\d+ · 2024-\d\d-\d\d · customer c\d+ · amount \d+\.\d\d · shop \w+, also with"
    expect(page.locator("#examples li").first).to_contain_text(re.compile(pattern))


@pytest.mark.parametrize("query", ["support=0.02&confidence=0.5", "focus=pa", TEACUP_RULE])
def test_narrow_page_breaks_no_word_and_does_not_overflow(page, store_url, query):
    page.set_viewport_size({"width": 390, "height": 800})
    open_url(page, f"{store_url}?{query}")
    assert page.locator(".item:visible").evaluate_all(LIST_BROKEN_WORDS) == []
    assert page.locator("html, .card:visible, #rule-table:visible").evaluate_all(
        "nodes => nodes.every(node => node.scrollWidth <= node.clientWidth)"
    )
