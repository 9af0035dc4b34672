-- One row for each term in $terms and each item that it matches by name, label or category.
-- With $patterns, the terms may contain wildcards.
WITH search_terms AS (SELECT unnest($terms::VARCHAR[]) AS term)
FROM _paras_store.resolve_item_terms('search_terms', $patterns)
ORDER BY name
