-- What `explain` must compute for the rule $rule_id. There is no row if there is no such rule.
-- `min_alpha` is the least level at which the rule is sound, or NULL if it has no stored tests.
SELECT b.size = 1 AS is_candidate, a.size > 1 AS has_shorter_rule, p_values[1] / unit_bound AS min_alpha
FROM _paras_store.rules AS r
JOIN _paras_store.itemsets AS a ON a.itemset_id = r.antecedent_id
JOIN _paras_store.itemsets AS b ON b.itemset_id = r.consequent_id
LEFT JOIN _paras_store.sound_rules AS tests ON tests.rule_id = r.rule_id
WHERE r.rule_id = $rule_id
