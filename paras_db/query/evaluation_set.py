"""The baskets of an input to evaluate on, without those that the index was mined from."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from paras_db.errors import DataError
from paras_db.indexing.baskets.collector import collect_baskets
from paras_db.indexing.baskets.known_input import compute_fingerprint
from paras_db.indexing.baskets.loader import derive_features
from paras_db.indexing.baskets.store import BasketRows, StoredBaskets
from paras_db.indexing.manifest import IngestManifest, compute_file_hashes, list_input_files
from paras_db.model.dataset import BasketBatch, BasketDataset
from paras_db.query.recommend_input import read_basket_table
from paras_db.query.scoring_input import ScoringInput, open_scoring_input, read_basket_dataset
from paras_db.readers import ReadOptions
from paras_db.runtime.arrays import compute_offsets, to_arrow, to_numpy
from paras_db.storage.session import Session


@dataclass(frozen=True)
class EvaluationSet:
    """The baskets to test on, with their dates and segments if they have any."""

    batches: list[BasketBatch]
    known_count: int | None
    """How many baskets were left out as known. None if the index recognises none and has no ids."""
    is_held_out: bool
    """Whether it is certain that the index was mined from none of `batches`."""

    @property
    def count(self) -> int:
        return sum(map(len, self.batches))


def read_evaluation_set(
    session: Session, source: Any, read_keywords: Mapping[str, Any]
) -> EvaluationSet:
    """Return the baskets of `source` that the index has not ingested, as far as it can tell.

    Raise DataError if it has ingested all of them.
    """
    if ids_and_items := read_basket_table(source, read_keywords):
        baskets = _exclude_known_ids(session, [_build_batch(*ids_and_items)])
    else:
        with open_scoring_input(
            session, source, read_keywords, limit_basket_size=True, with_attributes=True
        ) as opened:
            batches = list(opened.batches)
        if session.info.keeps_baskets and not session.info.has_ids:
            baskets = _exclude_known_content(session, source, opened, batches)
        elif _has_comparable_ids(session, opened.options):
            baskets = _exclude_known_ids(session, batches)
        else:
            baskets = EvaluationSet(batches, None, is_held_out=False)
    if baskets.known_count and not baskets.count:
        raise DataError(
            "{path} already ingested all {basket_count:,} baskets of the input, so none is left to "
            "test on.",
            hint="Give other baskets, or hold some out with {option.where}.",
            code="all_baskets_known",
            path=session.path,
            basket_count=baskets.known_count,
        )
    return baskets


def _has_comparable_ids(session: Session, options: ReadOptions) -> bool:
    """Return whether `options.id` has as many columns as the stored key.

    Otherwise the two keys of the same order differ.
    """
    return len(options.get_values("id")) == len(
        IngestManifest.from_session(session).read_options.get("id", [])
    )


def _build_batch(ids: pa.Array, item_lists: pa.Array) -> BasketBatch:
    """Return lists of item names as a batch, without their null and empty names."""
    names = item_lists.flatten()
    is_named = pc.fill_null(pc.not_equal(names, ""), False)
    basket_indexes = to_numpy(pc.list_parent_indices(item_lists).filter(is_named))
    offsets = compute_offsets(np.bincount(basket_indexes, minlength=len(item_lists)))
    encoded = names.filter(is_named).dictionary_encode()
    return BasketBatch(offsets, to_numpy(encoded.indices), encoded.dictionary, ids)


def _exclude_known_ids(session: Session, batches: list[BasketBatch]) -> EvaluationSet:
    """Return the baskets whose order ids are not stored."""
    if not session.info.has_ids or any(batch.ids is None for batch in batches):
        return EvaluationSet(batches, None, is_held_out=False)
    input_ids = [pc.cast(batch.ids, pa.string()) for batch in batches]
    known_ids = session.fetch_table(
        "SELECT id FROM input_ids SEMI JOIN _paras_store.baskets USING (id)",
        input_ids=pa.table({"id": pa.chunked_array(input_ids)}),
    )["id"].cast(pa.string())
    unknown_batches = [
        _select_baskets(batch, pc.indices_nonzero(pc.invert(pc.is_in(ids, known_ids))))
        for batch, ids in zip(batches, input_ids, strict=True)
    ]
    return EvaluationSet(list(filter(len, unknown_batches)), len(known_ids), is_held_out=True)


def _select_baskets(batch: BasketBatch, indexes: pa.Array) -> BasketBatch:
    """Return the items, attributes and customers of the baskets of `batch` at `indexes`."""
    item_lists = pa.LargeListArray.from_arrays(to_arrow(batch.offsets), to_arrow(batch.items))
    item_lists = item_lists.take(indexes)
    attributes = None if batch.attributes is None else batch.attributes.take(indexes)
    offsets, items = to_numpy(item_lists.offsets), to_numpy(item_lists.values)
    customers = None if batch.customers is None else batch.customers.take(indexes)
    return BasketBatch(offsets, items, batch.names, attributes=attributes, customers=customers)


def _exclude_known_content(
    session: Session, source: Any, opened: ScoringInput, batches: list[BasketBatch]
) -> EvaluationSet:
    """Return the baskets that are not in a file or an input with a stored content hash.

    Single baskets have no hashes, so the result may still overlap the index's baskets.
    """
    known_hashes = set(IngestManifest.from_session(session).content_hashes)
    basket_count = sum(map(len, batches))
    hashes = compute_file_hashes(source, opened.options)
    known_paths = [path for digest, path in hashes.items() if digest in known_hashes]
    if known_paths:
        new_paths = [path for path in list_input_files(source) if path not in known_paths]
        batches = []
        if new_paths:
            batches += read_basket_dataset(new_paths, opened.options, opened.conventions).batches
    if batches and _compute_fingerprint(session, batches, opened.options) in known_hashes:
        batches = []
    known_count = basket_count - sum(map(len, batches))
    return EvaluationSet(batches, known_count or None, is_held_out=False)


def _compute_fingerprint(
    session: Session, batches: Iterable[BasketBatch], options: ReadOptions
) -> str:
    """Return the content hash that appending `batches` to the index would store."""
    catalog = session.fetch_table("SELECT name FROM _paras_store.catalog ORDER BY item_no")
    rows = BasketRows(session.memory_bytes // 4, None)
    initial = StoredBaskets(features=derive_features(options), rows=rows, catalog=catalog)
    collect_baskets(BasketDataset(layout="baskets", sources=[], batches=iter(batches)), initial)
    return compute_fingerprint(rows)
