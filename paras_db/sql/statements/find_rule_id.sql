-- The id of the stored rule whose sides are the sorted lists of names $antecedent and $consequent.
SELECT rule_id
FROM _paras_store.rules
WHERE antecedent_id = (SELECT itemset_id FROM _paras_store.itemset_names WHERE items = $antecedent)
    AND consequent_id = (SELECT itemset_id FROM _paras_store.itemset_names WHERE items = $consequent)
