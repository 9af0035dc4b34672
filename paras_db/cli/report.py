"""paras-db report: the findings as one self-contained HTML page."""

from pathlib import Path
from typing import Unpack

import click

from paras_db.cli.options.common import make_output_file_option, pass_query_builder
from paras_db.cli.options.filters import finding_options
from paras_db.output.findings import build_unstratified_note
from paras_db.output.keywords import ReportKeywords
from paras_db.output.terminal import print_stderr
from paras_db.query.builder import QueryBuilder
from paras_db.runtime.formatting import format_item_list


@click.command("report")
@pass_query_builder
@make_output_file_option("An .html file.")
@finding_options
def create_report(
    builder: QueryBuilder, output_path: Path, **options: Unpack[ReportKeywords]
) -> None:
    """Write the findings, their pictures and a table of rules as one page that opens offline.

    With dates, segments, amounts and customers, it adds trends, differences, revenue and what
    customers buy next. It holds no baskets, order ids or customers.

    \b
    paras-db report -o report.html
    paras-db report --where "channel = 'web'" --level department -o web.html
    """
    from paras_db.output.report import write_report

    report = write_report(builder, output_path, **options)
    print_stderr(f"Wrote {report.path}. Open it in any browser.")
    if report.segment_names:
        print_stderr(f"It shows the largest values of {format_item_list(report.segment_names)}.")
    if note := build_unstratified_note(builder.session):
        print_stderr(note)
