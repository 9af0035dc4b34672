"""The error for input that can be read in several ways, with the options that select each."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple, TypedDict

from paras_db.errors import DataError, UsageError
from paras_db.messages import Option, OptionFormatter, format_as_keyword
from paras_db.readers.context import ReadContext
from paras_db.readers.options import OPTIONS_THAT_KEEP_BASKETS, ReadOptions

_MAX_SAMPLE_ROWS = 4
_MAX_SAMPLE_COLUMNS = 30
_MAX_SAMPLE_CELL_LENGTH = 24
_MAX_SAMPLE_LINE_LENGTH = 150


class OptionChanges(TypedDict, total=False):
    """New values for fields of `ReadOptions`. None or an empty list unsets an option."""

    layout: str | None
    id: list[str]
    item: str | None
    quantity: str | None
    fill_down: list[str]
    keep: list[str] | None
    drop: list[str] | None
    exclude: list[str]
    separator: str
    item_separator: str
    decimal: str
    skip: int | None
    header: bool
    date_format: str | None
    date: list[str]
    price: str | None
    amount: str | None
    label: str
    customer: str
    on_conflict: str
    sql: str


class LayoutCandidate(NamedTuple):
    """One interpretation of ambiguous input.

    Attributes:
        description: A clause that follows "If", such as "each row is a basket".
        option_changes: The changes to the caller's options that select this interpretation.
    """

    description: str
    option_changes: OptionChanges


class AmbiguousInputError(DataError):
    """The input can be read in several ways. `details` shows its rows and each way's keywords.

    Attributes:
        options: The options with which the input was read.
        sample_rows: The first rows of the input.
        candidates: The interpretations, the most likely first.
        previews: For each candidate, what it gives on the first rows, or "" if that is unknown.
    """

    def __init__(
        self,
        cause: str,
        *,
        code: str,
        options: ReadOptions,
        sample_rows: Sequence[Sequence[str]],
        candidates: Sequence[LayoutCandidate],
    ) -> None:
        self.options = options
        self.sample_rows = sample_rows
        self.candidates = candidates
        self.previews: Sequence[str] = [""] * len(candidates)
        super().__init__(
            "{problem}; say how to read it, as below.",
            code=code,
            details=self.format_details(_format_keywords),
            problem=cause,
            **getattr(cause, "fields", {}),
        )

    def set_previews(self, previewed: Sequence[tuple[LayoutCandidate, str]]) -> None:
        """Replace the candidates with those of `previewed`, each paired with its preview."""
        self.candidates = [candidate for candidate, _ in previewed]
        self.previews = [preview for _, preview in previewed]
        self.details = self.format_details(_format_keywords)

    def format_details(
        self,
        format_changes: Callable[[OptionChanges], str],
        format_option: OptionFormatter = format_as_keyword,
        is_numbered: bool = False,
    ) -> list[str]:
        """Return lines for the sample rows, then each candidate as `format_changes` renders it."""
        lines = [f"  {_format_sample_row(row)}" for row in self.sample_rows]
        for index, (description, option_changes) in enumerate(self.candidates):
            number = f"{index + 1}. " if is_numbered else ""
            lines += [f"{number}If {description}:", f"  {format_changes(option_changes)}"]
            if self.previews[index]:
                lines.append(f"    {self.previews[index]}")
            if index == 0 and (note := self._describe_kept_orders(option_changes, format_option)):
                lines.append(f"    {note}")
        return lines

    def _describe_kept_orders(
        self, option_changes: OptionChanges, format_option: OptionFormatter
    ) -> str:
        """Return a sentence on those of `option_changes` that make an index keep the orders."""
        names = [name for name in OPTIONS_THAT_KEEP_BASKETS if option_changes.get(name)]
        if not names or self.options.get_values(*OPTIONS_THAT_KEEP_BASKETS):
            return ""
        *others, last = (format_option(Option(name)) for name in names)
        subject = f"{', '.join(others)} and {last} keep" if others else f"{last} keeps"
        return f"{subject} the orders in the index, to slice, compare and append later."


def make_ambiguity_error(
    cause: str,
    sample_rows: Sequence[Sequence[str]],
    candidates: Iterable[LayoutCandidate],
    context: ReadContext,
    *,
    code: str = "ambiguous_input",
) -> AmbiguousInputError:
    """Return the error for `cause`, a sentence without its period, preferably a `Message`.

    Candidates that conflict with `context.options` are omitted, as are changes without effect.
    """
    options = context.options
    valid_candidates = []
    for description, option_changes in candidates:
        try:
            changed_options = replace(options, **option_changes)
        except UsageError:
            continue
        effective_changes = option_changes.copy()
        for name in option_changes:
            arguments = changed_options.format_option_arguments(name)
            if arguments == options.format_option_arguments(name):
                del effective_changes[name]  # type: ignore[misc]
        valid_candidates.append(LayoutCandidate(description, effective_changes))
    return AmbiguousInputError(
        cause,
        code=code,
        options=options,
        sample_rows=sample_rows[:_MAX_SAMPLE_ROWS],
        candidates=valid_candidates,
    )


def _format_sample_row(row: Sequence[str]) -> str:
    cells = (cell[:_MAX_SAMPLE_CELL_LENGTH] for cell in row[:_MAX_SAMPLE_COLUMNS])
    return " | ".join(cells)[:_MAX_SAMPLE_LINE_LENGTH]


def _format_keywords(option_changes: OptionChanges) -> str:
    return ", ".join(f"{name}={value!r}" for name, value in option_changes.items())
