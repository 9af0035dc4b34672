"""paras-db evaluate: recommendations and findings, tested on baskets that were not mined."""

from typing import Unpack

import click

from paras_db.cli.options.common import pass_builder_and_output
from paras_db.cli.options.input import add_read_options
from paras_db.cli.options.reading_command import ReadingCommand
from paras_db.cli.options.recommendation import recommendation_options
from paras_db.cli.output import Output, ResultView
from paras_db.model.keywords import ScoringKeywords
from paras_db.query.builder import QueryBuilder
from paras_db.runtime.formatting import format_count, format_item_list, format_percent
from paras_db.storage.session import Row

_TASK_DESCRIPTIONS = {
    "cart": "a hidden item, from the rest of its basket",
    "page": "any other item, from one",
}
_TARGET_TASK_DESCRIPTIONS = {
    "cart": "the target, from the rest of its row",
    "page": "the target, from one item",
}


@click.command("evaluate", cls=ReadingCommand)
@click.argument("inputs", metavar="[INPUT]...", nargs=-1)
@pass_builder_and_output
@recommendation_options
@click.option(
    "--limit", type=int, metavar="N", help="Suggestions a trial.  [default: 5, or 1 for a target]"
)
@add_read_options
def evaluate_index(
    builder: QueryBuilder,
    output: Output,
    inputs: tuple[str, ...],
    **options: Unpack[ScoringKeywords],
) -> None:
    """Test recommendations and findings on baskets that they were not mined from.

    Those are INPUT, or the kept baskets in --where, which are then left out of the mining.
    INPUT is read as the index's own input was, less the orders that the index has already.

    \b
    paras-db evaluate next_month.csv
    paras-db evaluate --where "date >= '2024-11-01'"
    """
    query = builder.evaluate(list(inputs) or None, **options)
    if output.format == "table":
        noun = builder.selection.group_by or builder.info.basket_noun
        scores = next(query.iter_rows(1))
        output.write_lines(_format_scores(scores, noun, builder.info.predicts_from_ranges))
    else:
        output.write_rows(ResultView(query))


def _format_scores(scores: Row, noun: str, hides_targets: bool) -> list[str]:
    """Return the row of `evaluate` as sentences and a table of hit rates."""
    from paras_db.output.tables import format_table

    descriptions = _TARGET_TASK_DESCRIPTIONS if hides_targets else _TASK_DESCRIPTIONS
    requirement = "a target" if hides_targets else "several items"
    rates = [
        {
            "task": f"{task}: {description}",
            "hit rate": format_percent(scores[f"{task}_hit_rate"], decimals=1),
            "best sellers": format_percent(scores[f"{task}_best_sellers"], decimals=1),
            "coverage": format_percent(scores[f"{task}_coverage"], decimals=1),
        }
        for task, description in descriptions.items()
    ]
    return [
        *_describe_baskets(scores, noun),
        f"In {scores['trials']:,} with {requirement}, how often "
        f"{format_count(scores['suggestions'], 'suggestion')} found:",
        "",
        *format_table(rates, False),
        "",
        "Coverage is the share of trials that got any suggestion.",
        _describe_findings(scores),
    ]


def _describe_baskets(scores: Row, noun: str) -> list[str]:
    """Return sentences on the training baskets, the test baskets and their overlap."""
    training = f"Mined from {format_count(scores['trained_on'], noun)}"
    if scores["held_out"] is None:
        lines = [
            f"{training}, and tested on {scores['tested_on']:,} from the input.",
            "Without order ids in both, the index cannot tell whether it was mined from these too; "
            "if it was, the results are too good.",
        ]
    else:
        lines = [f"{training}, and tested on {format_count(scores['held_out'], 'other')}."]
    if known_count := scores["known_count"]:
        lines.append(
            f"Left out {format_count(known_count, 'basket')} that the index already ingested."
        )
    return lines


def _describe_findings(scores: Row) -> str:
    """Return how many findings the test baskets confirm, and how many they cannot test."""
    if not scores["findings"]:
        return "There are no findings to test."
    tested_findings = format_count(scores["findings_tested"], "finding")
    sentence = f"{scores['findings_held']:,} of {tested_findings} held up"
    if scores["stratifications"]:
        sentence += f", allowing for {format_item_list(scores['stratifications'])}"
    if untested_count := scores["findings"] - scores["findings_tested"]:
        sentence += f"; the tested baskets never meet {untested_count:,} more"
    return f"{sentence}."
