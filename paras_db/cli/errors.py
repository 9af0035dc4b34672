"""Errors as the command line prints them: options as flags, and credentials redacted."""

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, TypeGuard

import click

from paras_db.errors import DataError, ParasError
from paras_db.runtime.redaction import redact_arguments, redact_credentials

if TYPE_CHECKING:
    from paras_db.readers.ambiguity import AmbiguousInputError


def format_usage_error(error: click.UsageError, arguments: list[str]) -> str:
    """Return one line for an error in parsing `arguments`."""
    if isinstance(error, click.NoSuchOption) and re.match(r"-[\d.]", error.option_name):
        return "Error: A threshold cannot be negative. Write it as 0.05, 5% or 1/20."
    command_path = error.ctx.command_path if error.ctx else "paras-db"
    message = " ".join(error.format_message().split())
    return redact_arguments(f"Error: {message} See `{command_path} --help`.", arguments)


def format_paras_error(error: ParasError, arguments: Sequence[str]) -> list[str]:
    """Return the summary of `error` and then its details, for the command line `arguments`."""
    details = error.details
    if _is_ambiguous_input(error):
        from paras_db.cli.ambiguity import format_ambiguity_details

        details = format_ambiguity_details(error, arguments)
    return [f"Error: {redact_credentials(error.message)}", *details]


def prompt_for_correction(error: ParasError, arguments: Sequence[str]) -> list[str] | None:
    """Return `arguments` as the user corrects them, if `error` offers a choice on a terminal."""
    if not _is_ambiguous_input(error):
        return None
    from paras_db.cli.ambiguity import prompt_for_candidate

    return prompt_for_candidate(error, arguments)


def _is_ambiguous_input(error: ParasError) -> TypeGuard["AmbiguousInputError"]:
    if not (isinstance(error, DataError) and error.details):
        return False
    # Imported here because the readers load Arrow, which most errors do not need.
    from paras_db.readers.ambiguity import AmbiguousInputError

    return isinstance(error, AmbiguousInputError)


def format_os_error(error: OSError) -> str:
    """Return one line with the reason for `error`, and its file if it has one."""
    filename = f": {error.filename}" if error.filename else ""
    return redact_credentials(f"Error: {error.strerror or error}{filename}.")
