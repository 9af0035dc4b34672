-- The support count of each frequent item. The view `itemsets` is not available in every scope.
SELECT name AS item, support_count
FROM _paras_store.itemsets JOIN _paras_store.items ON item_id = item_ids[1]
WHERE size = 1
