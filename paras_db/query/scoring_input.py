"""Read the baskets to score with the columns, bins and conventions of the index's own input."""

import re
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from paras_db.errors import DataError, ParasError, UsageError
from paras_db.indexing.manifest import IngestManifest, list_input_paths
from paras_db.model.dataset import BasketBatch, BasketDataset, Conventions
from paras_db.query.category_input import read_category_baskets
from paras_db.query.pipes import buffer_pipe
from paras_db.readers import ReadOptions, read_dataset
from paras_db.readers.frames import normalize_column_name, peek_first
from paras_db.runtime.formatting import format_item_list
from paras_db.sql.loader import load_statement
from paras_db.storage.session import Session

_UNUSED_OPTIONS = ("price", "amount", "label", "category", "baskets", "customer")
"""Stored options that do not affect which items a basket has."""
_OPTIONAL_COLUMNS = ("quantity", "keep", "drop", "date", "date_format", "segment")
"""Stored options that name columns which the input to score may lack."""
_NUMBER = r"-?\d+(\.\d+)?(e[+-]\d+)?"
_BIN_ITEM = re.compile(
    rf"(?P<column>.+)=({_NUMBER}\.\.{_NUMBER}|({_NUMBER} to )?under {_NUMBER}|{_NUMBER} and over)"
)


@dataclass(frozen=True)
class ScoringInput:
    """An opened input, with the options and conventions that it is read with."""

    batches: Iterator[BasketBatch]
    options: ReadOptions
    conventions: Conventions


def read_basket_dataset(
    source: Any, options: ReadOptions, conventions: Conventions | None = None
) -> BasketDataset:
    """Open `source`. Raise UsageError if it contains itemset counts instead of baskets."""
    dataset = read_dataset(source, options, conventions=conventions, check_keys=False)
    if not isinstance(dataset, BasketDataset):
        raise UsageError(
            "The input contains itemset counts.",
            hint="Give an input of baskets.",
            code="baskets_required",
        )
    return dataset


@contextmanager
def open_scoring_input(
    session: Session,
    source: Any,
    read_keywords: Mapping[str, Any],
    *,
    level: str | None = None,
    limit_basket_size: bool = False,
    with_attributes: bool = False,
) -> Iterator[ScoringInput]:
    """Open `source` with `read_keywords`, and the stored read options for the rest.

    With `level`, order lines give that category's values as items. The stored `max_basket_size`
    applies only with `limit_basket_size`. With `with_attributes`, each of the index's date,
    customer and segment columns is read if `source` has it.
    """
    manifest = IngestManifest.from_session(session)
    stored = _select_stored_options(
        manifest, session.info.layout, source, read_keywords, limit_basket_size=limit_basket_size
    )
    item_column = stored.get("item")
    if stored.get("layout") == "orders" and (category := level or manifest.level):
        stored = {**stored, "item": category}
    if isinstance(source, pa.RecordBatchReader):
        source = source.read_all()
    candidates = _list_candidates(stored, read_keywords)
    attribute_options = manifest.get_read_options(source) if with_attributes else {}
    if not list_input_paths(source) and isinstance(source, list | tuple | Iterator):
        candidates, attribute_options = candidates[-1:], {}  # Python baskets have no columns.
    with ExitStack() as temporary_files:
        if len(candidates) > 1 and list_input_paths(source):
            source = [
                temporary_files.enter_context(buffer_pipe(p)) for p in list_input_paths(source)
            ]
        opened = _open_best_candidate(
            session, source, candidates, manifest.conventions, bool(read_keywords)
        )
        if attribute_options and opened.options.layout == attribute_options.get("layout"):
            opened = _add_attribute_columns(source, opened, attribute_options)
        if item_column and opened.options.item == stored["item"] != item_column:
            opened = _net_returns_by_item(source, opened, item_column)
        yield opened


def _net_returns_by_item(source: Any, opened: ScoringInput, item_column: str) -> ScoringInput:
    """Reopen `source`, whose categories `opened` reads, if it has quantities and `item_column`."""
    if not opened.options.is_set("quantity"):
        return opened
    try:
        batches = read_category_baskets(source, opened.options, opened.conventions, item_column)
    except UsageError as error:
        if error.code != "unknown_column":
            raise
        return opened
    return replace(opened, batches=batches)


def _add_attribute_columns(
    source: Any, opened: ScoringInput, stored: Mapping[str, Any]
) -> ScoringInput:
    """Reopen `source` with the date, customer and segments of `stored` that it has as columns."""

    def reopen_with(**changes: Any) -> ScoringInput:
        try:
            options = replace(opened.options, **changes)
            _, batches = peek_first(
                read_basket_dataset(source, options, opened.conventions).batches
            )
        except UsageError as error:
            if error.code != "unknown_column":
                raise
            return opened
        return replace(opened, batches=batches, options=options)

    if "date" in stored and not opened.options.is_set("date"):
        opened = reopen_with(date=stored["date"], date_format=stored.get("date_format"))
    if "customer" in stored and not opened.options.is_set("customer"):
        opened = reopen_with(customer=stored["customer"])
    if not opened.options.is_set("segment"):
        for segment in stored.get("segment", []):
            opened = reopen_with(segment=[*opened.options.get_values("segment"), segment])
    return opened


def _select_stored_options(
    manifest: IngestManifest,
    layout: str,
    source: Any,
    read_keywords: Mapping[str, Any],
    *,
    limit_basket_size: bool,
) -> dict[str, Any]:
    """Return the stored read options that affect scoring and agree with `read_keywords`."""
    stored = manifest.get_read_options(source)
    ignored = set(_UNUSED_OPTIONS)
    if layout == "itemsets" or read_keywords.get("layout", layout) != layout:
        ignored |= stored.keys() - {"exclude", "max_basket_size"}
    if layout == "orders" and "date" not in read_keywords:
        ignored |= {"date", "date_format", "segment"}
    if read_keywords.keys() & {"keep", "drop"}:
        ignored |= {"keep", "drop"}
    if manifest.conventions.bins is not None:
        ignored.add("bins")
    if not limit_basket_size:
        ignored.add("max_basket_size")
    return {name: value for name, value in stored.items() if name not in ignored}


def _list_candidates(
    stored: dict[str, Any], read_keywords: Mapping[str, Any]
) -> list[dict[str, Any]]:
    """Return sets of read options, from all of `stored` down to only its item filters."""
    required = {name: value for name, value in stored.items() if name not in _OPTIONAL_COLUMNS}
    subsets = [stored, required]
    if stored.get("layout") != "orders":
        subsets.append({name: value for name, value in required.items() if name != "id"})
    subsets.append({name: stored[name] for name in stored.keys() & {"exclude", "max_basket_size"}})
    # Each subset is within the previous one, so equal lengths mean equal subsets.
    distinct_subsets = {len(subset): subset for subset in subsets}.values()
    return [{**subset, **read_keywords} for subset in distinct_subsets]


def _open_best_candidate(
    session: Session,
    source: Any,
    candidates: list[dict[str, Any]],
    conventions: Conventions,
    has_explicit_options: bool,
) -> ScoringInput:
    """Open `source` with the first of `candidates` under which it has an item of the index.

    The input need not be shaped like the index's own: it may lack columns, or be a plain list of
    baskets, whose layout the last candidate leaves to inference.
    """
    if len(candidates) == 1:
        return _open_candidate(session, source, candidates[0], conventions)
    fallback: ScoringInput | None = None
    error: ParasError | None = None
    for candidate in candidates:
        is_last = candidate is candidates[-1]
        if isinstance(error, DataError) and not is_last:
            continue  # Ignoring the column that has a bad value would hide the error.
        try:
            opened = _open_candidate(session, source, candidate, conventions)
            first_batches, batches = peek_first(opened.batches)
        except (UsageError, DataError) as raised:
            error = error if is_last else raised
            continue
        opened = replace(opened, batches=batches)
        if _has_known_item(session, first_batches[0]):
            return opened
        if fallback is None and (has_explicit_options or not is_last):
            fallback = opened
    if fallback is None:
        assert error is not None
        raise error
    return fallback


def _open_candidate(
    session: Session, source: Any, read_options: dict[str, Any], conventions: Conventions
) -> ScoringInput:
    """Open `source` with `read_options` and the stored bin edges.

    Quantiles of `source` would name items that the index lacks, so none are computed.
    """
    options = ReadOptions(**read_options)
    requested_bins = options.parse_bins()
    edges = {name: value for name, value in requested_bins.items() if isinstance(value, list)}
    disables_quantiles = requested_bins.get("") == 0
    has_stored_bins = conventions.bins is not None
    if disables_quantiles or (edges and not has_stored_bins):
        options = replace(options, bins={**edges, "": 0})
        conventions = replace(conventions, bins=None)
    elif not has_stored_bins:
        conventions = replace(conventions, bins={})
    dataset = read_basket_dataset(source, options, conventions)
    if dataset.layout == "table" and not (has_stored_bins or disables_quantiles):
        _check_bins_are_known(session, list(edges))
    return ScoringInput(dataset.batches, options, conventions)


def _check_bins_are_known(session: Session, columns_with_edges: list[str]) -> None:
    """Raise UsageError if the index has bins of a column other than `columns_with_edges`."""
    rows = session.fetch_rows("SELECT name FROM _paras_store.items")
    matches = (_BIN_ITEM.fullmatch(row["name"]) for row in rows)
    binned_columns = {match["column"] for match in matches if match}
    known_columns = set(map(normalize_column_name, columns_with_edges))
    unknown_columns = sorted(
        column for column in binned_columns if normalize_column_name(column) not in known_columns
    )
    if unknown_columns:
        raise UsageError(
            "{path} does not store the bin edges of {column_list}, so the input's values cannot be "
            "matched to its items.",
            hint="Ingest the original table again with {option.force:True}, or give "
            "{option.bins:0} if the input contains the names of the bins.",
            code="bin_edges_not_stored",
            path=session.path,
            columns=unknown_columns,
            column_list=format_item_list(unknown_columns),
        )


def _has_known_item(session: Session, batch: BasketBatch) -> bool:
    """Return whether an item of `batch` is a name, a label or a category in the index."""
    known_names = session.fetch_table(load_statement("known_item_terms"))["term"]
    return bool(pc.any(pc.is_in(batch.names, known_names.cast(batch.names.type))).as_py())
