"""The `paras-db` command group. A command's module is imported only when it is needed."""

import os
import sys
from importlib import import_module

import click

from paras_db.version import __version__

COMMANDS = {
    "ingest": "ingest_baskets",
    "findings": "list_findings",
    "query": "run_query",
    "suggest": "suggest_settings",
    "diff": "list_rule_changes",
    "compare": "compare_slices",
    "explain": "explain_rule",
    "itemsets": "list_itemsets",
    "recommend": "recommend_items",
    "evaluate": "evaluate_index",
    "substitutes": "list_substitutes",
    "sequences": "list_sequences",
    "repurchases": "list_repurchases",
    "report": "create_report",
    "plot": "draw_chart",
    "explore": "start_explorer",
    "stream": "stream_baskets",
    "info": "show_index_info",
    "sql": "run_sql",
    "export": "export_parquet",
    "upgrade": "upgrade_index",
}
"""The function of each command, in the module `paras_db.cli.<command>`, in the order of --help."""


class LazyCommandGroup(click.Group):
    """Loads `COMMANDS` on demand, rejects repeated options, and tolerates a closed pipe."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        module = import_module(f"paras_db.cli.{cmd_name}")
        command: click.Command = getattr(module, COMMANDS[cmd_name])
        return command

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        name, command, command_arguments = super().resolve_command(ctx, args)
        if command:
            _reject_repeated_options(click.Context(command, ctx, name), command_arguments)
        return name, command, command_arguments

    def invoke(self, ctx: click.Context) -> None:
        try:
            super().invoke(ctx)
            sys.stdout.flush()
        except BrokenPipeError:  # The reader closed the pipe, as `head` does. That is no failure.
            discard_stdout()


def _reject_repeated_options(context: click.Context, arguments: list[str]) -> None:
    """Raise UsageError if a single-valued option is repeated. Click would keep the last value."""
    _, _, parameters = context.command.make_parser(context).parse_args(list(arguments))
    for parameter in parameters:
        if not isinstance(parameter, click.Option) or parameter.multiple:
            continue
        has_value = not parameter.is_flag or bool(parameter.secondary_opts)
        if has_value and parameters.count(parameter) > 1:
            raise click.UsageError(f"{parameter.opts[-1]} takes one value. Give it once.", context)


@click.group(cls=LazyCommandGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="paras-db")
def dispatch_command() -> None:
    """Mine association rules once, then query any support and confidence instantly.

    \b
    paras-db ingest baskets.csv
    paras-db findings
    paras-db query q1 1% 50%
    """


def discard_stdout() -> None:
    """Redirect stdout to the null device, so that Python's flush at exit cannot fail again."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
