-- The sound rules of a target index that share their consequent and both counts with another.
SELECT candidate_id, consequent_id, antecedent.items
FROM (
    SELECT candidate_id, antecedent_id, consequent_id FROM _paras_store.sound_rules
    WHERE (SELECT len(targets) > 0 FROM _paras_store.metadata)
    QUALIFY count(*) OVER (PARTITION BY consequent_id, support_count, antecedent_count) > 1
)
JOIN _paras_store.itemset_names AS antecedent ON itemset_id = antecedent_id
