"""The measures of a rule. Their columns, comments, bounds and sort keys are generated from this."""

from typing import NamedTuple

from paras_db.messages import Message
from paras_db.model.index_features import IndexFeatures


class Measure(NamedTuple):
    """The definition of one measure.

    Attributes:
        formula: An SQL expression over DOUBLE counts: x baskets contain both sides, a the
            antecedent and b the consequent, of n. `surplus` is x * n - a * b, and
            `expected_counterexamples` is a * (n - b). A ratio is a single division of integers, so
            that it is correctly rounded.
        comment: The comment on the column of the view `rules`.
    """

    formula: str
    comment: str


MEASURES = {
    "support": Measure("x / n", "Share of baskets that contain both sides"),
    "confidence": Measure(
        "x / a", "Share of baskets with the antecedent that contain the consequent"
    ),
    "lift": Measure("x * n / (a * b)", "confidence / consequent_support; 1 means independent"),
    "leverage": Measure("surplus / (n * n)", "support - antecedent_support * consequent_support"),
    "conviction": Measure(
        "CASE WHEN x = a THEN 'inf' ELSE expected_counterexamples / (n * (a - x)) END",
        "(1 - consequent_support) / (1 - confidence); infinite at confidence 1",
    ),
    "jaccard": Measure("x / (a + b - x)", "Baskets with both sides / baskets with either"),
    "cosine": Measure("x / sqrt(a * b)", "Geometric mean of the confidence in both directions"),
    "kulczynski": Measure(
        "x * (a + b) / (a * b + a * b)", "Arithmetic mean of the confidence in both directions"
    ),
    "certainty": Measure(
        "surplus / greatest(expected_counterexamples, 1)",
        "(confidence - consequent_support) / (1 - consequent_support); 0 if that is 0 / 0",
    ),
    "zhangs_metric": Measure(
        "surplus / greatest(x * (n - a), a * (b - x), 1)",
        "From -1 (never together) to 1 (only together); 0 if a side is in every basket",
    ),
    "antecedent_support": Measure("a / n", "antecedent_count / N"),
    "consequent_support": Measure("b / n", "consequent_count / N"),
    "revenue": Measure("r.revenue", "The amount of the rule's items in the baskets with them all"),
}
MAIN_MEASURES = ("support", "confidence", "lift")
"""The measures whose columns precede a rule's counts."""
_SIDE_SUPPORTS = ("antecedent_support", "consequent_support")
OTHER_MEASURES = (
    *_SIDE_SUPPORTS,
    *(name for name in MEASURES if name not in (*MAIN_MEASURES, *_SIDE_SUPPORTS, "revenue")),
)
"""The measures whose columns follow the counts, in order. `revenue` is the last column."""
NO_AMOUNTS_MESSAGE = Message(
    "This index has no revenue. Ingest with {option.price} or {option.amount} for that."
)


def list_available_measures(features: IndexFeatures) -> list[str]:
    """Return the names of the measures that an index with these `features` has."""
    return [name for name in MEASURES if name != "revenue" or features.has_amounts]
