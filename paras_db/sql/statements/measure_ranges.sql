-- The range of support, and of the finite values of another measure. An empty range is [1, 1].
-- Reads the CTE points, which has support and value.
SELECT
    coalesce(min(support), 1) AS min_support,
    coalesce(max(support), 1) AS max_support,
    coalesce(min(value) FILTER (isfinite(value)), 1) AS min_value,
    coalesce(max(value) FILTER (isfinite(value)), 1) AS max_value
FROM points
