"""Messages that name options, which each front end renders in its own syntax.

The command line shows `--min-support 3/7` where Python shows `min_support="3/7"`. A `Message`
keeps its template and its values apart until a front end renders it, so no text is ever parsed.
"""

import json
import re
import string
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, LiteralString, Self, TypeAlias

from paras_db.shell import format_shell_command


@dataclass(frozen=True)
class Option:
    """An option that a message names.

    Attributes:
        name: The Python keyword, such as `min_support`.
        value: The value to suggest, if any. True or False sets a switch.
    """

    name: str
    value: "bool | int | float | str | Placeholder | None" = None


@dataclass(frozen=True)
class Placeholder:
    """A value that the user has to fill in, such as `COLUMN`."""

    name: str


OptionFormatter: TypeAlias = Callable[[Option], str]


def format_as_flag(option: Option) -> str:
    """Return `option` in the syntax of the command line, such as `--min-support 3/7`."""
    flag = option.name.replace("_", "-")
    match option.value:
        case None | True:
            return f"--{flag}"
        case False:
            return f"--no-{flag}"
        case Placeholder(name):
            return f"--{flag} {name}"
        case value:
            return f"--{flag} {format_shell_command([str(value)])}"


def format_as_arguments(options: Iterable[Option]) -> list[str]:
    """Return `options` as unquoted command-line arguments, such as ["--min-support", "3/7"]."""
    arguments = []
    for option in options:
        match option.value:
            case None | bool():
                arguments.append(format_as_flag(option))
            case Placeholder(name):
                arguments += [format_as_flag(Option(option.name)), name]
            case value:
                arguments += [format_as_flag(Option(option.name)), str(value)]
    return arguments


def format_as_keyword(option: Option) -> str:
    """Return `option` in the syntax of Python, such as `min_support="3/7"`."""
    match option.value:
        case None:
            return option.name
        case Placeholder(name):
            return f"{option.name}={name}"
        case str(value) if not re.fullmatch(r"(0|[1-9]\d*)(\.\d+)?", value):
            return f"{option.name}={json.dumps(value, ensure_ascii=False)}"
        case value:
            return f"{option.name}={value}"


class Message(str):
    """A `str.format` template with its fields. As a string, it names options by Python keywords.

    A field may be an `Option`, another `Message`, or any other value, which is inserted as it is.
    `{option.max_length}` in the template is short for a field `Option("max_length")`, and takes a
    value after a colon: `{option.force:True}`, `{option.layout:table}`, or in upper case a
    placeholder, `{option.id:COLUMN}`.

    String operations return plain strings, so combine messages by nesting or `join_messages`.
    """

    template: str
    fields: Mapping[str, Any]

    def __new__(cls, template: LiteralString, /, **fields: Any) -> Self:
        message = super().__new__(cls, _Renderer(format_as_keyword).vformat(template, (), fields))
        message.template = template
        message.fields = fields
        return message

    def __getnewargs_ex__(self) -> tuple[tuple[str], dict[str, Any]]:
        return (self.template,), dict(self.fields)


def render_message(message: str, format_option: OptionFormatter) -> str:
    """Return `message` with each option formatted by `format_option`. Plain text is unchanged."""
    if not isinstance(message, Message):
        return message
    return _Renderer(format_option).vformat(message.template, (), message.fields)


def list_options(message: str) -> list[Option]:
    """Return the options that `message` names, in order, including those of nested messages."""
    options: list[Option] = []

    def record_option(option: Option) -> str:
        options.append(option)
        return ""

    render_message(message, record_option)
    return options


def join_messages(parts: Iterable[str | Option], separator: LiteralString = " ") -> Message:
    """Return one message of the non-empty `parts`, with `separator` between them."""
    fields = {f"part_{index}": part for index, part in enumerate(parts) if part}
    return Message(separator.join(f"{{{name}}}" for name in fields), **fields)


class _Renderer(string.Formatter):
    """Fills in a `Message` template."""

    def __init__(self, format_option: OptionFormatter) -> None:
        self._format_option = format_option

    def get_field(
        self, field_name: str, args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> tuple[Any, Any]:
        prefix, _, option_name = field_name.partition(".")
        if prefix == "option" and option_name:
            return Option(option_name), prefix
        return super().get_field(field_name, args, kwargs)  # type: ignore[no-any-return]

    def format_field(self, value: Any, format_spec: str) -> str:
        if isinstance(value, Message):
            return render_message(value, self._format_option)
        if isinstance(value, Option) and format_spec:
            return self._format_option(Option(value.name, _parse_option_value(format_spec)))
        if isinstance(value, Option):
            return self._format_option(value)
        return format(value, format_spec)


def _parse_option_value(format_spec: str) -> bool | str | Placeholder:
    """Return the value that follows the colon in `{option.name:value}`."""
    if format_spec in ("True", "False"):
        return format_spec == "True"
    return Placeholder(format_spec) if format_spec.isupper() else format_spec
