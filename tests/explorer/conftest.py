"""The browser, and the indexes that the explorer's test modules share."""

from urllib.parse import urlsplit

import pytest
from explorers import CHROMIUM, ingest_store_orders

import paras_db

OFFLINE_ARGUMENTS = [
    *("--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update"),
]


@pytest.fixture(scope="session")
def store(tmp_path_factory):
    """An index of `generate_store_lines`, with customers, dates, a segment and a category."""
    with ingest_store_orders(tmp_path_factory.mktemp("store") / "store.duckdb") as index:
        yield index


@pytest.fixture(scope="session")
def non_redundant_shop(examples, tmp_path_factory):
    path = tmp_path_factory.mktemp("non_redundant") / "shop.duckdb"
    with paras_db.ingest(
        examples / "shop.csv", path, min_support=0.01, non_redundant=True
    ) as index:
        yield index


@pytest.fixture(scope="session")
def target_table(tmp_path_factory):
    """An index of a generated table, in which a monthly plan and an age under 30 predict churn."""
    directory = tmp_path_factory.mktemp("target")
    rows = ["plan,age,churn"]
    for number in range(800):
        plan, age = ("monthly", "yearly")[number % 2], 20 + number // 2 % 40
        churns = (plan == "monthly" and age < 30) != (number % 19 == 0)
        rows.append(f"{plan},{age},{'yes' if churns else 'no'}")
    (directory / "table.csv").write_text("\n".join(rows))
    options = {"layout": "table", "target": "churn"}
    with paras_db.ingest(directory / "table.csv", directory / "t.duckdb", **options) as index:
        yield index


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    if not CHROMIUM:
        pytest.skip("install chromium to run the browser tests")
    playwright.expect.set_options(timeout=60_000)
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=CHROMIUM, args=OFFLINE_ARGUMENTS)


@pytest.fixture
def page(browser):
    """Fails its test on a dialog, a script error, a CSP violation or an external request."""
    errors = []

    def check_request(request):
        if urlsplit(request.url).hostname not in ("127.0.0.1", None):
            errors.append(request.url)

    def check_message(message):
        if message.type in ("error", "warning") and "status of 40" not in message.text:
            errors.append(message.text)

    viewport, permissions = {"width": 1280, "height": 800}, ["clipboard-read", "clipboard-write"]
    with browser.new_context(viewport=viewport, permissions=permissions, has_touch=True) as context:
        page = context.new_page()
        page.on("dialog", lambda dialog: (errors.append(dialog.message), dialog.dismiss()))
        page.on("pageerror", lambda error: errors.append(error))
        page.on("console", check_message)
        page.on("request", check_request)
        yield page
    assert not errors
