"""Quote commands for this system's shell."""

import re
import shlex
import sys
from collections.abc import Iterable
from subprocess import list2cmdline


def format_shell_command(arguments: Iterable[str]) -> str:
    """Return `arguments` as one line that the shell splits back into the same arguments."""
    quote_argument = _quote_for_windows if sys.platform == "win32" else shlex.quote
    return " ".join(map(quote_argument, arguments))


def _quote_for_windows(argument: str) -> str:
    """Quote `argument` with double quotes, the only kind that both cmd and PowerShell accept."""
    if re.fullmatch(r"[\w./\\:=%+-]+", argument):
        return argument
    # A leading space makes `list2cmdline` quote any argument, and is removed again.
    return '"' + list2cmdline([f" {argument}"])[2:]
