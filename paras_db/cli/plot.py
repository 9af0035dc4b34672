"""paras-db plot: the parameter space, or the items that go together, as a chart."""

from pathlib import Path
from typing import Unpack

import click

from paras_db.cli.options.common import make_output_file_option, pass_query_builder
from paras_db.cli.options.filters import make_axis_options
from paras_db.output.keywords import PlotKeywords
from paras_db.output.terminal import print_stderr
from paras_db.query.builder import QueryBuilder


@click.command("plot", options_metavar="[OPTIONS] [MINSUPP MINCONF]")
@click.argument("minsupp", required=False, metavar="")
@click.argument("minconf", required=False, metavar="")
@pass_query_builder
@make_output_file_option("A .png, .svg or .html file.")
@click.option(
    "--kind", type=click.Choice(["space", "network", "matrix"]), default="space", show_default=True
)
@make_axis_options("--y")
@click.option(
    "--log-support/--linear-support",
    default=None,
    help="The scale of the support axis.  [default: log if the supports are far apart]",
)
def draw_chart(
    builder: QueryBuilder,
    minsupp: str | None,
    minconf: str | None,
    output_path: Path,
    **options: Unpack[PlotKeywords],
) -> None:
    """Draw how many rules each setting gives, or which items go together.

    The space shows the stable regions of a small index, or a heat map of a large one, and marks a
    setting if one is given. The network and the matrix draw from the rules at that setting.

    \b
    paras-db plot -o space.png
    paras-db plot 2% 50% --non-redundant -o space.html
    paras-db plot --y lift --consequent beer -o beer.png
    paras-db plot --kind network -o network.png
    """
    from paras_db.output.charts import plot

    plot(builder, minsupp, minconf, **options).save(output_path)
    print_stderr(f"Wrote {output_path}.")
