-- For each period length in $periods, the number of distinct periods with a kept basket.
SELECT period, count(DISTINCT date_trunc(period, day)) AS period_count
FROM (SELECT unnest($periods) AS period)
CROSS JOIN (SELECT DISTINCT date::DATE AS day FROM _paras_store.baskets)
GROUP BY period
