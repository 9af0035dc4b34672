-- Each of the largest values of a segment, with the item whose support there most exceeds its
-- support in the other baskets. The item is NULL unless that difference passes Fisher's one-sided
-- test at level $alpha, with Bonferroni's correction.
-- Reads the CTE largest_values.
WITH
item_counts AS MATERIALIZED (
    SELECT value, item_no, count(*) AS x
    FROM (
        SELECT segments[$segment_position] AS value, unnest(item_nos) AS item_no
        FROM _paras_store.baskets
    )
    GROUP BY value, item_no
),
item_totals AS (SELECT item_no, sum(x)::BIGINT AS b FROM item_counts GROUP BY item_no),
-- The item is in x of the value's a baskets, and in b of all n baskets.
contingency_tables AS MATERIALIZED (
    SELECT value, item_no, x, baskets AS a, b, $basket_count::BIGINT AS n
    FROM item_counts
    JOIN largest_values USING (value)
    JOIN item_totals USING (item_no)
),
top_items AS MATERIALIZED (
    FROM contingency_tables
    WHERE x / a > b / n
    QUALIFY row_number() OVER (
        PARTITION BY value ORDER BY x / a - (b - x) / (n - a) DESC, item_no
    ) = 1
),
significant_items AS (
    SELECT
        value, display_label AS item, x AS item_count, b AS total_item_count, n AS total_baskets
    FROM top_items
    JOIN _paras_store.compute_p_values('top_items') USING (x, a, b, n)
    JOIN _paras_store.catalog USING (item_no)
    JOIN _paras_store.list_display_labels() USING (name)
    WHERE p_value * (SELECT count(*) FROM contingency_tables) <= $alpha
)
FROM largest_values LEFT JOIN significant_items USING (value)
ORDER BY baskets DESC, value
