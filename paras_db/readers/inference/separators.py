"""Separators within cells, and the separator of a file that follows other files of baskets."""

from collections import Counter

from paras_db.messages import Message
from paras_db.readers.ambiguity import AmbiguousInputError, LayoutCandidate, make_ambiguity_error
from paras_db.readers.context import ReadContext
from paras_db.readers.inference.first_lines import has_list_column
from paras_db.readers.options import NAME_OF_SEPARATOR
from paras_db.readers.sources.files import InputPart
from paras_db.readers.sources.text import DelimitedText

_MIN_SPLIT_LINE_SHARE = 0.1
"""A character that occurs in a smaller share of the lines may be part of an item's name."""


def find_item_separator(cells: list[str]) -> str | None:
    """Return the character that splits over a third of the distinct `cells`, if any.

    A space counts only if words occur at several positions, as items do and parts of names do not.
    """
    for separator in ",;| ":
        item_lists = {tuple(map(str.strip, cell.split(separator))) for cell in cells}
        if 3 * sum(len(items) > 1 for items in item_lists) <= len(item_lists):
            continue
        if separator != " ":
            return separator
        position_item_pairs = {pair for items in item_lists for pair in enumerate(items)}
        position_counts = Counter(item for _, item in position_item_pairs)
        if 3 * sum(count > 1 for count in position_counts.values()) > len(position_counts):
            return separator
    return None


def apply_known_separator(part: InputPart, context: ReadContext) -> InputPart:
    """Return `part`, set to the separator of the earlier files of baskets where that applies.

    Item names often contain commas, so a guess of a comma yields to the known separator. Raise if
    the sample is plausible both with the separator in `context.conventions` and with the guess.
    """
    options, stored_separator = context.options, context.conventions.separator
    known_separator = stored_separator or context.inferred.get("separator")
    if not known_separator or not isinstance(part, DelimitedText) or not part.is_separator_guessed:
        return part
    if options.explicit_layout not in (None, "baskets") or options.is_set("item"):
        return part
    if part.separator == known_separator or has_list_column(part):
        return part
    rows = [record.cells for record in part.head]
    containing_count = sum(any(known_separator in cell for cell in row) for row in rows)
    if part.separator != "," and not containing_count:
        return part
    if part.separator == "," and containing_count >= _MIN_SPLIT_LINE_SHARE * len(rows):
        part.set_separator(known_separator)
    elif stored_separator:
        raise _make_separator_error(part, stored_separator, context)
    return part


def _make_separator_error(
    lines: DelimitedText, stored_separator: str, context: ReadContext
) -> AmbiguousInputError:
    stored_name = NAME_OF_SEPARATOR.get(stored_separator, repr(stored_separator))
    guessed_name = NAME_OF_SEPARATOR[lines.separator]
    cause = Message(
        "The earlier input was split at each {stored_separator}, but {source_name} may be split "
        "at each {guessed_separator}",
        stored_separator=stored_name,
        source_name=lines.name,
        guessed_separator=guessed_name,
    )
    candidates = [
        LayoutCandidate(f"a {guessed_name} separates items", {"separator": lines.separator}),
        LayoutCandidate(f"a {guessed_name} is part of an item", {"separator": stored_separator}),
    ]
    rows = [record.cells for record in lines.head]
    return make_ambiguity_error(cause, rows, candidates, context, code="ambiguous_later_separator")
