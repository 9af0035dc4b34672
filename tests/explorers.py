"""Servers and an API client of the explorer, and the generated orders that its tests use."""

import csv
import io
import logging
import random
import shutil
import subprocess
import sys
import threading
from contextlib import contextmanager
from datetime import date, timedelta

import pyarrow as pa
from oracle import ORDER_COLUMNS, Order, build_order_lines

import paras_db
from paras_db.index import get_session
from paras_db.query.builder import QueryBuilder

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
TOKEN = "0123abcd"
STORE_ITEMS = {
    "t1": ("Green teacup", "kitchen"),
    "t2": ("Pink teacup", "kitchen"),
    "m1": ("Mug", "kitchen"),
    "m2": ("Mug", "kitchen"),
    "pa": ("pasta", "pantry"),
    "ps": ("pasta sauce", "pantry"),
    "ch": ("parmesan", "dairy"),
    "co": ("cola", "drinks"),
    "le": ("lemonade", "drinks"),
    "pr": ("printer", "office"),
    "in": ("ink", "office"),
}
"""The label and the aisle of each item."""
LONG_LABEL = "SET OF 3  RETROSPOT HANGING HEART T-LIGHT HOLDERS"


def _create_app(index, selection):
    from paras_db.explorer.app import create_app
    from paras_db.explorer.index_loader import IndexLoader

    return create_app(IndexLoader(QueryBuilder(get_session(index), selection)), TOKEN)


class ApiClient:
    """Calls the endpoints of an explorer for `index`, started with `selection`."""

    def __init__(self, index, selection=None):
        self.app = _create_app(index, selection)
        self.http = self.app.test_client()

    def get_response(self, endpoint, **parameters):
        return self.http.get(f"/{TOKEN}/api/{endpoint}", query_string=parameters)

    def get(self, endpoint, **parameters):
        """Return the parsed JSON or CSV of a successful response."""
        response = self.get_response(endpoint, **parameters)
        assert response.status_code == 200, response.text
        if response.mimetype == "text/csv":
            return list(csv.DictReader(io.StringIO(response.text)))
        return response.json


@contextmanager
def serve_in_thread(index, selection=None):
    """Serve the explorer from this process, which is faster than the command, and yield its URL."""
    from werkzeug.serving import make_server

    logging.getLogger("werkzeug").setLevel(logging.WARNING)
    server = make_server("127.0.0.1", 0, _create_app(index, selection), threaded=True)
    thread = threading.Thread(target=server.serve_forever, args=[0.02])
    thread.start()
    try:
        yield f"http://127.0.0.1:{server.port}/{TOKEN}/"
    finally:
        server.shutdown()
        thread.join()


@contextmanager
def start_explorer(index):
    """Run `paras-db explore` for `index` on a free port, and yield its URL."""
    command = [sys.executable, "-m", "paras_db", "explore", "--port", "0", "--no-browser"]
    with subprocess.Popen([*command, "--db", index.path], stdout=subprocess.PIPE) as server:
        try:
            yield server.stdout.readline().decode().strip()
        finally:
            server.terminate()


def ingest_long_label_orders(directory):
    """Return an index of generated orders with long labels, in which a and b are associated."""
    rng, orders = random.Random(3), []
    for number in range(300):
        items = {item for item in "acde" if rng.random() < 0.4} or {"e"}
        if rng.random() < (0.9 if "a" in items else 0.1):
            items.add("b")
        day = date(2024, 1, 1) + timedelta(number)
        orders.append(Order(f"o{number}", day, "NNS"[number % 3], dict.fromkeys(items, 1.5)))
    lines = build_order_lines(orders)
    names = lines["name"].to_pylist()
    labels = [LONG_LABEL if name == "AA" else f"{name} {LONG_LABEL}" for name in names]
    lines = lines.drop_columns("name").append_column("name", [labels])
    return paras_db.ingest(lines, directory / "orders.duckdb", min_support=0.02, **ORDER_COLUMNS)


def generate_store_lines():
    """Return the order lines of 300 generated customers.

    The teacups go together, and so do pasta and parmesan, but only in the north. Cola replaces
    lemonade, and ink follows a printer after 7 days. The shop `island` has a few scattered
    orders, and `kiosk` has one, of 40 items that no other order has.
    """
    rng, orders = random.Random(5), []
    for customer in range(300):
        days = [date(2024, 1, 1) + timedelta(day) for day in rng.sample(range(350), 4)]
        extra_items = [[] for _ in days]
        if customer % 3 == 0:
            days.append(days[0] + timedelta(7))
            extra_items = [["pr"], *extra_items[1:], ["in"]]
        for day, extras in zip(days, extra_items, strict=True):
            shop = "island" if len(orders) % 90 == 0 else rng.choice(["north", "south"])
            orders.append((f"c{customer}", day, shop, extras + _draw_store_items(rng, shop)))
    orders.append(("c0", date(2024, 6, 1), "kiosk", [f"k{number}" for number in range(40)]))
    return [
        {"id": f"o{number}", "buyer": buyer, "day": day, "shop": shop, "item": item, "amount": 2.5}
        | dict(zip(("name", "aisle"), STORE_ITEMS.get(item, (item, "other")), strict=True))
        for number, (buyer, day, shop, items) in enumerate(orders)
        for item in items
    ]


def _draw_store_items(rng, shop):
    items = [rng.choice(["co", "le"]), *(n for n in ("m1", "m2", "ps") if rng.random() < 0.3)]
    for first, second, confidence in [
        ("t1", "t2", 0.9),
        ("pa", "ch", 0.9 if shop == "north" else 0.15),
    ]:
        has_first = rng.random() < 0.3
        has_second = rng.random() < (confidence if has_first else 0.15)
        items += [item for item, is_drawn in ((first, has_first), (second, has_second)) if is_drawn]
    return items


def ingest_store_orders(path):
    lines = pa.Table.from_pylist(generate_store_lines())
    return paras_db.ingest(lines, path, customer="buyer", min_support=0.02, **ORDER_COLUMNS)
