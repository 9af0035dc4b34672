-- The lowest support among the first $region_count regions that reach $min_confidence, or NULL.
-- Regions are numbered by falling support. Reads the CTE points.
SELECT min(support) AS support
FROM (FROM points WHERE confidence >= $min_confidence ORDER BY region_id LIMIT $region_count)
