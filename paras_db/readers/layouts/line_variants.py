"""Variants: the distinct combinations of an item with a label and categories on order lines.

While fragments are grouped, a variant is identified by a key: its values and then the item's name,
joined by a separator. Without such values, the key is the item's name.
"""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from paras_db.readers.values import strings
from paras_db.runtime.arrays import to_arrow, to_numpy

_SEPARATOR = "\0"


def encode_variant_keys(
    items: strings.EncodedColumn, value_columns: Sequence[pa.Array]
) -> strings.EncodedColumn:
    """Return each line's variant key. A line without an item has the code `MISSING`."""
    codes, keys = items
    for column in reversed(value_columns):
        value_codes, values = strings.encode_strings(column)
        has_item = codes != strings.MISSING
        pairs = (codes.astype(np.int64) << 32 | value_codes + 1)[has_item]
        encoded = to_arrow(pairs).dictionary_encode()
        distinct_pairs = to_numpy(encoded.dictionary)
        values = pc.replace_substring(values, _SEPARATOR, "")
        parts = [
            strings.decode_strings(((distinct_pairs & 0xFFFFFFFF).astype(np.int32) - 1, values)),
            keys.take(to_arrow(distinct_pairs >> 32)),
        ]
        keys = strings.join_strings(parts, _SEPARATOR)
        codes = codes.copy()
        codes[has_item] = to_numpy(encoded.indices)
    return codes, keys


def split_variant_keys(keys: pa.Array, fields: Sequence[str]) -> tuple[pa.Array, pa.Table]:
    """Return the item names in the distinct `keys`, and their `OrderBatch.variant_table`.

    `fields` name the values in each key. A missing value is the empty string.
    """
    if not fields:
        return keys, pa.Table.from_arrays(
            [to_arrow(np.arange(len(keys), dtype=np.int32))], ["item"]
        )
    parts = pc.split_pattern(keys, _SEPARATOR, max_splits=len(fields)).flatten()
    part_count = len(fields) + 1
    *values, names = (
        parts.take(to_arrow(np.arange(index, len(parts), part_count)))
        for index in range(part_count)
    )
    items = names.dictionary_encode()
    return items.dictionary, pa.Table.from_arrays([items.indices, *values], ["item", *fields])
