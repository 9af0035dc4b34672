"""The event loop of a stream: count batches, render snapshots, handle keys and save the state.

The main thread reads and counts. It can block on input indefinitely, so a timer thread handles
events meanwhile, and sends SIGINT to the main thread if the run has to end.
"""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from rich.console import Console

from paras_db.cli.progress import report_compilation, show_stage_progress
from paras_db.cli.streaming.keyboard import STOP_KEYS, apply_key
from paras_db.cli.streaming.renderers import Renderer
from paras_db.model.dataset import BasketBatch
from paras_db.output.stream_snapshot import RunState, Snapshot, SnapshotOptions, create_snapshot
from paras_db.runtime.signals import interrupt_main_thread, resend_interrupt
from paras_db.stream import Stream
from paras_db.stream_engine import StreamEngine

_TICK_SECONDS = 0.03
_RATE_WINDOW_SECONDS = 3.0
_SAVE_INTERVAL_SECONDS = 10.0
_MAX_TIME_FRACTION = 0.1
"""Timed snapshots are spaced to use at most this fraction of the time, and so are saves."""


class StopKeyError(Exception):
    """The user pressed one of `STOP_KEYS`."""


class EventLoop:
    """Counts the batches of one run, and handles events between the steps of counting.

    Args:
        stream: The stream to count into.
        renderer: Shows snapshots and supplies keys.
        snapshot_options: Which rules a snapshot contains.
        snapshot_interval: The number of baskets between snapshots, or None for timed snapshots.
        max_rate: The maximum number of baskets a second, or None for no limit.
        state_path: The file to save the stream to periodically, if any.
    """

    def __init__(
        self,
        stream: StreamEngine,
        renderer: Renderer,
        snapshot_options: SnapshotOptions,
        snapshot_interval: int | None,
        max_rate: int | None,
        state_path: Path | None,
    ) -> None:
        self._stream = stream
        self._renderer = renderer
        self._snapshot_options = snapshot_options
        self._snapshot_interval = snapshot_interval
        self._max_rate = max_rate
        self._state_path = state_path
        self._timer_error: Exception | None = None
        self._rate_samples: list[tuple[float, int]] = []
        """Recent times, each with the basket count at that time."""
        self._start_time = time.perf_counter()
        self._next_snapshot_time = self._next_basket_time = self._next_save_time = 0.0
        self._initial_count = self._rendered_count = self._saved_count = stream.baskets

    def run(self, batches: Iterator[BasketBatch]) -> None:
        """Count all `batches`, run Phase II, and render a final snapshot.

        A stop key or a signal also renders a final snapshot, and then raises StopKeyError or
        KeyboardInterrupt. Any other error is raised without one.
        """
        _load_kernels()
        self._start_time = time.perf_counter()
        self._rate_samples = [(self._start_time, self._initial_count)]
        self._next_save_time = self._start_time + _SAVE_INTERVAL_SECONDS
        try:
            with self._renderer.open_display(), self._run_timer_thread(), resend_interrupt():
                for batch in batches:
                    self._count_batch(batch)
            with show_stage_progress() as progress:
                self._stream.make_exact(progress)
        except (KeyboardInterrupt, StopKeyError) as interruption:
            cause = self._timer_error or interruption
            if isinstance(cause, KeyboardInterrupt | StopKeyError):
                self._renderer.render_final_snapshot(self._create_snapshot("stopped"))
            raise cause from None
        self._renderer.render_final_snapshot(self._create_snapshot("finished"))

    def _count_batch(self, batch: BasketBatch) -> None:
        """Count `batch` in steps that end at each snapshot, and at each tick of `max_rate`."""
        stream, yield_intervals = self._stream, []
        if self._snapshot_interval:
            yield_intervals.append(self._snapshot_interval)
        if self._max_rate:
            yield_intervals.append(max(1, int(self._max_rate * _TICK_SECONDS)))
        with stream.lock:
            previous_count = stream.baskets
            for _ in stream.count_in_steps(batch, yield_intervals):
                if self._snapshot_interval and stream.baskets % self._snapshot_interval == 0:
                    self._render_snapshot()
                self._handle_events()
                self._limit_rate(stream.baskets - previous_count)
                previous_count = stream.baskets

    def _limit_rate(self, step_basket_count: int) -> None:
        """Wait for as long as `max_rate` allots to the last step, and handle events meanwhile."""
        if not self._max_rate:
            return
        step_start_time = max(self._next_basket_time, time.perf_counter() - _TICK_SECONDS)
        self._next_basket_time = step_start_time + step_basket_count / self._max_rate
        while (remaining_seconds := self._next_basket_time - time.perf_counter()) > 0:
            time.sleep(min(remaining_seconds, _TICK_SECONDS))
            self._handle_events()

    def _handle_events(self) -> None:
        """Apply pressed keys, then render and save if due. The caller holds the stream's lock."""
        keys = self._renderer.read_keys()
        for key in keys:
            if key in STOP_KEYS:
                raise StopKeyError
            apply_key(self._stream, key)
        if keys or self._is_snapshot_due():
            self._render_snapshot()
        self._save_if_due()

    def _is_snapshot_due(self) -> bool:
        """Return whether to render a timed snapshot, or the first frame of a live table."""
        is_live = self._renderer.is_live
        if is_live and not self._next_snapshot_time:
            return True
        has_new_baskets = self._stream.baskets != self._rendered_count
        if self._snapshot_interval or not (has_new_baskets or is_live):
            return False
        are_first_baskets = has_new_baskets and self._rendered_count == self._initial_count
        return are_first_baskets or time.perf_counter() >= self._next_snapshot_time

    def _save_if_due(self) -> None:
        if self._state_path is None or self._stream.baskets == self._saved_count:
            return
        start_time = time.perf_counter()
        if start_time < self._next_save_time:
            return
        self._stream.save(self._state_path)
        self._saved_count = self._stream.baskets
        min_interval = (time.perf_counter() - start_time) / _MAX_TIME_FRACTION
        self._next_save_time = start_time + max(_SAVE_INTERVAL_SECONDS, min_interval)

    def _render_snapshot(self) -> None:
        start_time = time.perf_counter()
        snapshot = self._create_snapshot("running")
        min_interval = (time.perf_counter() - start_time) / _MAX_TIME_FRACTION
        self._renderer.render_snapshot(snapshot)
        self._rendered_count = snapshot.baskets
        self._next_snapshot_time = start_time + max(self._renderer.interval_seconds, min_interval)

    def _create_snapshot(self, state: RunState) -> Snapshot:
        """Return a snapshot with the rate of the last few seconds, or of the run once it ends."""
        now, basket_count, samples = time.perf_counter(), self._stream.baskets, self._rate_samples
        while len(samples) > 1 and samples[1][0] < now - _RATE_WINDOW_SECONDS:
            del samples[0]
        if state == "running":
            window_start_time, window_start_count = samples[0]
        else:
            window_start_time, window_start_count = self._start_time, self._initial_count
        if now > samples[-1][0] + _TICK_SECONDS:
            samples.append((now, basket_count))
        rate = (basket_count - window_start_count) / (now - window_start_time)
        elapsed_seconds = now - self._start_time
        return create_snapshot(self._stream, state, elapsed_seconds, rate, self._snapshot_options)

    @contextmanager
    def _run_timer_thread(self) -> Iterator[None]:
        """Handle events on a second thread during the block, whenever the lock is free."""
        stop_event = threading.Event()

        def poll_events() -> None:
            while not stop_event.wait(_TICK_SECONDS):
                with self._stream.lock:
                    try:
                        self._handle_events()
                    except Exception as error:  # `run` raises it in the main thread.
                        self._timer_error = error
                        interrupt_main_thread()
                        return

        thread = threading.Thread(target=poll_events, daemon=True)
        thread.start()
        try:
            yield
        finally:
            stop_event.set()
            thread.join()
        if self._timer_error:
            raise self._timer_error


def _load_kernels() -> None:
    """Load or compile the kernels, before timing starts and a live table can hide the notice."""
    with report_compilation(Console(stderr=True, highlight=False)):
        stream = Stream(max_work=1)  # Its length cap is lowered, which loads the miner too.
        stream.add([["a", "b", "c"]] * 2)
        stream.rules()
