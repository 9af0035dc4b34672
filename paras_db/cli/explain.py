"""paras-db explain: one rule in full."""

from functools import partial

import click

from paras_db.cli.options.common import pass_builder_and_output
from paras_db.cli.output import Output, ResultView
from paras_db.model.filters import SIDES
from paras_db.model.measures import MEASURES
from paras_db.model.thresholds import AXES, format_threshold
from paras_db.output.table_columns import format_rule
from paras_db.query.builder import QueryBuilder
from paras_db.query.explain import ResolvedRule
from paras_db.query.labels import get_display_labels, qualify_labels
from paras_db.runtime.formatting import format_count, format_item_list
from paras_db.storage.session import Row, Session

_MAX_BREAKDOWN_ROWS = 60
_MAX_OTHER_ITEMS = 3
_ADJUSTED_MEASURES = (
    "expected_count",
    "adjusted_lift",
    "excess_revenue",
    "customer_count",
    "effective_customer_count",
)
_CELL_FORMATS = {
    "adjusted_lift": "lift",
    "excess_revenue": "revenue",
    "effective_customer_count": "lift",
}
"""The measure whose precision an adjusted one shares."""


@click.command("explain")
@click.argument("rule_id", type=int, required=False)
@pass_builder_and_output
@click.option("--antecedent", metavar="ITEM", multiple=True, help="In place of an id. Repeatable.")
@click.option("--consequent", metavar="ITEM", multiple=True, help="The same for the other side.")
@click.option(
    "--by",
    metavar="SEGMENT|PERIOD",
    help="Count it by a segment, or by hour, weekday, day, week, month, quarter or year.",
)
@click.option("--limit", type=int, metavar="N", help="Keep the first N rows of --by.")
@click.option("--baskets", type=int, metavar="N", help="Show the latest N baskets that hold it.")
def explain_rule(
    builder: QueryBuilder,
    output: Output,
    rule_id: int | None,
    antecedent: tuple[str, ...],
    consequent: tuple[str, ...],
    by: str | None,
    limit: int | None,
    baskets: int | None,
) -> None:
    """Put a rule in words, with its counts, its tests and what explains it.

    \b
    paras-db explain 3
    paras-db explain --antecedent pasta --consequent parmesan
    """
    has_breakdown = by is not None or limit is not None
    is_overview = not has_breakdown and baskets is None
    if output.format != "table" and not is_overview:
        query = builder.explain(
            rule_id,
            antecedent=antecedent,
            consequent=consequent,
            by=by,
            baskets=baskets,
            limit=limit,
        )
        output.write_rows(ResultView(query))
        return
    rule = builder.resolve_rule(rule_id, antecedent=antecedent, consequent=consequent)
    if output.format != "table":
        output.write_rows(ResultView(rule.query_details_with_dominators()))
        return
    rows = rule.query_details().fetch_rows() if is_overview else [rule.fetch_description()]
    (details,) = qualify_labels(rule.session, rows)
    sections = [_format_heading(details)]
    if is_overview:
        noun = rule.session.info.basket_noun
        sections[0].append(details["verdict"])
        sections += [_format_contingency_table(details, noun), _format_measures(details)]
        if not rule.session.info.non_redundant:
            sections.append(_format_parent_rules(rule, details))
        if details["stratifications"]:
            sections.append(_format_stratifications(details, noun))
        if rule.is_stored:
            sections.append(_format_dominators(rule, output))
    if has_breakdown:
        sections.append(_format_breakdown(rule, by, limit, output))
    if baskets is not None:
        sections.append(_format_baskets(rule, details, baskets, output))
    lines = sections[0]
    for section in sections[1:]:
        lines += ["", *section]
    output.write_lines(lines)


def _format_heading(details: Row) -> list[str]:
    """Return the rule, by item names too if it has labels, and its sentence."""
    title = "Rule" if details["rule_id"] is None else f"Rule {details['rule_id']}"
    lines = [f"{title}: {format_rule(details)}"]
    if "antecedent_labels" in details:
        lines.append(f"By name: {format_rule({side: details[side] for side in SIDES})}")
    return [*lines, details["sentence"]]


def _format_contingency_table(details: Row, noun: str) -> list[str]:
    from paras_db.output.tables import format_table

    rows = [
        {
            f"{noun}s": "with antecedent",
            "with consequent": details["both_sides"],
            "without": details["antecedent_only"],
        },
        {
            f"{noun}s": "without",
            "with consequent": details["consequent_only"],
            "without": details["neither_side"],
        },
    ]
    return format_table(rows, False)


def _format_measures(details: Row) -> list[str]:
    from paras_db.output.tables import format_cell

    names = [name for name in (*MEASURES, "productive") if name in details]
    names += [name for name in _ADJUSTED_MEASURES if details.get(name) is not None]
    width = max(map(len, names)) + 1
    return [
        f"{name:<{width}}{format_cell(_CELL_FORMATS.get(name, name), details[name])}"
        for name in names
    ]


def _format_parent_rules(rule: ResolvedRule, details: Row) -> list[str]:
    """Return a table of the rules with one antecedent item fewer, and the tests against them."""
    from paras_db.output.tables import format_cell, format_table

    shorter_rules = list(qualify_labels(rule.session, rule.query_shorter_rules().fetch_rows()))
    noun = rule.session.info.basket_noun
    parents = [row for row in shorter_rules if row["is_parent"]]
    cells = [
        {
            "with one item less": _format_shorter_rule(parent, noun),
            f"{noun}s": parent["antecedent_count"],
            "confidence": parent["confidence"],
            "p_value": parent["p_value"],
        }
        for parent in parents
    ]
    lines = format_table(cells, False)
    if not details["productive"]:
        most_confident = shorter_rules[0]
        lines.append(
            f"It is not productive: {_format_shorter_rule(most_confident, noun)} does as well, "
            f"at confidence {format_cell('confidence', most_confident['confidence'])}."
        )
    else:
        max_p_value = details["sound_bound"]
        is_sound = all(parent["p_value"] <= max_p_value for parent in parents)
        verdict = "sound: each" if is_sound else "not sound: not each"
        lines.append(
            f"It is {verdict} p_value is within {max_p_value:.2g}, which is 0.05 for so many rules."
        )
    return lines


def _format_stratifications(details: Row, noun: str) -> list[str]:
    """Return a table of the expected count and the p-value under each stratification."""
    from paras_db.output.tables import format_table

    max_p_value = details["sound_bound"]
    cells = [
        {
            "allowing for": test["stratification"] or "nothing",
            f"{noun}s": details["support_count"],
            "expected": test["expected_count"],
            "p_value": test["p_value"],
            "passes": test["p_value"] <= max_p_value,
        }
        for test in details["stratifications"]
    ]
    return [
        *format_table(cells, False),
        f"A finding must be sound, and have each of these p_values within {max_p_value:.2g}.",
    ]


def _format_shorter_rule(row: Row, noun: str) -> str:
    return format_rule(row) if row["antecedent"] else f"any {noun}"


def _format_dominators(rule: ResolvedRule, output: Output) -> list[str]:
    """Return a table of the rules that dominate `rule`, or a sentence if there are none."""

    def format_row(row: Row) -> Row:
        cells = {"id": row["rule_id"], "rule": format_rule(row), "kind": row["kind"]}
        for axis in AXES:
            cells[f"{axis} up to"] = format_threshold(row[axis], rule.session.info.baskets)
        return cells

    view = ResultView(rule.query_dominators(), "dominating rule", format_row)
    lines = list(output.format_table(view))
    if not view.row_count:
        return ["No rule in this index dominates it, so it is not redundant down to the floors."]
    return ["It is redundant at any setting that also gives one of these rules:", *lines]


def _format_breakdown(
    rule: ResolvedRule, by: str | None, limit: int | None, output: Output
) -> list[str]:
    """Return a table of the counts of `rule` for each value of the segment or period `by`."""

    def format_row(row: Row) -> Row:
        return {
            str(by): row["slice"],
            "baskets": row["baskets"],
            "with antecedent": row["antecedent_count"],
            "with both": row["support_count"],
            **{name: row[name] for name in ("confidence", "lift", "revenue") if name in row},
        }

    view = ResultView(
        rule.query_breakdown(by, limit),
        format_row=format_row,
        limit=limit,
        max_stdout_rows=_MAX_BREAKDOWN_ROWS,
    )
    return list(output.format_table(view))


def _format_baskets(rule: ResolvedRule, details: Row, limit: int, output: Output) -> list[str]:
    """Return a table of the latest `limit` baskets that contain all items of `rule`."""
    rule_items = details["antecedent"] + details["consequent"]
    all_baskets = format_count(details["support_count"], rule.session.info.basket_noun)
    view = ResultView(
        rule.query_baskets(limit),
        format_row=partial(_format_basket_row, rule.session, rule_items),
        limit=limit,
        format_footer=lambda row_count: f"{row_count:,} of the {all_baskets} with this rule",
    )
    return list(output.format_table(view))


def _format_basket_row(session: Session, rule_items: list[str], row: Row) -> Row:
    """Replace the column `items` by the first few that are not in `rule_items`."""
    other_items = [item for item in row["items"] if item not in rule_items]
    text = format_item_list(get_display_labels(session, other_items[:_MAX_OTHER_ITEMS]))
    if len(other_items) > _MAX_OTHER_ITEMS:
        text += f" and {len(other_items) - _MAX_OTHER_ITEMS:,} more"
    cells = {name: value for name, value in row.items() if name != "items"}
    return cells | {"also holds": text}
