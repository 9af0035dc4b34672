import gc
import os
from collections import namedtuple
from fractions import Fraction
from pathlib import Path

import pytest
from oracle import (
    ORDER_COLUMNS,
    Oracle,
    build_order_lines,
    generate_random_baskets,
    generate_random_orders,
)

import paras_db
from paras_db.cli import run

Outcome = namedtuple("Outcome", "code out err")

# Subprocesses then import the package under test, and share its compiled kernels, even where the
# working directory is a checkout.
os.environ["PYTHONSAFEPATH"] = "1"
# The compiler leaves millions of objects, which make each full collection slow.
gc.set_threshold(100_000)


def mark_slow(*seeds):
    """Return fixture parameters that the quick run skips."""
    return [pytest.param(seed, marks=pytest.mark.slow) for seed in seeds]


@pytest.fixture(scope="session")
def real_data():
    """The directory of public datasets that PARAS_DB_DATA names."""
    directory = os.environ.get("PARAS_DB_DATA")
    if not directory:
        pytest.skip("set PARAS_DB_DATA to a directory of the public datasets (docs/development.md)")
    return Path(directory).resolve()


@pytest.fixture(scope="session")
def examples():
    return Path(__file__).parent.parent / "examples"


@pytest.fixture(scope="session")
def shop(examples, tmp_path_factory):
    """An open index of the generated shop. Tests must not change its file."""
    path = tmp_path_factory.mktemp("shop") / "shop.duckdb"
    with paras_db.ingest(examples / "shop.csv", path, min_support=0.01) as index:
        yield index


@pytest.fixture(scope="session")
def index_with_every_macro(examples, tmp_path_factory):
    """An index of the generated orders, which have the items that the manual names."""
    path = tmp_path_factory.mktemp("orders") / "example.duckdb"
    options = {"id": "order", "item": "product", "date": "date", "category": "aisle"}
    options["customer"] = "customer"
    with paras_db.ingest(
        examples / "customers.csv", path, min_support=0.01, max_length=3, **options
    ) as index:
        yield index


@pytest.fixture(scope="session")
def paper(examples, tmp_path_factory):
    """An open index of the paper's running example."""
    path = tmp_path_factory.mktemp("paper") / "paper.duckdb"
    options = {"layout": "itemsets", "baskets": 100, "min_support": 0}
    with paras_db.ingest(examples / "paper_lattice.csv", path, **options) as index:
        yield index


@pytest.fixture(scope="session", params=[0, 3, *mark_slow(1, 2, *range(4, 10))])
def case(request, tmp_path_factory):
    """An index of random baskets with random floors and cap, its oracle, and its seed."""
    seed = request.param
    baskets = generate_random_baskets(seed, item_count=4 + seed % 3)
    limits = {
        "min_support": Fraction([0, 0, 1, 2][seed % 4], 10),
        "min_confidence": Fraction([0, 1, 2][seed // 2 % 3], 4),
        "max_length": [None, None, None, 3, 2][seed % 5],
    }
    path = tmp_path_factory.mktemp("case") / "case.duckdb"
    with paras_db.ingest(baskets, path, **limits) as index:
        yield index, Oracle(baskets, **limits), seed


@pytest.fixture
def saved(tmp_path):
    def save(content, name="input"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


@pytest.fixture
def cli(tmp_path, monkeypatch, capfd):
    """Runs a command in an empty directory and returns its exit code, stdout and stderr."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("PARAS_DB", raising=False)

    def invoke(*arguments):
        capfd.readouterr()
        code = run([str(argument) for argument in arguments])
        return Outcome(code, *capfd.readouterr())

    return invoke


@pytest.fixture(scope="session", params=[0, *mark_slow(1, 2, 5)])
def kept(request, tmp_path_factory):
    """An index that keeps random orders, above a high floor, and those orders."""
    orders, path = (
        generate_random_orders(request.param),
        tmp_path_factory.mktemp("kept") / "kept.duckdb",
    )
    with paras_db.ingest(
        build_order_lines(orders), path, min_support=0.3, **ORDER_COLUMNS
    ) as index:
        yield index, orders
