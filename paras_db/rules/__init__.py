"""Derive rules, stable regions, lender edges and dominating locations from itemset counts.

This package implements the parameter space of PARAS (Lin et al., PVLDB 6(3), 2013). It operates
on arrays and does no I/O.
"""
