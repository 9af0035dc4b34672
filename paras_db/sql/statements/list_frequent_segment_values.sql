-- The $max_values most frequent values of the segment at the 1-based $position.
SELECT segments[$position] AS value
FROM _paras_store.baskets
GROUP BY value
ORDER BY count(*) DESC, value
LIMIT $max_values
