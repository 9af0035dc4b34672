"""The options that filter and sort rules."""

from collections.abc import Callable, Sequence

import click

from paras_db.cli.options.common import Command, combine_options, limit_option, non_redundant_option
from paras_db.messages import Option, format_as_flag
from paras_db.model.filters import ITEM_FILTERS, MEASURE_BOUNDS, SIZE_FILTERS
from paras_db.model.finding_orders import FINDING_ORDERS
from paras_db.model.measures import MEASURES

_QUANTIFIER_BY_MODE = {"": "all", "any": "at least one", "none": "none"}

patterns_option = click.option(
    "--patterns",
    is_flag=True,
    help="Read each ITEM as a pattern with * and ?, ignoring case and accents.",
)


def make_item_filter_options(names: Sequence[str], noun: str) -> Callable[[Command], Command]:
    """Return the item filters `names` and `--patterns`. `noun` is what `--item` filters."""
    options = []
    for name in names:
        side, _, mode = name.partition("_")
        subject = noun if side == "item" else side
        help_text = f"The {subject} has {_QUANTIFIER_BY_MODE[mode]} of these. Repeatable."
        flag = format_as_flag(Option(name))
        options.append(click.option(flag, metavar="ITEM", multiple=True, help=help_text))
    return combine_options([*options, patterns_option])


def _make_size_option(name: str) -> Callable[[Command], Command]:
    """Return the option for one of `SIZE_FILTERS`, such as `min_antecedent`."""
    bound, _, side = name.partition("_")
    help_text = f"{'At least' if bound == 'min' else 'At most'} K items in the {side}."
    return click.option(format_as_flag(Option(name)), type=int, metavar="K", help=help_text)


def _make_bound_option(name: str) -> Callable[[Command], Command]:
    """Return the option for one of `MEASURE_BOUNDS`. Only `--min-lift` appears in --help."""
    return click.option(
        format_as_flag(Option(name)),
        metavar="X",
        hidden=name != "min_lift",
        help="Every measure has a --min- and a --max- option like this one.",
    )


def _parse_measure_name(text: str) -> str:
    """Accept hyphens in the name of a measure, as its flags have them."""
    return text.replace("-", "_")


rule_filters = combine_options(
    [
        non_redundant_option,
        click.option(
            "--productive",
            is_flag=True,
            help="Keep rules that are more confident than every rule with a shorter antecedent.",
        ),
        click.option(
            "--significant",
            metavar="ALPHA",
            help="Keep rules that pass Fisher's exact test, corrected for all possible rules.",
        ),
        click.option(
            "--sound",
            metavar="ALPHA",
            help="Keep rules that are clearly more confident than each with one item less.",
        ),
        make_item_filter_options(ITEM_FILTERS, "rule"),
        *map(_make_size_option, SIZE_FILTERS),
        *map(_make_bound_option, MEASURE_BOUNDS),
    ]
)
rule_order = combine_options(
    [
        click.option(
            "--sort",
            metavar="MEASURE",
            default="lift",
            type=_parse_measure_name,
            help=f"Highest first, by one of {', '.join(MEASURES)}.  [default: lift]",
        ),
        click.option("--ascending", is_flag=True, help="Lowest first."),
        limit_option,
    ]
)


def make_axis_options(flag: str) -> Callable[[Command], Command]:
    """Return the options for counting rules at many settings. `flag` selects the second axis."""
    return combine_options(
        [
            click.option(
                flag,
                metavar="MEASURE",
                default="confidence",
                type=_parse_measure_name,
                help="The measure to vary beside support.  [default: confidence]",
            ),
            click.option("--min-confidence", metavar="C", help="Count only rules this confident."),
            rule_filters,
        ]
    )


finding_options = combine_options(
    [
        click.option("--min-support", metavar="S", help="[default: the floor]"),
        click.option("--min-confidence", metavar="C", help="[default: the floor]"),
        rule_filters,
        click.option(
            "--cross-category",
            metavar="CATEGORY",
            help="Keep findings whose items all differ in this category.",
        ),
        click.option(
            "--sort",
            type=click.Choice(FINDING_ORDERS),
            default="excess",
            show_default=True,
            help="excess and revenue rank by what exceeds the expected count.",
        ),
    ]
)
