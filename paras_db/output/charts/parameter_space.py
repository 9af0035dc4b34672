"""The map of the parameter space, which both `plot` and the explorer draw.

In its datasets, a point has `support` and `y`, and a rectangle has `lower_` and `upper_` of both.
"""

from collections.abc import Sequence
from typing import Any

from paras_db.output.charts.grid import Axis, MapQuery, build_grid, fetch_cells, find_borders
from paras_db.output.charts.labels import LINE_HEIGHT, build_region_labels, list_legend_lines
from paras_db.output.charts.spec import TEXT_COLOR, Size, Spec
from paras_db.query.builder import QueryBuilder
from paras_db.storage.session import Row

MAX_COORDINATE = 1e300
"""Replaces infinity, which JSON cannot represent. The scales clamp it to the end of the axis."""

_SETTING_COLOR = "#d9480f"
_PIN_COLOR = "#343a40"
_RULE_COLOR = "#9c1fb0"
_OVERLAY_DATASETS = ("setting", "region", "lenders", "pin", "rule", "dominating")
"""Datasets that start empty, for the caller to fill."""
_UPPER_CORNER: Spec = {"x": {"field": "upper_support"}, "y": {"field": "upper_y"}}
_RECTANGLE: Spec = {
    "x": {"field": "lower_support"},
    "y": {"field": "lower_y"},
    "x2": {"field": "upper_support"},
    "y2": {"field": "upper_y"},
}


def build_space_spec(
    builder: QueryBuilder,
    size: Size,
    map_query: MapQuery,
    non_redundant: bool,
    log_support: bool | None = None,
) -> Spec:
    """Return a chart of labeled regions if the grid is exact, and otherwise a heat map.

    With `non_redundant`, a cell's color counts only non-redundant rules.
    """
    y_measure = map_query.y_measure
    grid = build_grid(builder, map_query, log_support)
    all_rule_cells = colored_cells = fetch_cells(builder, map_query, grid, non_redundant=False)
    if non_redundant:
        colored_cells = fetch_cells(builder, map_query, grid, non_redundant=True)
    cells = [vars(cell) for column in colored_cells for cell in column if cell.rule_count]
    if grid.is_exact:
        borders = list(find_borders(all_rule_cells, lambda rule_count: rule_count))
        labels = build_region_labels(builder, grid, all_rule_cells, size)
    else:
        borders, labels = list(find_borders(colored_cells, _count_digits)), []
    max_count = max((cell["rule_count"] for cell in cells), default=0)
    border_opacity = 0.6 if grid.is_exact else 0.3
    layers = [
        _build_cell_layer(max_count, grid.is_exact, non_redundant, size[1], y_measure),
        _build_layer("borders", "rule", _RECTANGLE, color=TEXT_COLOR, opacity=border_opacity),
        *_build_area_layers(),
        *_build_label_layers(),
        *_build_legend_layers(list_legend_lines(labels), size),
    ]
    if not any(column[0].rule_count for column in all_rule_cells):
        layers.append(_build_empty_message_layer(index_has_rules=builder.info.rules > 0))
    layers += _build_point_layers()
    return {
        "description": f"The number of rules at each minimum support and {y_measure}",
        "usermeta": {"exact": grid.is_exact},
        "width": size[0],
        "height": size[1],
        "datasets": {
            "cells": cells,
            "borders": borders,
            "labels": labels,
            **{name: [] for name in _OVERLAY_DATASETS},
        },
        "encoding": {
            "x": _encode_axis("support", "support", grid.support_axis),
            "y": _encode_axis("y", y_measure, grid.y_axis),
        },
        "layer": layers,
        "config": {
            # At this size, a full subtitle line fits in an SVG even with a wider fallback font.
            "title": {"subtitleFontSize": 10},
            "view": {"fill": "#f4f5f7", "stroke": "#adb5bd"},
            "mark": {"aria": False},
            "axis": {"grid": False, "domain": False, "labelFontSize": 11, "titleFontSize": 12},
            "legend": {"labelFontSize": 11, "titleFontSize": 12, "offset": 12},
        },
    }


def clamp_coordinate(value: float) -> float:
    """Return `value` limited to a finite range, so that it is valid in JSON."""
    return max(-MAX_COORDINATE, min(value, MAX_COORDINATE))


def get_region_rectangle(
    region: Row, y_measure: str, default_bounds: Sequence[float] = (-MAX_COORDINATE, MAX_COORDINATE)
) -> dict[str, float]:
    """Convert a Q2 row to a row of the dataset `region`. `default_bounds` replace null bounds."""
    rectangle = {}
    for axis, measure in (("support", "support"), ("y", y_measure)):
        for end, default in zip(("lower", "upper"), default_bounds, strict=True):
            bound = region[f"{end}_{measure}"]
            rectangle[f"{end}_{axis}"] = default if bound is None else clamp_coordinate(bound)
    return rectangle


def _count_digits(rule_count: int) -> int:
    """Return the number of digits, or 0 for 0. The heat map has a contour where it changes."""
    return len(str(rule_count)) if rule_count else 0


def _encode_axis(field: str, measure: str, axis: Axis) -> Spec:
    """Return the position encoding of `field`. A wide log scale gets ticks at round values."""
    start, end = axis.edges[0], axis.edges[-1]
    ticks: Spec = {"tickCount": 6}
    if axis.is_log and end / start >= 10:
        mantissas = (1, 2, 5) if end / start < 1000 else (1,)
        values = (float(f"{digit}e{power}") for power in range(-15, 16) for digit in mantissas)
        ticks = {"values": [value for value in values if start <= value <= end]}
    scale: Spec = {"type": "log"} if axis.is_log else {"type": "linear", "zero": False}
    return {
        "field": field,
        "type": "quantitative",
        "title": f"Minimum {measure} (log scale)" if axis.is_log else f"Minimum {measure}",
        "scale": scale | {"domain": [start, end], "nice": False, "clamp": True},
        "axis": {"format": ".6~r", "labelOverlap": "greedy", "labelFlush": False, **ticks},
    }


def _build_layer(dataset: str | None, mark: str, encoding: Spec, **mark_properties: Any) -> Spec:
    """Return a layer with a mark for each row of `dataset`, or with one mark if it is None."""
    return {
        "data": {"name": dataset} if dataset else {"values": [{}]},
        "mark": {"type": mark, **mark_properties},
        "encoding": encoding,
    }


def _build_cell_layer(
    max_count: int, is_exact: bool, non_redundant: bool, height: int, y_measure: str
) -> Spec:
    """Return the layer that colors each cell by its rule count, with the color legend."""
    title = "Non-redundant rules" if non_redundant else "Rules"
    mantissas = (1, 2, 5) if max_count < 1000 else (1,)
    ticks = [digit * 10**power for power in range(_count_digits(max_count)) for digit in mantissas]
    # An exact grid has labels, which need a light background.
    scheme = {"name": "yellowgreenblue", "extent": [0, 0.45 if is_exact else 0.85]}
    legend = {
        "title": title,
        "titleOrient": "right",
        "values": [tick for tick in ticks if tick <= max_count],
        "format": "~s",
        "gradientLength": height * 0.75,
        "gradientThickness": 12,
    }
    color = {
        "field": "rule_count",
        "type": "quantitative",
        "scale": {"type": "log", "domain": [1, max(max_count, 2)], "scheme": scheme},
        "legend": legend if max_count else None,
    }
    tooltip = [
        {"field": "rule_count", "title": title, "format": ","},
        {"field": "support", "title": "At support"},
        {"field": "y", "title": f"At {y_measure}"},
    ]
    # A stroke in the fill color hides the antialiasing gaps between cells.
    stroke = {"expr": "scale('color', datum.rule_count)"}
    encoding = _RECTANGLE | {"color": color, "tooltip": tooltip}
    return _build_layer("cells", "rect", encoding, stroke=stroke, strokeWidth=1)


def _build_area_layers() -> list[Spec]:
    """Return the layers for the area where a rule is redundant, and for the selected region."""
    to_origin = {"x2": {"value": 0}, "y2": {"value": "height"}}
    dominated = {"stroke": _RULE_COLOR, "strokeDash": [4, 3], "fill": "#f6d9fb", "fillOpacity": 0.5}
    selected = {"fill": "#fff4e6", "fillOpacity": 0.7, "stroke": _SETTING_COLOR, "strokeWidth": 2}
    return [
        _build_layer("dominating", "rect", to_origin, **dominated),
        _build_layer("region", "rect", _RECTANGLE, **selected),
    ]


def _build_label_layers() -> list[Spec]:
    """Return the layers for each region's text, its corner's dot, and its id if no text fits."""
    tooltip = [
        {"field": "region_id", "title": "Region"},
        {"field": "tooltip_text", "title": "Owns"},
    ]
    text_layer = _build_layer(
        "labels",
        "text",
        _UPPER_CORNER | {"text": {"field": "lines"}},
        align="right",
        baseline="top",
        dx=-6,
        dy=2,
        fontSize=LINE_HEIGHT - 1,
        lineHeight=LINE_HEIGHT,
        color=TEXT_COLOR,
        fontStyle={"expr": "datum.own_rules ? 'normal' : 'italic'"},
        limit={"expr": "datum.width - 8"},
    )
    dot_layer = _build_layer(
        "labels", "circle", _UPPER_CORNER | {"tooltip": tooltip}, color=TEXT_COLOR, opacity=1
    )
    id_layer = _build_layer(
        "labels",
        "text",
        _UPPER_CORNER | {"text": {"field": "id_text"}, "tooltip": tooltip},
        color=TEXT_COLOR,
        fontSize=LINE_HEIGHT - 2,
        dx={"expr": "datum.dx"},
        dy={"expr": "datum.dy"},
    )
    return [
        text_layer,
        dot_layer | {"transform": [{"filter": "datum.own_rules > 0"}]},
        id_layer | {"transform": [{"filter": "isValid(datum.dx)"}]},
    ]


def _build_legend_layers(lines: list[str], size: Size) -> list[Spec]:
    """Return `lines` in two columns below the axis. The explorer's fixed padding clips them."""
    width, height = size
    split_index = (len(lines) + 1) // 2
    return [
        _build_layer(
            None,
            "text",
            {"x": {"value": x}, "y": {"value": height + 50}},
            text=column,
            align="left",
            baseline="top",
            color=TEXT_COLOR,
            limit=width / 2 - 8,
            fontSize=LINE_HEIGHT - 1,
            lineHeight=LINE_HEIGHT + 2,
        )
        for x, column in [(0, lines[:split_index]), (width / 2, lines[split_index:])]
        if column
    ]


def _build_empty_message_layer(index_has_rules: bool) -> Spec:
    center = {"x": {"value": {"expr": "width / 2"}}, "y": {"value": {"expr": "height / 2"}}}
    if index_has_rules:
        lines = ["No rule passes these filters."]
    else:
        lines = ["This index has no rules.", "Ingest again with lower floors."]
    return _build_layer(None, "text", center, text=lines, fontSize=14)


def _build_point_layers() -> list[Spec]:
    """Return the layers for the setting's guide lines, and for the markers of the overlays."""

    def build_marker_layer(dataset: str, color: str, size: int, shape: str | Spec) -> Spec:
        outline = {"stroke": "white", "strokeWidth": 1.2, "opacity": 1}
        return _build_layer(dataset, "point", {}, fill=color, size=size, shape=shape, **outline)

    guide_style = {"color": _SETTING_COLOR, "strokeDash": [3, 3]}
    location_shape = {"expr": "datum.kind == 'simple' ? 'triangle-down' : 'triangle-left'"}
    lender_style = {"fill": "white", "stroke": _SETTING_COLOR, "size": 28, "opacity": 1}
    return [
        # The rules at a setting are above it and to its right.
        _build_layer("setting", "rule", {"x2": {"value": "width"}}, **guide_style),
        _build_layer("setting", "rule", {"y2": {"value": 0}}, **guide_style),
        _build_layer("lenders", "point", {}, **lender_style),
        build_marker_layer("pin", _PIN_COLOR, 220, "diamond"),
        build_marker_layer("rule", _RULE_COLOR, 150, "square"),
        build_marker_layer("dominating", _RULE_COLOR, 190, location_shape),
        build_marker_layer("setting", _SETTING_COLOR, 130, "circle"),
    ]
