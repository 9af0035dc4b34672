-- The support of each of $rule_count rules in each of the latest $max_periods periods of length
-- $period that have at least $min_baskets baskets.
-- Reads the CTE rule_matches.
WITH
basket_periods AS (
    SELECT basket_no, date_trunc($period, date)::DATE AS start
    FROM _paras_store.baskets
    WHERE date IS NOT NULL
),
periods AS (
    SELECT start, count(*) AS baskets
    FROM basket_periods
    GROUP BY start
    HAVING baskets >= $min_baskets
    ORDER BY start DESC
    LIMIT $max_periods
),
period_counts AS (
    SELECT rule_index, start, count(*) AS match_count
    FROM rule_matches JOIN basket_periods USING (basket_no)
    WHERE has_consequent
    GROUP BY rule_index, start
)
SELECT
    rule_index, start, baskets,
    coalesce(match_count, 0) AS support_count,
    support_count / baskets AS support
FROM periods
CROSS JOIN range($rule_count) AS rule_indexes(rule_index)
LEFT JOIN period_counts USING (rule_index, start)
ORDER BY start
