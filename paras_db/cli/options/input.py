"""The options of every command that reads input. Their names are the fields of `ReadOptions`."""

import click

from paras_db.cli.options.common import Command, combine_options

_READ_OPTIONS = [
    click.option(
        "--layout",
        type=click.Choice(["baskets", "orders", "table", "onehot", "itemsets"]),
        help="How the input is arranged. Inferred where there is no doubt.",
    ),
    click.option(
        "--id",
        metavar="COL",
        multiple=True,
        help="The column that identifies a basket. Repeat it for a compound key.",
    ),
    click.option("--item", metavar="COL", help="The column that holds the items."),
    click.option(
        "--quantity",
        metavar="COL",
        help="The column of quantities. An item that nets to 0 or less in an order is left out.",
    ),
    click.option(
        "--fill-down",
        metavar="COL",
        multiple=True,
        help="Give each empty cell of this column of order lines the value above it. Repeatable.",
    ),
    click.option("--keep", metavar="COL", multiple=True, help="Use only this column. Repeatable."),
    click.option(
        "--drop",
        metavar="COL",
        multiple=True,
        help="Leave out this column, given by name or by position from 1. Repeatable.",
    ),
    click.option(
        "--bins",
        metavar="[COL=]N",
        multiple=True,
        help="Quantile bins for a table's numeric columns; 0 for none. For one column, a number "
        "or edges: age=3, age=18,30,65. Repeatable.  [default: 4]",
    ),
    click.option(
        "--separator",
        metavar="CHAR",
        help="What separates cells: a character, or comma, semicolon, tab, pipe or space.",
    ),
    click.option("--item-separator", metavar="CHAR", help="What separates items within one cell."),
    click.option(
        "--decimal",
        type=click.Choice(["point", "comma"]),
        help="The decimal mark, for numbers such as 1,234 that leave it open.",
    ),
    click.option("--encoding", metavar="NAME", help="The encoding of text files, such as cp1251."),
    click.option("--skip", type=int, metavar="N", help="Skip the first N lines of each file."),
    click.option(
        "--header/--no-header", default=None, help="Whether the first line names the columns."
    ),
    click.option("--sheet", metavar="NAME", help="The sheet to read from a workbook."),
    click.option(
        "--sql",
        metavar="QUERY",
        help="Read a query's result. It runs in the database given as input, or else in DuckDB, "
        "where input files are the table `input`.",
    ),
    click.option(
        "--exclude",
        metavar="PATTERN",
        multiple=True,
        help="Leave out items with this name, in any case; * stands for any text. Repeatable.",
    ),
    click.option(
        "--max-basket-size", type=int, metavar="K", help="Leave out baskets of more than K items."
    ),
    click.option(
        "--on-conflict",
        type=click.Choice(["error", "replace", "merge"]),
        help="For an order that is stored already, or is in two files, with other lines: stop, "
        "take the later version, or combine their lines.  [default: error]",
    ),
]
_BASKET_COUNT_OPTION = click.option(
    "--baskets", type=int, metavar="N", help="The number of baskets behind itemsets."
)
_ATTRIBUTE_OPTIONS = [
    click.option(
        "--date",
        metavar="COL",
        multiple=True,
        help="The column that dates a basket. Repeat it to join a day and a time.",
    ),
    click.option("--date-format", metavar="FORMAT", help="How dates are written, as in %d/%m/%Y."),
    click.option("--price", metavar="COL", help="An order line's price for one unit."),
    click.option("--amount", metavar="COL", help="An order line's total, in place of --price."),
    click.option(
        "--segment",
        metavar="COL",
        multiple=True,
        help="A column that describes the whole basket, such as its country. Repeatable.",
    ),
    click.option(
        "--customer", metavar="COL", help="The column that identifies a basket's customer."
    ),
    click.option("--label", metavar="COL", help="The column with a readable name for each item."),
    click.option(
        "--category", metavar="COL", multiple=True, help="A column that groups items. Repeatable."
    ),
    click.option(
        "--catalog",
        metavar="FILE",
        help="A table with a row for each item, that holds --label and --category columns.",
    ),
]


def add_read_options(command: Command) -> Command:
    """Add the options of `ReadKeywords`."""
    return combine_options(_READ_OPTIONS)(command)


def add_input_options(command: Command) -> Command:
    """Add the options of `ReadKeywords`, and `--baskets` for an input of itemset counts."""
    return combine_options([*_READ_OPTIONS, _BASKET_COUNT_OPTION])(command)


def add_attribute_options(command: Command) -> Command:
    """Add the options of `AttributeKeywords`."""
    return combine_options(_ATTRIBUTE_OPTIONS)(command)


def require_input(inputs: tuple[str, ...], sql: str | None) -> None:
    """Raise UsageError unless the command has an input file or a query to read."""
    if not inputs and not sql:
        raise click.UsageError("Name a file to read, or - for standard input.")
