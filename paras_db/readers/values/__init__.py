"""Conversion of cell values of any type to strings, numbers and lists of items."""
