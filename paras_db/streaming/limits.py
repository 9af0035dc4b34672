"""The default limits at which a stream lowers its length cap or discards its spooled baskets."""

MAX_ITEMSETS = 5_000_000
"""Stored itemsets of two or more items."""

MAX_WORK = 2_000_000
"""For one basket: each subset of k items that it visits counts k (k - 1) / 2."""

SPOOL_MB = 1000
"""Megabytes of baskets stored for a second pass."""

UNREACHABLE_COUNT = 2**62
"""Disables a limit or an interval: no count of a stream reaches it."""
