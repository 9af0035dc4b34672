"""Try each candidate of an ambiguous input on its first rows, and describe the result."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import TypeAlias, TypeVar

import numpy as np
import pyarrow as pa

from paras_db.errors import ParasError
from paras_db.model.dataset import BasketBatch, BasketDataset, ItemsetDataset
from paras_db.readers.ambiguity import AmbiguousInputError, LayoutCandidate
from paras_db.readers.context import MessageLog, ReadContext
from paras_db.readers.frames import Frame, make_arrow_frame
from paras_db.readers.sources.databases import query_duckdb
from paras_db.readers.sources.delimited import to_frame
from paras_db.readers.sources.dispatch import Source
from paras_db.readers.sources.files import InputPart
from paras_db.readers.values import strings
from paras_db.runtime.arrays import to_arrow
from paras_db.runtime.formatting import format_count

Element = TypeVar("Element")
SourceReader: TypeAlias = Callable[[Source, ReadContext], BasketDataset | ItemsetDataset]

_NOTATION_CODES = frozenset({"ambiguous_date", "ambiguous_decimal_mark"})
"""Errors of which each candidate completes a reading."""
_FOLLOW_UP_CODES = _NOTATION_CODES | {
    "id_on_first_line",
    "key_merges_orders",
    "order_total_as_amount",
}
"""Those, and the errors of which the first candidate corrects it."""
_MAX_LISTED_ITEMS = 3
_MAX_NAME_LENGTH = 36


class CandidatePreviewer:
    """Adds previews to the ambiguity errors of one input, from the part that was opened last."""

    def __init__(self, context: ReadContext, read_source: SourceReader) -> None:
        self._context = context
        self._read_source = read_source
        self._part: InputPart | None = None

    def track_parts(self, parts: Iterable[InputPart]) -> Iterator[InputPart]:
        for self._part in parts:
            yield self._part

    def iter_with_previews(self, elements: Iterable[Element]) -> Iterator[Element]:
        """Yield `elements` inside `add_previews`."""
        with self.add_previews():
            yield from elements

    @contextmanager
    def add_previews(self) -> Iterator[None]:
        """Complete and preview the candidates of an `AmbiguousInputError` that passes through."""
        try:
            yield
        except AmbiguousInputError as error:
            if self._part is not None:
                self._update_candidates(error)
            raise

    def _update_candidates(self, error: AmbiguousInputError) -> None:
        """Replace each candidate by its completions. An inferred reading that fails is dropped."""
        is_inferred = error.code == "ambiguous_layout"
        previewed: list[tuple[LayoutCandidate, str]] = []
        other_notations: list[tuple[LayoutCandidate, str]] = []
        for candidate in error.candidates:
            # An unlikely reading that contradicts the data is not worth correcting.
            codes = _NOTATION_CODES if is_inferred and previewed else _FOLLOW_UP_CODES
            completions = list(self._complete_candidate(candidate, codes))
            if completions:
                other_notations += [] if previewed else completions[1:]
                previewed.append(completions[0])
            elif not is_inferred:
                previewed.append((candidate, ""))
        if previewed:
            previewed[2:2] = other_notations
            error.set_previews(previewed)

    def _complete_candidate(
        self, candidate: LayoutCandidate, codes: frozenset[str]
    ) -> Iterator[tuple[LayoutCandidate, str]]:
        """Yield `candidate` and its preview, with the options that errors of `codes` ask for."""
        changes = candidate.option_changes
        try:
            yield candidate, self._preview_options(candidate)
        except AmbiguousInputError as error:
            if error.code not in codes:
                return
            count = None if error.code in _NOTATION_CODES else 1
            for description, further_changes in error.candidates[:count]:
                completed = LayoutCandidate(
                    f"{candidate.description}, and {description}", changes | further_changes
                )
                yield from self._complete_candidate(completed, codes - {error.code})
        except ParasError:
            return

    def _preview_options(self, candidate: LayoutCandidate) -> str:
        options = replace(self._context.options, **candidate.option_changes)
        context = replace(
            self._context, options=options, threads=1, live=False, notes=MessageLog(), inferred={}
        )
        assert self._part is not None
        part = _copy_prefix(self._part, context)
        if "sql" in candidate.option_changes:  # Any other query has run before the part was opened.
            part = query_duckdb(context, inputs=[to_frame(part, context)])
        source = Source([part.name], [part])
        dataset = self._read_source(source, context)
        return _describe_baskets(dataset) if isinstance(dataset, BasketDataset) else ""


def _copy_prefix(part: InputPart, context: ReadContext) -> InputPart:
    """Return an unread part with the first rows of `part`."""
    if not isinstance(part, Frame):
        return part.copy_prefix(context)
    rows = part.get_large_sample_rows()
    columns = [
        strings.to_strings([row[index] for row in rows]) for index in range(len(part.header))
    ]
    batch = pa.RecordBatch.from_arrays(columns, part.header)
    return make_arrow_frame(part.name, batch.schema, [batch])


def _describe_baskets(dataset: BasketDataset) -> str:
    """Return the numbers of baskets and distinct items, their amount, and one typical basket."""
    batches = list(dataset.batches)
    item_names = {name for batch in batches for name in batch.names.to_pylist()}
    summary = (
        f"{format_count(sum(map(len, batches)), 'basket')}, {format_count(len(item_names), 'item')}"
    )
    if batches[0].amounts is not None:
        total = sum(float(batch.amounts.sum()) for batch in batches if batch.amounts is not None)
        summary += f", worth {total:,.2f}"
    example = _describe_first_basket(batches[0], _get_labels(dataset))
    return f"The sample has {summary}, such as {example}"


def _get_labels(dataset: BasketDataset) -> dict[str, str]:
    """Return a label for each item that has one, once all batches are read."""
    rows = [] if dataset.item_attributes is None else dataset.item_attributes.to_pylist()
    return {row["item"]: row["value"] for row in rows if not row["field"]}


def _describe_first_basket(batch: BasketBatch, labels: dict[str, str]) -> str:
    """Describe the first basket of at least the median size, and of two items if any has them."""
    sizes = np.diff(batch.offsets)
    index = int(np.argmax(sizes >= max(np.median(sizes), min(2, sizes.max()))))
    items = batch.names.take(to_arrow(batch.items[batch.offsets[index] : batch.offsets[index + 1]]))
    names = list(dict.fromkeys(items.to_pylist()))
    formatted_names = [
        repr(_truncate_text(labels.get(name, name))) for name in names[:_MAX_LISTED_ITEMS]
    ]
    if len(names) > _MAX_LISTED_ITEMS:
        formatted_names.append(f"and {len(names) - _MAX_LISTED_ITEMS:,} more")
    text = "{" + ", ".join(formatted_names) + "}"
    if batch.attributes is None or "date" not in batch.attributes.column_names:
        return text
    date = batch.attributes["date"][index].as_py()
    return f"{text} on {date:%Y-%m-%d}" if date else text


def _truncate_text(text: str) -> str:
    """Return `text` on one line, truncated to `_MAX_NAME_LENGTH`."""
    text = " ".join(text.split())
    return text if len(text) <= _MAX_NAME_LENGTH else text[: _MAX_NAME_LENGTH - 3] + "..."
