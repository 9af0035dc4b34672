"""The state and top rules of a stream at one moment, as JSON fields and as text."""

from dataclasses import dataclass
from decimal import ROUND_CEILING, ROUND_FLOOR, Context, Decimal
from typing import Literal, TypeAlias

from paras_db.messages import Message, OptionFormatter, format_as_flag, render_message
from paras_db.output.table_columns import format_rule
from paras_db.output.terminal import escape_control_characters
from paras_db.runtime.formatting import format_count
from paras_db.storage.session import Row
from paras_db.streaming.carma import Carma
from paras_db.streaming.item_filter import ItemFilter

RunState: TypeAlias = Literal["running", "finished", "stopped"]


@dataclass(frozen=True)
class SnapshotOptions:
    """Which rules a snapshot contains."""

    sort: str
    limit: int
    item_filter: ItemFilter


@dataclass(frozen=True)
class Snapshot:
    """The fields of one line of JSON, which docs/streaming.md describes."""

    state: RunState
    baskets: int
    seconds: float
    baskets_per_second: float
    min_support: float
    min_confidence: float
    guaranteed_support: float
    lattice_size: int
    length_cap: int | None
    cap_lowered_at: int | None
    is_complete: bool
    is_exact: bool
    warnings: list[str]
    sort: str
    rules: list[Row]

    def format_status(self) -> list[str]:
        """Return the lines on progress, thresholds, the guarantee and any warnings."""
        is_waiting = self.state == "running" and not self.baskets_per_second
        state = "Waiting" if is_waiting else self.state.capitalize()
        rate_decimals = 1 if 0 < self.baskets_per_second < 10 else 0
        return [
            f"{state}: {format_count(self.baskets, 'basket')}, "
            f"{self.baskets_per_second:,.{rate_decimals}f} a second, "
            f"{format_count(self.lattice_size, 'itemset')} in the lattice.",
            *self.format_details(),
        ]

    def format_details(self) -> list[str]:
        """Return the lines on thresholds, the guarantee and any warnings."""
        return [
            f"Thresholds: support {_format_percent(self.min_support)}, "
            f"confidence {_format_percent(self.min_confidence)}. Sorted by {self.sort}.",
            self._describe_guarantee(),
            *map(escape_control_characters, self.warnings),
        ]

    def format_rules(self) -> list[Row]:
        """Return the table cells of each rule, by column heading."""
        return [
            {
                "rule": format_rule(rule),
                "support %": _format_interval(rule, "support", 100),
                "confidence %": _format_interval(rule, "confidence", 100),
                "lift": _format_interval(rule, "lift", 1),
                "status": "certain" if rule["certain"] else "possible",
            }
            for rule in self.rules
        ]

    def _describe_guarantee(self) -> str:
        if self.is_exact:
            return "The counts are exact, and no rule is missing."
        if not self.baskets or self.guaranteed_support > 1:
            return "Too few baskets yet to promise that no itemset is missing."
        length = f" of up to {format_count(self.length_cap, 'item')}" if self.length_cap else ""
        support = _format_percent(self.guaranteed_support, ROUND_CEILING)
        return f"No itemset{length} is missing from support {support} up."


def create_snapshot(
    stream: Carma,
    state: RunState,
    elapsed_seconds: float,
    baskets_per_second: float,
    options: SnapshotOptions,
    format_option: OptionFormatter = format_as_flag,
) -> Snapshot:
    """Return the current results of `stream`. `format_option` names the options in warnings."""
    masks, filter_warnings = options.item_filter.build_masks(stream.dictionary)
    completeness_warning = stream.get_completeness_warning()
    warnings: list[str] = [completeness_warning] if completeness_warning else []
    warnings += filter_warnings
    # While a recovery is pending, the completeness warning includes the recount error.
    if state == "finished" and not stream.is_exact and not stream.needs_recovery:
        warnings.append(
            Message("The counts are not exact. {reason}", reason=stream.get_recount_error())
        )
    return Snapshot(
        state=state,
        baskets=stream.baskets,
        seconds=round(elapsed_seconds, 3),
        baskets_per_second=round(baskets_per_second, 1),
        min_support=stream.min_support,
        min_confidence=stream.min_confidence,
        guaranteed_support=stream.guaranteed_support,
        lattice_size=stream.lattice_size,
        length_cap=stream.length_cap,
        cap_lowered_at=stream.cap_lowered_at,
        is_complete=completeness_warning is None,
        is_exact=stream.is_exact,
        warnings=[render_message(warning, format_option) for warning in warnings],
        sort=options.sort,
        rules=stream.get_view().list_rules(masks, options.sort, options.limit).to_pylist(),
    )


def _format_interval(rule: Row, measure: str, scale: int) -> str:
    """Return the bounds of `measure` times `scale`, rounded outward to contain the true value."""
    low = Decimal(repr(rule[f"{measure}_low"])) * scale
    high = Decimal(repr(rule[f"{measure}_high"])) * scale
    if low == high:
        return _format_three_digits(low, None)
    return f"{_format_three_digits(low, ROUND_FLOOR)}-{_format_three_digits(high, ROUND_CEILING)}"


def _format_three_digits(value: Decimal, rounding: str | None) -> str:
    """Return `value` with three significant digits, by a `rounding` mode of `decimal`."""
    rounded = Context(prec=3, rounding=rounding).plus(value)
    return f"{rounded:,.{max(0, 2 - rounded.adjusted())}f}"


def _format_percent(fraction: float, rounding: str | None = None) -> str:
    """Return a percentage of up to six significant digits, or three with a `rounding` mode."""
    context = Context(prec=3 if rounding else 6, rounding=rounding)
    return f"{(Decimal(repr(fraction)) * 100).normalize(context):f}%"
