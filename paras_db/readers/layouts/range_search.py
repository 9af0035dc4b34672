"""Find the numeric columns of a table with targets, and choose their cut points.

A sample of the rows determines which columns are numeric, and their candidates. The classes are
then counted between the candidates in all rows.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from paras_db.readers.context import ReadContext
from paras_db.readers.exclusion import is_item_excluded
from paras_db.readers.frames import normalize_column_name
from paras_db.readers.layouts import cut_points
from paras_db.readers.layouts.basket_attributes import TableBatch
from paras_db.readers.layouts.bins import (
    MAX_UNBINNED_VALUES,
    BinSettings,
    ColumnBinner,
    Histogram,
    NumberParser,
    create_binners,
    format_item,
)
from paras_db.readers.layouts.ranges import RangeEncoder, has_exact_numbers, parse_range_column
from paras_db.readers.values import numbers, strings, typed_numbers
from paras_db.runtime.arrays import Floats, Int32s, Int64s, to_arrow

_SAMPLE_ROWS = 20_000
_SAMPLE_SEED = 0
_MAX_CLASSES = 32
"""The values of the targets past this many are pooled into the last class."""
_MAX_GROUPS_PER_COLUMN = 8
_MAX_JOINT_CANDIDATES = 50
_UNKNOWN = -1
"""The class of a row whose target is empty, and the cell or the group of an empty value."""


@dataclass(frozen=True)
class _NumericColumn:
    """A column that is to get cut points, and its values in the sample."""

    parser: NumberParser
    sample_values: Floats
    candidates: Floats

    def find_cells(self, values: Floats) -> Int64s:
        """Return the number of candidates at or below each value, or `_UNKNOWN` for NaN."""
        cells = np.searchsorted(self.candidates, values, "right")
        return np.where(np.isnan(values), _UNKNOWN, cells)


class _ClassEncoder:
    """Numbers the combinations of target values. The values that are no target count as one."""

    def __init__(
        self, values_by_column: Mapping[str, set[str] | None], binners: Mapping[str, ColumnBinner]
    ) -> None:
        self._values_by_column = values_by_column
        self._binners = binners
        self._class_by_key: dict[tuple[str, ...], int] = {}

    def encode_classes(self, columns: Mapping[str, pa.Array]) -> Int64s:
        """Return the class of each row, or `_UNKNOWN`."""
        keys: list[tuple[str, ...]] = [()]
        key_indexes = np.zeros(1, np.int64)
        for name in self._values_by_column:
            codes, labels = self._encode_labels(name, columns[name])
            labels = ["", *labels]  # For `MISSING`.
            pairs, key_indexes = np.unique(
                key_indexes * len(labels) + codes + 1, return_inverse=True
            )
            keys = [(*keys[pair // len(labels)], labels[pair % len(labels)]) for pair in pairs]
        return np.array(list(map(self._assign_class, keys)))[key_indexes]

    def _encode_labels(self, name: str, column: pa.Array) -> tuple[Int64s, list[str]]:
        """Return a code for each row, and the distinct labels. Labels are never empty."""
        codes, texts = numbers.encode_with_tags(column)
        binner, target_values = self._binners.get(name), self._values_by_column[name]
        texts = binner.get_labels(texts) if binner else typed_numbers.remove_tags(texts)
        label_codes, distinct_labels = strings.encode_strings(texts, trim=False)
        labels = distinct_labels.to_pylist()
        # The bins of the sample may have other labels than the targets, so each bin is a class.
        if target_values is not None and not binner:
            labels = [
                f"={text}" if text.casefold() in target_values else "other" for text in labels
            ]
        return strings.map_codes(codes, label_codes).astype(np.int64), labels

    def _assign_class(self, key: tuple[str, ...]) -> int:
        if "" in key:
            return _UNKNOWN
        if key not in self._class_by_key and len(self._class_by_key) < _MAX_CLASSES - 1:
            self._class_by_key[key] = len(self._class_by_key)
        return self._class_by_key.get(key, _MAX_CLASSES - 1)


def create_range_encoders(
    batches: Iterable[TableBatch], row_count: int, settings: BinSettings, context: ReadContext
) -> dict[str, RangeEncoder]:
    """Return an encoder for each numeric column that is no target and has no bins in `settings`.

    `batches` have `row_count` rows in `raw_columns`, and are iterated twice.
    """
    sample = _sample_rows(batches, row_count)
    target_values = _match_targets(context.targets, list(sample))
    if not target_values:
        return {}
    patterns = context.options.get_values("exclude")
    eligible_names = [
        name
        for name in sample
        if name not in target_values
        and name not in settings.by_column
        and not is_item_excluded(format_item(name, "*"), patterns)
    ]
    typed_names = {name for name in eligible_names if has_exact_numbers(sample[name])}
    encoded_sample = {
        name: numbers.encode_with_tags(sample[name]) for name in sample if name not in typed_names
    }
    histograms = {name: Histogram() for name in encoded_sample}
    for name, column in encoded_sample.items():
        histograms[name].add_values(column, is_explicit=name in settings.by_column)
    binners = create_binners(histograms, settings, context)

    columns = {}
    for name in eligible_names:
        if name in binners:
            parser = binners[name].parser
        elif name in typed_names:
            parser = NumberParser(name, None, context, context.options.decimal or "point")
        else:
            continue
        values = parse_range_column(sample[name], parser).values
        candidates = cut_points.list_candidate_cuts(values[~np.isnan(values)], row_count)
        if len(candidates) >= MAX_UNBINNED_VALUES:
            columns[name] = _NumericColumn(parser, values, candidates)
        elif name in typed_names:
            encoded_sample[name] = numbers.encode_with_tags(sample[name])
    if not columns:
        return {}

    class_encoder = _ClassEncoder(target_values, binners)
    sample_classes = class_encoder.encode_classes(sample)
    counts = _count_classes(batches, columns, class_encoder, context)
    cut_indexes = {name: cut_points.choose_cuts(counts[name]) for name in columns}
    if uncut_names := [name for name in columns if not cut_indexes[name]]:
        groups = {
            name: _group_numbers(columns[name].sample_values)
            if name in columns
            else _group_codes(encoded_sample[name][0])
            for name in eligible_names
        }
        for name in uncut_names:
            other_groups = [rows for other, rows in groups.items() if other != name]
            cut_indexes[name] = _choose_joint_cuts(columns[name], other_groups, sample_classes)
    return {
        name: RangeEncoder(
            name,
            column.candidates[cut_indexes[name]].tolist(),
            len(column.candidates) - len(cut_indexes[name]),
            column.parser,
        )
        for name, column in columns.items()
    }


def count_raw_rows(batch: TableBatch) -> int:
    return len(next(iter(batch.raw_columns.values())))


def _sample_rows(batches: Iterable[TableBatch], row_count: int) -> dict[str, pa.Array]:
    """Return the columns of about `_SAMPLE_ROWS` rows, whatever the sizes of the batches."""
    generator = np.random.default_rng(_SAMPLE_SEED)
    parts: dict[str, list[pa.Array]] = {}
    for batch in batches:
        is_sampled = to_arrow(generator.random(count_raw_rows(batch)) < _SAMPLE_ROWS / row_count)
        for name, column in batch.raw_columns.items():
            parts.setdefault(name, []).append(column.filter(is_sampled))
    return {name: _concatenate_arrays(arrays) for name, arrays in parts.items()}


def _concatenate_arrays(arrays: list[pa.Array]) -> pa.Array:
    """Concatenate `arrays`, as text if they come from files that give them different types."""
    if len({array.type for array in arrays}) > 1:
        arrays = [strings.decode_strings(numbers.encode_with_tags(array)) for array in arrays]
    return pa.concat_arrays(arrays)


def _match_targets(terms: Sequence[str], names: list[str]) -> dict[str, set[str] | None]:
    """Return the casefolded target values by column, or None if all of its values are targets."""
    values_by_column: dict[str, set[str] | None] = {}
    for name in names:
        prefix = format_item(name, "").casefold()
        if normalize_column_name(name) in map(normalize_column_name, terms):
            values_by_column[name] = None
        elif items := [term for term in map(str.casefold, terms) if term.startswith(prefix)]:
            values_by_column[name] = {item.removeprefix(prefix) for item in items}
    return values_by_column


def _count_classes(
    batches: Iterable[TableBatch],
    columns: Mapping[str, _NumericColumn],
    class_encoder: _ClassEncoder,
    context: ReadContext,
) -> dict[str, Int64s]:
    """Return the counts for `choose_cuts` by column, without the classes that never occur."""

    def count_batch(task: tuple[TableBatch, Int64s]) -> list[Int64s]:
        batch, classes = task
        batch_counts = []
        for name, column in columns.items():
            values = parse_range_column(batch.raw_columns[name], column.parser).values
            shape = (len(column.candidates) + 1, _MAX_CLASSES)
            batch_counts.append(_count_combinations([column.find_cells(values), classes], shape))
        return batch_counts

    tasks = ((batch, class_encoder.encode_classes(batch.raw_columns)) for batch in batches)
    totals: list[Int64s] = []
    for batch_counts in context.map_tasks(count_batch, tasks):
        totals = list(map(np.add, totals, batch_counts)) if totals else batch_counts
    return {
        name: counts[:, counts.any(axis=0)] for name, counts in zip(columns, totals, strict=True)
    }


def _count_combinations(codes: list[Int64s], shape: tuple[int, ...]) -> Int64s:
    """Return a contingency table with an axis for each of `codes`, which ignores `_UNKNOWN`."""
    indexes = codes[0] + 1
    for axis_codes, length in zip(codes[1:], shape[1:], strict=True):
        indexes = indexes * (length + 1) + axis_codes + 1
    padded_shape = [length + 1 for length in shape]
    counts = np.bincount(indexes, minlength=int(np.prod(padded_shape))).reshape(padded_shape)
    return counts[(slice(1, None),) * len(shape)]


def _group_numbers(values: Floats) -> Int64s:
    """Return the quartile of each value, from 0."""
    quartiles = np.searchsorted(np.nanquantile(values, [0.25, 0.5, 0.75]), values)
    return np.where(np.isnan(values), _UNKNOWN, quartiles)


def _group_codes(codes: Int32s) -> Int64s:
    """Return the rank of each code by falling count, or `_UNKNOWN` for the rare ones."""
    counts = np.bincount(codes[codes != strings.MISSING])
    common_codes = np.argsort(-counts, kind="stable")[:_MAX_GROUPS_PER_COLUMN]
    groups = np.full(len(counts) + 1, _UNKNOWN)
    groups[common_codes] = np.arange(len(common_codes))
    return groups[codes]


def _choose_joint_cuts(
    column: _NumericColumn, other_groups: list[Int64s], classes: Int64s
) -> list[int]:
    """Return the cut points that pass within a value or a quartile of another column."""
    if not other_groups or classes.max() < 1:
        return []
    # There is a table for each pair of columns, so adjacent cells are merged to save time.
    step = -(-len(column.candidates) // _MAX_JOINT_CANDIDATES)
    cells = column.find_cells(column.sample_values) // step
    cell_count, class_count = int(cells.max()) + 1, int(classes.max()) + 1
    if cell_count < 2:
        return []
    tables = [
        _count_combinations(
            [groups, cells, classes], (int(groups.max()) + 1, cell_count, class_count)
        )
        for groups in other_groups
    ]
    counts = np.concatenate(tables)
    indexes = cut_points.choose_cuts_in_best_group(counts) if len(counts) else []
    return [(index + 1) * step - 1 for index in indexes]
