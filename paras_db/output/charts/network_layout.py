"""The sizes and positions of the network's nodes. Graphviz computes the positions."""

import textwrap
import threading
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass

from paras_db.output.charts.links import list_items
from paras_db.output.charts.spec import Point
from paras_db.output.optional_dependencies import require_explore_extra
from paras_db.output.terminal import escape_control_characters
from paras_db.query.item_pairs import Pair

FONT_SIZE = 11
LINE_HEIGHT = 13
_NODE_PADDING = 5
_LINE_LENGTH = 18
_MAX_LABEL_LENGTH = 80
_POINTS_PER_INCH = 72
_GRAPHVIZ_LOCK = threading.Lock()
"""Graphviz has global state, so it is not thread-safe."""


@dataclass(frozen=True)
class NetworkLayout:
    """The center of each item's node, within a bounding box whose origin is (0, 0)."""

    centers: Mapping[str, Point]
    width: float
    height: float


def wrap_label(label: str) -> list[str]:
    """Truncate and wrap `label`. A word is split only if it is longer than two lines."""
    normalized = " ".join(escape_control_characters(label).split())
    with_long_words_split = " ".join(textwrap.wrap(normalized, 2 * _LINE_LENGTH))
    truncated = textwrap.shorten(with_long_words_split, _MAX_LABEL_LENGTH, placeholder="…")
    return textwrap.wrap(truncated, _LINE_LENGTH, break_long_words=False)


def estimate_node_size(lines: list[str]) -> tuple[float, float]:
    """Return the width and height of a node with `lines`. The viewer's font is not known."""
    width_in_ems = max((sum(map(_estimate_character_width, line)) for line in lines), default=0)
    padding = 2 * _NODE_PADDING
    return width_in_ems * FONT_SIZE + padding, len(lines) * LINE_HEIGHT + padding


def compute_layout(
    pairs: list[Pair], node_sizes: Mapping[str, tuple[float, float]], aspect_ratio: float
) -> NetworkLayout:
    """Position the items of `pairs` without overlap, in a box of about `aspect_ratio`."""
    with require_explore_extra():
        import pygraphviz

    # Graphviz parses markup in node names, so nodes are identified by integers.
    node_ids = {name: node_id for node_id, name in enumerate(list_items(pairs))}
    with (
        _GRAPHVIZ_LOCK,
        pygraphviz.AGraph(overlap="vpsc", sep="+8", pack=9, packmode="node", start=1) as graph,
    ):
        # Graphviz targets a square, so x is divided by `aspect_ratio` and multiplied afterwards.
        for name, node_id in node_ids.items():
            width, height = (length / _POINTS_PER_INCH for length in node_sizes[name])
            size = {"width": width / aspect_ratio, "height": height}
            graph.add_node(node_id, label="", shape="box", fixedsize=True, **size)
        graph.add_edges_from(
            [(node_ids[first], node_ids[second]) for first, second in pairs], len=1
        )
        graph.layout("neato")
        left, top, right, bottom = map(float, graph.graph_attr["bb"].split(","))
        centers = {}
        for name, node_id in node_ids.items():
            x, y = map(float, graph.get_node(node_id).attr["pos"].split(","))
            centers[name] = (x - left) * aspect_ratio, y - top
    return NetworkLayout(centers, (right - left) * aspect_ratio, bottom - top)


def _estimate_character_width(character: str) -> float:
    """Return the approximate width of `character` in ems."""
    if unicodedata.east_asian_width(character) in ("W", "F") or character in "MWmw&%@…":
        return 1
    if character in " .,'Iijlt":
        return 0.32
    return 0.72 if character.isupper() else 0.58
