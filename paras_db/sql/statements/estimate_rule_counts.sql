-- The approximate number of rules of any confidence at the support floor, and at twice that support
-- ($double_floor_count baskets). An itemset of k items gives about 2^k rules.
SELECT
    sum(2 ** size) AS at_floor,
    sum(2 ** size) FILTER (support_count >= $double_floor_count) AS at_double_floor
FROM _paras_store.itemsets
