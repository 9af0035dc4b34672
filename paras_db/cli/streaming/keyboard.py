"""Keyboard input for the live table, and the keys that change a stream's thresholds."""

import os
import re
import select
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

from paras_db.streaming.carma import Carma

STOP_KEYS = "qQ"
KEY_LEGEND = " support: s down, S up | confidence: c down, C up | q stop "

_SUPPORT_STEPS = [
    *(float(f"{digits}e{power}") for power in range(-7, -1) for digits in (1, 1.5, 2, 3, 5, 7)),
    *(tenths / 10 for tenths in range(1, 11)),
]
_CONFIDENCE_STEPS = [twentieths / 20 for twentieths in range(21)]
_ESCAPE_SEQUENCE = re.compile(r"\x1b(\[[0-?]*[ -/]*.|O.)?")


def apply_key(stream: Carma, key: str) -> None:
    """Move support (s, S) or confidence (c, C) by one step: up for upper case, else down."""
    if key in "sS":
        stream.min_support = _find_adjacent_step(_SUPPORT_STEPS, stream.min_support, key.isupper())
    elif key in "cC":
        stream.min_confidence = _find_adjacent_step(
            _CONFIDENCE_STEPS, stream.min_confidence, key.isupper()
        )


def _find_adjacent_step(steps: list[float], value: float, increase: bool) -> float:
    """Return the nearest of `steps` above or below `value`, or `value` if there is none."""
    if increase:
        return min((step for step in steps if step > value), default=value)
    return max((step for step in steps if step < value), default=value)


@contextmanager
def open_keyboard(terminal_descriptor: int) -> Iterator[Callable[[], str]]:
    """Yield a non-blocking function that returns the keys pressed since its last call.

    Keys are read from the terminal that shows the table, since standard input may carry the data.
    """
    import termios
    import tty

    original_mode = termios.tcgetattr(terminal_descriptor)
    try:
        tty.setcbreak(terminal_descriptor)
        # Disable Ctrl-Z and Ctrl-\, which would leave the terminal in cbreak mode.
        mode = termios.tcgetattr(terminal_descriptor)
        disabled = os.fpathconf(terminal_descriptor, "PC_VDISABLE")
        mode[tty.CC][termios.VSUSP] = mode[tty.CC][termios.VQUIT] = disabled
        termios.tcsetattr(terminal_descriptor, termios.TCSANOW, mode)
        yield partial(_read_keys, terminal_descriptor)
    finally:
        termios.tcsetattr(terminal_descriptor, termios.TCSAFLUSH, original_mode)


def _read_keys(terminal_descriptor: int) -> str:
    """Return the pending input without escape sequences, which can end in a key such as C."""
    readable, _, _ = select.select([terminal_descriptor], [], [], 0)
    if not readable:
        return ""
    return _ESCAPE_SEQUENCE.sub("", os.read(terminal_descriptor, 1024).decode("latin-1"))
