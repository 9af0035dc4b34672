"""The commands that resolve ambiguous input, and the prompt that picks one on a terminal."""

import os
import re
import stat
import sys
from collections.abc import Collection, Sequence
from dataclasses import replace

import click

from paras_db.messages import Option, format_as_flag
from paras_db.readers.ambiguity import AmbiguousInputError, OptionChanges
from paras_db.runtime.redaction import can_contain_credentials, redact_credentials
from paras_db.shell import format_shell_command


def format_ambiguity_details(error: AmbiguousInputError, arguments: Sequence[str]) -> list[str]:
    """Return the sample rows, and for each candidate `arguments` with the options to select it."""
    redacted_arguments = [_redact_argument(argument) for argument in arguments]

    def format_changed_command(changes: OptionChanges) -> str:
        return format_shell_command(
            ["paras-db", *_apply_changes(redacted_arguments, error, changes)]
        )

    return error.format_details(
        format_changed_command, format_as_flag, is_numbered=_can_prompt(error, arguments)
    )


def prompt_for_candidate(error: AmbiguousInputError, arguments: Sequence[str]) -> list[str] | None:
    """Return `arguments` with the candidate that the user picks. None if the user picks none.

    There is no prompt without a terminal, or if the input cannot be read again.
    """
    if not _can_prompt(error, arguments):
        return None
    candidate_by_number = {str(number): c for number, c in enumerate(error.candidates, 1)}
    question = f"Type a number from 1 to {len(candidate_by_number)} to continue, or Enter to stop: "
    while True:
        click.echo(question, nl=False, err=True)
        answer = sys.stdin.readline().strip()
        if not answer:
            return None
        if candidate := candidate_by_number.get(answer):
            return _apply_changes(arguments, error, candidate.option_changes)


def _can_prompt(error: AmbiguousInputError, arguments: Sequence[str]) -> bool:
    is_terminal = all(stream and stream.isatty() for stream in (sys.stdin, sys.stderr))
    has_pipe = any(_is_pipe(argument.rpartition("=")[2]) for argument in arguments)
    return bool(error.candidates) and is_terminal and not has_pipe and _is_foreground()


def _is_pipe(argument: str) -> bool:
    try:
        return argument == "-" or stat.S_ISFIFO(os.stat(argument).st_mode)
    except (OSError, ValueError):
        return False


def _is_foreground() -> bool:
    """Return whether reading the terminal is possible. A background job would be suspended."""
    if sys.platform == "win32":
        return True
    try:
        return os.tcgetpgrp(sys.stdin.fileno()) == os.getpgrp()
    except OSError:  # It is not the controlling terminal, so job control does not apply.
        return True


def _apply_changes(
    arguments: Sequence[str], error: AmbiguousInputError, changes: OptionChanges
) -> list[str]:
    """Return `arguments` with the flags for `changes` in place of their earlier values."""
    changed_options = replace(error.options, **changes)
    kept_arguments = _remove_options(arguments, changes)
    new_arguments = []
    for name in changes:
        new_arguments += changed_options.format_option_arguments(name)
    # Options must precede "--", after which every argument is an input.
    end = kept_arguments.index("--") if "--" in kept_arguments else len(kept_arguments)
    return [*kept_arguments[:end], *new_arguments, *kept_arguments[end:]]


def _redact_argument(argument: str) -> str:
    """Replace a URL that may contain a password, and mask credentials in any other argument."""
    is_url = re.match(r"[\w+]+://", argument)
    return "URL" if is_url and can_contain_credentials(argument) else redact_credentials(argument)


def _remove_options(arguments: Sequence[str], option_names: Collection[str]) -> list[str]:
    """Return `arguments` without the flags of the read options `option_names` and their values."""
    flags = {format_as_flag(Option(name)) for name in option_names}
    kept_arguments, remaining_arguments = [], iter(arguments)
    for argument in remaining_arguments:
        flag, equals_sign, _ = argument.replace("--no-header", "--header").partition("=")
        if flag not in flags:
            kept_arguments.append(argument)
        elif not equals_sign and flag != "--header":  # The only read option without a value.
            next(remaining_arguments, None)
    return kept_arguments
