"""Display labels: an item's label, followed by its name if another item has the same label."""

from collections.abc import Iterable, Iterator, Sequence

from paras_db.storage.session import Row, Session

_NAME_COLUMN_BY_LABEL_COLUMN = {
    "antecedent_labels": "antecedent",
    "consequent_labels": "consequent",
    "labels": "items",
    "label": "item",
    "for_label": "for_item",
    "label_a": "item_a",
    "label_b": "item_b",
}


class _QualifiedLabelCache:
    """The result of `_get_qualified_labels` for one session."""

    labels: dict[str, str] | None = None


def get_display_labels(session: Session, names: Sequence[str]) -> list[str]:
    """Return the display label of each item in `names`."""
    rows = session.fetch_rows(
        "FROM _paras_store.list_display_labels() WHERE name IN $names::VARCHAR[]",
        {"names": list(names)},
    )
    display_labels = {row["name"]: row["display_label"] for row in rows}
    return [display_labels.get(name, name) for name in names]


def qualify_labels(session: Session, rows: Iterable[Row]) -> Iterator[Row]:
    """Return `rows` with display labels in their label columns.

    Counts are per item, so a count printed beside a shared label alone would be wrong.
    """
    qualified_labels = _get_qualified_labels(session)
    if not qualified_labels:
        return iter(rows)
    return (_qualify_row(row, qualified_labels) for row in rows)


def _get_qualified_labels(session: Session) -> dict[str, str]:
    """Return the display labels of the items that share a label, by item name."""
    if not session.info.has_labels:
        return {}
    cache = session.get_cache(_QualifiedLabelCache)
    if cache.labels is None:
        rows = session.fetch_rows("FROM _paras_store.list_display_labels() WHERE is_shared")
        cache.labels = {row["name"]: row["display_label"] for row in rows}
    return cache.labels


def _qualify_row(row: Row, qualified_labels: dict[str, str]) -> Row:
    """Return a copy of `row` with the labels of the items in `qualified_labels` replaced."""
    result = dict(row)
    for label_column, name_column in _NAME_COLUMN_BY_LABEL_COLUMN.items():
        names, labels = row.get(name_column), row.get(label_column)
        if isinstance(names, list) and isinstance(labels, list):
            result[label_column] = list(map(qualified_labels.get, names, labels))
        elif isinstance(names, str) and isinstance(labels, str):
            result[label_column] = qualified_labels.get(names, labels)
    return result
