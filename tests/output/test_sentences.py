"""Sentences that name items or state counts are true of the data. All orders are generated."""

import random
import re
from collections import namedtuple
from fractions import Fraction
from html import unescape
from statistics import median_low

import pytest
from claims import (
    LABELS,
    NUMBER,
    PERCENT,
    Population,
    assert_rounded,
    assert_share,
    generate_orders,
    ingest_orders,
    parse_integer,
    parse_rule,
    split_labels,
)
from findings_oracle import list_passing_rules
from oracle import Oracle, generate_planted_baskets

import paras_db
from paras_db.output.tables import format_cell
from paras_db.runtime.formatting import format_percent

pytestmark = pytest.mark.filterwarnings("ignore::paras_db.errors.DerivedWarning")

Scenario = namedtuple("Scenario", "index population options arguments")
SCOPES = {"non_redundant": {"non_redundant": True}, "target": {"target": "d"}}
SELECTIONS = {"slice": {"where": "shop = 'south'"}, "level": {"level": "aisle"}}
SCENARIO_NAMES = ["full", *SELECTIONS, *SCOPES, "without_baskets"]


def use_scenarios(*names):
    """Parametrize a test with the scenarios `names`, each of which mines an index."""
    parameters = [pytest.param(name, marks=pytest.mark.slow) for name in names]
    return pytest.mark.parametrize("scenario", parameters, indirect=True)


STORED_BASKET_SCENARIOS = use_scenarios("full", "slice", "level")


@pytest.fixture(scope="module")
def get_scenario(tmp_path_factory):
    scenarios = {}

    def get_scenario(name):
        if name not in scenarios:
            directory = tmp_path_factory.mktemp(name)
            orders = generate_orders(seed=SCENARIO_NAMES.index(name))
            index = ingest_orders(orders, directory / "orders.duckdb", **SCOPES.get(name, {}))
            if name == "without_baskets":
                index.close()
                index = paras_db.ingest(index.path, directory / "shared.duckdb", min_support=0.02)
            population, options = Population(orders), SELECTIONS.get(name, {})
            if name == "slice":
                population = population.select_orders(lambda order: order.shop == "south")
            if name == "level":
                population = population.group_by_aisle()
            arguments = [
                argument for key, value in options.items() for argument in (f"--{key}", value)
            ]
            scenarios[name] = Scenario(index, population, options, [*arguments, "--db", index.path])
        return scenarios[name]

    yield get_scenario
    for scenario in scenarios.values():
        scenario.index.close()


@pytest.fixture(params=[pytest.param(name, marks=pytest.mark.slow) for name in SCENARIO_NAMES])
def scenario(request, get_scenario):
    return get_scenario(request.param)


def parse_table(text):
    """Return the cells of the first table in `text`, which has no empty cell, by heading."""
    lines = text.splitlines()
    start = next(number for number, line in enumerate(lines) if line.startswith("---"))
    headings, *rows = (
        re.split(r" {2,}", line.strip()) for line in [lines[start - 1], *lines[start + 1 :]]
    )
    rows = [dict(zip(headings, row, strict=True)) for row in rows if len(row) > 1]
    assert rows
    return rows


def strip_tags(html):
    return " ".join(unescape(re.sub("<[^>]*>", "", html)).split())


def parse_html_rows(html):
    rows = (re.findall(r"<td.*?</td>", row, re.S) for row in html.split("<tr"))
    return [list(map(strip_tags, cells)) for cells in rows if cells]


@pytest.mark.parametrize("scope", [{}, {"non_redundant": True}, {"target": ["coffee", "pastry"]}])
def test_item_that_only_shares_the_consequent_is_not_related(scope):
    baskets = [["toast", "coffee"]] * 100 + [["pastry", "coffee"]] * 90
    baskets += [["tea", f"cake {number}"] for number in range(300)]
    with paras_db.ingest(baskets, ":memory:", **scope) as index:
        first = index.findings(related=3).to_pylist()[0]
    assert (first["antecedent"], first["consequent"], first["related"]) == (
        ["toast"],
        ["coffee"],
        [],
    )


@pytest.mark.parametrize(
    "seed", [pytest.param(seed, marks=pytest.mark.slow if seed else ()) for seed in range(3)]
)
@pytest.mark.parametrize("scope", [{}, {"non_redundant": True}, {"target": list("abcd")}])
def test_related_items_are_the_skipped_passing_rules_with_the_same_antecedent(seed, scope):
    baskets, floor = generate_planted_baskets(seed), Fraction(1, 50)
    for basket in baskets:
        basket |= set("xy") if "h" in basket else set()
    passing_rules, targets = list_passing_rules(baskets, floor), set(scope.get("target", ()))
    with paras_db.ingest(baskets, ":memory:", min_support=floor, **scope) as index:
        findings = index.findings(related=8, item_none="g").to_pylist()
    selected = {(frozenset(row["antecedent"]), frozenset(row["consequent"])) for row in findings}
    assert any(row["related"] for row in findings) or targets
    for row in findings:
        expected = [
            min(rule.consequent)
            for rule in passing_rules
            if rule.antecedent == set(row["antecedent"])
            and "g" not in rule.items
            and (not targets or rule.consequent <= targets)
            and rule.key not in selected
        ]
        assert sorted(row["related"]) == sorted(expected)


@pytest.mark.parametrize("filters", [[], ["--min-antecedent", 2, "--sound", 1]])
def test_findings_command_is_true(cli, scenario, filters):
    *lines, footer = cli("findings", *filters, *scenario.arguments).out.splitlines()
    assert lines or filters
    assert int(footer.split()[0]) == len(lines) // 2
    for headline, evidence in zip(lines[::2], lines[1::2], strict=True):
        sides = scenario.population.check_headline(headline.partition(". ")[2])
        scenario.population.check_evidence(evidence.strip(), *sides)


@use_scenarios("full", *SCOPES, "without_baskets")
def test_notebook_display_is_true(scenario):
    findings = re.findall(r"<li><b>(.*?)</b><br>(.*?)</li>", scenario.index._repr_html_())
    assert findings
    for headline, evidence in findings:
        sides = scenario.population.check_headline(unescape(headline))
        scenario.population.check_evidence(unescape(evidence), *sides)


@use_scenarios("full", *SCOPES, "without_baskets")
def test_sql_explanation_is_true(scenario):
    for rule_id in random.Random(0).sample(range(1, scenario.index.info.rules + 1), 10):
        (row,) = scenario.index.sql(f"SELECT sentence FROM explain_rule({rule_id})").to_pylist()
        scenario.population.check_explanation(row["sentence"])


@use_scenarios("full", "target", "without_baskets")
def test_customers_in_verdicts_are_true(scenario):
    statement = "SELECT rule_id FROM _paras_store.sound_rules ORDER BY top_customer_share"
    rule_ids = scenario.index.sql(statement)["rule_id"].to_pylist()
    for rule_id in rule_ids[0], rule_ids[-1]:
        (row,) = scenario.index.explain(rule_id).to_pylist()
        antecedent, consequent = scenario.population.check_explanation(row["sentence"])
        sentence = row["verdict"].rpartition(". ")[2]
        scenario.population.check_customers(sentence, *antecedent, *consequent)
    assert "of the revenue" in sentence


@STORED_BASKET_SCENARIOS
def test_explain_command_is_true_for_each_segment(cli, scenario):
    prefix = "aisle-" if "level" in scenario.options else ""
    rule = ["--antecedent", f"{prefix}a", "--consequent", f"{prefix}d"]
    output = cli("explain", *rule, "--by", "month", *scenario.arguments).out
    sides = scenario.population.check_explanation(re.search("Of the .*", output)[0])
    assert parse_rule(output.splitlines()[0].partition(": ")[2]) == list(sides)
    for row in parse_table(output):
        month = scenario.population.select_orders(
            lambda o, row=row: f"{o.day:%Y-%m}" == row["month"]
        )
        assert int(row["baskets"]) == len(month.orders)
        month.check_counts(f"{row['with both']} of {row['with antecedent']}", *sides)
        assert_share(row["confidence"], month.get_confidence(*sides))
        assert_rounded(row["revenue"], month.sum_revenue(*sides[0], *sides[1]))


def test_finding_of_a_table_counts_rows(cli, tmp_path):
    rows = ["red,round"] * 40 + ["red,flat"] * 10 + ["blue,flat"] * 30 + ["blue,round"] * 5
    (tmp_path / "table.csv").write_text("\n".join(["color,shape", *rows]))
    cli("ingest", "table.csv", "--layout", "table")
    assert cli("findings", "--antecedent", "color=red").out.splitlines()[:2] == [
        "1. color=red goes with shape=round.",
        "   In 40 of the 50 rows with color=red (80%), "
        "where 26 are expected for independent items.",
    ]


def test_rule_table_is_true(cli, scenario):
    output = cli("query", "q1", 0.05, 0.5, "--sort", "support", *scenario.arguments).out
    for row in parse_table(output):
        antecedent, consequent = parse_rule(row["rule"])
        assert int(row["baskets"]) == scenario.population.count_orders(*antecedent, *consequent)
        assert_share(row["confidence"], scenario.population.get_confidence(antecedent, consequent))
        assert_rounded(row["lift"], scenario.population.get_lift(antecedent, consequent))


@STORED_BASKET_SCENARIOS
def test_recommendations_are_true(cli, scenario):
    output = cli("recommend", "--every-item", "--limit", 2, *scenario.arguments).out
    for row in parse_table(re.sub(r"  +(?:\d+|id)(?=  (?:\{|rule))", "", output)):
        sides = [row["for"]], [row["item"]]
        assert tuple(parse_rule(row["rule"])) == sides
        assert int(row["baskets"]) == scenario.population.count_orders(row["for"], row["item"])
        assert_share(row["confidence"], scenario.population.get_confidence(*sides))


@STORED_BASKET_SCENARIOS
def test_count_of_items_without_a_recommendation_is_true(cli, scenario):
    population = scenario.population
    names = {name for order in population.orders for name in order.amounts}
    labels = {f"{LABELS[name]} [{name}]" if name in LABELS else name for name in names}
    uncovered_count = sum(
        not any(
            population.count_orders(label, other) >= 3 and population.get_lift([label], [other]) > 1
            for other in labels - {label}
        )
        for label in labels
    )
    message = cli("recommend", "--every-item", *scenario.arguments).err
    assert f"{uncovered_count} of the {len(names)} items got no recommendation." in message


@use_scenarios("full", "level", *SCOPES)
def test_comparison_is_true(cli, scenario):
    outcome = cli(
        "compare", 0.1, 0.5, "--where", "shop = 'north'", "--limit", 999, *scenario.arguments
    )
    first = scenario.population.select_orders(lambda order: order.shop == "north")
    second = scenario.population.select_orders(lambda order: order.shop != "north")
    assert f"A: {len(first.orders)} baskets" in outcome.err
    assert f"B: {len(second.orders)} baskets" in outcome.err
    for row in parse_table(outcome.out):
        sides = parse_rule(row["rule"])
        for population, cell in (first, row["confidence A"]), (second, row["confidence B"]):
            share, count, total = re.fullmatch(rf"(?:({PERCENT}) )?\((\d+)/(\d+)\)", cell).groups()
            population.check_counts(f"{count} of {total}", *sides)
            if share:
                assert_share(share, population.get_confidence(*sides))
        counts = [p.count_orders(label) for p in (first, second) for label in sides[0] + sides[1]]
        assert (row["change"] == "not_sold") == (0 in counts)
        if row["change"] in ("stronger", "weaker"):
            is_stronger = first.get_confidence(*sides) > second.get_confidence(*sides)
            assert (row["change"] == "stronger") == is_stronger


@pytest.mark.parametrize(
    "seed", [pytest.param(seed, marks=pytest.mark.slow if seed else ()) for seed in range(3)]
)
def test_region_description_is_true(cli, tmp_path, seed):
    baskets = generate_planted_baskets(seed, size=100)
    paras_db.ingest(baskets, tmp_path / "paras.duckdb", min_support=0.05).close()
    oracle, setting = Oracle(baskets, Fraction(1, 20)), {"support": "0.155", "confidence": "0.61"}

    def count_rules(axis="support", text="0.155", offset=0):
        exact = {name: Fraction(value) for name, value in setting.items()}
        exact[axis] = Fraction(text.rstrip(")").rpartition("(")[2]) + offset
        return len(oracle.q1(*exact.values()))

    output = cli("query", "q2", *setting.values()).out
    threshold, epsilon = r"(\d(?:\.\d+)?(?: \(\d+/\d+\))?)", Fraction(1, 10**9)
    assert int(output.split()[0]) == count_rules() > 0
    lower_steps = re.findall(rf"lower (\w+) to {threshold}", output)
    upper_steps = re.findall(rf"raise (\w+) above {threshold}", output)
    assert lower_steps and upper_steps
    for axis, value in lower_steps:
        assert count_rules(axis, value) > count_rules() == count_rules(axis, value, epsilon)
    for axis, value in upper_steps:
        assert count_rules(axis, value, epsilon) < count_rules() == count_rules(axis, value)
    for axis, steps in re.findall(r"(support|confidence) +((?:halves|doubles|a cliff).*)", output):
        for value, count in re.findall(rf"at {threshold}: (\d+)", steps):
            assert count_rules(axis, value) == int(count)


def test_ingest_summary_is_true(tmp_path):
    population = Population(generate_orders(seed=0))
    with ingest_orders(population.orders, tmp_path / "orders.duckdb") as index:
        notes = "\n".join(index.notes)
    sizes = [len(order.amounts) for order in population.orders]
    assert f"Distinct items: {len(LABELS)}." in notes
    assert f"{min(sizes)} to {max(sizes)}, with a median of {median_low(sizes)}." in notes
    assert population.count_orders(*split_labels(re.search(r"basket: \{(.*)\}", notes)[1], ", "))
    shares = re.findall(rf'\{{"?([^{{}}"]*)"?\}} ({PERCENT})', notes)
    assert len(shares) == 3
    for label, share in shares:
        assert_share(share, population.get_confidence([], [label]))


def test_empty_findings_state_the_threshold_that_was_searched(cli, scenario):
    message = cli("findings", "--min-support", 0.99, *scenario.arguments).err
    assert "Nothing here is clearly more than chance, down to support 0.99." in message


@pytest.fixture
def report(scenario, tmp_path):
    pytest.importorskip("paras_db.output.report", reason="install paras-db[explore]")
    return scenario.index.report(tmp_path / "report.html", **scenario.options).read_text("utf-8")


def check_report_findings(html, population):
    findings = re.findall(r"<li><div>\s*<p>(.*?)<br>(.*?)</p>(.*?)</li>", html, re.S)
    assert findings
    for headline, evidence, trend in findings:
        antecedent, consequent = population.check_headline(strip_tags(headline))
        population.check_evidence(strip_tags(evidence), antecedent, consequent)
        shares = []
        for month, count, total in re.findall(r"<title>(\w+ \d+): (\d+) of (\d+) baskets", trend):
            period = population.select_orders(
                lambda order, month=month: f"{order.day:%b %Y}" == month
            )
            assert int(total) == len(period.orders)
            assert int(count) == period.count_orders(*antecedent, *consequent)
            shares.append(Fraction(int(count), int(total)))
        if trend_peak := re.search(rf"up to ({PERCENT})", trend):
            assert_share(trend_peak[1], max(shares))


def check_report_segments(html, population):
    def split_population(shop):
        return (
            population.select_orders(lambda order: order.shop == shop),
            population.select_orders(lambda order: order.shop != shop),
        )

    values, _, differences = html.partition('<table class="differences">')
    for shop, count, revenue, *typical in parse_html_rows(values):
        inside, outside = split_population(shop)
        assert parse_integer(count) == len(inside.orders)
        assert_rounded(revenue, sum(sum(order.amounts.values()) for order in inside.orders))
        if typical[0] != "Not clear":
            assert_share(typical[1], inside.get_confidence([], typical[:1]))
            assert_share(typical[2], outside.get_confidence([], typical[:1]))
    for headline, shop, *cells in parse_html_rows(differences):
        sides = population.check_headline(headline)
        for part, cell in zip(split_population(shop), cells, strict=True):
            share, counts = re.fullmatch(rf"({PERCENT}) \((.*)\)", cell).groups()
            part.check_counts(counts, *sides)
            assert_share(share, part.get_confidence(*sides))


def check_report_rules(html, population):
    rows = parse_html_rows(html)
    assert parse_integer(re.search(rf"The ({NUMBER}) rules", html)[1]) == len(rows)
    for *texts, count, excess, confidence, lift, revenue in rows[:: max(1, len(rows) // 25)]:
        antecedent, consequent = (split_labels(text, ", ") for text in texts)
        expected = population.count_orders(*antecedent) * population.get_confidence([], consequent)
        assert parse_integer(count) == population.count_orders(*antecedent, *consequent)
        assert_rounded(excess, parse_integer(count) - expected)
        assert_share(confidence, population.get_confidence(antecedent, consequent))
        assert_rounded(lift, population.get_lift(antecedent, consequent))
        assert_rounded(revenue, population.sum_revenue(*antecedent, *consequent))


def test_report_is_true(scenario, report):
    assert f"<dt>Baskets</dt><dd>{len(scenario.population.orders)}</dd>" in report
    check_report_findings(report, scenario.population)
    for section in re.findall(r'<section class="segment">.*?</section>', report, re.S):
        check_report_segments(section, scenario.population)
    check_report_rules(report.partition('<section id="rules">')[2], scenario.population)


@use_scenarios("full")
def test_report_of_a_single_order_does_not_disclose_its_items(scenario, tmp_path):
    pytest.importorskip("paras_db.output.report", reason="install paras-db[explore]")
    path = scenario.index.report(tmp_path / "report.html", where="basket_id = 'o5'")
    assert "Voucher" not in path.read_text("utf-8")


@pytest.mark.parametrize(("kind", "dataset"), [("network", "links"), ("matrix", "pairs")])
def test_chart_tooltips_are_true(scenario, kind, dataset):
    pytest.importorskip("paras_db.output.charts", reason="install paras-db[explore]")
    population = scenario.population
    datasets = scenario.index.plot(kind=kind, **scenario.options).spec["datasets"]
    assert datasets[dataset]
    for node in datasets.get("nodes", []):
        assert node["support_count"] == population.count_orders(node["label"])
    for row in datasets[dataset]:
        is_pair = kind == "matrix"
        sides = [[s] for s in row["rule"].split(" => ")] if is_pair else parse_rule(row["rule"])
        assert row["count"] == population.count_orders(*sides[0], *sides[1])
        assert_share(row["confidence"], population.get_confidence(*sides))
        assert row["lift"] == pytest.approx(float(population.get_lift(*sides)), abs=0.005)
        if not is_pair:
            expected_count = max(count for count, _ in population.run_tests(*sides))
            assert row["expected"] == pytest.approx(expected_count, abs=0.05)
            assert row["excess"] == round(row["count"] - expected_count)


@pytest.mark.parametrize("total", [3, 250, 2001, 10**5, 10**9])
def test_rounding_never_gives_none_or_all(total):
    for count in (0, 1, 2, total // 10, total // 2, total - 1, total):
        share = Fraction(count, total)
        for text in (
            *(format_percent(count / total, decimals) for decimals in (0, 1)),
            *(format_cell(heading, count / total) for heading in ("confidence", "support")),
        ):
            assert_share(text, share)


def test_explanation_never_rounds_to_none_or_all():
    baskets = [["a", "b"]] * 30_000 + [["a", "c"], ["c"]]
    with paras_db.ingest(baskets, ":memory:", min_support=0) as index:
        sentences = [
            index.explain(antecedent="a", consequent=item)["sentence"][0].as_py() for item in "bc"
        ]
    assert sentences == [
        "Of the 30,001 baskets with a, 30,000 (over 99.9%) also have b. "
        "That is 1.00 times the over 99.9% of all baskets that do.",
        "Of the 30,001 baskets with a, 1 (under 0.01%) also has c. "
        "That is 0.50 times the under 0.01% of all baskets that do.",
    ]
