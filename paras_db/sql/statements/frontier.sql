-- The points that no other point equals or exceeds in both support and value.
-- Reads the CTE points, which has support and value.
SELECT support, value
FROM (SELECT support, max(value) AS value FROM points WHERE NOT isnan(value) GROUP BY support)
QUALIFY value > coalesce(
    max(value) OVER (ORDER BY support DESC ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING),
    '-inf'::DOUBLE
)
ORDER BY support DESC
