-- Every item name, label and category of the index, with duplicates.
SELECT unnest([name, label]) AS term FROM _paras_store.items
UNION ALL
SELECT unnest(list_concat([name], categories)) FROM _paras_store.catalog
