"""CARMA: itemsets and rules with intervals, while baskets are still arriving."""
