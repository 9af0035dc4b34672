-- The $max_values most frequent values of the segment at $segment_position (from 1), among those
-- with at least $min_baskets baskets.
SELECT
    segments[$segment_position] AS value,
    count(*) AS baskets,
    coalesce(sum(list_sum(amounts)), 0) AS revenue
FROM _paras_store.baskets
WHERE value IS NOT NULL
GROUP BY value
HAVING baskets >= $min_baskets
ORDER BY baskets DESC, value
LIMIT $max_values
