"""The explorer from end to end: the rules view and the saved plots, in headless Chromium."""

import csv
import json
import random

import pytest
from explorers import LONG_LABEL, ingest_long_label_orders, serve_in_thread, start_explorer
from pages import (
    apply_slice,
    copy_statement,
    expect,
    get_listed_rule_ids,
    get_url_parameters,
    intercept_request,
    open_url,
    submit_text,
    wait_until_idle,
)

import paras_db

SCRIPT = "<script>alert(1)</script>"

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def market(tmp_path_factory):
    """Generated baskets, with items that a browser or a spreadsheet might run."""
    rng = random.Random(7)
    names = [SCRIPT, "<img src=x onerror=alert(2)>", "=1+1", "milk", "oat milk", "bread"]
    baskets = [[name for name in names if rng.random() < 0.55] for _ in range(200)]
    path = tmp_path_factory.mktemp("market") / "market.duckdb"
    with paras_db.ingest(baskets, path, min_support=0.02, min_confidence=0.1) as index:
        yield index


@pytest.fixture(scope="module")
def market_url(market):
    with serve_in_thread(market) as url:
        yield url


@pytest.fixture(scope="module")
def orders_url(tmp_path_factory):
    with (
        ingest_long_label_orders(tmp_path_factory.mktemp("orders")) as index,
        serve_in_thread(index) as url,
    ):
        yield url


@pytest.fixture(scope="module")
def paper_url(paper):
    with serve_in_thread(paper) as url:
        yield url


def get_rule_ids(rules):
    return rules["rule_id"].to_pylist()


def get_bounding_box(page, selector):
    """Return the element's box without its stroke, which Playwright's own box includes."""
    return page.locator(selector).evaluate("node => node.getBoundingClientRect().toJSON()")


def get_paper_map_pixels(page, support, confidence):
    """Return the screen position of a setting. The paper's support axis runs from 0 to 0.44."""
    box = get_bounding_box(page, "#map .role-frame > g > .background")
    return box["x"] + box["width"] * support / 0.44, box["y"] + box["height"] * (1 - confidence)


def test_click_and_drag_select_setting(page, paper_url):
    open_url(page, f"{paper_url}?view=rules")
    page.mouse.click(*get_paper_map_pixels(page, 0.05, 0.3))
    expect(page.locator("#region-name")).to_have_text("owns none of the 7 rules at this setting")
    assert get_url_parameters(page) == {"view": "rules", "support": "0.05", "confidence": "0.3"}
    expect(page.locator("#bounds")).to_contain_text("above 0.25 up to 0.333 (1/3)")
    expect(page.locator("#lenders button")).to_have_text(["#4", "#6"])

    page.mouse.down()
    page.mouse.move(*get_paper_map_pixels(page, 0.3, 0.6), steps=12)
    expect(page.locator("#count")).to_have_text("1 rule")
    page.mouse.move(*get_paper_map_pixels(page, -0.02, -0.05), steps=4)
    page.mouse.up()
    expect(page.locator("#count")).to_have_text("12 rules")
    assert get_url_parameters(page) == {"view": "rules", "support": "0", "confidence": "0"}
    page.go_back()
    expect(page.locator("#count")).to_have_text("7 rules")


def test_keyboard_moves_setting_and_opens_rule(page, paper_url):
    open_url(page, f"{paper_url}?support=0.1&confidence=0.25")
    for _ in range(6):
        page.keyboard.press("Tab")
    expect(page.locator("#map")).to_be_focused()
    page.keyboard.press("ArrowRight")
    expect(page.locator("#count")).to_have_text("6 rules")
    wait_until_idle(page)
    for _ in range(3):
        page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    expect(page.locator("#count")).to_have_text("10 rules")
    wait_until_idle(page)
    expect(page.locator("#more-support")).to_be_focused()

    rule_button = page.get_by_label("Explain rule 9")
    rule_button.press("Enter")
    expect(page.locator("#rule")).to_be_focused()
    page.keyboard.press("Escape")
    expect(page.locator("#rule")).to_be_hidden()
    expect(rule_button).to_be_focused()


def test_rule_panel_shows_dominating_location(page, paper_url):
    open_url(page, f"{paper_url}?support=0.1&confidence=0.2")
    page.locator("#rule-9").click()
    expect(page.locator("#rule")).to_contain_text("Of the 40 baskets with X and Y, 10 (25.0%)")
    expect(page.locator("#redundancy-status")).to_contain_text("Not redundant")
    shaded = get_bounding_box(page, "#map .mark-rect path[stroke-dasharray]")
    corner = shaded["x"] + shaded["width"], shaded["y"]
    assert corner == pytest.approx(get_paper_map_pixels(page, 0.1, 1 / 6), abs=3)
    page.get_by_role("button", name="support 0.1, confidence 0.167 (1/6)").click()
    expect(page.locator("#redundancy-status")).to_contain_text("Redundant at this setting")
    page.locator("#dominator-summary").click()
    expect(page.locator("#dominators button")).to_have_text(["11", "12"])


def test_pin_lists_gained_and_lost_rules(page, paper_url):
    open_url(page, f"{paper_url}?support=0.2&confidence=0.25")
    page.get_by_role("button", name="Pin to compare").click()
    expect(page.locator("#pin")).to_have_text("Unpin")
    submit_text(page, "#support", "10%")
    submit_text(page, "#confidence", "1/2")
    tabs = ["All rules", "4 changed", "2 gained", "2 lost"]
    expect(page.locator("#comparison button")).to_have_text(tabs)
    page.get_by_role("button", name="2 lost").click()
    assert get_listed_rule_ids(page) == [5, 6]
    page.get_by_role("button", name="Unpin").click()
    assert len(get_listed_rule_ids(page)) == 6


def test_late_response_keeps_text_being_typed(page, paper_url):
    open_url(page, f"{paper_url}?support=0.2&confidence=0.25")
    route = intercept_request(page, "**/api/region?*", page.locator("#pin").click)
    page.locator("#support").fill("10%")
    route.continue_()
    expect(page.get_by_role("button", name="Unpin")).to_be_visible()
    expect(page.locator("#support")).to_have_value("10%")


def test_url_restores_sorted_and_filtered_table(page, market, market_url):
    pages = []

    def record_page(response):
        if "api/rules?" in response.url:
            pages.append(response.json())

    page.on("response", record_page)
    open_url(page, f"{market_url}?support=0.02&confidence=0.1")
    assert get_listed_rule_ids(page) == get_rule_ids(market.rules(0.02, 0.1, limit=20))
    for _ in range(2):
        page.get_by_role("button", name="Confidence").first.click()
        wait_until_idle(page)
    page.get_by_role("button", name="Next").click()
    order = {"sort": "confidence", "ascending": True, "limit": 20}
    assert get_listed_rule_ids(page) == get_rule_ids(market.rules(0.02, 0.1, **order, skip=20))

    page.get_by_label("Non-redundant").check()
    page.get_by_label("Productive").check()
    page.locator("#side").select_option("consequent")
    submit_text(page, "#term", "oat")
    filters = {"non_redundant": True, "productive": True, "consequent": "oat milk"}
    expected = get_rule_ids(market.rules(0.02, 0.1, **order, **filters))
    assert get_listed_rule_ids(page) == expected != []
    page.reload()
    assert get_listed_rule_ids(page) == expected
    expect(page.get_by_label("Productive")).to_be_checked()
    assert max(len(response["rules"]) for response in pages) == 20
    assert page.evaluate("document.documentElement.scrollWidth") == 1280


def test_markup_in_item_name_is_rendered_as_text(page, market, market_url):
    open_url(page, f"{market_url}?support=0.05&confidence=0.3")
    submit_text(page, "#term", SCRIPT)
    expect(page.locator("#searches")).to_contain_text(SCRIPT)
    expect(page.locator("#rules tr", has_text=SCRIPT)).to_have_count(20)
    page.locator("#rules button").first.click()
    expect(page.locator("#sentence")).to_contain_text(SCRIPT)
    expect(page.locator("body script, body img")).to_have_count(0)


def test_exports_preserve_markup_in_item_name(page, market, market_url):
    open_url(page, f"{market_url}?support=0.05&confidence=0.3")
    submit_text(page, "#term", SCRIPT)
    expected = market.rules(0.05, 0.3, item=SCRIPT, sort="lift")
    with page.expect_download() as download:
        page.get_by_text("Download CSV").click()
    with open(download.value.path(), newline="") as file:
        sides = [json.loads(row["antecedent"]) for row in csv.DictReader(file)]
    assert sides == expected["antecedent"].to_pylist()

    assert get_rule_ids(market.sql(copy_statement(page, "SQL"))) == get_rule_ids(expected)
    assert copy_statement(page, "command").startswith(
        f"paras-db query q1 0.05 0.3 --item '{SCRIPT}'"
    )


def test_error_hides_results_until_input_is_valid(page, market_url):
    open_url(page, f"{market_url}?view=rules")
    submit_text(page, "#support", "1%")
    expect(page.get_by_role("alert")).to_contain_text("below this index's floor of 0.02")
    for stale in ("#count", "#rules", "#bounds", "#download"):
        expect(page.locator(stale)).to_be_hidden()
    submit_text(page, "#support", "2%")
    expect(page.locator("#error")).to_be_hidden()
    expect(page.locator("#count")).to_be_visible()


def test_unknown_url_parameter_is_reported_and_ignored(page, market_url):
    open_url(page, f"{market_url}?suport=0.1&confidence=0.3")
    expect(page.locator("#notice")).to_contain_text("no such parameter: suport")
    assert get_listed_rule_ids(page)


def test_index_without_rules_shows_empty_states(page, tmp_path):
    index = paras_db.ingest([["a"], ["b"]], tmp_path / "none.duckdb", min_support=0.1)
    with index, serve_in_thread(index) as url:
        open_url(page, url)
        expect(page.locator("#no-findings")).to_be_visible()
        page.locator("#to-rules").click()
        expect(page.locator("#empty-state")).to_contain_text("This index has no rules.")


def test_saved_html_plot_renders_offline(page, tmp_path):
    with paras_db.ingest([[SCRIPT, "b"]], tmp_path / "small.duckdb", min_support=0) as index:
        index.plot().save(tmp_path / "space.html")
    page.goto((tmp_path / "space.html").as_uri())
    expect(page.locator("svg")).to_contain_text(f"{SCRIPT} → b")
    page.mouse.move(400, 300)
    expect(page.locator("#vg-tooltip-element")).to_contain_text("Rules")


def test_findings_view_links_to_items_and_rules(page, orders_url):
    open_url(page, orders_url)
    expect(page.locator("#finding-count")).to_have_text("1 finding")
    page.locator("#network .role-mark text", has_text="BB").click()
    expect(page.locator("#item-title")).to_have_text(f"BB {LONG_LABEL}")
    page.locator("#recommendations .item").first.click()
    assert get_url_parameters(page)["focus"] == "a"
    wait_until_idle(page)
    page.locator("#recommendations").get_by_text("Details").first.click()
    expect(page.locator("#trend .mark-rect.role-mark path")).to_have_count(10)
    expect(page.locator("#segments td:first-child")).to_have_text(["N", "S"])
    expect(page.locator("#examples li")).to_have_count(4)

    page.locator("#rule-title .item").first.click()
    page.get_by_role("button", name="Its rules").click()
    assert get_listed_rule_ids(page)
    expect(page.locator("#searches")).to_contain_text(f"Either side has {LONG_LABEL}")


def test_slice_form_mines_selected_baskets_at_level(page, orders_url):
    open_url(page, f"{orders_url}?view=rules")
    page.locator("[name='in.shop']").select_option("S")
    page.locator("[name=to]").fill("2024-05-29")
    page.locator("[name=level]").select_option("aisle")
    apply_slice(page)
    expect(page.locator("#summary")).to_contain_text("from 50 baskets")
    assert get_listed_rule_ids(page)
    assert set(page.locator("#rules .item").all_text_contents()) <= set("xyz")
    expect(page.locator("#copy-sql")).to_be_disabled()
    assert "--level aisle" in copy_statement(page, "command")


def test_map_sets_threshold_of_y_measure(page, market, market_url):
    open_url(page, f"{market_url}?support=0.02&confidence=0.3")
    page.locator("#y").select_option("lift")
    expect(page.locator("#map")).to_contain_text("Minimum lift")
    wait_until_idle(page)
    page.locator("#map").click()
    wait_until_idle(page)
    parameters = get_url_parameters(page)
    assert (parameters["confidence"], parameters["least"] != "1") == ("0.3", True)
    count = market.count(parameters["support"], 0.3, min_lift=parameters["least"])
    expect(page.locator("#count")).to_contain_text(f"{count} rule")


def test_touch_drag_selects_setting(page, paper_url):
    open_url(page, f"{paper_url}?view=rules")
    cdp_session = page.context.new_cdp_session(page)
    for kind, *settings in [
        ("Start", (0.05, 0.3)),
        ("Move", (0.2, 0.5)),
        ("Move", (0.3, 0.6)),
        ("End",),
    ]:
        points = [dict(zip("xy", get_paper_map_pixels(page, *s), strict=True)) for s in settings]
        cdp_session.send(
            "Input.dispatchTouchEvent", {"type": f"touch{kind}", "touchPoints": points}
        )
    expect(page.locator("#count")).to_have_text("1 rule")
    page.wait_for_url("**support=0.3&confidence=0.6")


def test_copy_uses_unsubmitted_threshold(page, market_url):
    open_url(page, f"{market_url}?support=0.05&confidence=0.3&item=oat")
    for label, support in [("SQL", "0.04"), ("command", "0.03")]:
        page.locator("#support").fill(support)
        assert support in copy_statement(page, label)


@pytest.mark.parametrize("width", [1280, 960, 600])
def test_long_labels_do_not_overflow_layout(page, orders_url, width):
    page.set_viewport_size({"width": width, "height": 700})
    open_url(page, f"{orders_url}?support=0.02&confidence=0.1&item=OF 3 RETRO")
    assert page.locator("#rule-table").evaluate("box => box.scrollWidth <= box.clientWidth")
    assert page.locator("#rules .item").first.inner_text().endswith(LONG_LABEL)
    page.locator("#rules button").first.click()
    expect(page.locator("#rule-title")).to_be_in_viewport()
    if width > 600:
        expect(page.locator("#count")).to_be_in_viewport()
    submit_text(page, "#support", "lots")
    expect(page.locator("#error")).to_be_in_viewport()


def test_rapid_step_clicks_are_all_applied(page, market, market_url):
    open_url(page, f"{market_url}?support=0.2&confidence=0.3")
    before, support = get_bounding_box(page, "#more-support"), 0.2
    page.locator("#more-support").evaluate("button => [1, 2, 3].forEach(() => button.click())")
    for _ in range(3):
        support = market.region(support, 0.3)["next_support"][0].as_py()
    wait_until_idle(page)
    assert float(get_url_parameters(page)["support"]) == support
    assert get_bounding_box(page, "#more-support") == before


def test_non_redundant_steps_are_labeled_by_threshold_direction(page, market_url):
    open_url(page, f"{market_url}?support=0.2&confidence=0.3")
    page.get_by_label("Non-redundant").check()
    expect(page.locator("#more-support")).to_contain_text("Lower to")


def test_setting_without_rules_offers_nearest_setting(page, paper_url):
    open_url(page, f"{paper_url}?support=0.9&confidence=0.99")
    page.locator("#map").press("ArrowRight")
    assert get_url_parameters(page)["support"] == "0.9"
    page.locator("#empty-state .nearest").click()
    assert get_listed_rule_ids(page)


def test_invalid_setting_is_not_pinned(page, paper_url):
    open_url(page, f"{paper_url}?support=0.1&confidence=0.2")
    submit_text(page, "#support", "lots")
    with page.expect_response("**/api/region?*"):
        page.locator("#pin").click()
    submit_text(page, "#support", "0.1")
    assert "pin_support" not in get_url_parameters(page)


def test_page_reloads_after_index_is_replaced(page, tmp_path):
    """This one runs the real command, whose process does not replace the file itself."""
    path, baskets = tmp_path / "grows.duckdb", [["a", "b"], ["a", "b"], ["a", "c"]]
    with paras_db.ingest(baskets, path, min_support=0.5) as index, start_explorer(index) as url:
        open_url(page, f"{url}?support=0.5&confidence=0")
        paras_db.ingest(baskets, path, min_support=0.1, force=True).close()
        page.locator("#support").fill("0.1")
        page.keyboard.press("Enter")
        expect(page.locator("#summary")).to_contain_text("down to support 0.1")
        expect(page.locator("#count")).to_have_text("4 rules")


def test_saved_map_subtitle_fits_in_svg(page, shop, tmp_path):
    shop.plot(0.0333, 0.333).save(tmp_path / "wide.svg")
    page.goto((tmp_path / "wide.svg").as_uri())
    assert (
        get_bounding_box(page, ".role-title-subtitle")["right"]
        <= get_bounding_box(page, "svg")["right"]
    )


def test_saved_map_keeps_order_of_right_to_left_names(page, tmp_path):
    with paras_db.ingest([["خبز", "حليب"], ["حليب"]], ":memory:", min_support=0) as index:
        index.plot().save(tmp_path / "arabic.svg")
    page.goto((tmp_path / "arabic.svg").as_uri())
    assert page.locator("text", has_text="→").first.evaluate(
        """text => {
            const arrow = text.textContent.indexOf("→");
            const getX = (offset) => text.getStartPositionOfChar(arrow + offset).x;
            return getX(-4) < getX(0) && getX(0) < getX(4);
        }"""
    )
