"""Infer the layout of an input from a sample of its rows."""
