-- The item ids of the itemsets from $first_id to $last_id, or no rows if one of them has no names.
SELECT itemset_id, item_ids
FROM _paras_store.itemsets
WHERE itemset_id BETWEEN $first_id AND $last_id
    AND $last_id - $first_id + 1 = (
        SELECT count(*) FROM _paras_store.itemset_names
        WHERE itemset_id BETWEEN $first_id AND $last_id
    )
