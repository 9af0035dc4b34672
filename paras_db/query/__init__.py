"""The queries on an index: their options, the index that answers each, and their results."""
