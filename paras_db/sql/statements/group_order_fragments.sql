-- Sort the fragments of orders so that each order is contiguous, in order of first appearance.
--
-- `input` has a row for each fragment, with its `fragment_index` and the order's `id`.
WITH orders AS (
    SELECT id, min(fragment_index) AS first_index, max(fragment_index) AS last_index
    FROM input
    GROUP BY id
)
SELECT fragment_index = last_index AS is_last_fragment, input.* EXCLUDE (fragment_index)
FROM input
JOIN orders USING (id)
ORDER BY first_index, fragment_index
