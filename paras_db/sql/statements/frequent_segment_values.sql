-- The $limit most frequent values of the segment at $segment_position (from 1).
SELECT segments[$segment_position] AS value
FROM _paras_store.baskets
WHERE value IS NOT NULL
GROUP BY value
ORDER BY count(*) DESC, value
LIMIT $limit
