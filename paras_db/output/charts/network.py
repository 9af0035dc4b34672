"""The network of associated items."""

from paras_db.output.charts.links import (
    DEFAULT_SIZE,
    build_no_links_spec,
    list_items,
    select_top_pairs,
)
from paras_db.output.charts.network_layout import (
    FONT_SIZE,
    LINE_HEIGHT,
    compute_layout,
    estimate_node_size,
    wrap_label,
)
from paras_db.output.charts.spec import FONT, TEXT_COLOR, Size, Spec
from paras_db.output.table_columns import format_rule
from paras_db.output.terminal import escape_control_characters
from paras_db.query.item_pairs import Links, RuleSelection, fetch_item_details
from paras_db.runtime.formatting import format_percent
from paras_db.storage.session import Row

_MAX_ITEMS = 40
_MIN_SCALE = 0.9
"""Below this, labels are too small to read, so the network gets fewer items."""
_MAX_SCALE = 1.2


def build_network_spec(selection: RuleSelection, links: Links, size: Size = DEFAULT_SIZE) -> Spec:
    """Return a chart of the strongest `links`, with as many items as are legible at `size`.

    A row of the dataset `nodes` has the name in `item`. A row of `links` has a `rule_id`, and
    the names in `antecedent` and `consequent`.
    """
    width, height = size
    if not links:
        return build_no_links_spec(width)
    items = fetch_item_details(selection.session, list_items(links))
    label_lines = {name: wrap_label(item["label"]) for name, item in items.items()}
    node_sizes = {name: estimate_node_size(lines) for name, lines in label_lines.items()}
    for max_items in range(_MAX_ITEMS, 0, -2):
        pairs = select_top_pairs(links, max_items)
        layout = compute_layout(pairs, node_sizes, width / height)
        scale = min(width / layout.width, height / layout.height, _MAX_SCALE)
        if scale >= _MIN_SCALE:
            break

    left_margin = (width - layout.width * scale) / 2
    nodes = {}
    for name, (x, y) in layout.centers.items():
        node_width, node_height = node_sizes[name]
        x_values = {"x": x, "x1": x - node_width / 2, "x2": x + node_width / 2}
        y_values = {"y": y, "y1": y - node_height / 2, "y2": y + node_height / 2}
        nodes[name] = {
            **items[name],
            "label": escape_control_characters(items[name]["label"]),
            "lines": label_lines[name],
            **{field: round(left_margin + value * scale, 1) for field, value in x_values.items()},
            **{field: round(value * scale, 1) for field, value in y_values.items()},
        }
    # The strongest edge comes last, so that it is drawn on top.
    edges = [
        _build_edge(nodes[source], nodes[target], links[source, target])
        for source, target in reversed(pairs)
    ]
    return {
        "description": "A network of the items that go together",
        "width": width,
        "height": round(layout.height * scale),
        "datasets": {"nodes": list(nodes.values()), "links": edges},
        "layer": [_build_edge_layer(edges), *_build_node_layers(scale)],
        "config": {
            "font": FONT,
            "view": {"stroke": None},
            "legend": {
                "orient": "bottom",
                "labelFontSize": 11,
                "titleFontSize": 11,
                "titleLimit": 0,
            },
        },
    }


def _build_edge(source: Row, target: Row, rule: Row) -> Row:
    """Return the row of the dataset `links` for `rule`, between two nodes."""
    return {
        "x": source["x"],
        "y": source["y"],
        "x2": target["x"],
        "y2": target["y"],
        "rule_id": rule["rule_id"],
        "antecedent": rule["antecedent"],
        "consequent": rule["consequent"],
        "rule": escape_control_characters(format_rule(rule)),
        "count": rule["support_count"],
        "confidence": format_percent(rule["confidence"]),
        "lift": round(rule["lift"], 2),
        "expected": round(rule["expected_count"], 1),
        "adjusted_lift": round(rule["adjusted_lift"], 2),
        "excess": round(rule["excess"]),
    }


def _encode_pixels(field: str) -> Spec:
    """Return the encoding of a position that `field` gives in pixels, without a scale."""
    return {"field": field, "type": "quantitative", "scale": None}


def _build_edge_layer(edges: list[Row]) -> Spec:
    max_lift = max(edge["adjusted_lift"] for edge in edges)
    return {
        "data": {"name": "links"},
        "mark": {"type": "rule", "strokeCap": "round", "aria": False},
        "encoding": {
            "x": _encode_pixels("x"),
            "y": _encode_pixels("y"),
            "x2": {"field": "x2"},
            "y2": {"field": "y2"},
            "strokeWidth": {
                "field": "excess",
                "type": "quantitative",
                "title": "Count above expected",
                "scale": {"range": [0.5, 6], "zero": True},
                "legend": {"tickCount": 3, "symbolStrokeColor": "#4c6a85"},
            },
            "color": {
                "field": "adjusted_lift",
                "type": "quantitative",
                "title": "Times the expected count",
                "scale": {
                    "type": "log",
                    "domain": [1, max(max_lift, 2)],
                    "range": ["#c3d3e0", "#0b3c6f"],
                },
                "legend": {"gradientThickness": 10, "format": ".3~r"},
            },
            "tooltip": [
                {"field": name} for name in ("rule", "count", "expected", "confidence", "lift")
            ],
        },
    }


def _build_node_layers(scale: float) -> list[Spec]:
    """Return the layers for the nodes' rectangles and for their labels."""
    tooltip = [
        {"field": "label", "title": "item"},
        {"field": "support_count", "title": "count", "format": ","},
    ]
    rectangle_layer = {
        "data": {"name": "nodes"},
        "mark": {
            "type": "rect",
            "aria": False,
            "fill": "#fff8ec",
            "stroke": "#c99a52",
            "cornerRadius": 5,
        },
        "encoding": {
            "x": _encode_pixels("x1"),
            "y": _encode_pixels("y1"),
            "x2": {"field": "x2"},
            "y2": {"field": "y2"},
            "tooltip": tooltip,
        },
    }
    text_layer = {
        "data": {"name": "nodes"},
        "mark": {
            "type": "text",
            "description": {"expr": "join(datum.lines, ' ')"},
            "color": TEXT_COLOR,
            "fontSize": FONT_SIZE * scale,
            "lineHeight": LINE_HEIGHT * scale,
            "dy": {"expr": f"(1 - length(datum.lines)) * {LINE_HEIGHT * scale / 2}"},
        },
        "encoding": {
            "x": _encode_pixels("x"),
            "y": _encode_pixels("y"),
            "text": {"field": "lines"},
            "tooltip": tooltip,
        },
    }
    return [rectangle_layer, text_layer]
