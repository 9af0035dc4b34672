"""The explorer in Firefox, which Mozilla's Marionette drives."""

import shutil
import socket
import sys

import pytest
from explorers import serve_in_thread

pytest.importorskip("paras_db.explorer", reason="install paras-db[explore] to test the explorer")
driver = pytest.importorskip("marionette_driver", reason="install marionette_driver for this test")

FIREFOX = shutil.which("firefox-esr") or shutil.which("firefox")
TIMEOUT = 60

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not FIREFOX, reason="install firefox-esr to run this test"),
]


class Firefox:
    """Actions on one Firefox window. Each waits for its element."""

    def __init__(self, session, download_directory):
        self.session, self.download_directory = session, download_directory

    def find_element(self, selector):
        return self.session.find_element("css selector", selector)

    def wait_until(self, condition):
        ignored = (driver.errors.NoSuchElementException, driver.errors.StaleElementException)
        return driver.Wait(self.session, TIMEOUT, ignored_exceptions=ignored).until(
            lambda _: condition()
        )

    def wait_for_text(self, selector, text):
        self.wait_until(lambda: text in self.find_element(selector).text)

    def wait_until_idle(self):
        self.wait_until(lambda: self.run_script("!document.querySelector('[aria-busy=true]')"))

    def open_url(self, url):
        self.session.navigate(url)
        self.wait_until_idle()

    def run_script(self, expression):
        return self.session.execute_script(f"return {expression}", sandbox=None)


@pytest.fixture(scope="module")
def firefox(tmp_path_factory):
    workspace, download_directory = map(tmp_path_factory.mktemp, ("firefox", "downloads"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    preferences = {
        "network.dns.disabled": True,  # Keeps its background services offline.
        "browser.download.folderList": 2,
        "browser.download.dir": str(download_directory),
    }
    session = driver.marionette.Marionette(
        port=port,
        bin=FIREFOX,
        headless=True,
        gecko_log=str(workspace / "log"),
        workspace=workspace,
        prefs=preferences,
    )
    try:
        session.start_session()
        session.timeout.implicit = TIMEOUT
        session.set_window_rect(width=1280, height=900)
        yield Firefox(session, download_directory)
    finally:
        session.cleanup()


@pytest.fixture(scope="module")
def url(store):
    with serve_in_thread(store) as url:
        yield url


def test_picked_suggestion_opens_item_and_its_rule(firefox, url):
    firefox.open_url(url)
    firefox.find_element("#network .role-mark text")
    firefox.find_element("#item-query").send_keys("green tea")
    firefox.wait_for_text("#item-query-suggestions", "Green teacup")
    firefox.find_element("#item-query-suggestions li").click()
    firefox.wait_for_text("#item-title", "Green teacup")
    firefox.wait_until_idle()
    firefox.find_element("#recommendations .details").click()
    firefox.wait_for_text("#trend", "By month")


def test_dragging_on_the_map_selects_a_setting(firefox, url, store):
    firefox.open_url(f"{url}?view=rules")
    box = firefox.find_element("#map .role-frame > g > .background").rect
    x, y = int(box["x"] + box["width"] / 2), int(box["y"] + box["height"] / 2)
    mouse = firefox.session.actions.sequence("pointer", "mouse", {"pointerType": "mouse"})
    mouse.pointer_move(x, y).pointer_down().pointer_move(x - 30, y).pointer_up().perform()
    support, confidence = (
        firefox.find_element(f"#{name}").get_property("value") for name in ("support", "confidence")
    )
    assert confidence == "0.5"
    firefox.wait_until(lambda: f"support={support}&" in firefox.session.get_url())
    firefox.wait_for_text("#count", f"{store.count(support, confidence)} rule")


def test_copied_command_can_be_pasted(firefox, url):
    firefox.open_url(f"{url}?support=0.1&confidence=0.5")
    firefox.find_element("#copy-command").click()
    firefox.wait_for_text("#copied", "Copied the command.")
    search_input, keys = firefox.find_element("#term"), driver.keys.Keys
    search_input.send_keys(keys.META if sys.platform == "darwin" else keys.CONTROL, "v")
    firefox.wait_until(lambda: search_input.get_property("value"))
    assert search_input.get_property("value").startswith("paras-db query q1 0.1 0.5 --db ")


def test_download_saves_every_rule(firefox, url, store):
    firefox.open_url(f"{url}?support=0.1&confidence=0.5")
    firefox.find_element("#download").click()
    path, line_count = firefox.download_directory / "rules.csv", store.count(0.1, 0.5) + 1
    firefox.wait_until(lambda: path.exists() and len(path.read_text().splitlines()) == line_count)
    assert path.read_text().startswith('"rule_id",')


def test_back_from_the_page_cache_shows_the_form_of_that_page(firefox, url):
    firefox.open_url(url)
    firefox.run_script("document.body.dataset.cached = 'yes'")
    firefox.find_element("#slices option[value=north]").click()
    # Firefox does not cache a page that navigates during one of Marionette's clicks.
    firefox.run_script("document.getElementById('slices').requestSubmit()")
    firefox.wait_until(lambda: "in.shop=north" in firefox.session.get_url())
    firefox.wait_for_text("#summary", "rules from")
    firefox.wait_until_idle()
    firefox.session.go_back()
    firefox.find_element("body[data-cached]")
    firefox.wait_until_idle()
    assert firefox.find_element("[name='in.shop']").get_property("value") == ""
    firefox.wait_for_text("#summary", "from 1,301 baskets")
