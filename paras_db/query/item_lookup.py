"""Look up items by text that a person types, with their display labels and basket counts."""

from typing import NamedTuple

from paras_db.sql.loader import load_statement
from paras_db.storage.session import Session

_MAX_SIMILAR_WORDS = 5
_SIMILAR_DISTANCE = 3


class ItemMatch(NamedTuple):
    """An item that matches a text. search_items.sql defines `distance`.

    Attributes:
        label: The display label.
        is_shared: Whether another item has the same label, so that `label` ends with the name.
    """

    name: str
    label: str
    is_shared: bool
    distance: int
    basket_count: int


class _ItemCountCache:
    """The result of `get_item_counts` for one session."""

    counts: dict[str, int] | None = None


def get_item_counts(session: Session) -> dict[str, int]:
    """Return the basket count of each item in the kept baskets, or else of each frequent item."""
    cache = session.get_cache(_ItemCountCache)
    if cache.counts is None:
        statement = load_statement("frequent_item_counts")
        if session.info.keeps_baskets:
            statement = "SELECT item, support_count FROM items"
        cache.counts = {row["item"]: row["support_count"] for row in session.fetch_rows(statement)}
    return cache.counts


def search_items(session: Session, text: str) -> list[ItemMatch]:
    """Return the items that match `text`, by ascending distance and then by descending count."""
    counts = get_item_counts(session)
    parameters = {"text": text, "max_similar": _MAX_SIMILAR_WORDS}
    matches = [
        ItemMatch(**row, basket_count=counts.get(row["name"], 0))
        for row in session.fetch_rows(load_statement("search_items"), parameters)
    ]
    return sorted(matches, key=lambda match: (match.distance, -match.basket_count, match.name))


def select_unique_match(matches: list[ItemMatch]) -> ItemMatch | None:
    """Return the closest of `matches`, unless it is only similar or another is as close."""
    if not matches or matches[0].distance == _SIMILAR_DISTANCE:
        return None
    if len(matches) > 1 and matches[1].distance == matches[0].distance:
        return None
    return matches[0]


def select_choices(matches: list[ItemMatch]) -> list[ItemMatch]:
    """Return `matches` without those that are only similar, unless there are no others."""
    return [match for match in matches if match.distance < _SIMILAR_DISTANCE] or matches
