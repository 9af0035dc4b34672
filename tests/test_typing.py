"""mypy accepts the calls that the manual shows, and reports each mistake in user code."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

pytest.importorskip("mypy")
pytestmark = pytest.mark.slow

PROJECT_DIRECTORY = Path(__file__).parents[1]
CORRECT_PROGRAM = """\
from fractions import Fraction
from pathlib import Path

import paras_db

index = paras_db.ingest("examples/shop.csv", "shop.duckdb", min_support=0.01)
print(*index.notes, sep="\\n")
paras_db.ingest("orders.csv", Path("orders.duckdb"), id="order", item="product", date="day")
paras_db.ingest([["bread", "jam"]], ":memory:", min_support="2/N", target=["jam"], force=True)

with paras_db.open("shop.duckdb", memory_limit="1.5GB") as opened:
    opened.findings(min_confidence=0.9, sort="revenue", limit=5)
    opened.rules("5%", 0.6, non_redundant=True, sort="lift", limit=20)

index.rules(min_support=Fraction(1, 20), min_confidence="1/2", consequent=["beer"], min_lift=2)
rule_count: int = index.count(0.01, 0.5, where="country = 'FR'", level="group")
basket_count: int = index.info.baskets
index.region(0.01, 0.5, min_lift=3)
index.neighbors(0.01, 0.5, depth=None, rules=True)
index.diff(0.02, 0.5, 0.01, 0.6, change="gained")
index.suggest(50, by="lift", settings=8, productive=True)
index.rule_counts([0.01, "2%"], [0.5, 0.8])
index.explain(antecedent=["chips"], consequent="salsa", by="month")
index.itemsets("1%", closed=True, max_size=3)
index.recommend(["pasta"], sort="lift", limit=None)
index.recommend_many("orders.csv", id="order", item="product", limit=1)
index.evaluate(where="date >= '2024-01-01'")
index.compare(0.01, 0.5, where="country = 'FR'", versus=None)
index.slice(where="country = 'FR'", min_support=0.001, db="france.duckdb").close()
statement: str = index.as_sql.rules(0.01, 0.5, limit=5)
index.as_batches.rules(0, 0)
index.plot("2%", 0.5, non_redundant=True, log_support=False).save("space.svg")
index.plot(kind="matrix", level="group").save("groups.png")
report_path: Path = index.report("report.html", item="yogurt")
index.export("exported", force=True)

stream = paras_db.Stream(min_support=0.01, min_confidence=0.5, max_length=None)
stream.add([["bread", "butter"], ["bread", "butter", "jam"]])
stream.add("orders.csv", id="order", item="product")
print(stream.rules(limit=5, consequent="jam"), stream.guaranteed_support)
stream.finish(":memory:").close()
"""
EXPECTED_ERROR_CODES = {
    'paras_db.ingest("shop.csv", min_suport=0.01)': "call-arg",
    'paras_db.ingest("shop.csv", max_length="three")': "arg-type",
    'paras_db.ingest("shop.csv", layout="wide")': "arg-type",
    'paras_db.injest("shop.csv")': "attr-defined",
    'paras_db.open("shop.duckdb", memory="1GB")': "call-arg",
    "index.rules(0.01, 0.5, min_lfit=2)": "call-arg",
    'index.rules(0.01, 0.5, limit="ten")': "arg-type",
    'index.rules(0.01, 0.5, sort="popularity")': "arg-type",
    "index.rules([0.01], 0.5)": "arg-type",
    'index.count(0.01, 0.5, consequents="beer")': "call-arg",
    "index.neighbors(0.01, 0.5, min_lift=2)": "call-arg",
    'index.findings(sort="support")': "arg-type",
    "index.slice(min_suport=0.01)": "call-arg",
    'index.plot(kind="pie")': "arg-type",
    "index.as_sql.rules(0.01, 0.5).to_pylist()": "attr-defined",
    "index.as_batches.itemsets(0.01, close=True)": "call-arg",
    "index.ask": "attr-defined",
    "index.session": "attr-defined",
    'index.records("FROM rules")': "attr-defined",
    "paras_db.Stream(min_suport=0.01)": "call-arg",
    'stream.add("shop.csv", seperator=";")': "call-arg",
    'stream.rules(sort="leverage")': "arg-type",
    'stream.finish(":memory:", keep_baskets="yes")': "arg-type",
    "stream.session": "attr-defined",
}
"""One mistake on each line, and the code of the error that mypy should report for it."""


@pytest.fixture(scope="module")
def error_codes_by_line(tmp_path_factory):
    """The codes of mypy's errors for each line of the correct program and of the mistakes."""
    lines = [*CORRECT_PROGRAM.splitlines(), *EXPECTED_ERROR_CODES]
    path = tmp_path_factory.mktemp("typing") / "user_code.py"
    path.write_text("\n".join(lines))
    result = subprocess.run(
        [sys.executable, "-m", "mypy", "--no-error-summary", path],
        cwd=PROJECT_DIRECTORY,
        env=os.environ | {"MYPYPATH": str(PROJECT_DIRECTORY)},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 1, result.stdout + result.stderr
    error_codes = {}
    pattern = r"user_code\.py:(\d+): error: .*\[([\w-]+)\]$"
    for line_number, code in re.findall(pattern, result.stdout, re.MULTILINE):
        error_codes.setdefault(lines[int(line_number) - 1], []).append(code)
    return error_codes


def test_calls_from_the_manual_have_no_type_errors(error_codes_by_line):
    assert error_codes_by_line.keys() - EXPECTED_ERROR_CODES.keys() == set()


@pytest.mark.parametrize(("line", "expected_code"), EXPECTED_ERROR_CODES.items())
def test_type_error_is_reported(error_codes_by_line, line, expected_code):
    assert error_codes_by_line.get(line) == [expected_code]
