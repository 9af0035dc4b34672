-- The numbers of rules gained and lost between two settings.
-- Reads the CTE changed_rules.
SELECT
    count(*) AS changed,
    count(*) FILTER (change = 'gained') AS gained,
    changed - gained AS lost
FROM changed_rules
