"""The labels of the regions in an exact grid."""

import unicodedata
from collections.abc import Sequence

from paras_db.output.charts.grid import CellColumns, Grid, find_corner_cells
from paras_db.output.charts.spec import Point, Size
from paras_db.output.table_columns import get_display_sides
from paras_db.output.terminal import escape_control_characters
from paras_db.query.builder import QueryBuilder
from paras_db.query.labels import qualify_labels
from paras_db.query.summaries import fetch_stored_regions
from paras_db.runtime.formatting import format_item_list
from paras_db.storage.session import Row

LINE_HEIGHT = 12
_CHARACTER_WIDTH = 6.5
_ID_WIDTH = 22
_ID_OFFSETS = [(14, -7), (-14, 8), (14, 8), (-14, -7), (0, -11), (0, 12)]
"""Positions for a region's id relative to its corner, in order of preference."""
_MAX_LABEL_LINES = 4
_MAX_TOOLTIP_RULES = 20
_LEFT_TO_RIGHT_MARK = "\u200e"


def build_region_labels(
    builder: QueryBuilder, grid: Grid, columns: CellColumns, size: Size
) -> list[Row]:
    """Return a label for the upper corner of each region.

    A label has the region's rules in `lines` if they fit. If not, it has an offset (`dx`, `dy`)
    for `id_text`, and the rules are listed from `legend_lines` below the chart.
    """
    rectangles, rule_texts = [], []
    for region in fetch_stored_regions(builder.session):
        rectangles.append(_get_region_rectangle(builder, grid, region))
        rule_texts.append(_fetch_rule_texts(builder, region))
    occupied_points = [_get_corner_pixels(rectangle, grid, size) for rectangle in rectangles]
    stored_corners = {(each["upper_support"], each["upper_y"]) for each in rectangles}
    for cell in find_corner_cells(columns):
        if (cell.upper_support, cell.upper_y) not in stored_corners:
            rectangles.append(vars(cell) | {"region_id": None, "own_rules": 0})
            rule_texts.append([])

    labels = []
    for rectangle, texts in zip(rectangles, rule_texts, strict=True):
        label = _build_label(rectangle, texts, grid, size)
        if label["own_rules"] and not label["lines"]:
            corner = _get_corner_pixels(rectangle, grid, size)
            dx, dy = _choose_id_offset(corner, occupied_points)
            occupied_points.append((corner[0] + dx, corner[1] + dy))
            label |= {"dx": dx, "dy": dy}
        labels.append(label)
    return labels


def list_legend_lines(labels: Sequence[Row]) -> list[str]:
    """Return a line for each rule of the `labels` that do not fit in their regions."""
    return [
        f"{label['id_text']}  {line}"
        for label in labels
        if label["own_rules"] and not label["lines"]
        for line in label["legend_lines"]
    ]


def _get_region_rectangle(builder: QueryBuilder, grid: Grid, region: Row) -> Row:
    """Return the id, rule count and bounds of `region`. On a floor, it extends to the axis."""
    is_on_support_floor = region["upper_support"] == builder.info.min_support
    is_on_confidence_floor = region["upper_confidence"] == builder.info.min_confidence
    support_start, y_start = grid.support_axis.edges[0], grid.y_axis.edges[0]
    return {
        "region_id": region["region_id"],
        "own_rules": region["own_rules"],
        "lower_support": support_start if is_on_support_floor else region["lower_support"],
        "upper_support": region["upper_support"],
        "lower_y": y_start if is_on_confidence_floor else region["lower_confidence"],
        "upper_y": region["upper_confidence"],
    }


def _fetch_rule_texts(builder: QueryBuilder, region: Row) -> list[str]:
    corner = region["upper_support"], region["upper_confidence"]
    rules = builder.region_rules(*corner, limit=_MAX_TOOLTIP_RULES).fetch_rows()
    return [_format_rule(rule) for rule in qualify_labels(builder.session, rules)]


def _build_label(rectangle: Row, rule_texts: Sequence[str], grid: Grid, size: Size) -> Row:
    """Return `rectangle` with its texts. `lines` is empty if they exceed the rectangle."""
    support_bounds = rectangle["lower_support"], rectangle["upper_support"]
    width = size[0] * grid.support_axis.compute_fraction(*support_bounds)
    height = size[1] * grid.y_axis.compute_fraction(rectangle["lower_y"], rectangle["upper_y"])
    rule_count, id_text = rectangle["own_rules"], f"#{rectangle['region_id']}"
    rule_lines = _truncate_lines(rule_texts, rule_count, _MAX_LABEL_LINES)
    lines = [f"{id_text}  {rule_lines[0]}", *rule_lines[1:]] if rule_count else ["owns no rules"]
    fits = len(lines) * LINE_HEIGHT <= height and max(map(len, lines)) * _CHARACTER_WIDTH <= width
    return rectangle | {
        "lines": lines if fits else [],
        "id_text": id_text,
        "width": width,
        "legend_lines": rule_lines,
        "tooltip_text": "; ".join(_truncate_lines(rule_texts, rule_count, _MAX_TOOLTIP_RULES)),
    }


def _get_corner_pixels(rectangle: Row, grid: Grid, size: Size) -> Point:
    x = size[0] * grid.support_axis.compute_fraction(0, rectangle["upper_support"])
    y = size[1] * (1 - grid.y_axis.compute_fraction(0, rectangle["upper_y"]))
    return x, y


def _choose_id_offset(corner: Point, occupied_points: Sequence[Point]) -> Point:
    """Return the offset from `corner` that overlaps least with other points and the edges."""
    obstacles = [point for point in occupied_points if point != corner]

    def compute_clearance(offset: Point) -> float:
        """Return the distance to the nearest obstacle in units of the id's size, at most 1."""
        x, y = corner[0] + offset[0], corner[1] + offset[1]
        distances = (
            max(abs(x - other_x) / _ID_WIDTH, abs(y - other_y) / LINE_HEIGHT)
            for other_x, other_y in obstacles
        )
        return min(x / _ID_WIDTH * 2, y / LINE_HEIGHT * 2, 1, *distances)

    return max(_ID_OFFSETS, key=compute_clearance)


def _truncate_lines(lines: Sequence[str], total_count: int, max_lines: int) -> list[str]:
    """Return at most `max_lines` lines, of which the last counts any that are omitted."""
    if total_count <= max_lines:
        return list(lines)
    return [*lines[: max_lines - 1], f"and {total_count - max_lines + 1:,} more"]


def _format_rule(rule: Row) -> str:
    side_texts = [
        format_item_list(_add_direction_marks(escape_control_characters(name)) for name in side)
        for side in get_display_sides(rule)
    ]
    return " → ".join(side_texts)


def _add_direction_marks(name: str) -> str:
    """Enclose a right-to-left `name` in marks that stop a rule's sides from being reordered."""
    bidi_classes = map(unicodedata.bidirectional, name)
    is_right_to_left = any(bidi_class in ("R", "AL", "AN") for bidi_class in bidi_classes)
    return f"{_LEFT_TO_RIGHT_MARK}{name}{_LEFT_TO_RIGHT_MARK}" if is_right_to_left else name
