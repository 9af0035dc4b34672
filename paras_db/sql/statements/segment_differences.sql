-- Each rule and segment value in which the rule's confidence differs from that in the other
-- baskets, by Fisher's two-sided test, the most significant first. `level` is $alpha with
-- Bonferroni's correction, which is valid because the rules were chosen from all baskets together.
-- Reads the CTEs rule_matches and largest_values.
WITH
value_counts AS MATERIALIZED (
    SELECT
        rule_index,
        segments[$segment_position] AS value,
        count(*) FILTER (has_consequent) AS x,
        count(*) AS a
    FROM rule_matches JOIN _paras_store.baskets USING (basket_no)
    GROUP BY rule_index, value
),
rule_totals AS (
    SELECT rule_index, sum(x)::BIGINT AS b, sum(a)::BIGINT AS n
    FROM value_counts
    GROUP BY rule_index
),
-- Of the baskets with the antecedent, x of a in the value have the consequent, and b of n in all.
contingency_tables AS MATERIALIZED (
    FROM value_counts
    SEMI JOIN largest_values USING (value)
    JOIN rule_totals USING (rule_index)
    WHERE a < n
),
-- p_values computes the upper tail only, so a lower confidence is tested as its complement.
upper_tails AS MATERIALIZED (
    SELECT rule_index, value, x, a, b, n FROM contingency_tables WHERE x / a > b / n
    UNION ALL
    SELECT rule_index, value, a - x, a, n - b, n FROM contingency_tables WHERE x / a < b / n
)
SELECT
    rule_index, value,
    counts.x AS support_count, counts.a AS antecedent_count,
    counts.b AS total_support_count, counts.n AS total_antecedent_count,
    p_value,
    $alpha / (SELECT count(*) FROM contingency_tables) AS level
FROM upper_tails
JOIN _paras_store.compute_p_values('upper_tails') USING (x, a, b, n)
JOIN contingency_tables AS counts USING (rule_index, value)
WHERE 2 * p_value <= level
-- As FLOAT logarithms, p-values that differ only by rounding error tie.
ORDER BY ln(greatest(p_value, 1e-300))::FLOAT, rule_index, counts.a, value
