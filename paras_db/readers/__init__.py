"""Read files, queries and Python objects as baskets or itemset counts.

`sources` opens an input, `inference` determines its layout, and `layouts` converts it to batches
of baskets, all with the cell conversions in `values`.
"""

from paras_db.readers.dispatch import read_dataset
from paras_db.readers.layouts.bins import find_renamed_items
from paras_db.readers.options import ReadOptions
from paras_db.readers.values.lists import convert_arrow_lists, convert_python_baskets

__all__ = [
    "ReadOptions",
    "convert_arrow_lists",
    "convert_python_baskets",
    "find_renamed_items",
    "read_dataset",
]
