"""The matrix of the lift of each pair of the most strongly associated items."""

from itertools import permutations

from paras_db.output.charts.links import (
    DEFAULT_SIZE,
    build_no_links_spec,
    list_items,
    select_top_pairs,
)
from paras_db.output.charts.spec import FONT, TEXT_COLOR, Spec
from paras_db.output.terminal import escape_control_characters
from paras_db.query.item_pairs import (
    Links,
    Pair,
    RuleSelection,
    fetch_item_details,
    fetch_pair_measures,
)
from paras_db.runtime.formatting import format_percent
from paras_db.storage.session import Row, Session

_MAX_ITEMS = 20
_CELL_WIDTH = 28
_CELL_HEIGHT = 22
_MAX_LABEL_WIDTH = 280


def build_matrix_spec(selection: RuleSelection, links: Links) -> Spec:
    """Return a chart of all frequent pairs of the items with the strongest `links`.

    A row of the dataset `pairs` has the item names in `antecedent` and `consequent`.
    """
    if not links:
        return build_no_links_spec(DEFAULT_SIZE[0])
    names = _sort_items_by_cluster(select_top_pairs(links, _MAX_ITEMS))
    items = fetch_item_details(selection.session, names)
    labels = [escape_control_characters(items[name]["label"]) for name in names]
    cells = _fetch_cells(selection.session, names, labels)
    # The color scale is symmetric about a lift of 1.
    max_ratio = max((max(cell["lift"], 1 / cell["lift"]) for cell in cells), default=2)
    color = {
        "field": "lift",
        "type": "quantitative",
        "scale": {
            "type": "log",
            "domain": [1 / max_ratio, 1, max_ratio],
            "range": ["#b3470c", "#ffffff", "#0b4c8f"],
            "interpolate": "lab",
        },
        "legend": None,
    }
    text_mark = {
        "type": "text",
        "fontSize": 10,
        "text": {
            "expr": "datum.lift < 0.05 ? '<0.1' "
            ": format(datum.lift, datum.lift < 9.95 ? '.1f' : '.0f')"
        },
        "color": {
            "expr": f"abs(log(datum.lift)) > 0.6 * log({max_ratio}) ? 'white' : '{TEXT_COLOR}'"
        },
    }
    column_encoding = _encode_item_axis("column", len(names))
    column_encoding["axis"]["labelAngle"] = -50
    return {
        "description": "The lift of each pair of items",
        "width": {"step": _CELL_WIDTH},
        "height": {"step": _CELL_HEIGHT},
        "padding": 24,  # Labels are wider in a fallback font.
        "params": [{"name": "labels", "value": labels}],
        "datasets": {"pairs": cells},
        "data": {"name": "pairs"},
        "encoding": {
            "x": column_encoding,
            "y": _encode_item_axis("row", len(names)),
            "tooltip": [
                {"field": "rule"},
                {"field": "count"},
                {"field": "confidence"},
                {"field": "lift", "format": ".3~r"},
            ],
        },
        "layer": [
            {"mark": {"type": "rect", "stroke": "white"}, "encoding": {"color": color}},
            {"mark": text_mark},
        ],
        "config": {
            "font": FONT,
            "view": {"fill": "#e9ecef", "stroke": None},
            "mark": {"aria": False},
        },
    }


def _fetch_cells(session: Session, names: list[str], labels: list[str]) -> list[Row]:
    """Return a cell for each ordered pair of `names` that reaches the support floor."""
    measures_by_pair = fetch_pair_measures(session, names)
    cells = []
    for row, column in permutations(range(len(names)), 2):
        measures = measures_by_pair.get((names[row], names[column]))
        if measures is None:
            continue
        cells.append(
            {
                "antecedent": names[row],
                "consequent": names[column],
                "row": row,
                "column": column,
                "rule": f"{labels[row]} => {labels[column]}",
                "count": measures["support_count"],
                "confidence": format_percent(measures["confidence"]),
                "lift": measures["lift"],
            }
        )
    return cells


def _encode_item_axis(field: str, item_count: int) -> Spec:
    """Return the encoding of an item's index, which is labeled from the parameter `labels`."""
    return {
        "field": field,
        "type": "ordinal",
        "title": None,
        "scale": {"domain": list(range(item_count))},
        "axis": {
            "labelExpr": "labels[datum.value]",
            "labelPadding": 5,
            "labelLimit": _MAX_LABEL_WIDTH,
            "labelFontSize": 11,
            "domain": False,
            "ticks": False,
        },
    }


def _sort_items_by_cluster(pairs: list[Pair]) -> list[str]:
    """Order the items by single-linkage clustering, so that associated items are adjacent."""
    cluster_by_item = {name: [name] for name in list_items(pairs)}
    for first, second in pairs:
        clusters = cluster_by_item[first], cluster_by_item[second]
        if clusters[0] is not clusters[1]:
            larger, smaller = sorted(clusters, key=len, reverse=True)
            merged = larger + smaller
            cluster_by_item |= dict.fromkeys(merged, merged)
    return list(dict.fromkeys(name for cluster in cluster_by_item.values() for name in cluster))
