"""Detect the cell separator of delimited text."""

import re
from collections import Counter
from collections.abc import Iterator

from paras_db.errors import DataError
from paras_db.messages import Message, Option
from paras_db.readers.context import ReadContext
from paras_db.readers.options import NAME_OF_SEPARATOR
from paras_db.readers.sources.blocks import Block
from paras_db.readers.sources.records import sample_records

# A comma is the most likely to be part of a name, so it comes last and loses a tie.
_CANDIDATES = "\t;|,"
_LINES_OF_LISTS = re.compile(
    rb"""(?:[^\[{\n,;\t]*\n)?(?:"?(?:[\[{]|\(')[^\[\]{}\n]*[\]})]"?\n+)+"""
)
"""An optional header of one cell, then one list or set literal on each line."""
# A space replaces a candidate that scores below the first of these, if it scores above the second.
_WEAK_CANDIDATE_SCORE = 0.1
_MIN_SPACE_SCORE = 0.5
_MIN_EQUAL_WIDTH_SHARE = 0.9


def detect_separator(block: Block, source_name: str, context: ReadContext) -> str:
    """Return the most likely separator of `block`, and add a note if it may be unexpected."""
    options = context.options
    sample = bytes(block.get_sample_text())
    is_numeric = re.fullmatch(rb"[\d\s]*", sample)
    if is_numeric or re.match(rb'(?:.*\n)?"[^"]*" "', sample):
        return " "
    if _LINES_OF_LISTS.fullmatch(sample):
        return "\t"  # The commas and spaces belong to the lists.
    candidates = [candidate for candidate in _CANDIDATES if candidate.encode() in sample]
    if not candidates:
        # If each line is known to have one cell, the spaces in it are part of a name.
        if context.conventions.separator:
            return context.conventions.separator
        is_csv_table = options.explicit_layout == "table" and ".csv" in source_name.lower()
        if is_csv_table or (options.is_set("item") and not options.is_set("id")):
            return ","
    if options.item_separator in candidates and len(candidates) > 1:
        candidates.remove(options.item_separator)
    separator = _choose_best_separator(block, candidates)
    has_numeric_items = separator == " " and not re.search(rb"[^\d\s] +[^\d\s]", sample)
    if separator != "," and not has_numeric_items:
        note = Message(
            "Split lines at each {separator_name}; {option.separator} overrides that.",
            separator_name=NAME_OF_SEPARATOR[separator],
        )
        context.notes.add_message(note)
    return separator


def has_separator_evidence(block: Block) -> bool:
    """Return whether `block` has a candidate separator, a quote, or a line of several words."""
    return re.search(rb'[\t;|,"]|\S +\S', block.text) is not None


def reject_other_separators(
    blocks: Iterator[Block], sampled_block: Block, source_name: str
) -> Iterator[Block]:
    """Yield `blocks`, for which a space was detected, and raise at any other unquoted separator.

    Tabs are allowed if `sampled_block` has them, as they then count as spaces.
    """
    candidates = _CANDIDATES.replace("\t", "") if b"\t" in sampled_block.text else _CANDIDATES
    for block in blocks:
        for candidate in candidates:
            offset = block.text.find(candidate.encode())
            if offset >= 0 and candidate.encode() in re.sub(rb'"[^"]*"', b"", block.text):
                raise DataError(
                    "Line {line_number:,} of {source_name} has a {separator_name}, though other "
                    "lines seem to be split by spaces.",
                    hint="Give {suggestion} or {option.separator:space}.",
                    code="conflicting_separator",
                    line_number=block.get_line_number(offset),
                    source_name=source_name,
                    separator_name=NAME_OF_SEPARATOR[candidate],
                    suggestion=Option("separator", NAME_OF_SEPARATOR[candidate]),
                )
        yield block


def _choose_best_separator(block: Block, candidates: list[str]) -> str:
    """Return the candidate with the highest score, or a space if none splits many records."""
    if not candidates:
        return " "
    scores = {candidate: _score_separator(block, candidate) for candidate in candidates}
    best_candidate = max(candidates, key=scores.__getitem__)
    if (
        scores[best_candidate] < _WEAK_CANDIDATE_SCORE
        and not block.text.startswith(b'"')
        and _score_separator(block, " ") > _MIN_SPACE_SCORE
    ):
        return " "
    return best_candidate


def _score_separator(block: Block, separator: str) -> float:
    """Return the share of records that `separator` splits, plus a bonus for equal widths."""
    records = sample_records(block, separator)
    width_counts = Counter(record.width for record in records if len(record.cells) > 1)
    if not width_counts:
        return 0
    split_share = width_counts.total() / len(records)
    equal_width_share = max(width_counts.values()) / len(records)
    if equal_width_share > _MIN_EQUAL_WIDTH_SHARE:
        return split_share + equal_width_share
    return split_share
