"""The options with which an index's input was read and selected, as its manifest stores them.

They are the source of `info.input_options`. A value that may be confidential is a `Placeholder`.
Queries import this module, so it does not import the readers.
"""

import json
from dataclasses import dataclass, replace
from typing import Any, Self

from paras_db.messages import Option, Placeholder, format_as_arguments
from paras_db.storage.duckdb_errors import make_damaged_file_error
from paras_db.storage.session import Session

MANIFEST_KEY = "input_options"
REPEATABLE_OPTIONS = ("id", "fill_down", "keep", "drop", "bins", "exclude", "segment", "category")
PLACEHOLDERS = {
    "sql": Placeholder("QUERY"),
    "where": Placeholder("PREDICATE"),
    "catalog": Placeholder("FILE"),
    "exclude": Placeholder("PATTERN"),
}


@dataclass(frozen=True)
class InputOptions:
    """The options that were given, in order. An option with several values is repeated."""

    options: tuple[Option, ...] = ()

    @classmethod
    def from_json(cls, stored: list[dict[str, Any]]) -> Self:
        """Restore the result of `to_json`."""
        return cls(tuple(map(_decode_option, stored)))

    def to_json(self) -> list[dict[str, Any]]:
        """Return an object for each option, with its `name` and its `value` or `placeholder`."""
        return list(map(_encode_option, self.options))

    @classmethod
    def from_session(cls, session: Session) -> Self:
        """Read the options of an open index."""
        (row,) = session.fetch_rows("SELECT manifest FROM _paras_store.metadata")
        try:
            return cls.from_json(json.loads(row["manifest"])[MANIFEST_KEY])
        except (KeyError, TypeError, ValueError):
            raise make_damaged_file_error(session.path) from None

    def format_arguments(self) -> list[str]:
        """Return the command-line arguments that `info` shows."""
        return format_as_arguments(self.options)

    def get_values(self, name: str) -> list[Any]:
        """Return the values of the option `name`."""
        return [option.value for option in self.options if option.name == name]

    def get_selection(self) -> "InputOptions":
        """Return only the options that select a slice or a level of another index, if any."""
        levels = self.get_values("level")
        has_predicate = bool(self.get_values("where"))
        selection = InputOptions().add_selection(has_predicate, levels[-1] if levels else None)
        return selection.add_grouping(next(iter(self.get_values("group_by")), None))

    def list_placeholders(self) -> list[Placeholder]:
        """Return the distinct values that the user has to fill in."""
        return [value for name, value in PLACEHOLDERS.items() if value in self.get_values(name)]

    def add_selection(self, has_predicate: bool, level: str | None) -> Self:
        """Append a selection. A predicate may name customers, so its text is not stored."""
        options = list(self.options)
        if has_predicate and not self.get_values("where"):
            options.append(Option("where", PLACEHOLDERS["where"]))
        if level is not None:
            options.append(Option("level", level))
        return replace(self, options=tuple(options))

    def add_grouping(self, group_by: str | None) -> Self:
        """Append `group_by`, unless it is None."""
        if group_by is None:
            return self
        return replace(self, options=(*self.options, Option("group_by", group_by)))

    def redact_exclusions(self) -> Self:
        """Replace each pattern of `exclude` by a placeholder."""
        redacted = Option("exclude", PLACEHOLDERS["exclude"])
        options = (redacted if option.name == "exclude" else option for option in self.options)
        return replace(self, options=tuple(options))


def _encode_option(option: Option) -> dict[str, Any]:
    if isinstance(option.value, Placeholder):
        return {"name": option.name, "placeholder": option.value.name}
    return {"name": option.name, "value": option.value}


def _decode_option(stored: dict[str, Any]) -> Option:
    value = Placeholder(stored["placeholder"]) if "placeholder" in stored else stored["value"]
    return Option(stored["name"], value)
