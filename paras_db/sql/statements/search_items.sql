-- The items whose name, label or category matches $text, each with the distance of its best match:
-- 0 if it is the name, 1 if equal but for case, accents and spacing, 2 if it contains each word of
-- $text, and 3 if it is among the $max_similar most similar other words.
WITH
item_words AS (
    SELECT *, _paras_store.normalize_search_text(word) AS normalized_word
    FROM _paras_store.list_item_words()
),
search_words AS (SELECT unnest(string_split(_paras_store.normalize_search_text($text), ' ')) AS part),
similar_words AS (
    SELECT item FROM similar_items($text, top := NULL)
    WHERE NOT contains(_paras_store.normalize_search_text(item), _paras_store.normalize_search_text($text))
    LIMIT $max_similar
),
matches AS (
    SELECT name, min(CASE
        WHEN word = nfc_normalize($text) AND rank = 1 THEN 0
        WHEN normalized_word = _paras_store.normalize_search_text($text) THEN 1
        WHEN NOT EXISTS (FROM search_words WHERE NOT contains(normalized_word, part)) THEN 2
        WHEN word IN (FROM similar_words) THEN 3
    END) AS distance
    FROM item_words GROUP BY name
)
SELECT name, display_label AS label, is_shared, distance
FROM matches JOIN _paras_store.list_display_labels() USING (name)
WHERE distance IS NOT NULL
