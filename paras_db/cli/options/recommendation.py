"""The options that select and rank the rules behind recommendations."""

import click

from paras_db.cli.options.common import combine_options
from paras_db.cli.options.filters import make_item_filter_options
from paras_db.model.filters import RECOMMENDATION_FILTERS
from paras_db.query.options import RECOMMENDATION_SORT_KEYS

recommendation_options = combine_options(
    [
        click.option("--min-support", metavar="S", help="Use rules from this support."),
        click.option("--min-confidence", metavar="C", help="And from this confidence."),
        click.option("--min-lift", metavar="X", help="And from this lift.  [default: above 1]"),
        make_item_filter_options(RECOMMENDATION_FILTERS, "rule"),
        click.option(
            "--sort",
            type=click.Choice(RECOMMENDATION_SORT_KEYS),
            help="score marks down a rule of few or large kept baskets, and confidence_low one of "
            "few.  [default: score, or confidence_low for a table or without kept baskets]",
        ),
        click.option(
            "--fill-best-sellers",
            is_flag=True,
            help="Complete a short list with the most frequent items, marked as such.",
        ),
    ]
)
