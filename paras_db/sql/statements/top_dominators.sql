-- The first $limit dominating rules: those that match the query, then the most confident.
-- Reads the CTEs dominators, and filtered_rules, which has those that pass the query's filters.
SELECT
    *,
    count(*) OVER () AS dominator_count,
    count(*) FILTER (is_at_setting) OVER () AS at_setting_count,
    count(*) FILTER (is_matching) OVER () AS matching_count
FROM (
    SELECT
        *,
        support >= $min_support AND confidence >= $min_confidence AS is_at_setting,
        is_at_setting AND rule_id IN (SELECT rule_id FROM filtered_rules) AS is_matching
    FROM dominators
)
ORDER BY is_matching DESC, confidence DESC, rule_id
LIMIT $limit
