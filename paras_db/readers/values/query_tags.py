"""Tags of typed numbers across the `sql` option, whose query must see cells without tags."""

from collections import defaultdict

import pyarrow as pa
import pyarrow.compute as pc

from paras_db.readers.values import strings, typed_numbers
from paras_db.readers.values.decimal_marks import AMBIGUOUS_NUMBER
from paras_db.runtime.arrays import to_arrow


class QueryTagTracker:
    """Removes tags from a query's input, and restores them in its result by value."""

    def __init__(self) -> None:
        self._input_types: dict[str, pa.DataType] = {}
        self._ambiguous_numbers = defaultdict[str, set[str]](set)
        """For each text column that has typed numbers, those that could be misread as text."""

    def remove_tags(self, table: pa.Table) -> pa.Table:
        """Return a batch of the input without tags, and record the numbers that had one."""
        names = table.column_names
        columns = [self._remove_from_column(name, table[name].combine_chunks()) for name in names]
        return pa.Table.from_arrays(columns, names)

    def restore_tags(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        """Return a batch of the result with tags on the numbers that had one in the input."""
        if not self._ambiguous_numbers:
            return batch
        names = batch.schema.names
        columns = list(map(self._restore_in_column, names, batch.columns))
        return pa.RecordBatch.from_arrays(columns, names)

    def _remove_from_column(self, name: str, column: pa.Array) -> pa.Array:
        """Untag a column that is VARCHAR in the query, and record its ambiguous numbers."""
        # The first batch sets the SQL type, and a later batch of an object column may differ.
        if self._input_types.setdefault(name, column.type) != pa.string():
            return column
        if pa.types.is_floating(column.type) or pa.types.is_decimal(column.type):
            column = typed_numbers.add_tags(
                strings.to_normalized_strings(column, missing_as_null=True)
            )
        if column.type != pa.string():
            return column
        is_tagged = typed_numbers.find_tagged(column)
        if not is_tagged.true_count:
            return column
        untagged = typed_numbers.remove_tags(column)
        number_texts = untagged.filter(is_tagged).unique()
        number_texts = number_texts.filter(
            to_arrow(strings.match_pattern(number_texts, AMBIGUOUS_NUMBER))
        )
        # A number that the column also has as a string cannot be restored, so it keeps its tag.
        is_shared = pc.is_in(number_texts, column)
        self._ambiguous_numbers[name].update(number_texts.filter(pc.invert(is_shared)).to_pylist())
        return pc.if_else(pc.is_in(untagged, number_texts.filter(is_shared)), column, untagged)

    def _restore_in_column(self, name: str, column: pa.Array) -> pa.Array:
        """Tag each number of a result column, except ambiguous ones that were input strings."""
        # A column that is not named after an input column may derive from any of them.
        source_names = [name] if name in self._input_types else self._input_types
        number_sets = [
            self._ambiguous_numbers[source_name]
            for source_name in source_names
            if source_name in self._ambiguous_numbers
        ]
        if column.type != pa.string() or not number_sets:
            return column
        texts = strings.fill_nulls(column)
        is_text = strings.match_pattern(texts, AMBIGUOUS_NUMBER)
        is_text[is_text] = [
            not any(text in number_texts for number_texts in number_sets)
            for text in texts.filter(to_arrow(is_text)).to_pylist()
        ]
        return typed_numbers.add_tags(column, to_arrow(~is_text))
