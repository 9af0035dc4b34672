-- The one row of `details` (from explain_rule), with the rows of `dominators` (from
-- dominating_rules) as a list in the column `dominated_by`.
SELECT *, (
    SELECT coalesce(list({
        kind: d.kind, rule_id: d.rule_id, antecedent: d.antecedent, consequent: d.consequent,
        support: d.support, confidence: d.confidence
    } ORDER BY d.rule_id), [])
    FROM dominators AS d
) AS dominated_by
FROM details
