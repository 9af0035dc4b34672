"""Renderers of a stream's snapshots: plain tables, JSON lines, or a live table with keys."""

import json
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console, Group
from rich.live import Live
from rich.text import Text

from paras_db.cli.output import Output
from paras_db.cli.streaming.keyboard import KEY_LEGEND, open_keyboard
from paras_db.output.stream_snapshot import Snapshot
from paras_db.output.tables import format_table

_STDOUT = Output("table", None)


class Renderer:
    """Prints each snapshot as a plain table. Subclasses implement the other formats."""

    interval_seconds = 1.0
    """The minimum time between snapshots, unless `--every` is set."""
    is_live = False
    """Whether each snapshot replaces the previous one on the terminal."""

    @contextmanager
    def open_display(self) -> Iterator[None]:
        """Prepare the terminal for `render_snapshot` and `read_keys`, and restore it afterwards."""
        yield

    def read_keys(self) -> str:
        """Return the keys pressed since the last call."""
        return ""

    def render_snapshot(self, snapshot: Snapshot) -> None:
        """Show a snapshot of the running stream."""
        self.render_final_snapshot(snapshot)
        _STDOUT.write_lines([""])

    def render_final_snapshot(self, snapshot: Snapshot) -> None:
        """Print the rules and then the status, which so remains visible after a long table."""
        _STDOUT.write_lines([*_format_rule_table(snapshot), *snapshot.format_status()])


class JsonRenderer(Renderer):
    """Prints each snapshot as one line of JSON."""

    def render_snapshot(self, snapshot: Snapshot) -> None:
        _STDOUT.write_lines([json.dumps(vars(snapshot))])

    def render_final_snapshot(self, snapshot: Snapshot) -> None:
        self.render_snapshot(snapshot)


class LiveRenderer(Renderer):
    """Redraws the terminal's alternate screen, and prints the final table on the normal one."""

    interval_seconds = 0.2
    is_live = True

    def __init__(self, console: Console) -> None:
        self._live = Live(
            console=console,
            screen=True,
            auto_refresh=False,
            redirect_stdout=False,
            redirect_stderr=False,
        )
        self._read_keyboard: Callable[[], str] = super().read_keys

    @contextmanager
    def open_display(self) -> Iterator[None]:
        with open_keyboard(sys.stdout.fileno()) as self._read_keyboard, self._live:
            yield

    def read_keys(self) -> str:
        return self._read_keyboard()

    def render_snapshot(self, snapshot: Snapshot) -> None:
        console = self._live.console
        lines = [*snapshot.format_status(), "", *_format_rule_table(snapshot)]
        text = Text("\n".join(lines))
        text.stylize("bold", 0, len(lines[0]))
        text.highlight_regex(r"(?m) possible$", "dim")
        body = list(text.wrap(console, console.width))
        legend = Text(KEY_LEGEND, "reverse").wrap(console, console.width)
        body_height = max(console.height - len(legend) - 1, 1)
        padding = [Text() for _ in range(body_height - len(body))]
        overflow_notice = Text(style="dim", no_wrap=True)
        if len(body) > body_height:
            overflow_notice.append("More rules are below the edge of the window.")
        screen = Group(*body[:body_height], *padding, overflow_notice, *legend)
        self._live.update(screen, refresh=True)


def create_renderer(format_name: str, reads_stdin: bool) -> Renderer:
    """Return the renderer for `--format`. A table is live if its terminal can supply keys."""
    if format_name == "json":
        return JsonRenderer()
    console = Console(highlight=False)
    has_terminal = os.name == "posix" and sys.stdout.isatty() and not console.is_dumb_terminal
    reads_baskets_from_keyboard = reads_stdin and os.isatty(0)
    if has_terminal and not reads_baskets_from_keyboard:
        return LiveRenderer(console)
    return Renderer()


def _format_rule_table(snapshot: Snapshot) -> list[str]:
    return format_table(snapshot.format_rules(), sys.stdout.isatty()) or ["No rules to show."]
