"""What an ingest did with the orders of its input."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class IngestCounts:
    """The numbers of orders that an ingest or an append changed.

    Attributes:
        added_count: Baskets that the index did not have.
        replaced_count: Stored orders that were replaced, or that received more lines or returns.
        skipped_count: Orders of the input that were stored already, that it repeated, or that
            `where` kept out of an append.
        deleted_count: Baskets that `where` deleted or left out.
        is_unchanged: Whether an append left the file untouched.
    """

    added_count: int = 0
    replaced_count: int = 0
    skipped_count: int = 0
    deleted_count: int = 0
    is_unchanged: bool = False
