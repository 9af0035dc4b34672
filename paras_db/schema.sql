-- The stored tables of a paras-db index. They are private; the public interface is the views and
-- macros of paras_db/sql/templates/. Rows are stored in id order, which is by descending support,
-- so a support threshold prunes whole row groups. N is the number of baskets.

CREATE SCHEMA _paras_store;

-- Marks the file as an index. It is also Alembic's version table.
CREATE TABLE _paras_store.format (version_num VARCHAR NOT NULL);

-- One row, which describes the index. The view `info` documents most columns.
CREATE TABLE _paras_store.metadata (
    baskets BIGINT,
    items BIGINT,
    itemsets BIGINT,
    rules BIGINT,
    regions BIGINT,
    min_support DOUBLE,
    min_confidence DOUBLE,
    max_length INTEGER,
    cap_count BIGINT,  -- the maximum count of an itemset of max_length items, or 0
    layout VARCHAR,
    sources VARCHAR[],
    input_options VARCHAR[],  -- the options that the sources were read with, as arguments
    paras_db_version VARCHAR,
    created_at TIMESTAMP,  -- UTC
    build_id VARCHAR,
    keeps_baskets BOOLEAN,
    has_ids BOOLEAN,
    has_dates BOOLEAN,
    segments VARCHAR[],
    has_labels BOOLEAN,
    has_amounts BOOLEAN,
    categories VARCHAR[],
    manifest VARCHAR,  -- JSON: the read and mining options that an append reuses
    non_redundant BOOLEAN,  -- this column and `targets` define the scope
    targets VARCHAR[],
    sparse_columns VARCHAR[],  -- the columns of an input table that have many empty cells
    is_stratified BOOLEAN,  -- whether the baskets were available for the stratified tests
    has_customers BOOLEAN,
    group_by VARCHAR,  -- 'customer' if each basket is all of one customer's, or else NULL
    range_columns VARCHAR[],  -- the columns of an input table that have range items
    rejected_cuts BIGINT  -- the candidate cut points that were not chosen
);

-- The frequent items, numbered from 1 in name order. `categories` is parallel to
-- metadata.categories.
CREATE TABLE _paras_store.items (
    item_id INTEGER, name VARCHAR, label VARCHAR, categories VARCHAR[],
    has_shared_label BOOLEAN  -- another item, frequent or not, has this label; NULL without labels
);

-- Every frequent itemset. A scoped index has only the frequent items and the itemsets of its rules
-- and their parents, and in the non-redundant scope also every closed itemset and generator.
CREATE TABLE _paras_store.itemsets (
    itemset_id INTEGER,
    item_ids INTEGER[],  -- ascending
    size INTEGER,
    support_count BIGINT,
    superset_count BIGINT  -- the maximum count of a frequent superset; 0 if none, or with targets
);

-- The same itemsets with item names, because SQL has no fast way to map a list of ids to names.
CREATE TABLE _paras_store.itemset_names (
    itemset_id INTEGER, items VARCHAR[], support_count BIGINT, labels VARCHAR[]
);

-- Every rule in the scope at the floors. `antecedent_id` and `consequent_id` are itemset ids.
CREATE TABLE _paras_store.rules (
    rule_id INTEGER,
    region_id INTEGER,
    antecedent_id INTEGER,
    consequent_id INTEGER,
    support_count BIGINT,
    antecedent_count BIGINT,
    consequent_count BIGINT,
    productive BOOLEAN,
    revenue DOUBLE
);

-- In the non-redundant scope: the productive rules with one item in their consequent, which are
-- the candidates for findings. Most are not in `rules`, and their ids are unrelated to its ids.
CREATE TABLE _paras_store.single_rules (
    rule_id INTEGER,
    region_id INTEGER,
    antecedent_id INTEGER,
    consequent_id INTEGER,
    support_count BIGINT,
    antecedent_count BIGINT,
    consequent_count BIGINT,
    revenue DOUBLE
);

-- Every rule that is sound at some level up to 1: productive, with one item in its consequent, and
-- significantly more confident than each parent. Findings are selected from these. A rule passes
-- a test at level alpha if the p-value is at most alpha * unit_bound. Each expected count and
-- p-value is the largest over the rule's parents.
CREATE TABLE _paras_store.sound_rules (
    candidate_id INTEGER,  -- unique, and ascending as support falls
    rule_id INTEGER,  -- NULL if the non-redundant scope does not store the rule
    region_id INTEGER,
    antecedent_id INTEGER,
    consequent_id INTEGER,
    support_count BIGINT,
    antecedent_count BIGINT,
    consequent_count BIGINT,
    revenue DOUBLE,
    unit_bound DOUBLE,  -- the reciprocal of the layered correction, for the items at the floor
    expected_counts DOUBLE[],  -- without strata, then for each row of `stratifications`
    p_values DOUBLE[],  -- in the same order
    expected_count DOUBLE,  -- the largest of expected_counts
    p_value DOUBLE,  -- the largest of p_values
    customer_count BIGINT,  -- this column and the next two are NULL without customers
    effective_customer_count DOUBLE,
    top_customer_share DOUBLE,  -- the largest share of one customer in `revenue`, if that is positive
    has_enough_customers BOOLEAN  -- whether it passes the customer test, or that does not apply
);

-- With targets: the sound rules that have the consequent and exactly the baskets of another.
-- `group_id` is the least `candidate_id` among such rules.
CREATE TABLE _paras_store.equivalent_rules (candidate_id INTEGER, group_id INTEGER);

-- The stratifications that the sound rules were tested under. No counts by stratum are stored,
-- because a stratum of one basket would disclose that basket.
CREATE TABLE _paras_store.stratifications (
    position INTEGER,  -- from 1, in the order of testing
    name VARCHAR,  -- size, period, or the name of a segment
    unit VARCHAR,  -- size, month, week or segment
    by_size BOOLEAN  -- whether each stratum lies within one size class
);

-- Only the regions that own rules. The upper corner is (support_count / N,
-- support_count / antecedent_count). A lower count of 0 denotes the floor.
CREATE TABLE _paras_store.regions (
    region_id INTEGER,
    support_count BIGINT,
    antecedent_count BIGINT,
    own_rules BIGINT,
    lower_support_count BIGINT,
    lower_confidence_count BIGINT,
    lower_confidence_total BIGINT
);

-- An edge from each region to each of its direct lenders.
CREATE TABLE _paras_store.neighbor_edges (region_id INTEGER, lender_id INTEGER);

-- The simple location is (support_count / N, support_count / simple_count) and the strict one is
-- (strict_count / N, strict_count / antecedent_count). A count of 0 means there is none.
-- This table has the rules that are redundant at every setting; `essential_rules` has the others.
CREATE TABLE _paras_store.dominating_locations (
    rule_id INTEGER,
    simple_count BIGINT,  -- the minimum count of the antecedent minus one item
    strict_count BIGINT  -- the maximum count of the rule's itemset plus one item
);

-- A copy of the rules that can be non-redundant: those from a generator to a closed itemset.
-- Each batch of rows is sorted by `simple_tenths`, so a scan skips most that are dominated.
CREATE TABLE _paras_store.essential_rules (
    rule_id INTEGER,
    region_id INTEGER,
    antecedent_id INTEGER,
    consequent_id INTEGER,
    support_count BIGINT,
    antecedent_count BIGINT,
    consequent_count BIGINT,
    productive BOOLEAN,
    revenue DOUBLE,
    simple_count BIGINT,
    strict_count BIGINT,
    simple_tenths TINYINT  -- floor(10 * the simple location's confidence), or 0
);

-- Derived from `essential_rules` by templates/suggest.sql.jinja. The number of non-redundant rules
-- at a setting is the sum of `change` over the rows whose support (support_count / N) and
-- confidence (numerator / denominator) both meet it.
CREATE TABLE _paras_store.essential_changes (
    support_count BIGINT, numerator BIGINT, denominator BIGINT, change BIGINT
);

-- Each distinct support with the maximum confidence of a rule that has it, and vice versa.
-- They determine the lower bounds of any region, stored or not.
CREATE TABLE _paras_store.support_levels (support_count BIGINT, best_confidence DOUBLE);
CREATE TABLE _paras_store.confidence_levels (confidence DOUBLE, best_support_count BIGINT);

-- The remaining tables are empty unless metadata.keeps_baskets is true.

-- Every item of a stored line, frequent or not, numbered from 1 by its first basket. Items that no
-- basket has after returns come last. The label and categories are derived from the lines.
CREATE TABLE _paras_store.catalog (
    item_no INTEGER, name VARCHAR, label VARCHAR, categories VARCHAR[]
);

-- The number of baskets that contain each item of the catalog, if any does.
CREATE TABLE _paras_store.item_counts (item_no INTEGER, support_count BIGINT);

-- Every pair that `substitutes` reports at some setting. Item a's name sorts before item b's.
CREATE TABLE _paras_store.substitute_pairs (
    item_no_a INTEGER,
    item_no_b INTEGER,
    support_count BIGINT,
    expected_count DOUBLE,  -- the smallest over the tests
    p_value DOUBLE,  -- the largest over the tests
    customer_count_a BIGINT,  -- the customers of item a; NULL without customers
    customer_count_b BIGINT
);

-- The mined baskets in ascending order, net of returns. `id` is NULL unless metadata.has_ids is true.
-- The last four columns give the order lines. Most baskets have one line for each item, and need
-- only `quantities` and `variant_nos`. Any other has all its lines in `order_lines` instead.
CREATE TABLE _paras_store.baskets (
    basket_no BIGINT,
    id VARCHAR,
    date TIMESTAMP,
    segments VARCHAR[],  -- parallel to metadata.segments
    item_nos INTEGER[],
    amounts DOUBLE[],  -- parallel to item_nos
    customer VARCHAR,  -- NULL for an anonymous basket, or without metadata.has_customers
    quantities INTEGER[],  -- parallel to item_nos, times quantity_divisor; NULL if unknown
    quantity_divisor SMALLINT DEFAULT 1,
    variant_nos INTEGER[],  -- parallel to item_nos; NULL if all are 0
    order_lines STRUCT(  -- item_no is 0 for an empty or excluded item
        item_no INTEGER, variant_no INTEGER, quantity DOUBLE, amount DOUBLE, return_date TIMESTAMP
    )[]
);

-- The orders of which no purchase remains, with the same columns and from the same numbering.
CREATE TABLE _paras_store.credit_notes AS FROM _paras_store.baskets LIMIT 0;

-- Each combination of a label and categories that a stored line has with its item. `field_values`
-- is the label followed by metadata.categories, with '' where the line has no value.
CREATE TABLE _paras_store.item_variants (item VARCHAR, variant_no INTEGER, field_values VARCHAR[]);

-- The labels (field '') and categories from a catalog input, which take precedence over the lines.
CREATE TABLE _paras_store.catalog_values (item VARCHAR, field VARCHAR, value VARCHAR);

-- Each item's best rules to one other item, with a lift above 1, from which recommendations are
-- ranked. model/recommendation_constants.py has the limits and the scale. Rows are stored by
-- antecedent and rank, and the ids are those of the macro list_recommendable_items.
CREATE TABLE _paras_store.pair_rules (
    antecedent_item_id INTEGER,
    pair_rank SMALLINT,  -- from 1, by descending score
    consequent_item_id INTEGER,
    support_count BIGINT,
    scaled_score INTEGER
);
