"""Build the `paras-db ingest` command for an index that can answer a query."""

import math
from dataclasses import dataclass, replace
from pathlib import Path

from paras_db.indexing.input_options import InputOptions
from paras_db.messages import Message, Option, Placeholder, format_as_arguments
from paras_db.model.scope import Scope
from paras_db.model.thresholds import format_threshold_exact
from paras_db.shell import format_shell_command
from paras_db.sql.loader import load_statement
from paras_db.storage.session import Session

_MAX_ESTIMATED_RULES = 30_000_000
"""A third of the default limit of an ingest, because the estimate is rough."""
_SUGGESTED_MAX_LENGTH = 3
_MAX_EXTRAPOLATED_HALVINGS = 10


@dataclass(frozen=True)
class _IngestInput:
    """The part of the command that says what to read.

    Attributes:
        inputs: The paths to read, or a placeholder for them.
        options: How to read or select from them.
        placeholders: What the user has to fill in, such as "your query as QUERY".
        is_index: Whether the input is an index, whose scope and floors the new one inherits.
    """

    inputs: list[str]
    options: tuple[Option, ...]
    placeholders: list[str]
    is_index: bool


def build_reingest_hint(
    session: Session, support: float | None, confidence: float, scope: Scope
) -> Message:
    """Return a hint with the command that builds an index with these floors and this scope.

    A `support` of None leaves the floor automatic. The field `command` of the message is the list
    of the command's arguments.
    """
    info = session.info
    purpose, max_length = "To cover it", info.max_length
    if info.layout == "itemsets":
        purpose += " (if the file lists every such itemset)"
    elif support is not None and not scope.is_scoped and _can_exceed_rule_limit(session, support):
        purpose = "It may have too many rules to store. To cover the short ones"
        max_length = _SUGGESTED_MAX_LENGTH

    return _build_ingest_hint(session, purpose, support, confidence, scope, max_length)


def build_stratification_hint(session: Session) -> Message:
    """Return a hint with the command that builds the same index from its baskets."""
    info = session.info
    if info.layout == "itemsets":
        return Message("To allow for it, ingest the baskets: paras-db ingest BASKETS")
    return _build_ingest_hint(
        session,
        "To allow for it",
        info.min_support,
        info.min_confidence,
        info.scope,
        info.max_length,
    )


def build_missing_columns_hint(session: Session, option_names: list[str]) -> Message:
    """Return a hint with the command that reads the original input with these column options too.

    A copy without baskets lacks the columns that its input had, so an option may be stored already.
    `group_by` drops the dates, so it is left out, and with it the floor that counts its baskets.
    """
    info = session.info
    if info.layout == "itemsets":
        return Message(
            "Ingest the order lines: paras-db ingest ORDERS --customer COLUMN --date COLUMN"
        )
    stored_options = InputOptions.from_session(session).options
    stored = InputOptions(tuple(option for option in stored_options if option.name != "group_by"))
    added_options = tuple(
        Option(name, Placeholder("COLUMN")) for name in option_names if not stored.get_values(name)
    )
    original_input = _describe_original_input(session, stored)
    placeholders = original_input.placeholders
    if added_options:
        placeholders = [*placeholders, "each COLUMN"]
    ingest_input = replace(
        original_input, options=original_input.options + added_options, placeholders=placeholders
    )
    return _build_ingest_hint(
        session,
        "Ingest again",
        None if info.group_by else info.min_support,
        info.min_confidence,
        info.scope,
        info.max_length,
        ingest_input,
    )


def _build_ingest_hint(
    session: Session,
    purpose: str,
    support: float | None,
    confidence: float,
    scope: Scope,
    max_length: int | None,
    ingest_input: _IngestInput | None = None,
) -> Message:
    """Return `purpose`, followed by the command that ingests the same input with these limits."""
    info = session.info
    ingest_input = ingest_input or _describe_input(session)
    options = [*ingest_input.options, *scope.list_scope_options()]
    if ingest_input.is_index and info.is_scoped and not scope.is_scoped:
        options.append(Option("all_rules", True))
    if support is not None:
        options.append(Option("min_support", format_threshold_exact(support, info.baskets)))
    if confidence or (ingest_input.is_index and info.min_confidence):
        options.append(Option("min_confidence", format_threshold_exact(confidence, info.baskets)))
    if max_length:
        options.append(Option("max_length", max_length))
    options += _list_output_options(session, scope)
    command = ["paras-db", "ingest", *ingest_input.inputs, *format_as_arguments(options)]

    if ingest_input.placeholders:
        purpose += f", filling in {' and '.join(ingest_input.placeholders)}"
    return Message(
        "{purpose}: {command_line}",
        purpose=purpose,
        command=command,
        command_line=format_shell_command(command),
    )


def _describe_input(session: Session) -> _IngestInput:
    """Return the input from which the index can be built again.

    An index stores the file names of its inputs, but no directories and no SQL text.
    """
    info = session.info
    if info.keeps_baskets and not session.in_memory:
        return _IngestInput([str(session.path)], (Option("keep_baskets", True),), [], is_index=True)

    stored = InputOptions.from_session(session)
    selection = stored.get_selection()
    if not selection.options:
        return _describe_original_input(session, stored)
    placeholders = ["the index with the baskets as INDEX", *_describe_placeholders(selection)]
    return _IngestInput(["INDEX"], selection.options, placeholders, is_index=True)


def _describe_original_input(session: Session, stored: InputOptions) -> _IngestInput:
    """Return the files that the baskets were first read from, with the `stored` options."""
    inputs, placeholders = list(session.info.sources), []
    if not inputs:
        inputs, placeholders = ["INPUT"], ["the baskets as INPUT"]
    elif not all(Path(name).exists() for name in inputs):
        inputs, placeholders = ["INPUT"], [f"{', '.join(inputs)} as INPUT"]
    placeholders += _describe_placeholders(stored)
    return _IngestInput(inputs, stored.options, placeholders, is_index=False)


def _describe_placeholders(options: InputOptions) -> list[str]:
    return [f"your {value.name.lower()} as {value.name}" for value in options.list_placeholders()]


def _list_output_options(session: Session, scope: Scope) -> list[Option]:
    """Replace the index if the new one has the same scope, and otherwise write next to it."""
    if session.in_memory:
        return []
    if scope == session.info.scope:
        return [Option("db", str(session.path)), Option("force", True)]
    suffix = "target" if scope.targets else "full"
    return [Option("db", str(session.path.with_stem(f"{session.path.stem}-{suffix}")))]


def _can_exceed_rule_limit(session: Session, support: float) -> bool:
    """Return whether a full index with the floor `support` may have too many rules to store."""
    info = session.info
    if info.max_length is not None and info.max_length <= _SUGGESTED_MAX_LENGTH:
        return False
    if not info.is_scoped:
        return _estimate_rule_count(session, support) > _MAX_ESTIMATED_RULES
    # A scope lacks most itemsets. The subsets of an itemset of k items give about 3^k rules.
    (row,) = session.fetch_rows(
        load_statement("estimate_itemset_size"),
        {"basket_count": info.baskets, "min_count": support * info.baskets},
    )
    return bool(row["itemset_size"] > math.log(_MAX_ESTIMATED_RULES, 3))


def _estimate_rule_count(session: Session, support: float) -> float:
    """Estimate the number of rules of any confidence at `support`.

    Each halving of the support is assumed to multiply it as the halving down to the floor does.
    """
    info = session.info
    floor = max(info.min_support, 1 / info.baskets)
    halving_count = math.log2(floor / max(support, 1 / info.baskets))
    (row,) = session.fetch_rows(
        load_statement("estimate_rule_counts"), {"double_floor_count": 2 * floor * info.baskets}
    )
    count_at_floor = row["at_floor"] or 1
    growth_factor = count_at_floor / (row["at_double_floor"] or 1)
    return float(count_at_floor * growth_factor ** min(halving_count, _MAX_EXTRAPOLATED_HALVINGS))
