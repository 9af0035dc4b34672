-- The result of compare: each rule's change from slice b to slice a, real changes first.
-- Reads the table tested_rules.
SELECT
    antecedent, consequent,
    CASE
        WHEN not_sold THEN 'not_sold'
        WHEN adjusted_p_value > $alpha THEN 'same'
        WHEN NOT association_changed THEN 'base_rate'
        WHEN support_count_a / antecedent_count_a > support_count_b / antecedent_count_b
            THEN 'stronger'
        ELSE 'weaker'
    END AS change,
    p_value,
    support_count_a, support_count_b, antecedent_count_a, antecedent_count_b,
    support_count_a / nullif(antecedent_count_a, 0) AS confidence_a,
    support_count_b / nullif(antecedent_count_b, 0) AS confidence_b,
    _paras_store.compute_lift(
        support_count_a, antecedent_count_a, consequent_count_a, $baskets_a
    ) AS lift_a,
    _paras_store.compute_lift(
        support_count_b, antecedent_count_b, consequent_count_b, $baskets_b
    ) AS lift_b,
    adjusted_p_value,
    $baskets_a::BIGINT AS baskets_a,
    $baskets_b::BIGINT AS baskets_b,
    -- What remains is the label columns, if the items have labels.
    * EXCLUDE (
        antecedent, consequent, not_sold, association_changed, p_value, adjusted_p_value,
        support_count_a, antecedent_count_a, consequent_count_a,
        support_count_b, antecedent_count_b, consequent_count_b
    )
FROM tested_rules
ORDER BY
    change = 'same', change = 'base_rate', change = 'not_sold', adjusted_p_value, p_value,
    support_count_a + support_count_b DESC, antecedent, consequent
