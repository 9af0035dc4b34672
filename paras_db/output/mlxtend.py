"""Convert mlxtend's arguments to keywords, and results to DataFrames with its columns."""

from typing import Any, cast

import pandas as pd
import pyarrow as pa

from paras_db.errors import UsageError
from paras_db.messages import Option
from paras_db.model.keywords import RulesKeywords
from paras_db.query.option_values import validate_choice

_MEASURE_COLUMNS = (
    "antecedent support",
    "consequent support",
    "support",
    "confidence",
    "lift",
    "representativity",
    "leverage",
    "conviction",
    "zhangs_metric",
    "jaccard",
    "certainty",
    "kulczynski",
)
_METRICS = tuple(name for name in _MEASURE_COLUMNS if name != "representativity")
_DEFAULT_METRIC = "confidence"
_DEFAULT_MIN_THRESHOLD = 0.8


def add_metric_bound(
    keywords: RulesKeywords, metric: str | None, min_threshold: float | None, has_confidence: bool
) -> RulesKeywords:
    """Return `keywords` with the lower bound that `association_rules` would apply.

    mlxtend bounds no other measure. So unless `has_confidence`, the confidence is 0 and not the
    floor, and an index with a higher floor gives no partial result.
    """
    metric = validate_choice(metric or _DEFAULT_METRIC, Option("metric"), _METRICS)
    bound_name = f"min_{metric.replace(' ', '_')}"
    result: dict[str, Any] = {name: value for name, value in keywords.items() if value is not None}
    if bound_name in result:
        raise UsageError(
            "Give the {metric} once, as {option.min_threshold} or as {name}.",
            code="duplicate_threshold",
            metric=metric,
            name=Option(bound_name),
        )
    result[bound_name] = _DEFAULT_MIN_THRESHOLD if min_threshold is None else min_threshold
    if not has_confidence:
        result.setdefault("min_confidence", 0)
    return cast(RulesKeywords, result)


def to_mlxtend_rules(rules: pa.Table) -> pd.DataFrame:
    """Return `rules` in the format of mlxtend's `association_rules`."""
    columns = {
        "antecedents": _to_frozensets(rules["antecedent"]),
        "consequents": _to_frozensets(rules["consequent"]),
    }
    for name in _MEASURE_COLUMNS:
        if name == "representativity":
            # The fraction of baskets without missing values, which baskets never have.
            columns[name] = 1.0
        else:
            columns[name] = rules[name.replace(" ", "_")].to_numpy()
    return pd.DataFrame(columns)


def to_mlxtend_itemsets(itemsets: pa.Table) -> pd.DataFrame:
    """Return `itemsets` in the format of mlxtend's `apriori` and `fpgrowth`."""
    columns = {
        "support": itemsets["support"].to_numpy(),
        "itemsets": _to_frozensets(itemsets["items"]),
    }
    return pd.DataFrame(columns)


def _to_frozensets(item_lists: pa.ChunkedArray) -> pd.Series:
    return pd.Series(map(frozenset, item_lists.to_numpy()), dtype=object)
