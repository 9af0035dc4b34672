"""Actions on the explorer's page in Playwright. Importing this skips a module that cannot run."""

from urllib.parse import parse_qsl, urlsplit

import pytest

pytest.importorskip("paras_db.explorer", reason="install paras-db[explore] to test the explorer")
expect = pytest.importorskip(
    "playwright.sync_api", reason="install playwright for these tests"
).expect


def wait_until_idle(page):
    """Wait for every response. An action marks its panels as busy before it returns."""
    expect(page.locator("[aria-busy=true]")).to_have_count(0)


def open_url(page, url):
    page.goto(url)
    wait_until_idle(page)


def get_url_parameters(page):
    return dict(parse_qsl(urlsplit(page.url).query))


def submit_text(page, selector, text):
    page.locator(selector).fill(text)
    page.keyboard.press("Enter")
    wait_until_idle(page)


def get_listed_rule_ids(page):
    wait_until_idle(page)
    return [int(text) for text in page.locator("#rules button").all_text_contents()]


def copy_statement(page, label):
    page.get_by_role("button", name=f"Copy {label}").click()
    expect(page.locator("#copied")).to_have_text(f"Copied the {label}.")
    return page.evaluate("navigator.clipboard.readText()")


def apply_slice(page):
    """Submit the slice form, and wait for the page that it loads."""
    with page.expect_event("load"):
        page.get_by_role("button", name="Apply").click()
    wait_until_idle(page)


def intercept_request(page, pattern, action):
    """Run `action`, and return the route of the request that it sends, which has not continued."""
    routes = []
    page.route(pattern, lambda route: routes.append(route), times=1)
    action()
    while not routes:
        page.wait_for_timeout(10)  # Playwright calls the handler only while it waits.
    return routes[0]
