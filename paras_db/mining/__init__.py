"""Frequent itemset mining: compute itemset counts from baskets."""
