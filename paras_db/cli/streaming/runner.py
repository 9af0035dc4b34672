"""One run of `paras-db stream`: open the stream, count the input, save, and write an index."""

import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, suppress
from dataclasses import fields
from pathlib import Path
from typing import Any

from paras_db.cli.progress import show_stage_progress
from paras_db.cli.streaming.event_loop import EventLoop, StopKeyError
from paras_db.cli.streaming.options import StreamCommandKeywords
from paras_db.cli.streaming.renderers import create_renderer
from paras_db.errors import IndexFileError, UsageError
from paras_db.indexing.destination import reserve_destination
from paras_db.indexing.options import parse_build_options
from paras_db.indexing.stream_source import require_spool, write_stream_index
from paras_db.model.dataset import BasketBatch
from paras_db.output.stream_snapshot import SnapshotOptions
from paras_db.output.summary import print_ingest_summary
from paras_db.output.terminal import print_stderr
from paras_db.readers import ReadOptions
from paras_db.runtime.formatting import format_count
from paras_db.runtime.resources import Resources
from paras_db.storage.atomic_write import create_staging_directory
from paras_db.storage.connection import resolve_index_path
from paras_db.stream import parse_item_filter
from paras_db.stream_engine import StreamEngine, StreamKeywords
from paras_db.streaming.input_files import list_input_files


def run_stream(inputs: list[str], options: StreamCommandKeywords) -> None:
    """Show snapshots until the input ends or the user stops, and write no index."""
    stream = _open_stream(options, defaults={})
    with suppress(StopKeyError):
        _count_input(stream, inputs, options)
    print_stderr(*stream.provenance.notes)


def run_stream_to_index(
    inputs: list[str], options: StreamCommandKeywords, start_time: float
) -> None:
    """Show snapshots, and write the index `--db` if the input ends.

    `start_time` is the `time.perf_counter` value at which the command started.
    """
    build_options = parse_build_options(
        max_rules=options["max_rules"],
        threads=options["threads"],
        memory_limit=options["memory_limit"],
        keep_baskets=options["keep_baskets"],
        force=options["force"],
    )
    path = resolve_index_path(options["db"])
    if options["state"] and options["state"].resolve() == path.resolve():
        raise UsageError(
            "{option.state} and {option.db} name the same file.",
            hint="Use two different paths.",
            code="state_is_index",
        )
    with reserve_destination(path, options["force"]) as destination:
        stream = _open_stream(options, defaults={"spool_mb": None, "spool_folder": path.parent})
        try:
            _count_input(stream, inputs, options)
        except (StopKeyError, BrokenPipeError):
            raise _make_stopped_error(path, stream.baskets) from None
        except KeyboardInterrupt:
            print_stderr(_make_stopped_error(path, stream.baskets).summary)
            raise
        with show_stage_progress() as progress:
            write_stream_index(stream, stream.provenance, destination, build_options, progress)
    with closing(destination.open_session()) as session:
        print_ingest_summary(session, time.perf_counter() - start_time)


def _open_stream(options: Mapping[str, Any], defaults: StreamKeywords) -> StreamEngine:
    """Load `--state` if it has content, or else create a stream. Options override `defaults`."""
    keywords: dict[str, Any] = dict(defaults)
    for name in StreamKeywords.__annotations__:
        if options.get(name) is not None:
            keywords[name] = options[name]
    state_path = options["state"]
    if state_path is None or not state_path.exists() or not state_path.stat().st_size:
        return StreamEngine(**keywords)
    stream = StreamEngine.load(state_path, keywords)
    print_stderr(f"Resuming {state_path} after {format_count(stream.baskets, 'basket')}.")
    return stream


def _count_input(stream: StreamEngine, inputs: list[str], options: StreamCommandKeywords) -> None:
    """Run the event loop. `--state` is saved even after an error, as a pipe cannot be reread."""
    state_path = options["state"]
    item_filter = parse_item_filter({**options, "item": options["with_item"]})
    event_loop = EventLoop(
        stream,
        create_renderer(options["format_name"], reads_stdin="-" in inputs),
        SnapshotOptions(options["sort"], options["limit"], item_filter),
        snapshot_interval=options["every"],
        max_rate=options["rate"],
        state_path=state_path,
    )
    # `closing` hides exceptions from the stack's contexts. `create_staging_directory` would
    # otherwise report a broken pipe as a failure to write the state file.
    with closing(ExitStack()) as cleanup:
        if state_path:
            lock_path = state_path.with_name(f"{state_path.name}.in-use")
            cleanup.enter_context(create_staging_directory(lock_path, state_path))
            cleanup.callback(
                _save_if_changed, stream, state_path, stream.baskets, stream.get_settings()
            )
            if stream.spool.is_open:
                print_stderr(
                    f"{state_path} holds the baskets. Share it only with those who may see them."
                )
        event_loop.run(_read_new_batches(stream, inputs, options))


def _read_new_batches(
    stream: StreamEngine, inputs: list[str], options: Mapping[str, Any]
) -> Iterator[BasketBatch]:
    """Yield the batches of `inputs`, without the baskets that `--state` has counted.

    With `--db`, raises LimitError as soon as the spool closes, since no index can follow.
    """
    read_names = [field.name for field in fields(ReadOptions)]
    read_options = ReadOptions(**{name: options[name] for name in read_names if name in options})
    resources = Resources.from_options(options["threads"], options["memory_limit"])
    batches = stream.read_batches(
        inputs or None,
        read_options,
        live=True,
        threads=resources.threads,
        memory_limit=resources.memory_bytes,
    )
    if options["state"] and (input_files := list_input_files(inputs, read_options)):
        batches = stream.skip_counted_baskets(batches, input_files)
    for batch in batches:
        if options["db"] is not None:
            require_spool(stream)
        yield batch


def _save_if_changed(
    stream: StreamEngine, state_path: Path, initial_count: int, initial_settings: dict[str, Any]
) -> None:
    """Save `stream` if its basket count or settings changed, and report any skipped baskets."""
    if stream.baskets != initial_count or stream.get_settings() != initial_settings:
        stream.save(state_path)
    if skipped_count := stream.bookmarks.skipped_count:
        baskets = format_count(skipped_count, "basket")
        print_stderr(f"Skipped the first {baskets}, which {state_path} had already.")


def _make_stopped_error(path: Path, basket_count: int) -> IndexFileError:
    return IndexFileError(
        "{path} was not written, as the stream was stopped after {baskets}.",
        hint="For an index, let the input end.",
        code="stream_stopped",
        path=path,
        baskets=format_count(basket_count, "basket"),
    )
