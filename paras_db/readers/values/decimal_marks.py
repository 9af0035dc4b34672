"""Detection of the decimal mark, over the batches of one input and over successive inputs.

A stored mark is "point" or "comma" if values or `decimal` showed it, `ASSUMED_POINT` if only values
such as 1.234 were read, `MIXED` if inputs disagreed, and None if no value had a mark.
"""

from threading import Lock

import pyarrow as pa
import pyarrow.compute as pc

from paras_db.errors import DataError
from paras_db.messages import Message
from paras_db.readers.ambiguity import LayoutCandidate, make_ambiguity_error
from paras_db.readers.context import ReadContext, format_names, format_value
from paras_db.readers.values import strings, typed_numbers
from paras_db.runtime.arrays import to_arrow

ASSUMED_POINT = "assumed point"
MIXED = "mixed"
AMBIGUOUS_NUMBER = r"\PN*[1-9]\d{0,2}[.,]\d{3}\PN*"
"""A number such as 1.234 or 1,234, whose mark may be for decimals or for thousands."""
_EVIDENCE_PATTERNS = {
    "comma": r"[^,]*,\pN[^.,]*|[^,]*(\.\d{3}){2}\D*",
    "point": r"[^.]*\.\pN[^.,]*|[^.]*,\d{2,3},\d{3}\D*",
}
"""For each decimal mark, numbers that have it last, or have the other mark twice."""


class DecimalMarkDetector:
    """Chooses a mark for each batch: `explicit_mark`, else by evidence, else `stored_mark`."""

    def __init__(self, explicit_mark: str | None = None, stored_mark: str | None = None) -> None:
        self._explicit_mark = explicit_mark
        self._stored_mark = stored_mark
        self.detected_marks: set[str] = set()
        self._ambiguous_examples: dict[str, str] = {}
        """For each mark that was assumed for a batch without evidence, a value that needed it."""
        self._has_ambiguous_money = False
        self._are_whole_thousands = True
        """Whether all ambiguous amounts have a currency and end in 000, as `Rp 20.000` does."""
        self._currencies: set[str] = set()
        self._lock = Lock()

    def record_currencies(self, currencies: list[str]) -> None:
        """Add the currencies of a batch of prices or amounts. Raise if the input has several."""
        with self._lock:
            self._currencies.update(currencies)
            if len(set(map(str.casefold, self._currencies))) > 1:
                raise DataError(
                    "The prices or amounts are in several currencies: {currencies}.",
                    hint="Convert them to one, or select one with {option.sql}.",
                    code="mixed_currencies",
                    currencies=format_names(sorted(self._currencies)),
                )

    def choose_mark(self, texts: pa.Array, is_money: bool = False) -> str:
        """Return "point" or "comma" for a batch. Typed numbers in `texts` are no evidence."""
        if self._explicit_mark:
            return self._explicit_mark
        has_mark = pc.or_(pc.match_substring(texts, "."), pc.match_substring(texts, ","))
        texts = texts.filter(pc.and_not(has_mark, typed_numbers.find_tagged(texts)))
        is_ambiguous = strings.match_pattern(texts, AMBIGUOUS_NUMBER)
        comma_count = (
            strings.match_pattern(texts, _EVIDENCE_PATTERNS["comma"]) & ~is_ambiguous
        ).sum()
        point_count = (
            strings.match_pattern(texts, _EVIDENCE_PATTERNS["point"]) & ~is_ambiguous
        ).sum()
        with self._lock:
            if comma_count or point_count:
                mark = "comma" if comma_count > point_count else "point"
                self.detected_marks.add(mark)
                return mark
            known_marks = self.detected_marks or [self._stored_mark]
            mark = "comma" if "comma" in known_marks else "point"
            if is_money and is_ambiguous.any():
                mark = self._choose_money_mark(texts.filter(to_arrow(is_ambiguous)), mark)
            # An example with a comma is preferred, as it is an error even without evidence.
            if is_ambiguous.any() and "," not in self._ambiguous_examples.get(mark, ""):
                examples = texts.filter(to_arrow(is_ambiguous)).to_pylist()
                self._ambiguous_examples[mark] = max(examples, key=lambda text: "," in text)
            return mark

    def _choose_money_mark(self, ambiguous_texts: pa.Array, default_mark: str) -> str:
        """Return "comma" for amounts such as `Rp 20.000` if nothing else shows the mark."""
        self._has_ambiguous_money = True
        has_evidence = self.detected_marks or self._stored_mark
        are_thousands = strings.match_pattern(ambiguous_texts, r".*\.000\PN*").all()
        if has_evidence or not (self._currencies and are_thousands):
            self._are_whole_thousands = False
        return "comma" if self._are_whole_thousands else default_mark

    def check_assumptions(self, context: ReadContext) -> None:
        """Raise if an ambiguous value was read with a mark that the evidence does not support.

        With no evidence at all, 1,234 is an error. So is 1.234 as a price or amount; otherwise it
        has a decimal point.
        """
        has_stored_evidence = self._stored_mark in _EVIDENCE_PATTERNS
        for mark, example in self._ambiguous_examples.items():
            if self.detected_marks:
                is_supported = self.detected_marks == {mark}
            elif self._has_ambiguous_money and self._stored_mark is None:
                is_supported = self._are_whole_thousands
            else:
                is_plain_decimal = "," not in example and self._stored_mark != MIXED
                is_supported = has_stored_evidence or is_plain_decimal
            if is_supported:
                continue
            # Few currencies have three decimals, so 20.000 is more likely to be thousands.
            is_comma_likely = "comma" in self.detected_marks or (
                self._has_ambiguous_money and not self.detected_marks and "." in example
            )
            marks = ("comma", "point") if is_comma_likely else ("point", "comma")
            candidates = [
                LayoutCandidate(f"decimals follow a {name}", {"decimal": name}) for name in marks
            ]
            cause = Message(
                "The mark in numbers such as {example} may be for decimals or thousands",
                example=format_value(example),
            )
            raise make_ambiguity_error(
                cause, [], candidates, context, code="ambiguous_decimal_mark"
            )

    def get_mark_to_store(self) -> str | None:
        """Return the `stored_mark` for the next input."""
        marks = {self._explicit_mark} if self._explicit_mark else set(self.detected_marks)
        if not marks and self._has_ambiguous_money and self._are_whole_thousands:
            return "comma"
        if not marks:
            return self._stored_mark or (ASSUMED_POINT if self._ambiguous_examples else None)
        if self._stored_mark:
            marks.add("point" if self._stored_mark == ASSUMED_POINT else self._stored_mark)
        return marks.pop() if len(marks) == 1 else MIXED
