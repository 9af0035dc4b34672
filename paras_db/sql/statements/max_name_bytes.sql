-- The total size of the $item_count longest items: name, label and two 4-byte Arrow offsets each.
SELECT coalesce(sum(item_bytes), 0) AS total_bytes
FROM (
    SELECT strlen(concat(name, label)) + 8 AS item_bytes
    FROM _paras_store.items
    ORDER BY item_bytes DESC
    LIMIT $item_count
)
