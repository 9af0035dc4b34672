-- The `index` of each row of `incoming`, with the number of each stored order that has its `id`.
SELECT incoming.index, stored.basket_no
FROM (
    SELECT basket_no, id FROM _paras_store.baskets
    UNION ALL SELECT basket_no, id FROM _paras_store.credit_notes
) AS stored
JOIN incoming USING (id)
ORDER BY stored.basket_no, incoming.index
