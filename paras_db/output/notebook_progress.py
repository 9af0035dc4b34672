"""A progress bar in the output of a notebook cell. It is plain HTML, so it needs no widgets."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from html import escape

from paras_db.runtime.progress import ProgressCallback, ignore_progress

_MIN_UPDATE_INTERVAL_SECONDS = 0.2


@contextmanager
def resolve_progress(progress: ProgressCallback | None) -> Iterator[ProgressCallback]:
    """Yield `progress`. The default shows a bar during the block in a notebook, or else nothing."""
    if progress is not None or not _is_notebook():
        yield progress or ignore_progress
        return
    bar = _NotebookProgressBar()
    try:
        yield bar.show_stage
    finally:
        bar.clear_display()


def _is_notebook() -> bool:
    ipython = sys.modules.get("IPython")
    return ipython is not None and hasattr(ipython.get_ipython(), "kernel")


class _NotebookProgressBar:
    """One display of the current cell, which any thread may update."""

    def __init__(self) -> None:
        from IPython.display import display

        self._display_handle = display({"text/plain": ""}, raw=True, display_id=True)
        self._stage: str | None = None
        self._update_time = 0.0

    def show_stage(self, stage: str, fraction: float | None) -> None:
        """Show `stage` and its completed `fraction`. With None, the bar is indeterminate."""
        now = time.monotonic()
        if stage == self._stage and now - self._update_time < _MIN_UPDATE_INTERVAL_SECONDS:
            return
        self._stage, self._update_time = stage, now
        value = "" if fraction is None else f' value="{fraction:.3f}"'
        html = f"<progress{value}></progress> {escape(stage)}"
        self._display_handle.update({"text/plain": stage, "text/html": html}, raw=True)

    def clear_display(self) -> None:
        """Empty the display."""
        self._display_handle.update({"text/plain": ""}, raw=True)
