-- The support count and the display label of each item in $names. Reads the CTE item_counts.
SELECT item, support_count, display_label AS label
FROM item_counts JOIN _paras_store.list_display_labels() ON name = item
WHERE list_contains($names::VARCHAR[], item)
