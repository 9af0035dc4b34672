"""Terminal output. Item names are untrusted, so control characters are always escaped."""

import re

import click

from paras_db.messages import format_as_flag, render_message

_CONTROL_CHARACTER = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


def escape_control_characters(text: str, keep: str = "") -> str:
    """Return `text` with a Python escape for each control character that is not in `keep`."""

    def escape_match(match: re.Match[str]) -> str:
        character = match[0]
        return character if character in keep else ascii(character).strip("'")

    return _CONTROL_CHARACTER.sub(escape_match, text)


def print_stderr(*lines: str) -> None:
    """Print hints and errors to stderr, with the options of each `Message` rendered as flags."""
    for line in lines:
        click.echo(escape_control_characters(render_message(line, format_as_flag)), err=True)
