-- The id of each stored rule with one item in its consequent and at most $max_size in its
-- antecedent. `rule_key` combines the antecedent_id of a candidate with its item_id.
SELECT
    (CASE a.size WHEN 1 THEN -a.item_ids[1] ELSE a.itemset_id END)::BIGINT * 4294967296
        + b.item_ids[1] AS rule_key,
    rule_id
FROM _paras_store.rules
JOIN _paras_store.itemsets AS a ON a.itemset_id = antecedent_id
JOIN _paras_store.itemsets AS b ON b.itemset_id = consequent_id
WHERE b.size = 1 AND a.size <= $max_size
-- The last row ends a binary search for any other key.
UNION ALL SELECT 9223372036854775807, NULL
ORDER BY rule_key
