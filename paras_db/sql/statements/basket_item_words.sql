-- Each name and label, with the names of the items that it matches. A name hides an equal label.
SELECT word, list(name ORDER BY name) AS names
FROM (
    FROM _paras_store.list_item_words() WHERE rank <= 2 AND word IS NOT NULL
    QUALIFY rank = min(rank) OVER (PARTITION BY word)
)
GROUP BY word
