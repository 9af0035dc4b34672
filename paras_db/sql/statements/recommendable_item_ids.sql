-- The id that _paras_store.list_recommendable_items() gives each item, in the order of item_no.
-- An ingest needs it before that macro exists.
SELECT coalesce(item_id, (SELECT count(*) FROM _paras_store.items) + item_no)::INTEGER AS item_id
FROM _paras_store.catalog LEFT JOIN _paras_store.items USING (name)
ORDER BY item_no
