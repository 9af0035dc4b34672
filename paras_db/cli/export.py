"""paras-db export: the index as Parquet files."""

from pathlib import Path

import click

from paras_db.cli.options.common import pass_query_builder
from paras_db.output.progress import show_progress_bars
from paras_db.output.terminal import print_stderr
from paras_db.query.builder import QueryBuilder


@click.command("export")
@click.argument("output_directory", metavar="DIR", type=click.Path(path_type=Path))
@pass_query_builder
@click.option("--baskets", is_flag=True, help="Also write the kept baskets and their items.")
@click.option("--force", is_flag=True, help="Replace the files of an earlier export.")
def export_parquet(
    builder: QueryBuilder, output_directory: Path, baskets: bool, force: bool
) -> None:
    """Write the itemsets, rules, regions, edges and dominating locations as Parquet files.

    Ingesting DIR/itemsets.parquet with --layout itemsets builds the same index again, unless it
    has a scope.

    \b
    paras-db export shared-rules
    """
    from paras_db.storage.export import export_index

    with show_progress_bars() as progress:
        paths = export_index(
            builder.resolve_full_index(), output_directory, force, baskets, progress
        )
    print_stderr(*(f"Wrote {path} ({path.stat().st_size / 1e6:,.1f} MB)." for path in paths))
