"""Validate the name and the value of a single query option."""

import difflib
import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

from paras_db.errors import UsageError
from paras_db.messages import Option
from paras_db.model.filters import ITEM_FILTERS, SIZE_FILTERS, STATISTICAL_TESTS
from paras_db.model.item_names import normalize_item_name
from paras_db.model.keywords import ItemTerms
from paras_db.model.thresholds import parse_threshold
from paras_db.runtime.resources import validate_integer

_BOOLEAN_FILTERS = ("productive", "patterns", "closed", "maximal")
_SIZE_BOUNDS = (*SIZE_FILTERS, "min_size", "max_size")


def is_set(value: object) -> bool:
    """Return whether `value` sets an option. None and False do not, but 0 does."""
    return value is not None and value is not False


def check_option_names(names: Iterable[str], known_names: Collection[str]) -> None:
    """Raise UsageError for the first of `names` that is not in `known_names`."""
    for name in names:
        if name not in known_names:
            raise UsageError(
                "There is no option {name!r}.",
                hint="Did you mean {suggestion!r}?",
                code="unknown_option",
                name=name,
                suggestion=difflib.get_close_matches(name, list(known_names), n=1, cutoff=0)[0],
            )


def validate_choice(value: object, name: str | Option, choices: Sequence[str]) -> str:
    """Return `value` if it is one of `choices`. `name` is the subject of the error message."""
    if value not in choices:
        raise UsageError(
            "{name} takes one of {choice_list}, not {value!r}.",
            code="invalid_choice",
            name=name,
            choice_list=", ".join(choices),
            choices=tuple(choices),
            value=value,
        )
    return str(value)


def parse_integer_option(value: object, name: str, minimum: int) -> int:
    """Return `value` of the option `name` as an integer of at least `minimum`."""
    return validate_integer(value, Option(name), minimum)


def parse_fraction_option(value: Any, name: str, basket_count: int | None = None) -> float:
    """Return `value` of the option `name` as a number from 0 to 1. "12/N" needs `basket_count`."""
    return parse_threshold(value, Option(name), basket_count)


def normalize_item_terms(items: ItemTerms) -> list[str]:
    """Return one item term, or several, as a sorted list of distinct normalized strings."""
    if isinstance(items, str) or not isinstance(items, Iterable):
        items = [items]
    return sorted({normalize_item_name(str(item)) for item in items})


def is_fraction_filter(name: str) -> bool:
    """Return whether the filter `name` takes a threshold, such as 0.05, "5%" or "12/N"."""
    return name in STATISTICAL_TESTS or name.endswith(("support", "confidence"))


def parse_filter_values(keywords: Mapping[str, Any], names: Collection[str]) -> dict[str, Any]:
    """Return the validated values of the filters `names` that `keywords` set, in their order.

    Thresholds are returned unparsed, because "12/N" depends on the index that answers the query.
    """
    values = {
        name: _parse_filter_value(name, value)
        for name, value in keywords.items()
        if name in names and is_set(value)
    }
    return {name: value for name, value in values.items() if not _is_empty_list(value)}


def _is_empty_list(value: object) -> bool:
    return isinstance(value, list) and not value


def _parse_filter_value(name: str, value: Any) -> Any:
    if name in _BOOLEAN_FILTERS:
        return bool(value)
    if name in ITEM_FILTERS:
        return normalize_item_terms(value)
    if name in _SIZE_BOUNDS:
        return parse_integer_option(value, name, minimum=1)
    if is_fraction_filter(name):
        return value
    return _parse_number(value, name)


def _parse_number(value: Any, name: str) -> float:
    try:
        number = float(value)
    except (TypeError, ValueError):
        number = math.nan
    if math.isnan(number):
        raise UsageError(
            "{name} takes a number, not {value!r}.",
            code="invalid_number",
            name=Option(name),
            value=value,
        )
    return number
