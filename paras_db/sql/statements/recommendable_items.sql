-- One row for each item id from 0 to the highest. An id that no item has gets an empty name.
SELECT coalesce(name, '') AS name, label, coalesce(n, 0)::BIGINT AS basket_count
FROM (
    SELECT unnest(range(coalesce(max(item_id), 0) + 1)) AS item_id
    FROM _paras_store.list_recommendable_items()
)
LEFT JOIN _paras_store.list_recommendable_items() USING (item_id)
LEFT JOIN _paras_store.count_recommendable_items() USING (item_id)
ORDER BY item_id
