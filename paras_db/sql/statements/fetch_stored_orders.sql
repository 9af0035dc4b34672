-- The stored orders whose number is in `matches`. The bounds let the scan skip row groups.
FROM (FROM _paras_store.baskets UNION ALL FROM _paras_store.credit_notes)
WHERE basket_no BETWEEN $first_number AND $last_number
    AND basket_no IN (SELECT basket_no FROM matches)
ORDER BY basket_no
