"""Captions that state which index, baskets and rules a chart, a report or the explorer shows."""

import re
from collections.abc import Mapping
from typing import Literal

from paras_db.model.thresholds import AXES, format_threshold
from paras_db.output.option_phrases import render_with_phrases
from paras_db.query.item_pairs import RuleSelection
from paras_db.query.options import BasketSelection
from paras_db.runtime.formatting import format_count
from paras_db.storage.info import IndexInfo

_ID_COLUMN_PATTERN = re.compile(r"\b(customer|basket_id)\b", re.IGNORECASE)
"""A predicate on these columns can contain ids, which a page or a picture to share must not."""


def describe_index(info: IndexInfo) -> str:
    """State the numbers of rules and baskets, the floors, and the scope if there is one."""
    length_limit = f" of at most {info.max_length} items" if info.max_length else ""
    text = (
        f"{format_count(info.rules, 'rule')}{length_limit} "
        f"from {format_count(info.baskets, info.basket_noun)}, "
        f"down to support {format_threshold(info.min_support, info.baskets)} "
        f"and confidence {format_threshold(info.min_confidence, info.baskets)}."
    )
    if info.is_scoped:
        text += f" Scope: {render_with_phrases(info.describe_scope())}."
    return text


def describe_filters(filters: Mapping[str, object]) -> list[str]:
    """Return one sentence that lists `filters`, or none if it is empty."""
    if not filters:
        return []
    phrases = [_format_filter(name, value) for name, value in filters.items()]
    return [f"Only rules with: {'; '.join(phrases)}."]


def describe_basket_selection(selection: BasketSelection) -> list[str]:
    """Return a sentence for each field that is set in `selection`."""
    sentences = []
    if selection.where and _ID_COLUMN_PATTERN.search(selection.where):
        sentences.append("Only the baskets of selected customers or orders.")
    elif selection.where:
        sentences.append(f"Only baskets where {selection.where}.")
    if selection.level:
        sentences.append(f"Each item counts as its {selection.level}.")
    if selection.group_by:
        sentences.append("All baskets of a customer count as one.")
    return sentences


def describe_rule_selection(selection: RuleSelection) -> list[str]:
    """Return sentences for the selected baskets, the thresholds above the floors, and filters."""
    session, query = selection.session, selection.query
    floors = session.info.min_support, session.info.min_confidence
    raised_thresholds = {
        f"min_{axis}": format_threshold(threshold, session.info.baskets)
        for axis, threshold, floor in zip(AXES, query.setting, floors, strict=True)
        if threshold > floor
    }
    group_by: Literal["customer"] | None = "customer" if session.info.group_by else None
    return [
        *describe_basket_selection(BasketSelection(session.where, session.level, group_by)),
        *describe_filters(raised_thresholds | query.to_options()),
    ]


def _format_filter(name: str, value: object) -> str:
    label = name.replace("_", " ")
    if value is True:
        return label
    values = value if isinstance(value, list) else [value]
    return f"{label} {', '.join(map(str, values))}"
