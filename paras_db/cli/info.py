"""paras-db info: the metadata of an index."""

import click

from paras_db.cli.options.common import pass_builder_and_output
from paras_db.cli.output import Output, ResultView
from paras_db.model.thresholds import format_threshold
from paras_db.output.findings import build_unstratified_note
from paras_db.output.summary import describe_stored_baskets
from paras_db.output.terminal import print_stderr
from paras_db.output.writers import to_json_rows
from paras_db.query.builder import QueryBuilder
from paras_db.shell import format_shell_command


@click.command("info")
@pass_builder_and_output
def show_index_info(builder: QueryBuilder, output: Output) -> None:
    """Say what an index holds, and the floors that it was mined at.

    \b
    paras-db info --format json
    """
    if output.format == "table":
        properties = _describe_index(builder)
        output.write_lines([f"{name:<17} {value}" for name, value in properties.items()])
        if note := build_unstratified_note(builder.session):
            print_stderr(note)
    elif output.format == "json":  # One object, where other commands write an array.
        batch = next(builder.query_info().iter_batches(to_json_rows))
        output.write_lines(batch.column(0).to_pylist())
    else:
        output.write_rows(ResultView(builder.query_info()))


def _describe_index(builder: QueryBuilder) -> dict[str, str]:
    """Return the text of each line of the table, by its heading."""
    info = builder.resolve_full_index().info
    properties = {
        "File": str(builder.path),
        "Sources": format_shell_command([*info.sources, *info.input_options]),
        "Layout": info.layout,
        f"{info.basket_noun.capitalize()}s": f"{info.baskets:,}",
        "Holds": "counts only, and no baskets",
    }
    if info.keeps_baskets:
        properties["Holds"] = describe_stored_baskets(info)
    if info.categories:
        properties["Categories"] = ", ".join(info.categories)
    properties["Frequent items"] = f"{info.items:,}"
    properties["Scope"] = info.describe_scope()
    if not info.targets:
        properties["Closed itemsets" if info.non_redundant else "Itemsets"] = f"{info.itemsets:,}"
    cap_status = "reached, so longer rules may exist" if info.cap_reached else "not reached"
    return properties | {
        "Rules": f"{info.rules:,}",
        "Regions": f"{info.regions:,}",
        "Support floor": format_threshold(info.min_support, info.baskets),
        "Confidence floor": format_threshold(info.min_confidence, info.baskets),
        "Length cap": f"{info.max_length} items ({cap_status})" if info.max_length else "none",
        "Made": f"{info.created_at:%Y-%m-%d %H:%M} UTC by paras-db {info.paras_db_version}, "
        f"format {info.format_version}",
    }
