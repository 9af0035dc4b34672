"""The sizes of blocks, batches and samples, and the limits above which input is rejected."""

BLOCK_BYTES = 2 << 20
BATCH_CELLS = 1 << 20
SAMPLE_BYTES = 1 << 16
SAMPLE_ROWS = 1000
LARGE_SAMPLE_BYTES = 1 << 20
LARGE_SAMPLE_ROWS = 10_000
"""The sample from which the readings of ambiguous input are ranked and previewed."""
TABLE_BUFFER_BYTES = 16 << 20
"""The part of a table that stays in memory while its bins are computed. The rest goes to disk."""
MAX_LINE_BYTES = 64 << 20
MAX_BASKET_ITEMS = 1_000_000
MAX_COUNT = 10**15
