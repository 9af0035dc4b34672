"""Handle Ctrl-C and termination signals, including while native code blocks the main thread."""

import inspect
import os
import signal
import socket
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from types import FrameType
from typing import TYPE_CHECKING, ParamSpec, TypeVar

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")
Class = TypeVar("Class", bound=type)

INTERRUPTED_EXIT_CODE = 130
"""The exit code after Ctrl-C."""
PENDING_CLEANUPS: set[Callable[[], object]] = set()
"""The functions that remove temporary directories if the `Watchdog` ends the process."""

_STOP_SIGNALS = [s for s in signal.Signals if s.name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK")]
_GRACE_PERIOD_SECONDS = 1.0
_SHOW_CURSOR = "\x1b[?25h"


def handle_termination_as_interrupt() -> None:
    """Raise KeyboardInterrupt on SIGTERM and SIGHUP too, unless they are ignored, as by `nohup`."""
    for number in _STOP_SIGNALS:
        if signal.getsignal(number) == signal.SIG_DFL:
            signal.signal(number, signal.default_int_handler)


def ignore_stop_signals() -> None:
    for number in _STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)


class _CountingHandler:
    """A signal handler that counts its calls and raises KeyboardInterrupt, as the default does."""

    def __init__(self) -> None:
        self.call_count = 0

    def __call__(self, signal_number: int, frame: FrameType | None) -> None:
        self.call_count += 1
        raise KeyboardInterrupt


_COUNTING_HANDLER = _CountingHandler()
_RAISING_HANDLERS = (signal.default_int_handler, _COUNTING_HANDLER)


def propagate_interrupts(function: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
    """Decorate `function` so that any exception that follows Ctrl-C becomes KeyboardInterrupt.

    Native code replaces KeyboardInterrupt with an error of its own: RuntimeError in DuckDB,
    SystemError in Numba, ImportError in an extension module. The type and text of those errors
    vary, so the signal itself is recorded. An application's own SIGINT handler stays installed.
    """

    @wraps(function)
    def call_function(*args: Parameters.args, **kwargs: Parameters.kwargs) -> Result:
        is_main_thread = threading.current_thread() is threading.main_thread()
        previous_handler = signal.getsignal(signal.SIGINT)
        if not is_main_thread or previous_handler not in _RAISING_HANDLERS:
            return function(*args, **kwargs)
        initial_count = _COUNTING_HANDLER.call_count
        try:
            signal.signal(signal.SIGINT, _COUNTING_HANDLER)
            return function(*args, **kwargs)
        except Exception:
            if _COUNTING_HANDLER.call_count > initial_count:
                raise KeyboardInterrupt from None
            raise
        finally:
            if signal.getsignal(signal.SIGINT) is _COUNTING_HANDLER:
                signal.signal(signal.SIGINT, previous_handler)

    return call_function


def propagate_interrupts_in_methods(cls: Class) -> Class:
    """Apply `propagate_interrupts` to each public method of `cls`, including inherited ones."""
    for name, member in inspect.getmembers_static(cls):
        if name.startswith("_"):
            continue
        if isinstance(member, classmethod):
            setattr(cls, name, classmethod(propagate_interrupts(member.__func__)))
        elif inspect.isfunction(member) and not inspect.isgeneratorfunction(member):
            setattr(cls, name, propagate_interrupts(member))
    return cls


@contextmanager
def defer_interrupts() -> Iterator[None]:
    """Delay KeyboardInterrupt until the end of a short block that must be atomic."""
    is_main = threading.current_thread() is threading.main_thread()
    handlers = {number: signal.getsignal(number) for number in _STOP_SIGNALS if is_main}
    numbers = [number for number, handler in handlers.items() if handler in _RAISING_HANDLERS]
    deferred_signals: list[int] = []
    try:
        for number in numbers:
            signal.signal(number, lambda number, _: deferred_signals.append(number))
        yield
    finally:
        for number in numbers:
            signal.signal(number, handlers[number])
    if deferred_signals:
        raise KeyboardInterrupt


def interrupt_main_thread() -> None:
    """Send the main thread a stop signal. On Windows it does not end a blocked pipe read."""
    if sys.platform == "win32":
        signal.raise_signal(signal.SIGINT)
    else:  # A job in the background ignores SIGINT.
        raising = (n for n in _STOP_SIGNALS if callable(signal.getsignal(n)))
        signal.pthread_kill(threading.main_thread().ident or 0, next(raising, signal.SIGINT))


@contextmanager
def resend_interrupt() -> Iterator[None]:
    """Repeat Ctrl-C until the main thread leaves the block.

    Python misses a signal that comes just before it starts to wait for input.
    """
    signals, wakeup = socket.socketpair()
    block_exited = threading.Event()

    def resend_signals() -> None:
        while number := signals.recv(1):
            if number[0] in _STOP_SIGNALS and not block_exited.wait(_GRACE_PERIOD_SECONDS):
                interrupt_main_thread()
        signals.close()

    with wakeup:
        wakeup.setblocking(False)
        previous = signal.set_wakeup_fd(wakeup.fileno())
        try:
            threading.Thread(target=resend_signals, daemon=True).start()
            yield
        finally:
            block_exited.set()
            signal.set_wakeup_fd(previous)


@contextmanager
def register_cleanup(cleanup: Callable[[], object]) -> Iterator[None]:
    """Run `cleanup` after the block, even if the watchdog has to end the process."""
    try:
        PENDING_CLEANUPS.add(cleanup)
        yield
    finally:
        cleanup()
        PENDING_CLEANUPS.discard(cleanup)


def run_interruptibly(connection: "DuckDBPyConnection", run_query: Callable[[], Result]) -> Result:
    """Call `run_query` on another thread, and interrupt `connection` on Ctrl-C.

    DuckDB does not check for signals while one of its own threads runs the only task.
    """
    from concurrent.futures import ThreadPoolExecutor, wait

    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(run_query)
        try:
            return running.result()
        finally:
            while not running.done():
                connection.interrupt()
                wait([running], 0.05)


class Watchdog:
    """Ends the process soon after Ctrl-C.

    Python acts on a signal only between bytecodes, and DuckDB, LLVM or a kernel may keep it
    waiting. A wakeup socket notifies a thread at once.

    Attributes:
        interrupted: Set when a stop signal has arrived.
        answered: The main thread sets it when it has printed its own last message.
    """

    def __init__(self) -> None:
        self.interrupted = threading.Event()
        self.exit_reported = threading.Event()
        self._signals, self._wakeup = socket.socketpair()
        self._wakeup.setblocking(False)

    def start_thread(self) -> None:
        signal.set_wakeup_fd(self._wakeup.fileno())
        sys.unraisablehook = self._report_unraisable
        threading.Thread(target=self._wait_for_signal, daemon=True).start()

    def _report_unraisable(self, unraisable: "sys.UnraisableHookArgs") -> None:
        if not issubclass(unraisable.exc_type, KeyboardInterrupt) and not self.interrupted.is_set():
            sys.__unraisablehook__(unraisable)

    def _wait_for_signal(self) -> None:
        while self._signals.recv(1)[0] not in _STOP_SIGNALS:
            pass
        self.interrupted.set()
        time.sleep(_GRACE_PERIOD_SECONDS)
        for cleanup in list(PENDING_CLEANUPS):
            cleanup()
        if not self.exit_reported.is_set():
            os.write(2, f"{_SHOW_CURSOR * os.isatty(2)}\nStopped.\n".encode())
        _terminate_process(INTERRUPTED_EXIT_CODE)


def _terminate_process(exit_code: int) -> None:
    """End the process from a background thread while the main thread is blocked in native code.

    Only the main thread can exit the interpreter or restore a signal's default action, and SIGKILL
    would report 137. So the process is replaced with a program that exits with `exit_code`.
    """
    if sys.platform == "win32":
        os.kill(os.getpid(), exit_code)  # TerminateProcess, with this exit code.
    else:
        program = f"raise SystemExit({exit_code})"
        os.execv(sys.executable, [sys.executable, "-I", "-S", "-c", program])
