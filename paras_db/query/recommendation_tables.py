"""Convert ranked items to tables with the columns of the SQL macros."""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Self

import numpy as np
import pyarrow as pa

from paras_db.query.candidate_rules import Antecedents
from paras_db.query.ranking_kernel import EMPTY_ANTECEDENT
from paras_db.runtime.arrays import Floats, Int32s, Int64s, to_arrow, to_numpy
from paras_db.sql.loader import load_statement
from paras_db.storage.session import Session


@dataclass(frozen=True, kw_only=True)
class RankedItems:
    """Results with their supporting rules, by basket index and then the best first."""

    baskets: Int64s
    antecedents: Int32s
    consequents: Int32s
    counts: Int64s
    scores: Floats

    @classmethod
    def merge(cls, parts: Sequence[Self]) -> Self:
        """Return the rows of `parts`, which have no basket in common."""
        columns = {
            field.name: np.concatenate([getattr(part, field.name) for part in parts])
            for field in fields(cls)
        }
        order = np.argsort(columns["baskets"], kind="stable")
        return cls(**{name: column[order] for name, column in columns.items()})


class TableFormatter:
    """Builds result tables for rules whose antecedents have at most `max_size` items."""

    def __init__(self, session: Session, antecedents: Antecedents, max_size: int) -> None:
        self._session = session
        self._antecedents = antecedents
        self._max_size = max_size

    def build_table(self, ranked: RankedItems, **basket_columns: pa.Array) -> pa.Table:
        """Return the rows of `recommend`, after the value of each basket in `basket_columns`."""
        antecedents, items = self._antecedents, self._antecedents.items
        rules = ranked.antecedents, ranked.consequents, ranked.counts
        antecedent_rows, item_rows = to_arrow(ranked.antecedents), to_arrow(ranked.consequents)
        list_offsets = to_arrow(np.arange(len(item_rows) + 1, dtype=np.int32))
        has_labels = self._session.info.has_labels
        first_rows = np.searchsorted(ranked.baskets, ranked.baskets)

        columns = {
            name: values.take(to_arrow(ranked.baskets)) for name, values in basket_columns.items()
        }
        columns["rank"] = to_arrow(np.arange(1, len(first_rows) + 1) - first_rows)
        columns["item"] = items.names.take(item_rows)
        if has_labels:
            columns["label"] = items.labels.take(item_rows)
        columns |= {
            "confidence": to_arrow(antecedents.compute_measure("confidence", *rules)),
            "lift": to_arrow(antecedents.compute_measure("lift", *rules)),
            "support": to_arrow(ranked.counts / antecedents.basket_count),
            "support_count": to_arrow(ranked.counts),
            "rule_id": self._find_rule_ids(ranked),
            "antecedent": self._antecedent_names.take(antecedent_rows),
            "consequent": pa.ListArray.from_arrays(list_offsets, columns["item"]),
            "antecedent_count": to_arrow(antecedents.counts[ranked.antecedents]),
            "confidence_low": to_arrow(antecedents.compute_measure("confidence_low", *rules)),
        }
        if has_labels:
            columns["antecedent_labels"] = self._antecedent_labels.take(antecedent_rows)
            columns["consequent_labels"] = pa.ListArray.from_arrays(list_offsets, columns["label"])
        columns["score"] = to_arrow(ranked.scores)
        columns["is_best_seller"] = to_arrow(ranked.antecedents == EMPTY_ANTECEDENT)
        return pa.Table.from_arrays(list(columns.values()), list(columns))

    def _find_rule_ids(self, ranked: RankedItems) -> pa.Array:
        """Return the id of each supporting rule, or null if it is below the floors."""
        stored_keys, rule_ids = self._stored_rule_ids
        keys = (self._antecedents.ids[ranked.antecedents] << 32) + ranked.consequents
        rows = np.searchsorted(stored_keys, keys)
        rows[stored_keys[rows] != keys] = len(stored_keys) - 1
        return rule_ids.take(to_arrow(rows))

    @cached_property
    def _stored_rule_ids(self) -> tuple[Int64s, pa.Array]:
        table = self._session.fetch_table(
            load_statement("single_consequent_rule_ids"), {"max_size": self._max_size}
        )
        return to_numpy(table["rule_key"]), table["rule_id"].combine_chunks()

    @cached_property
    def _antecedent_names(self) -> pa.Array:
        return self._antecedents.list_texts(self._antecedents.items.names)

    @cached_property
    def _antecedent_labels(self) -> pa.Array:
        return self._antecedents.list_texts(self._antecedents.items.labels)
