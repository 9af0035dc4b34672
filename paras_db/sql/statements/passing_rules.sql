-- The $limit rules of highest excess that pass every stored test at the level $alpha, among the
-- CTE `selected_rules`, whose sides are itemset ids. They are ranked as findings are.
WITH top_rules AS (
    SELECT
        selected_rules.*, expected_count, excess, adjusted_lift,
        row_number() OVER (ORDER BY round(excess, 6) DESC, confidence DESC, rule_id) AS rule_rank
    FROM selected_rules
    JOIN _paras_store.select_test_results() AS tests USING (rule_id)
    WHERE tests.p_value <= _paras_store.validate_alpha($alpha) * unit_bound AND has_enough_customers
    ORDER BY rule_rank LIMIT $limit
)
FROM _paras_store.join_item_names('top_rules', true, 0)
ORDER BY rule_rank
