-- The rules of either slice, each once. A rule has the same counts in both tables.
-- Reads the tables rules_a and rules_b.
SELECT DISTINCT ON (antecedent, consequent) *
FROM (FROM rules_a UNION ALL BY NAME FROM rules_b)
