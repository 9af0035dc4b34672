"""Timings of paras-db beside its peers. Run `python -m benchmarks --help`."""
