"""The constants that define recommendation scores, for the kernels and for the SQL templates.

`benchmarks/recommending.py` measures the hit rates that they give.
"""

MIN_PAIR_COUNT = 3
"""A pair rule needs this many kept baskets, unless it meets the support floor with fewer."""
SIZE_EXPONENT = -0.75
"""A basket of k items has the weight (k - 1) ** SIZE_EXPONENT, or 0 if k < 2."""
WEIGHT_SCALE = 2**24
"""The integer for a weight of 1. Integer sums do not depend on the order of the baskets."""
PRIOR_BASKETS = 5
"""Baskets of mean weight that are added to each antecedent, so that 3 of 3 scores below 1."""
SCORE_SCALE = 1_000_000
"""Scores are rounded to multiples of 1 / SCORE_SCALE, so that SQL and Python agree on ties."""
COMBINED_RULES_PER_ITEM = 20
"""An item's rules up to this rank are combined with those of the basket's other items."""
STORED_RULES_PER_ITEM = 50
"""An index stores each item's pair rules up to this rank."""
PAIR_Z = 1.96
"""The z of `confidence_low` for a one-item antecedent, which gives a 95% interval."""
MULTI_ITEM_Z = 7.0
"""The z for a longer one. A basket contains so many of those that the best is often spurious."""
