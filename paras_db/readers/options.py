"""The options for reading input, and their validation."""

import codecs
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from paras_db.errors import UsageError
from paras_db.messages import Message, Option, format_as_arguments

BASKET_ATTRIBUTE_OPTIONS = ("id", "date", "segment", "customer")
ITEM_ATTRIBUTE_OPTIONS = ("label", "category")
COLUMN_OPTIONS = (*BASKET_ATTRIBUTE_OPTIONS, "item", "quantity", "price", "amount", "keep", "drop")
ATTRIBUTE_OPTIONS = (
    "date",
    "date_format",
    "price",
    "amount",
    "segment",
    "customer",
    *ITEM_ATTRIBUTE_OPTIONS,
    "catalog",
)
_COMMON_OPTIONS = (
    *BASKET_ATTRIBUTE_OPTIONS,
    *ITEM_ATTRIBUTE_OPTIONS,
    "catalog",
    "exclude",
    "max_basket_size",
)
LAYOUT_OPTIONS = {
    "baskets": (*_COMMON_OPTIONS, "item", "item_separator", "keep", "drop"),
    "orders": (
        *_COMMON_OPTIONS,
        "item",
        "item_separator",
        "fill_down",
        "quantity",
        "price",
        "amount",
        "decimal",
    ),
    "table": (*_COMMON_OPTIONS, "keep", "drop", "bins", "decimal"),
    "onehot": (*_COMMON_OPTIONS, "keep", "drop"),
    "itemsets": ("baskets", "item_separator"),
}
"""The options that each layout accepts. Options that no layout lists apply to all of them."""
OPTIONS_THAT_KEEP_BASKETS = ("date", "price", "amount", "segment", "customer", "category")
CONFLICT_POLICIES = ("error", "replace", "merge")
UNIX_TIME_FORMAT = "%s"
SEPARATOR_NAMES = {"comma": ",", "semicolon": ";", "tab": "\t", "pipe": "|", "space": " "}
NAME_OF_SEPARATOR = {character: name for name, character in SEPARATOR_NAMES.items()}

_SEPARATOR_OPTIONS = ("separator", "item_separator")
_INTEGER_OPTION_MINIMUMS = {"baskets": 1, "skip": 0, "max_basket_size": 1}
_MUTUALLY_EXCLUSIVE_OPTIONS = (("keep", "drop"), ("price", "amount"))
_BIN_EDGES = re.compile(r"(-?\d+(\.\d+)?(, *|$))+")


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """Validated options for reading input; `paras_db.model.keywords` describes each field.

    Separators are normalized to one character, a mapping of `bins` to `column=value` strings, and
    `date` to a string or a list of several.
    """

    layout: str | None = None
    id: str | Sequence[str] | None = None
    item: str | None = None
    quantity: str | None = None
    fill_down: str | Sequence[str] | None = None
    keep: str | Sequence[str] | None = None
    drop: str | Sequence[str] | None = None
    bins: int | str | Sequence[int | str] | Mapping[str, int | Sequence[float]] | None = None
    baskets: int | None = None
    separator: str | None = None
    item_separator: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    skip: int | None = None
    header: bool | None = None
    sheet: str | None = None
    sql: str | None = None
    exclude: str | Sequence[str] | None = None
    max_basket_size: int | None = None
    on_conflict: str | None = None
    date: str | Sequence[str] | None = None
    date_format: str | None = None
    price: str | None = None
    amount: str | None = None
    segment: str | Sequence[str] | None = None
    customer: str | None = None
    label: str | None = None
    category: str | Sequence[str] | None = None
    catalog: Any = None

    def __post_init__(self) -> None:
        self._check_values()
        self._check_combinations()
        for name in filter(self.is_set, _SEPARATOR_OPTIONS):
            object.__setattr__(self, name, _parse_separator(name, getattr(self, name)))
        if isinstance(self.bins, Mapping):
            settings = tuple(_format_bins_setting(*setting) for setting in self.bins.items())
            object.__setattr__(self, "bins", settings)
        if dates := self.get_values("date"):
            object.__setattr__(self, "date", dates if len(dates) > 1 else dates[0])
        self.parse_bins()
        if layout := self.explicit_layout:
            self.check_layout_options(layout)

    def _check_values(self) -> None:
        """Raise if an option has a value outside its domain."""
        if self.layout is not None and self.layout not in LAYOUT_OPTIONS:
            raise UsageError(
                "There is no layout {layout!r}; use one of {choices}.",
                code="unknown_layout",
                layout=self.layout,
                choices=", ".join(LAYOUT_OPTIONS),
            )
        for name, minimum in _INTEGER_OPTION_MINIMUMS.items():
            value = getattr(self, name)
            if value is not None and not (hasattr(value, "__index__") and value >= minimum):
                raise UsageError(
                    "{name} must be a whole number from {minimum} up, not {value!r}.",
                    code="invalid_integer",
                    name=Option(name),
                    minimum=minimum,
                    value=value,
                )
        if self.decimal not in (None, "point", "comma"):
            raise UsageError(
                "{option.decimal} takes 'point' or 'comma', not {value!r}.",
                code="invalid_decimal_mark",
                value=self.decimal,
            )
        if self.on_conflict not in (None, *CONFLICT_POLICIES):
            raise UsageError(
                "{option.on_conflict} takes one of {choices}, not {value!r}.",
                code="invalid_conflict_policy",
                choices=", ".join(CONFLICT_POLICIES),
                value=self.on_conflict,
            )
        if self.encoding is not None:
            _check_encoding(self.encoding)

    def _check_combinations(self) -> None:
        """Raise if two options conflict, or one lacks another that it requires."""
        for first, second in _MUTUALLY_EXCLUSIVE_OPTIONS:
            if self.is_set(first) and self.is_set(second):
                raise UsageError(
                    "{first} and {second} do not go together; give one of them.",
                    code="conflicting_options",
                    first=Option(first),
                    second=Option(second),
                )
        if self.is_set("catalog") and not self.get_values(*ITEM_ATTRIBUTE_OPTIONS):
            raise UsageError(
                "{option.catalog} needs {option.label:COLUMN} or {option.category:COLUMN}; "
                "give one.",
                code="catalog_without_attributes",
            )
        if self.date_format is not None:
            is_valid = "%y" in self.date_format.lower() or self.date_format == UNIX_TIME_FORMAT
            if not (self.is_set("date") and is_valid):
                raise UsageError(
                    "{option.date_format} needs {option.date:COLUMN}, and codes such as %d/%m/%Y.",
                    code="invalid_date_format",
                    value=self.date_format,
                )

    @property
    def explicit_layout(self) -> str | None:
        """The value of `layout`, or the layout that the other options imply, if any."""
        if self.layout:
            return self.layout
        if self.is_set("id") and self.is_set("item"):
            return "orders"
        if self.is_set("bins"):
            return "table"
        if self.is_set("item") and self.is_set("item_separator"):
            return "baskets"
        return None

    def is_set(self, name: str) -> bool:
        """Return whether the option `name` is set. An empty list or tuple counts as not set."""
        value = getattr(self, name)
        return value is not None and not (isinstance(value, tuple | list) and not value)

    def get_values(self, *names: str) -> list[str]:
        """Return the values of the options `names` as one flat list of strings."""
        values: list[str] = []
        for name in filter(self.is_set, names):
            value = getattr(self, name)
            values += map(str, value) if _is_collection(value) else [str(value)]
        return values

    def list_options(self, name: str) -> list[Option]:
        """Return an `Option` for each value of the option `name`, with separators by name."""
        if name == "header" and self.header is not None:
            return [Option(name, bool(self.header))]
        values = self.get_values(name)
        if name in _SEPARATOR_OPTIONS:
            values = [NAME_OF_SEPARATOR.get(value, value) for value in values]
        return [Option(name, value) for value in values]

    def format_option_arguments(self, name: str) -> list[str]:
        """Return the command-line arguments that set the option `name` to its value."""
        return format_as_arguments(self.list_options(name))

    def parse_bins(self) -> dict[str, int | list[float]]:
        """Return the number of bins, or their edges, by column. The key "" is the default."""
        bins_by_column: dict[str, int | list[float]] = {}
        for setting in self.get_values("bins"):
            column, _, value = setting.rpartition("=")
            if value.isdecimal() and int(value) != 1:
                bins_by_column[column] = int(value)
            elif column and "," in value and _BIN_EDGES.fullmatch(value):
                bins_by_column[column] = sorted(set(map(float, value.replace(",", " ").split())))
            else:
                raise UsageError(
                    "{option.bins} takes 0 for none or a number from 2 up, for all columns or as "
                    "in age=3, or edges as in age=18,30,65; not {value!r}.",
                    code="invalid_bins",
                    value=setting,
                )
        return bins_by_column

    def check_layout_options(self, layout: str) -> None:
        """Raise if an option does not apply to `layout`, or one that it requires is missing."""
        layout_specific = {name for names in LAYOUT_OPTIONS.values() for name in names}
        inapplicable = sorted(layout_specific - set(LAYOUT_OPTIONS[layout]))
        self.reject_options(inapplicable, f"the {layout} layout")
        if layout == "orders" and not (self.is_set("id") and self.is_set("item")):
            raise UsageError(
                "The orders layout needs both {option.id:COLUMN} and {option.item:COLUMN}.",
                code="missing_order_columns",
            )
        if self.is_set("item"):
            self.reject_options(("keep", "drop"), Message("{option.item}"))

    def reject_options(self, names: Sequence[str], subject: str) -> None:
        """Raise if any of the options `names` is set, since `subject` would ignore it."""
        name = next(filter(self.is_set, names), None)
        if name is not None:
            raise UsageError(
                "{name} does not apply to {subject}; leave it out.",
                code="inapplicable_option",
                name=Option(name),
                subject=subject,
            )


def _format_bins_setting(column: str, bins: Any) -> str:
    """Return `column=4` for a number of bins, and `column=18,30,` for edges."""
    value = "".join(f"{edge}," for edge in bins) if _is_collection(bins) else bins
    return f"{column}={value}"


def _is_collection(value: object) -> bool:
    return hasattr(value, "__iter__") and not isinstance(value, str)


def _parse_separator(option_name: str, value: str) -> str:
    """Return the character that `value` is or names."""
    character = "\t" if value == r"\t" else SEPARATOR_NAMES.get(value, value)
    if len(str(character).encode()) != 1 or character in '"\r\n\0':
        raise UsageError(
            "{name} takes one ASCII character other than a quote, or one of {choices}, "
            "not {value!r}.",
            code="invalid_separator",
            name=Option(option_name),
            choices=", ".join(SEPARATOR_NAMES),
            value=value,
        )
    return character


def _check_encoding(encoding: str) -> None:
    """Raise unless `encoding` names a text codec with an incremental decoder."""
    try:
        codecs.getincrementaldecoder(encoding)
        "".encode(encoding)
    except LookupError:
        raise UsageError(
            "There is no text encoding {encoding!r}; "
            "try {option.encoding:utf-8}, cp1252 or utf-16.",
            code="unknown_encoding",
            encoding=encoding,
        ) from None
