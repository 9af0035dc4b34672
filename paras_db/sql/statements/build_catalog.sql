-- The label and categories of each row of `names`, from the candidates in `item_attributes`.
-- $categories: the fields to list, in order. The field of the label is ''.
WITH chosen_values AS (
    -- A catalog's value (lines = 0) has priority, then the most frequent in the order lines.
    SELECT item, field, arg_min(value, (lines > 0, -lines, value)) AS value
    FROM (
        SELECT item, field, value, sum(lines) AS lines
        FROM item_attributes
        GROUP BY item, field, value, lines = 0
    )
    GROUP BY item, field
),
values_by_item AS (
    SELECT item, map_from_entries(list((field, value))) AS value_by_field
    FROM chosen_values
    GROUP BY item
)
SELECT
    name,
    coalesce(value_by_field[''], name) AS label,
    [value_by_field[category] FOR category IN $categories::VARCHAR[]]::VARCHAR[] AS categories
FROM names
LEFT JOIN values_by_item ON item = name
ORDER BY item_no
