"""The statistical tests."""
