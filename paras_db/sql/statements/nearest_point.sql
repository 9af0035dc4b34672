-- The point nearest to ($support, $confidence). Halving the support is as far as lowering the
-- confidence by about 0.25. With $ignores_excess, exceeding a threshold adds no distance.
-- Reads the CTE points, which has support and confidence.
SELECT support, confidence
FROM (
    SELECT
        support, confidence,
        ln($support / support) AS support_gap,
        3 * ($confidence - confidence) AS confidence_gap
    FROM points
)
ORDER BY
    CASE
        WHEN $ignores_excess THEN greatest(support_gap, 0) + greatest(confidence_gap, 0)
        ELSE abs(support_gap) + abs(confidence_gap)
    END,
    support DESC,
    confidence DESC
LIMIT 1
