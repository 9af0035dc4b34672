-- The numbers of a stream's items that each search term matches.
-- Input tables: items (word, item_number) and terms (term). $patterns: whether terms are patterns.
WITH words AS (SELECT item_number AS name, nfc_normalize(word) AS word, 1 AS rank FROM items)
SELECT term, list(name) AS item_numbers
FROM _paras_store.match_item_terms('terms', 'words', $patterns)
GROUP BY term
