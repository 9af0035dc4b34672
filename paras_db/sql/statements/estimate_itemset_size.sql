-- A lower bound on the size of the longest itemset with a count of at least $min_count: the longest
-- stored one, or the mean number of such items in one of the $basket_count baskets.
SELECT greatest(0, max(size), sum(support_count) FILTER (size = 1) / $basket_count) AS itemset_size
FROM _paras_store.itemsets
WHERE support_count >= $min_count
