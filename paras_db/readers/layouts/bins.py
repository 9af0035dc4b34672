"""Bins for the numeric columns of a table: computing, applying and widening them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, NotRequired, TypeAlias, TypedDict

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from paras_db.errors import DataError, UsageError
from paras_db.messages import Option
from paras_db.model.dataset import Conventions
from paras_db.readers.context import ReadContext, format_value
from paras_db.readers.values import numbers, strings, typed_numbers
from paras_db.readers.values.decimal_marks import DecimalMarkDetector
from paras_db.readers.values.value_counts import ValueCounts
from paras_db.runtime.arrays import Floats, to_arrow

BinSetting: TypeAlias = int | list[float]
"""A number of quantile bins, 0 for none, or the edges of bins."""

# By default, a column with at most this many distinct numbers is not binned.
MAX_UNBINNED_VALUES = 10
# A numeric column may also have markers such as "NA" and "?", which stay items of their own.
_MAX_MARKERS = 3
_RANGE_SEPARATOR = ".."


class Bins(TypedDict):
    """A bin starts at each edge, and there is one more below the first.

    The label of a quantile bin is the range of its values, such as `20..29`. The labels of bins at
    given edges cover every number.
    """

    edges: list[float]
    labels: list[str]
    decimal_mark: NotRequired[str | None]
    decimal_comma: NotRequired[bool]
    """Format 2 has this instead of `decimal_mark`. False may mean that no value had a mark."""


@dataclass(frozen=True)
class BinSettings:
    """The option `bins`: the setting of each column that it names, and that of the others."""

    default: BinSetting
    by_column: dict[str, BinSetting] = field(default_factory=dict)


class NumberParser:
    """Parses the numbers of one column in the batches of an input."""

    def __init__(
        self, name: str, stored_mark: str | None, context: ReadContext, fixed_mark: str | None
    ) -> None:
        """`fixed_mark` is set for the input that `stored_mark` was detected in."""
        self._name = name
        self._context = context
        self._stored_mark = stored_mark
        self._fixed_mark = fixed_mark
        self._detector = DecimalMarkDetector(context.options.decimal, stored_mark)

    @property
    def expects_decimal_point(self) -> bool:
        """Whether a text such as 1.234 is known to have a decimal point."""
        return (self._fixed_mark or self._context.options.decimal or self._stored_mark) == "point"

    def get_mark_to_store(self) -> str | None:
        """Return the `stored_mark` for the next input."""
        return self._stored_mark if self._fixed_mark else self._detector.get_mark_to_store()

    def parse_values(self, texts: pa.Array) -> Floats:
        """Return the number of each text, or NaN. Raise if one has the other decimal mark."""
        if self._fixed_mark:
            return numbers.parse_numbers(texts, self._fixed_mark)
        mark = self._detector.choose_mark(texts)
        self._detector.check_assumptions(self._context)
        values = numbers.parse_numbers(texts, mark)
        unparsed = texts.filter(to_arrow(np.isnan(values)))
        other_mark = "point" if mark == "comma" else "comma"
        has_other_mark = np.isfinite(numbers.parse_numbers(unparsed, other_mark))
        if has_other_mark.any():
            raise DataError(
                "The column {column} is read with a decimal {mark}, but has {value}; "
                "correct the value, or give {other_mark} if it applies to all values.",
                code="mixed_decimal_marks",
                column=format_value(self._name),
                mark=mark,
                value=format_value(unparsed[int(has_other_mark.argmax())].as_py()),
                other_mark=Option("decimal", other_mark),
            )
        return values


class ColumnBinner:
    """Applies one column's bins to the batches of an input."""

    def __init__(self, name: str, bins: Bins, context: ReadContext, fixed_mark: str | None) -> None:
        """`fixed_mark` is set for the input that `bins` were computed from."""
        self._name = name
        self._edges = bins["edges"]
        self._labels = list(bins["labels"])
        stored_mark = bins.get("decimal_mark", "comma" if bins.get("decimal_comma") else None)
        self.parser = NumberParser(name, stored_mark, context, fixed_mark)

    def get_bins(self) -> Bins:
        """Return the bins to store, with the current labels."""
        mark = self.parser.get_mark_to_store()
        return Bins(edges=self._edges, labels=list(self._labels), decimal_mark=mark)

    def get_labels(self, texts: pa.Array) -> pa.Array:
        """Return the label of each text's bin. A text that is not a number is its own label."""
        values = self.parser.parse_values(texts)
        own_indices = np.arange(len(texts)) + len(self._labels)
        bin_indices = np.searchsorted(self._edges, values, "right")
        indices = np.where(np.isfinite(values), bin_indices, own_indices)
        labels = [strings.to_strings(self._labels), typed_numbers.remove_tags(texts)]
        return pa.concat_arrays(labels).take(to_arrow(indices))

    def widen_labels(self, texts: pa.Array, is_excluded: Callable[[str], bool]) -> None:
        """Extend each label's range to the numbers in `texts` that fall in its bin.

        An item for which `is_excluded` is true keeps its name, so that `exclude` still matches it.
        """
        if self._labels[0].startswith("under "):
            return
        values = self.parser.parse_values(texts)
        values = np.sort(values[np.isfinite(values)])
        for index, bin_values in enumerate(np.split(values, np.searchsorted(values, self._edges))):
            label = self._labels[index]
            if len(bin_values) and not is_excluded(format_item(self._name, label)):
                bounds = [*map(float, label.split(_RANGE_SEPARATOR)), bin_values[0], bin_values[-1]]
                self._labels[index] = _format_range(min(bounds), max(bounds))


class Histogram:
    """The count of each distinct text of a column, kept for as long as the column may be numeric.

    In the methods, `is_explicit` means that the option `bins` names the column.

    Attributes:
        is_mixed: Whether `compute_bins` found too many non-numeric values among the numbers.
    """

    def __init__(self) -> None:
        self._counts: ValueCounts | None = ValueCounts()
        self.is_mixed = False

    def add_values(self, column: strings.EncodedColumn, is_explicit: bool) -> None:
        """Count the values of one batch, or stop counting if many of them have no digit."""
        codes, texts = column
        if not is_explicit and (~strings.match_pattern(texts, r".*\d.*")).sum() > 10 * _MAX_MARKERS:
            self._counts = None
        if self._counts:
            self._counts.add(texts, np.bincount(codes + 1, minlength=len(texts) + 1)[1:])

    def compute_bins(
        self, setting: BinSetting, is_explicit: bool, detector: DecimalMarkDetector
    ) -> tuple[Bins, str] | None:
        """Return the bins and the decimal mark used for parsing, or None to leave it unbinned."""
        if not (self._counts and setting):
            return None
        texts, counts = self._counts.compute_totals()
        mark = detector.choose_mark(texts)
        values = numbers.parse_numbers(texts, mark)
        is_numeric = np.isfinite(values)
        distinct_values, value_indices = np.unique(values[is_numeric], return_inverse=True)
        if not len(distinct_values):
            return None
        if isinstance(setting, list):
            edges, labels = setting, _format_edge_labels(setting)
        else:
            if not is_explicit:
                has_few_values = len(distinct_values) <= max(MAX_UNBINNED_VALUES, setting)
                # Numbers with leading zeros are codes.
                if has_few_values or strings.match_pattern(texts, r"0\d+").any():
                    return None
                if (~is_numeric).sum() > _MAX_MARKERS:
                    self.is_mixed = True
                    return None
            weights = np.bincount(value_indices, counts[is_numeric])
            edges, labels = _compute_quantile_bins(distinct_values, weights, setting)
        return Bins(edges=edges, labels=labels, decimal_mark=detector.get_mark_to_store()), mark


def create_binners(
    histograms: Mapping[str, Histogram], settings: BinSettings, context: ReadContext
) -> dict[str, ColumnBinner]:
    """Compute the bins of each numeric column.

    A column whose values do not show the decimal mark takes that of the other binned columns.
    """

    def compute_bins(name: str, detector: DecimalMarkDetector) -> tuple[Bins, str] | None:
        setting = settings.by_column.get(name, settings.default)
        return histograms[name].compute_bins(setting, name in settings.by_column, detector)

    detectors = {name: DecimalMarkDetector(context.options.decimal) for name in histograms}
    results = {name: compute_bins(name, detectors[name]) for name in histograms}
    binned_names = [name for name, result in results.items() if result]
    marks = {mark for name in binned_names for mark in detectors[name].detected_marks}
    shared_mark = marks.pop() if len(marks) == 1 else None
    binners = {}
    for name, result in results.items():
        detector = detectors[name]
        if result and shared_mark and not detector.detected_marks:
            detector = DecimalMarkDetector(stored_mark=shared_mark)
            result = compute_bins(name, detector)
        if result:
            detector.check_assumptions(context)
            bins, mark = result
            binners[name] = ColumnBinner(name, bins, context, fixed_mark=mark)
        elif settings.by_column.get(name):
            raise UsageError(
                "{column} has no numbers to bin; leave it out of {option.bins}.",
                code="bins_for_text_column",
                column=format_value(name),
            )
    return binners


def _format_edge_labels(edges: list[float]) -> list[str]:
    """Return the labels of the bins below, between and above `edges`."""
    texts = list(map(strings.format_number, edges))
    inner_labels = [f"{lower} to under {upper}" for lower, upper in pairwise(texts)]
    return [f"under {texts[0]}", *inner_labels, f"{texts[-1]} and over"]


def _compute_quantile_bins(
    values: Floats, weights: NDArray[Any], bin_count: int
) -> tuple[list[float], list[str]]:
    """Return the edges and labels of at most `bin_count` bins of the sorted, distinct `values`."""
    # Assigning a value by its median rank gives a very common value a bin of its own.
    bin_indices = (np.cumsum(weights) - weights / 2) * bin_count // weights.sum()
    _, first_indices = np.unique(bin_indices, return_index=True)
    last_indices = np.append(first_indices[1:], len(values)) - 1
    labels = list(map(_format_range, values[first_indices], values[last_indices]))
    return values[first_indices[1:]].tolist(), labels


def format_item(column_name: str, label: str) -> str:
    return f"{column_name}={label}"


def find_renamed_items(old: Conventions, new: Conventions) -> dict[str, str]:
    """Return the new name of each item whose bin was widened between `old` and `new`."""
    renamed_items = {}
    for name, old_bins in (old.bins or {}).items():
        if "labels" not in old_bins:  # Range items cover every number.
            continue
        new_labels = (new.bins or {}).get(name, old_bins)["labels"]
        for old_label, new_label in zip(old_bins["labels"], new_labels, strict=True):
            if old_label != new_label:
                renamed_items[format_item(name, old_label)] = format_item(name, new_label)
    return renamed_items


def _format_range(minimum: float, maximum: float) -> str:
    bounds = dict.fromkeys(repr(float(bound)).removesuffix(".0") for bound in (minimum, maximum))
    return _RANGE_SEPARATOR.join(bounds)
