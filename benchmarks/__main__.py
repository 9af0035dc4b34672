"""The command that runs the benchmarks and prints their tables."""

import compileall
import tempfile
from importlib import import_module
from pathlib import Path

import click

import paras_db
from benchmarks import report
from benchmarks.harness import Bench

DOCS_DIRECTORY = Path(__file__).parent.parent / "docs"
SECTIONS = [
    *("mining", "ingest", "scopes", "queries", "analysis", "answers", "reporting", "arules"),
    *("scale", "paper", "interfaces", "features", "reading", "order_exports", "streaming", "spark"),
    *(
        "stratified_tests",
        "recommending",
        "substitutes",
        "scheduling",
        "false_findings",
        "subgroups",
        "sequences",
    ),
    "order_lines",
    "explorer_views",
]
DIRECTORY = click.Path(exists=True, file_okay=False, path_type=Path)


@click.command()
@click.argument("sections", nargs=-1, type=click.Choice(SECTIONS))
@click.option(
    "--data", type=DIRECTORY, envvar="PARAS_DB_DATA", required=True, help="The FIMI files."
)
@click.option(
    "--work",
    "work_directory",
    type=DIRECTORY,
    help="Keep generated data and indexes here (about 4 GB).",
)
@click.option("--quick", is_flag=True, help="Fewer runs, and a twentieth of the generated data.")
@click.option("--write-docs", is_flag=True, help="Put the figures in docs/benchmarks.md.")
def main(sections, data, work_directory, quick, write_docs):
    """Time paras-db beside its peers: the named sections, or all."""
    if quick and write_docs:
        raise click.UsageError("The docs take figures from a full run only.")
    compileall.compile_dir(Path(paras_db.__file__).parent, quiet=1)  # As pip does on installing.
    with tempfile.TemporaryDirectory() as temporary_directory:
        bench = Bench(
            data.resolve(), (work_directory or Path(temporary_directory)).resolve(), quick
        )
        for section in sections or SECTIONS:
            rows = list(import_module(f"benchmarks.{section}").measure(bench))
            if not rows:
                continue
            click.echo(f"\n## {section}\n\n{report.format_table(rows)}")
            if write_docs:
                report.update_page(DOCS_DIRECTORY / "benchmarks.md", section, rows)
            report.draw_charts(
                rows, DOCS_DIRECTORY / "images" if write_docs else bench.work_directory
            )


main()
