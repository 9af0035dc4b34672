"""The constants of the customer test and of the queries about customers, for Python and SQL."""

MIN_EFFECTIVE_CUSTOMERS = 3
"""A finding, and each item of a pair of substitutes, needs this many effective customers."""
MIN_TOTAL_EFFECTIVE_CUSTOMERS = 10
"""Data with fewer effective customers in total, such as one account's orders, is not tested."""
MAX_UNREPORTED_REVENUE_SHARE = 0.5
"""Sentences report a customer whose share of a rule's revenue is greater."""
DEFAULT_SEQUENCE_DAYS = 30
DEFAULT_REPURCHASE_DAYS = 90
"""The defaults of `within_days` in `find_sequences` and in `find_repurchases`."""
