-- Store the table `tested_rules`. In the non-redundant scope its rule ids are those of
-- `single_rules`, and are replaced by the id in `rules`, or by NULL if the rule is not there.
INSERT INTO _paras_store.sound_rules BY NAME
SELECT
    tested.* EXCLUDE (rule_id),
    tested.rule_id AS candidate_id,
    CASE WHEN $non_redundant THEN stored.rule_id ELSE tested.rule_id END AS rule_id
FROM tested_rules AS tested
LEFT JOIN (FROM _paras_store.rules WHERE $non_redundant) AS stored
    USING (antecedent_id, consequent_id)
ORDER BY candidate_id
