-- The measures of antecedent => consequent, for each ordered pair of items in $names that reaches
-- the support floor. It reads itemsets, so the confidence floor does not apply.
WITH
selected_itemsets AS MATERIALIZED (
    SELECT items, size, support_count
    FROM itemsets
    WHERE size <= 2 AND list_has_all($names::VARCHAR[], items)
),
item_counts AS (
    SELECT items[1] AS item, support_count FROM selected_itemsets WHERE size = 1
),
pairs AS (
    SELECT unnest(items) AS antecedent, unnest(list_reverse(items)) AS consequent, support_count
    FROM selected_itemsets
    WHERE size = 2
)
SELECT
    antecedent, consequent, pairs.support_count,
    pairs.support_count / antecedents.support_count AS confidence,
    _paras_store.compute_lift(
        pairs.support_count, antecedents.support_count, consequents.support_count, $basket_count
    ) AS lift
FROM pairs
JOIN item_counts AS antecedents ON antecedents.item = antecedent
JOIN item_counts AS consequents ON consequents.item = consequent
