-- A tour of an index in plain DuckDB. The shop is generated data.
--   paras-db ingest examples/shop.csv --min-support 0.01 --db shop.duckdb
--   duckdb -readonly shop.duckdb < examples/tour.sql

-- What is in the file, and what it can answer.
FROM info;
FROM help;

-- Q1: the rules at a setting. It is a table like any other.
SELECT antecedent, consequent, support, confidence, lift
FROM q1(0.1, 0.6, non_redundant := true)
ORDER BY lift DESC;

-- Q2: how far the thresholds can move without changing the answer.
FROM q2(0.2, 0.4);

-- What the next lower support adds.
SELECT change, antecedent, consequent
FROM diff(0.2, 0.4, (SELECT next_support FROM q2(0.2, 0.4)), 0.4);

-- Q3 and Q5: the rules that a region owns, and where they become redundant.
SELECT antecedent, consequent FROM q3(0.3, 0.75);
FROM q5(0.3, 0.75);

-- Q4: the regions next to this one.
FROM q4(0.2, 0.4);

-- Settings that give about 30 rules.
FROM suggest(30, non_redundant := true);

-- What leads to beer?
SELECT antecedent, confidence, lift
FROM find_rules(0.01, 0.3, consequent := 'beer', max_consequent := 1, productive := true, top := 5);

SELECT item, confidence FROM recommend(['pasta', 'basil'], top := 3);
