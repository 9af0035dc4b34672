"""The file format of a saved stream: a zip archive, for its checksums, of JSON and Arrow arrays.

The members are the JSON header, `lattice` (item names, then a column for each of `_NODE_FIELDS`),
`orders` (the order history), and `baskets/N` for each batch of the spool.
"""

import json
import zipfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

import numpy as np
import pyarrow as pa

from paras_db.errors import DataError, LimitError, UsageError
from paras_db.model.dataset import BasketBatch
from paras_db.runtime.spill import pack_arrays, unpack_arrays
from paras_db.streaming.carma import Carma
from paras_db.streaming.ceiling_sum import CeilingSum
from paras_db.streaming.lattice import MAX_LENGTH_CAP, NODE, STATE, Lattice, Records
from paras_db.streaming.order_history import OrderHistory

StreamType = TypeVar("StreamType", bound=Carma)

VERSION = 1
_HEADER_MEMBER = "paras-db-stream.json"
_NODE_FIELDS = ("parent", "item", "length", "count_high", "max_missed", "first_basket")
_STATE_KEYS = {
    "node_count": "used",
    "basket_count": "baskets",
    "pruned_at": "pruned_at",
    "min_pair_count": "least_paired",
    "peak_min_count": "highest_least",
    "length_cap": "cap",
    "cap_lowered_at": "capped_at",
    "hash_shift": "shift",
}
"""The key in the header for each field of STATE. The keys are part of the file format."""


def write_state(file: BinaryIO, stream: Carma, extras: dict[str, Any]) -> None:
    """Write `stream` to `file`. `extras` are JSON values that `read_state` returns."""
    with zipfile.ZipFile(file, "w") as archive:
        for number, batch in enumerate(stream.spool.iterate_batches()):
            arrays = [batch.offsets, batch.items, batch.names]
            if batch.ids is not None:
                arrays.append(batch.ids)
            archive.writestr(f"baskets/{number}", pack_arrays(arrays))
        columns = [stream.lattice.stored_nodes[field] for field in _NODE_FIELDS]
        archive.writestr("lattice", pack_arrays([stream.dictionary.get_names(), *columns]))
        hide_items = not stream.spool.is_open
        archive.writestr("orders", pack_arrays(stream.order_history.to_arrays(hide_items)))
        header = {
            "version": VERSION,
            "settings": stream.get_settings(),
            "state": {key: stream.lattice.get_state(field) for field, key in _STATE_KEYS.items()},
            "ceiling": stream.ceiling_sum.to_json(),
            "has_baskets": stream.spool.is_open,
            "extras": extras,
        }
        archive.writestr(_HEADER_MEMBER, json.dumps(header, default=int))


def read_state(
    path: Path | BinaryIO, create_stream: Callable[..., StreamType], overrides: Mapping[str, Any]
) -> tuple[StreamType, dict[str, Any]]:
    """Return the saved stream and its extras. `overrides` replace saved constructor arguments."""
    with _open_archive(path) as archive:
        header = json.loads(archive.read(_HEADER_MEMBER))
        if header["version"] > VERSION:
            raise DataError(
                "{path} was saved by a newer paras-db.",
                hint="Upgrade paras-db to load it.",
                code="newer_stream_format",
                path=path,
            )
        stream = create_stream(**{**header["settings"], **overrides})
        if stream.max_length != header["settings"]["max_length"]:
            raise UsageError(
                "The stream in {path} was created with a different {option.max_length}.",
                hint="Omit that option.",
                code="max_length_changed",
                path=path,
            )
        names, *columns = _read_arrays(archive, "lattice")
        stream.dictionary.assign_ids(names)
        stream.lattice = _build_lattice(columns, header["state"], len(stream.dictionary))
        stream.ceiling_sum = CeilingSum.from_json(header["ceiling"])
        if not header["has_baskets"]:
            stream.spool.close()
        _load_baskets(archive, stream)
        baskets = stream.spool.get_basket_store()
        if baskets is not None:
            _require_valid(baskets.stats.basket_count == stream.baskets)
        elif header["has_baskets"] and overrides.get("spool_mb") is None:
            raise LimitError(
                "The baskets in {path} do not fit in TMPDIR.",
                hint="Free disk space there.",
                code="spool_full",
                path=path,
            )
        return stream, header["extras"]


def is_state_file(path: Path) -> bool:
    """Return whether `path` is a zip archive with the header of a saved stream."""
    try:
        with zipfile.ZipFile(path) as archive:
            return _HEADER_MEMBER in archive.namelist()
    except zipfile.BadZipFile:
        return False


@contextmanager
def _open_archive(path: Path | BinaryIO) -> Iterator[zipfile.ZipFile]:
    """Open `path`, and translate errors of reading or parsing within the block to DataError."""
    try:
        with zipfile.ZipFile(path) as archive:
            yield archive
    except UsageError:
        raise
    except OSError as error:
        raise DataError(
            "Cannot read {path}: {reason}.",
            hint="Check the path.",
            code="unreadable_stream",
            path=path,
            reason=error.strerror or str(error),
        ) from None
    except (zipfile.BadZipFile, pa.ArrowException, LookupError, TypeError, ValueError):
        raise DataError(
            "{path} is not a saved stream, or is damaged.",
            hint="Choose another file, or restore a copy.",
            code="invalid_stream_file",
            path=path,
        ) from None


def _read_arrays(archive: zipfile.ZipFile, member: str) -> list[Any]:
    """Return the NumPy and validated Arrow arrays of `member`."""
    arrays = list(unpack_arrays(archive.read(member)))
    for array in arrays:
        if isinstance(array, pa.Array):
            array.validate(full=True)
    return arrays


def _load_baskets(archive: zipfile.ZipFile, stream: Carma) -> None:
    """Fill the spool and the order history. Version 0.2.0 saved order ids only with the baskets."""
    members = archive.namelist()
    has_history = "orders" in members
    if has_history:
        id_hashes, checksums = _read_arrays(archive, "orders")
        _require_valid(len(id_hashes) == len(checksums))
        stream.order_history = OrderHistory(id_hashes, checksums)
    for member in members:
        if member.startswith("baskets/") and (stream.spool.is_open or not has_history):
            batch = BasketBatch(*_read_arrays(archive, member))
            _validate_batch(batch, stream)
            if stream.spool.is_open:
                stream.spool.add_batch(batch)
            if not has_history:
                item_numbers = stream.dictionary.lookup_ids(batch.names)[batch.items]
                stream.order_history.record_orders(replace(batch, items=item_numbers))


def _build_lattice(columns: list[Records], saved_state: dict[str, int], item_count: int) -> Lattice:
    """Return the lattice of the saved `columns`, after checking the indexes that kernels trust."""
    nodes, state = np.zeros(len(columns[0]), NODE), np.zeros(1, STATE)
    for field, column in zip(_NODE_FIELDS, columns, strict=True):
        nodes[field] = column
    for field, key in _STATE_KEYS.items():
        state[field] = saved_state[key]
    children = nodes[1:]
    _require_valid(
        len(nodes) > 0
        and nodes["length"][0] == 0
        and nodes["length"].max() <= state["length_cap"][0] <= MAX_LENGTH_CAP
        and (children["parent"] <= np.arange(len(children))).all()
        and (children["length"] == nodes["length"][children["parent"]] + 1).all()
        and (children["item"] < item_count).all()
    )
    return Lattice.from_nodes(nodes, state, item_count)


def _validate_batch(batch: BasketBatch, stream: Carma) -> None:
    """Check that the offsets and items of `batch` are in range, and that its names are known."""
    _require_valid(
        (batch.offsets[0], batch.offsets[-1]) == (0, len(batch.items))
        and (np.diff(batch.offsets) >= 0).all()
        and ((batch.items >= 0) & (batch.items < len(batch.names))).all()
        and (stream.dictionary.lookup_ids(batch.names) >= 0).all()
    )


def _require_valid(condition: object) -> None:
    """Raise the ValueError that `_open_archive` reports as a damaged file."""
    if not condition:
        raise ValueError
