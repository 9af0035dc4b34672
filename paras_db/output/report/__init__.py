"""The self-contained HTML report. It requires the `explore` extra."""

from paras_db.output.optional_dependencies import require_explore_extra

with require_explore_extra():
    from paras_db.output.report.page import write_report

__all__ = ["write_report"]
