"""Vega-Lite charts of an index. They require the `explore` extra."""

from paras_db.output.optional_dependencies import require_explore_extra

with require_explore_extra():
    from paras_db.output.charts.picture import Picture
    from paras_db.output.charts.plotting import plot

__all__ = ["Picture", "plot"]
