"""Shell commands for the user to paste, and hints for empty results."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from paras_db.messages import Option, format_as_flag
from paras_db.model.filters import STATISTICAL_TESTS
from paras_db.model.thresholds import Setting, format_threshold_exact
from paras_db.output.terminal import print_stderr
from paras_db.query.rule_query import RuleQuery
from paras_db.query.summaries import find_nearest_match, find_nearest_region
from paras_db.runtime.formatting import format_count
from paras_db.shell import format_shell_command
from paras_db.storage.connection import resolve_index_path
from paras_db.storage.session import Row, Session

_NO_RULES_AT_SETTING = "No rule has both this support and this confidence in this index."


def format_command(session: Session, *arguments: str | float, **option_values: object) -> str:
    """Return a paras-db command that selects the same index and baskets as `session`.

    Args:
        session: Supplies `where`, `level`, `group_by`, and `db` unless that is the default path.
        *arguments: The positional arguments. Numbers are formatted as exact thresholds.
        **option_values: The value of each option, by keyword. A list repeats the option.
    """
    command = ["paras-db"]
    for argument in arguments:
        if isinstance(argument, str):
            command.append(argument)
        else:
            command.append(format_threshold_exact(argument, session.info.baskets))
    session_values: dict[str, object] = {"where": session.where, "level": session.level}
    if session.in_memory:
        session_values["group_by"] = session.info.group_by
    if session.path != resolve_index_path(None):
        session_values["db"] = session.path
    return format_shell_command([*command, *_to_arguments(option_values | session_values)])


def format_query_command(session: Session, query: RuleQuery, db: Path | None = None) -> str:
    """Return the command that runs `query`. `db` names the index even if it is the default."""
    subcommand = ("diff", *query.since) if query.since else ("query", "q3" if query.owned else "q1")
    sort = None if query.sort == "lift" else query.sort  # The command's default.
    option_values = replace(query, owned=False, sort=sort).to_options()
    if db is not None:
        option_values = option_values | {"db": db}
    return format_command(session, *subcommand, *query.setting, **option_values)


def print_empty_result_hint(session: Session, kind: str, query: RuleQuery, region: Row) -> None:
    """Print why the query `kind` ("q1" to "q5") has no rules, and a command that has some.

    `region` is the unfiltered Q2 row at the setting of `query`.
    """
    if not session.info.rules:
        print_stderr(
            "This index has no rules. Ingest again with lower floors, or check the input's layout."
        )
    elif kind == "q1":
        _print_filter_hint(session, query, region["total_rules"])
    elif kind == "q3" and region["own_rules"]:
        _print_filter_hint(session, query, region["own_rules"])
    else:
        _print_empty_region_hint(session, kind, query.setting, region)


def _to_arguments(option_values: Mapping[str, object]) -> list[str]:
    """Convert options to command-line arguments. None and False are omitted; True is a switch."""
    arguments = []
    for name, value_or_values in option_values.items():
        flag = format_as_flag(Option(name))
        values = value_or_values if isinstance(value_or_values, list | tuple) else [value_or_values]
        for value in values:
            if value is True:
                arguments.append(flag)
            elif value is not None and value is not False:
                arguments += [flag, str(value)]
    return arguments


def _print_filter_hint(session: Session, query: RuleQuery, unfiltered_count: int) -> None:
    """Print the nearest setting at which a rule passes the filters of `query`."""
    if unfiltered_count:
        rules = format_count(unfiltered_count, "rule")
        print_stderr(f"None of the {rules} here passes the filters.")
    else:
        print_stderr(_NO_RULES_AT_SETTING)
    # Redundancy and statistical tests depend on the setting, so the search omits them.
    fixed_filters = {
        name: value for name, value in query.filters.items() if name not in STATISTICAL_TESTS
    }
    nearest_setting = find_nearest_match(session, RuleQuery(query.setting, fixed_filters))
    if nearest_setting is None:
        print_stderr("No rule in the index passes them, at any setting. Loosen the filters.")
        return
    suggestion = RuleQuery(nearest_setting, query.filters, query.non_redundant)
    if not suggestion.bind_session(session).count_rows():
        suggestion = RuleQuery(nearest_setting, fixed_filters)
    print_stderr(f"The nearest with rules: {format_query_command(session, suggestion)}")


def _print_empty_region_hint(session: Session, kind: str, setting: Setting, region: Row) -> None:
    """Print that `region` owns no rules, and the nearest region that does."""
    if region["total_rules"]:
        rules = format_count(region["total_rules"], "rule")
        print_stderr(f"This region owns no rules: the {rules} here belong to its lenders.")
    else:
        print_stderr(_NO_RULES_AT_SETTING)
    nearest_setting = find_nearest_region(session, setting)
    if nearest_setting is None:
        return
    command = format_command(session, "query", kind, *nearest_setting)
    print_stderr(f"The nearest region with rules: {command}")
    if kind == "q3":
        next_setting = _get_next_setting(region, setting) or nearest_setting
        command = format_command(session, "diff", *setting, *next_setting)
        print_stderr(f"The next different answer: {command}")


def _get_next_setting(region: Row, setting: Setting) -> Setting | None:
    """Return `setting` with confidence, or else support, lowered just enough to add a rule."""
    support, confidence = setting
    if region["next_confidence"] is not None:
        return support, region["next_confidence"]
    if region["next_support"] is not None:
        return region["next_support"], confidence
    return None
