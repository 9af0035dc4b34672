"""Read SPMF's format: numeric baskets with comments, item names, separators and utilities."""

import re
from collections.abc import Iterator
from dataclasses import replace

from paras_db.model.dataset import BasketBatch
from paras_db.readers.context import ReadContext
from paras_db.readers.sources.blocks import Block
from paras_db.readers.sources.text import DelimitedText
from paras_db.readers.values import strings

_COMMENT = rb"(?m)^[#%@].*"
_UTILITIES = rb"(?m):-?[\d.]+:[-\d. :]+$|(?<=\d)\|\d+$"
_SEQUENCE_SEPARATORS = rb"(?<!\S)(?:-[12]|<\d+>)(?!\S)"
_NOTE_BY_ANNOTATION = {
    _COMMENT: "Lines that start with #, % or @ are not baskets.",
    _UTILITIES: "Left out SPMF's utilities or times.",
    _SEQUENCE_SEPARATORS: "Left out SPMF's separators, so each sequence is one basket.",
}
_ANNOTATION_BYTES = b"#%@:|-"
"""Text that has annotations contains one of these bytes."""


def is_spmf(first_block: Block) -> bool:
    """Return whether only space-separated integers remain without SPMF's annotations."""
    sample = first_block.get_sample_text()
    text = re.sub(_UTILITIES, b"", re.sub(_COMMENT, b"", sample))
    has_numeric_baskets = re.search(rb"\d \S", text) and not re.search(rb"(?m)^-", text)
    has_metadata = re.search(rb"(?m)^@(ITEM=|CONVERTED_FROM)", sample)
    if b"-" in text:
        text = re.sub(_SEQUENCE_SEPARATORS, b"", text)
    return bool(re.fullmatch(rb"[\d\s]*", text) and (has_numeric_baskets or has_metadata))


class SpmfText(DelimitedText):
    """Delimited text without SPMF's annotations, in which `@ITEM=` lines name the items."""

    def __init__(
        self, name: str, first_block: Block, later_blocks: Iterator[Block], context: ReadContext
    ) -> None:
        self._name_by_item_id: dict[str, str] = {}
        self._notes = context.notes
        first_block = self._strip_annotations(first_block)
        super().__init__(name, first_block, map(self._strip_annotations, later_blocks), context)

    def parse_baskets(self, block: Block, keep_empty: bool) -> BasketBatch:
        baskets = super().parse_baskets(block, keep_empty)
        if not self._name_by_item_id:
            return baskets
        item_ids = baskets.names.to_pylist()
        names = [self._name_by_item_id.get(item_id, item_id) for item_id in item_ids]
        codes, distinct_names = strings.encode_strings(strings.to_strings(names), trim=False)
        return replace(baskets, items=codes[baskets.items], names=distinct_names)

    def _strip_annotations(self, block: Block) -> Block:
        """Record the item names in `block`, and return it with only baskets on its lines."""
        text = block.text
        if not any(byte in text for byte in _ANNOTATION_BYTES):
            return block
        self._name_by_item_id.update(re.findall(r"(?m)^@ITEM=(\d+)=(.*\S)", text.decode()))
        for pattern, note in _NOTE_BY_ANNOTATION.items():
            stripped_text, match_count = re.subn(pattern, b"", text)
            if match_count:
                text = bytearray(stripped_text)
                self._notes.add_message(note)
        return Block(text, block.first_line)
