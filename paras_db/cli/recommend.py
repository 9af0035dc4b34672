"""paras-db recommend: items to add to a basket."""

from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Unpack

import click
from click.core import ParameterSource

from paras_db.cli.options.common import pass_builder_and_output
from paras_db.cli.options.input import add_read_options
from paras_db.cli.options.reading_command import ReadingCommand
from paras_db.cli.options.recommendation import recommendation_options
from paras_db.cli.output import Output, ResultView
from paras_db.errors import UsageError
from paras_db.messages import Message
from paras_db.model.keywords import RecommendKeywords, ScoringKeywords
from paras_db.output.table_columns import format_rule
from paras_db.output.terminal import print_stderr
from paras_db.query.builder import QueryBuilder
from paras_db.query.item_search import describe_unknown_items
from paras_db.query.labels import get_display_labels
from paras_db.query.lazy_query import LazyQuery, wrap_table
from paras_db.query.option_values import normalize_item_terms
from paras_db.query.summaries import count_items
from paras_db.runtime.formatting import format_count
from paras_db.shell import format_shell_command
from paras_db.storage.session import Row, Session

if TYPE_CHECKING:
    import pyarrow as pa

_DOMINANT_SHARE = 0.1
_DOMINANT_COUNT_RANGE = (10, 100)
"""An item is dominant if it is first for that share of the items, clipped to this range."""
_DATABASE_PARAMETERS = ("output", "table_name", "force")


@click.command("recommend", cls=ReadingCommand)
@click.argument("items", metavar="ITEM...", nargs=-1)
@pass_builder_and_output
@click.option("--every-item", is_flag=True, help="Recommend for each item on its own.")
@recommendation_options
@click.option("--limit", type=int, metavar="N", default=10, help="Items a basket.  [default: 10]")
@click.option(
    "--for",
    "source",
    metavar="INPUT",
    help="Recommend for each basket of a file.",
)
@add_read_options
def recommend_items(
    builder: QueryBuilder,
    output: Output,
    items: tuple[str, ...],
    every_item: bool,
    source: str | None,
    **options: Unpack[ScoringKeywords],
) -> None:
    """Rank items to add to a basket, each with the rule that supports it.

    --exclude leaves an item out of the baskets and of the suggestions.

    \b
    paras-db recommend pasta "tomato sauce"
    paras-db recommend --every-item --limit 5 -o together.csv
    paras-db recommend --every-item --exclude milk -o together.csv
    paras-db recommend --for examples/shop.csv --limit 1 -o offers.csv
    """
    if exclude_patterns := options.get("exclude"):
        excluded_terms = _list_excluded_terms(builder, exclude_patterns, options.get("patterns"))
        options["item_none"] = [
            *normalize_item_terms(options.get("item_none") or ()),
            *excluded_terms,
        ]
    rule_options: dict[str, Any] = {
        name: value for name, value in options.items() if name in RecommendKeywords.__annotations__
    }
    has_read_options = any(
        value not in (None, ())
        for name, value in options.items()
        if name not in rule_options and name != "exclude"
    )
    mode_count = sum(map(bool, (items, every_item, source)))
    is_empty_basket = mode_count == 0 and options.get("fill_best_sellers")
    if (mode_count != 1 and not is_empty_basket) or (has_read_options and not source):
        raise click.UsageError("Give the items of one basket, --every-item, or --for and a file.")
    if every_item:
        _write_for_every_item(output, builder.recommend(every_item=True, **rule_options))
        return
    if source:
        view = ResultView(
            builder.recommend_many(source, **options), "recommendation", _format_recommendation_row
        )
    else:
        query = builder.recommend(items, **rule_options)
        terms = normalize_item_terms(items)
        _report_unknown_items(query.session, terms, bool(options.get("fill_best_sellers")))
        view = ResultView(query, "item", _format_recommendation_row, options.get("limit"))
    if not output.write_rows(view):
        print_stderr(
            "No rule above the floors passes the filters and suggests another item. Try fewer "
            "filters or lower floors."
        )


def _write_for_every_item(output: Output, query: LazyQuery) -> None:
    """Write the recommendations for each item, and print how many items have any."""
    table = query.fetch_table()
    output.write_rows(
        ResultView(wrap_table(query.session, table), "recommendation", _format_recommendation_row)
    )
    first_items = _list_first_suggestions(table)
    item_count = count_items(query.session)
    _print_coverage(query.session, len(first_items), item_count)
    _print_dominant_item(query.session, output, first_items, item_count)


def _list_first_suggestions(table: "pa.Table") -> list[str]:
    """Return the first suggestion for each item that has one from a rule."""
    from paras_db.runtime.arrays import to_arrow, to_numpy

    first_rows = table.filter(to_arrow(to_numpy(table["rank"]) == 1))
    columns = first_rows["item"].to_pylist(), first_rows["is_best_seller"].to_pylist()
    return [item for item, is_best_seller in zip(*columns, strict=True) if not is_best_seller]


def _print_dominant_item(
    session: Session, output: Output, first_items: list[str], item_count: int
) -> None:
    """If one item is the first suggestion for many, name it and print the command to exclude it."""
    lowest, highest = _DOMINANT_COUNT_RANGE
    for name, count in Counter(first_items).most_common(1):
        if count >= min(max(_DOMINANT_SHARE * item_count, lowest), highest):
            (label,) = get_display_labels(session, [name])
            command = format_shell_command([*_list_command_arguments(output), "--exclude", name])
            print_stderr(
                f"{label} is the first suggestion for {count:,} of the {item_count:,} items. If it "
                "is a fee, or too common to be worth suggesting, leave it out:",
                f"  {command}",
            )


def _list_command_arguments(output: Output) -> list[str]:
    """Return this command's arguments, without a database as output: its URL may be secret."""
    context = click.get_current_context()
    arguments = ["paras-db", "recommend"]
    for parameter in context.command.params:
        name = parameter.name or ""
        if context.get_parameter_source(name) != ParameterSource.COMMANDLINE:
            continue
        if output.database_table and name in _DATABASE_PARAMETERS:
            continue
        flag, value = max(parameter.opts, key=len), context.params[name]
        if value is True:
            arguments.append(flag)
        else:
            for single_value in value if parameter.multiple else [value]:
                arguments += [flag, str(single_value)]
    return arguments


def _list_excluded_terms(
    builder: QueryBuilder, exclude_patterns: str | Sequence[str], patterns: bool | None
) -> list[str]:
    """Return a filter term for each item whose name matches one of `exclude_patterns`."""
    from paras_db.readers.exclusion import match_exclude_pattern
    from paras_db.runtime.arrays import to_arrow

    session = builder.resolve_full_index("Recommending")
    table = session.fetch_table("SELECT name FROM _paras_store.list_recommendable_items()")
    names = table["name"].combine_chunks().cast("large_string")
    terms = []
    for pattern in normalize_item_terms(exclude_patterns):
        matches = names.filter(to_arrow(match_exclude_pattern(names, pattern))).to_pylist()
        if not matches:
            print_stderr(f"--exclude {pattern!r} matches the name of no item in the index.")
        terms += [f'"{name}"' if patterns else name for name in matches]
    return terms


def _print_coverage(session: Session, covered_count: int, item_count: int) -> None:
    """Print how many items have no recommendation, and how to cover them."""
    info = session.info
    all_items = format_count(item_count, "item" if info.keeps_baskets else "frequent item")
    if covered_count == item_count:
        print_stderr(f"Each of the {all_items} got a recommendation.")
    else:
        print_stderr(f"{item_count - covered_count:,} of the {all_items} got no recommendation.")
    if not info.keeps_baskets:
        print_stderr(
            "Rarer items got none either. To cover them with pairs down to 3 baskets, ingest with "
            "--keep-baskets."
        )
    elif covered_count < item_count:
        remedy = "an ingest with --category, then --level"
        if info.categories:
            remedy = f"--level {info.categories[0]}"
        print_stderr(
            "No pair with them is common enough, more likely than chance, and within the filters. "
            f"To cover them, use more baskets or {remedy}."
        )


def _report_unknown_items(session: Session, items: list[str], fill_best_sellers: bool) -> None:
    """Print a note for each of `items` that the index lacks, or raise UsageError if it lacks all.

    A real basket often has an infrequent item, so a single unknown item is not an error. With
    `fill_best_sellers`, none is.
    """
    messages = describe_unknown_items(session, items)
    if len(messages) == len(set(items)) and not fill_best_sellers:
        raise UsageError("{reason}", code="unknown_items", reason=messages[0], items=items)
    print_stderr(*(Message("Ignored: {reason}", reason=message) for message in messages))


def _format_recommendation_row(row: Row) -> Row:
    cells = {}
    if "basket_id" in row:
        cells["basket id"] = row["basket_id"]
    if "for_item" in row:
        cells["for"] = row.get("for_label", row["for_item"])
    return cells | {
        "item": row.get("label", row["item"]),
        "score": row["score"],
        "confidence": row["confidence"],
        "lift": row["lift"],
        "baskets": row["support_count"],
        "id": row["rule_id"],
        "rule": "best seller" if row["is_best_seller"] else format_rule(row),
    }
