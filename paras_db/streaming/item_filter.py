"""The item filters of q1, as bit masks that the rule search tests while it runs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import pyarrow as pa

from paras_db.errors import UsageError
from paras_db.model.filters import SIDES
from paras_db.model.item_dictionary import ItemDictionary
from paras_db.readers.values.strings import to_strings
from paras_db.runtime.arrays import Int32s, Int64s, to_arrow, to_numpy
from paras_db.runtime.database import connect_duckdb
from paras_db.sql.loader import load_statement
from paras_db.sql.render import render_item_matching_definitions

_MAX_REQUIRED_ITEMS = 50

_Matches = dict[str, Int32s]
_last_matches: WeakKeyDictionary[ItemDictionary, tuple[object, _Matches]] = WeakKeyDictionary()
"""The last result for each dictionary, with its cache key. Snapshots repeat the same terms."""


class FilterMasks(NamedTuple):
    """One bit for each condition. A rule passes if the union of its items' bits is `required`."""

    item_bits: Int64s
    """Shape (item count, 2): the bits that an item sets in an antecedent and in a consequent."""
    required: int


@dataclass(frozen=True)
class ItemFilter:
    """The item filters of one query."""

    terms: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """Search terms in Unicode form NFC, keyed by the filter names in `ITEM_FILTERS`."""
    patterns: bool = False

    def __post_init__(self) -> None:
        required_count = sum(len(self.terms.get(side, ())) for side in (*SIDES, "item"))
        if required_count > _MAX_REQUIRED_ITEMS:
            raise UsageError(
                "The filters name {required_count} required items; the maximum is {maximum}.",
                hint="Use {option.item_any} to match any of them.",
                code="too_many_required_items",
                required_count=required_count,
                maximum=_MAX_REQUIRED_ITEMS,
            )

    def build_masks(self, dictionary: ItemDictionary) -> tuple[FilterMasks, list[str]]:
        """Return the masks for the items in `dictionary`, and a warning for each unmatched term."""
        all_terms = list(dict.fromkeys(term for terms in self.terms.values() for term in terms))
        matches = _match_terms(dictionary, all_terms, self.patterns)
        item_bits = np.zeros((len(dictionary), 2), np.int64)
        required, bit = 0, 1
        for filter_name, terms in self.terms.items():
            side, _, mode = filter_name.partition("_")
            columns = SIDES.index(side) if side in SIDES else slice(None)
            # The modes "any" and "none" are one condition; otherwise each term is a condition.
            conditions = [terms] if mode else [[term] for term in terms]
            for condition in conditions:
                for term in matches.keys() & condition:
                    item_bits[matches[term], columns] |= bit
                if mode != "none":
                    required |= bit
                bit <<= 1
        warnings = [
            f'No item so far matches "{term}".' for term in all_terms if term not in matches
        ]
        return FilterMasks(item_bits, required), warnings


def _match_terms(dictionary: ItemDictionary, terms: list[str], patterns: bool) -> _Matches:
    """Return the item numbers for each term that matches any, from the cache if it is current."""
    if not terms:
        return {}
    cache_key = (len(dictionary), terms, patterns)  # A dictionary is append-only.
    cached_key, matches = _last_matches.get(dictionary, (None, {}))
    if cached_key != cache_key:
        matches = _run_match_query(dictionary.get_names(), terms, patterns)
        _last_matches[dictionary] = cache_key, matches
    return matches


def _run_match_query(names: pa.Array, terms: list[str], patterns: bool) -> _Matches:
    """Match `terms` to `names` with the SQL macro that every index stores."""
    item_numbers = to_arrow(np.arange(len(names), dtype=np.int32))
    with connect_duckdb() as connection:
        connection.execute("CREATE SCHEMA _paras_store")
        for definition in render_item_matching_definitions().values():
            connection.execute(definition.sql)
        connection.register("items", pa.table({"word": names, "item_number": item_numbers}))
        connection.register("terms", pa.table({"term": to_strings(terms)}))
        statement = load_statement("match_stream_items")
        result = connection.sql(statement, params={"patterns": patterns}).to_arrow_table()
    rows = zip(result["term"].to_pylist(), result["item_numbers"], strict=True)
    return {term: to_numpy(numbers.values) for term, numbers in rows}
