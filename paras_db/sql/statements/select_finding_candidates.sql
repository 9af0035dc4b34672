-- The productive rules with one item in the consequent, in id order. The non-redundant scope has
-- them in a table of their own, as it stores few of them among its rules.
SELECT * FROM _paras_store.single_rules
UNION ALL BY NAME
SELECT * EXCLUDE (productive) FROM _paras_store.rules
WHERE productive
    AND NOT (SELECT non_redundant FROM _paras_store.metadata)
    AND consequent_id IN (SELECT itemset_id FROM _paras_store.itemsets WHERE size = 1)
