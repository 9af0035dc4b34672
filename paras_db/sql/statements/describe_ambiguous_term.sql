-- The error message for a $term that matches all the items in $names where one is required.
WITH term_items AS (SELECT $term AS term, unnest($names) AS name)
FROM _paras_store.describe_ambiguous_terms('term_items')
