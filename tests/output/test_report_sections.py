"""The report's sections on time and on customers, its scopes, and what it must not contain."""

import random
import re
from datetime import date, timedelta
from html import unescape

import pyarrow as pa
import pytest

import paras_db

pytest.importorskip("paras_db.output.report", reason="install paras-db[explore] to test reports")
pytestmark = pytest.mark.slow

FIRST_DATE, RECENT_DATE = date(2024, 1, 1), date(2024, 10, 3)


@pytest.fixture(scope="module")
def orders():
    """Generated: a implies b only recently, c implies d only earlier, and ink follows a printer."""
    rng, generated_orders = random.Random(3), []
    for number in range(3000):
        day = FIRST_DATE + timedelta(number * 366 // 3000)
        items = {item for item in "abcdefgh" if rng.random() < 0.2} or {"h"}
        antecedent, consequent = "ab" if day >= RECENT_DATE else "cd"
        if antecedent in items and rng.random() < 0.9:
            items.add(consequent)
        generated_orders.append((f"CUSTOMER{rng.randrange(400)}", day, items))
    for number in range(60):
        day = FIRST_DATE + timedelta(5 * number)
        generated_orders.append((f"CUSTOMER{number}", day, {"printer"}))
        generated_orders.append((f"CUSTOMER{number}", day + timedelta(7), {"ink"}))
    return generated_orders


@pytest.fixture(scope="module")
def index(orders, tmp_path_factory):
    lines = pa.Table.from_pylist(
        [
            {"id": f"ORDER{n}", "item": item, "day": day, "buyer": buyer, "till": f"till {n % 2}"}
            for n, (buyer, day, items) in enumerate(orders)
            for item in sorted(items)
        ]
    )
    columns = {"id": "id", "item": "item", "date": "day", "customer": "buyer", "segment": "till"}
    path = tmp_path_factory.mktemp("sections") / "orders.duckdb"
    with paras_db.ingest(lines, path, min_support=0.01, **columns) as index:
        yield index


@pytest.fixture(scope="module")
def report_html(index):
    return index.report(index.path.with_suffix(".html")).read_text("utf-8")


def read_section(html, section_id):
    return re.search(rf'<section id="{section_id}">(.*?)</section>', html, re.S)[1]


def read_rows(html, section_id):
    """Return the text of each cell in each body row of a section's table."""
    rows = re.findall(r"<tr.*?</tr>", read_section(html, section_id), re.S)[1:]
    return [
        [unescape(re.sub("<.*?>", "", cell)) for cell in re.findall("<td.*?>(.*?)</td>", row)]
        for row in rows
    ]


def test_rising_and_fading_lists_the_planted_changes(report_html):
    changes = [
        (direction, set(headline.split(" goes with ")))
        for direction, headline, *_ in read_rows(report_html, "changes")
    ]
    assert changes == [("Rising", {"a", "b"}), ("Fading", {"c", "d"})]


def test_rising_and_fading_has_the_counts_of_both_periods(report_html, orders):
    assert "Since 3 Oct 2024" in report_html
    for _, headline, *cells in read_rows(report_html, "changes"):
        antecedent, consequent = headline.split(" goes with ")
        for is_recent, cell in zip((True, False), cells, strict=True):
            baskets = [
                items
                for _, day, items in orders
                if (day >= RECENT_DATE) == is_recent and antecedent in items
            ]
            assert cell.endswith(f"({sum(consequent in b for b in baskets)} of {len(baskets)})")


def test_next_purchases_list_the_planted_sequence(report_html):
    ((first, second, customers, expected, days),) = read_rows(report_html, "sequences")
    assert (first, second, customers, days) == ("printer", "ink", "100% (60 of 60)", "7")
    assert float(expected) < 30


def test_rule_table_has_one_direction_of_a_pair(report_html, index):
    pairs = [row[:2] for row in read_rows(report_html, "rules") if set(row[:2]) == {"c", "d"}]
    (rule,) = index.rules(item=["c", "d"], max_antecedent=1, max_consequent=1, sort="confidence")[
        :1
    ].to_pylist()
    assert pairs == [rule["antecedent"] + rule["consequent"]]


def test_guide_is_last_and_has_four_sentences(report_html):
    assert report_html.rindex("<section") == report_html.index('<section id="guide">')
    assert read_section(report_html, "guide").count(".") == 4


def test_report_has_no_ids(report_html):
    assert not re.search("CUSTOMER|ORDER", report_html)


@pytest.mark.parametrize("where", ["Customer <> 'CUSTOMER7'", "\"basket_id\" <> 'ORDER7'"])
def test_report_omits_a_predicate_on_ids(index, tmp_path, where):
    html = index.report(tmp_path / "a.html", where=where, item="h").read_text("utf-8")
    assert not re.search("CUSTOMER|ORDER", html)
    assert "Only the baskets of selected customers or orders." in html


def test_command_names_the_segments_whose_values_it_includes(cli, index):
    outcome = cli("report", "--db", index.path, "--item", "h", "-o", "a.html")
    assert "It shows the largest values of till." in outcome.err


@pytest.mark.parametrize(
    ("scope", "expected_text"),
    [({"target": "pasta"}, "have pasta, against"), ({"non_redundant": True}, "goes with pasta")],
)
def test_scoped_index_without_baskets_has_a_report(examples, tmp_path, scope, expected_text):
    with paras_db.ingest(examples / "shop.csv", ":memory:", min_support=0.02, **scope) as index:
        html = index.report(tmp_path / "a.html").read_text("utf-8")
    assert expected_text in read_section(html, "findings")
    assert read_rows(html, "rules")
