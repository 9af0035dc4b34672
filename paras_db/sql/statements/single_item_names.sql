-- The names and labels of each itemset of one item, with the id of that item.
SELECT item_ids[1] AS item_id, itemset_names.*
FROM _paras_store.itemset_names JOIN _paras_store.itemsets USING (itemset_id)
WHERE size = 1
