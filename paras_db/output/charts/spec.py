"""The types and the style that all charts share."""

from typing import Any, TypeAlias

Spec: TypeAlias = dict[str, Any]
"""A Vega-Lite specification, or a part of one."""
Size: TypeAlias = tuple[int, int]
"""A width and a height in pixels."""
Point: TypeAlias = tuple[float, float]
"""An x and a y coordinate in pixels."""

TEXT_COLOR = "#1c2733"
FONT = "Arial, Helvetica, Liberation Sans, sans-serif"
"""These fonts have equal metrics, so text has the same width in every viewer."""
