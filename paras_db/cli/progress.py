"""Progress bars for mining, with a notice when Numba compiles. Importing this loads Numba."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from numba.core import event
from rich.console import Console

from paras_db.output.progress import show_progress_bars
from paras_db.runtime.progress import ProgressCallback


class _CompilationListener(event.Listener):  # type: ignore[misc]
    """Prints a notice at the first compilation."""

    def __init__(self, console: Console) -> None:
        self._console = console
        self._has_printed = False

    def on_start(self, _event: object) -> None:
        if not self._has_printed:
            self._has_printed = True
            self._console.print("Compiling for this machine. It takes some seconds.")

    def on_end(self, _event: object) -> None:
        """Do nothing. The base class requires this method."""


@contextmanager
def report_compilation(console: Console) -> Iterator[None]:
    """Print one notice to `console` if the block compiles a kernel."""
    with event.install_listener("numba:compile", _CompilationListener(console)):
        yield


@contextmanager
def show_stage_progress() -> Iterator[ProgressCallback]:
    """Yield a callback that draws progress bars, and report compilation during the block."""
    with (
        show_progress_bars() as progress,
        report_compilation(Console(file=sys.stderr, highlight=False)),
    ):
        yield progress
