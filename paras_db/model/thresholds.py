"""Parse thresholds exactly, and format them so that they parse back to the same value."""

import math
from collections.abc import Mapping
from decimal import ROUND_FLOOR, Context, Decimal
from fractions import Fraction
from typing import Any, TypeAlias

from paras_db.errors import UsageError
from paras_db.messages import Message, Option

Threshold: TypeAlias = float | str | Fraction | Decimal
Setting: TypeAlias = tuple[float, float]
"""A minimum support and a minimum confidence."""

AXES = ("support", "confidence")
DEFAULT_ALPHA = 0.05
"""The significance level of a test, before any correction, unless the caller gives another."""
_MAX_EXPONENT_DIGITS = 3
"""`Fraction` would compute a power of ten with as many digits as the exponent's value."""
_SYNTAX_HINT = Message("Write it as 0.05, 5% or 1/20.")


def parse_threshold(value: Threshold, name: str | Option, basket_count: int | None = None) -> float:
    """Parse `0.05`, `5%` or `1/20` as a fraction from 0 to 1, and round it to a float once.

    Args:
        value: The threshold as the user gave it.
        name: An axis such as "support", or the option, for error messages.
        basket_count: The N in a threshold such as `12/N`, which is invalid without it.
    """
    text = str(value).strip()
    subject = Message("The {name}" if isinstance(name, str) else "{name}", name=name)
    try:
        fraction = _parse_fraction(text, basket_count)
    except (ValueError, ZeroDivisionError):
        raise UsageError(
            "{subject} {value!r} is not a number.",
            hint=_SYNTAX_HINT,
            code="invalid_threshold",
            subject=subject,
            value=text,
        ) from None
    if 0 <= fraction <= 1:
        return float(fraction)

    suggestions = []
    if 1 < fraction <= 100 and not text.endswith("%") and "/" not in text:
        suggestions.append(f"{text}%")
    if name == "support" and text.isdigit() and (basket_count is None or fraction <= basket_count):
        suggestions.append(f"{text}/{basket_count or 'N'} (that many baskets)")
    hint = _SYNTAX_HINT
    if suggestions:
        hint = Message("Did you mean {alternatives}?", alternatives=" or ".join(suggestions))
    raise UsageError(
        "{subject} {value} is not between 0 and 1.",
        hint=hint,
        code="threshold_out_of_range",
        subject=subject,
        value=text,
        suggestions=suggestions,
    )


def _parse_fraction(text: str, basket_count: int | None) -> Fraction:
    number = text.removesuffix("%").strip()
    if basket_count and number.upper().endswith("/N"):
        number = f"{number[:-1]}{basket_count}"
    exponent = number.lower().partition("e")[2].lstrip("+-")
    if len(exponent) > _MAX_EXPONENT_DIGITS:
        raise ValueError(number)
    return Fraction(number) / (100 if text.endswith("%") else 1)


def compute_min_count(support: float, basket_count: int) -> int:
    """Return the smallest positive count whose ratio to `basket_count` is at least `support`."""
    # The product can be rounded either way, so it only gives the start of the search.
    count = max(1, math.floor(support * basket_count) - 1)
    while count / basket_count < support:
        count += 1
    return count


def format_threshold_exact(value: float, basket_count: int) -> str:
    """Return text that parses back to exactly `value`: a short decimal, or else a fraction."""
    decimal_text = f"{Decimal(f'{value:.4g}'):f}"
    if float(decimal_text) == value:
        return decimal_text
    count = round(value * basket_count)
    if count / basket_count == value:
        return f"{count}/{basket_count}"
    fraction = Fraction(value).limit_denominator(basket_count)
    return str(fraction) if float(fraction) == value else repr(value)


def format_threshold(value: float, basket_count: int, *distinct_from: float | None) -> str:
    """Return `value` as a decimal, followed by its exact fraction if the decimal is rounded.

    The decimal has enough digits to differ from each value in `distinct_from`.
    """
    exact_text = format_threshold_exact(value, basket_count)
    if "/" not in exact_text:
        return exact_text
    return f"{format_rounded(value, *distinct_from)} ({exact_text})"


def format_rounded(
    value: float, *distinct_from: float | None, digits: int = 3, round_down: bool = False
) -> str:
    """Return `value` with at least `digits` significant digits.

    Digits are added until the text compares with each of `distinct_from` as `value` does. With
    `down`, the text never exceeds `value`, so as a lower bound it still admits `value`.
    """
    if not math.isfinite(value):
        return str(value)

    def round_number(number: float) -> Decimal:
        return Context(digits, ROUND_FLOOR if round_down else None).plus(Decimal(repr(number)))

    def is_distinct(other: float) -> bool:
        rounded, exact_other = round_number(value), Decimal(repr(other))
        keeps_order = (rounded > exact_other) == (value > other)
        return keeps_order and rounded not in (round_number(other), exact_other)

    others = [other for other in distinct_from if other is not None and other != value]
    while not all(map(is_distinct, others)):
        digits += 1
    return f"{round_number(value).normalize():f}"


def list_region_axes(region: Mapping[str, Any]) -> list[str]:
    """Return the axes of a row of Q2: support, confidence and any other bounded measures."""
    return [name.removeprefix("next_") for name in region if name.startswith("next_")]


def format_axis_value(
    axis: str, value: float, basket_count: int, *distinct_from: float | None
) -> str:
    """Format a threshold on `axis`. Only support and confidence have short exact fractions."""
    if axis in AXES:
        return format_threshold(value, basket_count, *distinct_from)
    return format_rounded(value, *distinct_from, digits=4, round_down=True)


def describe_region_bounds(
    region: Mapping[str, Any], basket_count: int, setting: Mapping[str, Any] | None = None
) -> dict[str, str]:
    """Return the interval of each axis in a row of Q2, such as "above 0.1 up to 0.2".

    No bound is rounded to the axis's threshold in `setting` unless it equals that threshold.
    """

    def describe_interval(axis: str) -> str:
        lower, upper = region[f"lower_{axis}"], region[f"upper_{axis}"]
        if lower is None and upper is None:
            return "any"
        if lower == upper:
            return f"exactly {format_axis_value(axis, upper, basket_count)}"
        threshold = (setting or {}).get(axis)
        parts = []
        if lower is not None:
            parts.append("from" if region.get(f"lower_{axis}_included") else "above")
            parts.append(format_axis_value(axis, lower, basket_count, upper, threshold))
        if upper is not None:
            parts += ["up to", format_axis_value(axis, upper, basket_count, lower, threshold)]
        return " ".join(parts)

    return {axis: describe_interval(axis) for axis in list_region_axes(region)}
