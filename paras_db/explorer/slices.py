"""Parse the slice that a request selects."""

from collections.abc import Mapping
from datetime import date

from paras_db.errors import LimitError, UsageError
from paras_db.messages import Message
from paras_db.query.options import BasketSelection
from paras_db.query.predicates import build_slice_predicate
from paras_db.storage.info import IndexInfo
from paras_db.storage.session import Session

SEGMENT_PREFIX = "in."


def parse_selection(arguments: Mapping[str, str], info: IndexInfo) -> BasketSelection:
    """Parse the parameters `in.SEGMENT`, `from`, `to`, `level` and `group_by`."""
    first_date, last_date = (_parse_date(arguments, name, info) for name in ("from", "to"))
    if first_date and last_date and first_date > last_date:
        raise UsageError(
            "The first day, {first_date}, is after the last day, {last_date}.",
            hint="Swap them.",
            code="reversed_dates",
            first_date=first_date,
            last_date=last_date,
        )
    where = build_slice_predicate(_parse_segment_values(arguments, info), first_date, last_date)
    keywords = {name: arguments.get(name) for name in ("level", "group_by")}
    return BasketSelection(where).merge_keywords(keywords)


def make_slice_limit_error(session: Session, selection: BasketSelection) -> LimitError:
    """Return the error for a slice of `session` that has too many rules at every support."""
    from paras_db.indexing.temporary_index import select_baskets

    basket_count = select_baskets(session, selection.where, None).rows.count
    cause = Message("This slice has only 1 basket, which is too few to tell what goes together.")
    if basket_count > 1:
        cause = Message(
            "The {basket_count:,} baskets of this slice have too many items in common to list "
            "their combinations.",
            basket_count=basket_count,
        )
    return LimitError(cause, hint="Choose a slice with more baskets.", code="slice_too_dense")


def _parse_segment_values(arguments: Mapping[str, str], info: IndexInfo) -> dict[str, str]:
    """Return the value of each `in.SEGMENT` parameter, by segment."""
    value_by_segment = {
        name.removeprefix(SEGMENT_PREFIX): value
        for name, value in arguments.items()
        if name.startswith(SEGMENT_PREFIX)
    }
    for segment in value_by_segment:
        if segment not in info.segments:
            raise UsageError(
                "This index has no segment {segment!r}.",
                hint="Remove it from the address.",
                code="unknown_segment",
                segment=segment,
            )
    return value_by_segment


def _parse_date(arguments: Mapping[str, str], name: str, info: IndexInfo) -> date | None:
    if name not in arguments:
        return None
    if not info.has_dates:
        raise UsageError(
            "This index has no dates.",
            hint="Remove the parameter {name} from the address.",
            code="no_dates",
            name=name,
        )
    try:
        return date.fromisoformat(arguments[name])
    except ValueError:
        raise UsageError(
            "The parameter {name} must be a date such as 2024-01-31, not {value!r}.",
            code="invalid_date",
            name=name,
            value=arguments[name],
        ) from None
