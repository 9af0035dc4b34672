"""paras-db sql: any read-only statement."""

import click

from paras_db.cli.options.common import pass_builder_and_output
from paras_db.cli.output import Output, ResultView
from paras_db.query.builder import QueryBuilder

_MAX_STDOUT_ROWS = 40


@click.command("sql")
@click.argument("statement")
@pass_builder_and_output
def run_sql(builder: QueryBuilder, output: Output, statement: str) -> None:
    """Run a SQL statement on the index. It cannot change the index or reach other files.

    \b
    paras-db sql "FROM help"
    paras-db sql "SELECT consequent, count(*) FROM q1(0.01, 0.5) GROUP BY ALL"
    """
    output.write_rows(ResultView(builder.sql(statement), max_stdout_rows=_MAX_STDOUT_ROWS))
