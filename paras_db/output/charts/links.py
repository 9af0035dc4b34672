"""Select the links and the items that the network and the matrix show."""

from collections import Counter
from collections.abc import Iterable

from paras_db.output.charts.spec import Size, Spec
from paras_db.query.item_pairs import Pair

DEFAULT_SIZE: Size = (860, 600)


def select_top_pairs(pairs: Iterable[Pair], max_items: int) -> list[Pair]:
    """Return a sparse subset of `pairs`, strongest first, with at most `max_items` items.

    A pair is selected if one of its items has no link yet. Among the first `max_items` pairs, an
    item may have two.
    """
    selected_pairs = []
    degrees = Counter[str]()
    for rank, pair in enumerate(pairs):
        target_degree = 2 if rank < max_items else 1
        needs_link = min(degrees[name] for name in pair) < target_degree
        if needs_link and len(degrees.keys() | pair) <= max_items:
            selected_pairs.append(pair)
            degrees.update(pair)
    return selected_pairs


def list_items(pairs: Iterable[Pair]) -> list[str]:
    """Return the distinct items of `pairs`, in order of first occurrence."""
    return list(dict.fromkeys(name for pair in pairs for name in pair))


def build_no_links_spec(width: int) -> Spec:
    """Return a chart that only states that no items are associated."""
    lines = [
        "No items go together clearly more than chance in these rules.",
        "More baskets, lower thresholds or fewer filters may show some.",
    ]
    return {
        "width": width,
        "height": 80,
        "data": {"values": [{}]},
        "mark": {"type": "text", "text": lines, "fontSize": 14},
        "config": {"view": {"stroke": None}},
    }
