-- Group the `hashed_rules` that have the same consequent and the same baskets.
INSERT INTO _paras_store.equivalent_rules
SELECT candidate_id, min(candidate_id) OVER same_baskets AS group_id
FROM hashed_rules
WINDOW same_baskets AS (PARTITION BY consequent_id, basket_hash)
QUALIFY count(*) OVER same_baskets > 1
ORDER BY candidate_id
