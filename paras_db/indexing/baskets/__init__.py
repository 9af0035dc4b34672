"""The baskets that an index keeps: loading, storing, selecting and appending them."""
