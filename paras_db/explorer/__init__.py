"""The explorer, a local web application. It requires the `explore` extra."""

from paras_db.output.optional_dependencies import require_explore_extra

with require_explore_extra():
    from paras_db.explorer.server import serve_explorer

__all__ = ["serve_explorer"]
