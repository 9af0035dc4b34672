-- One row for each rule and each kept basket that contains its antecedent.
-- $rule_items is a list of {rule_index, name, is_antecedent}, with one entry for each item of a rule.
WITH
rule_items AS (
    SELECT rule_index AS rule_id, item_no AS item, is_antecedent
    FROM (SELECT unnest($rule_items, recursive := true))
    JOIN _paras_store.catalog USING (name)
),
basket_items AS (
    SELECT basket_no AS basket_id, item_no AS item, NULL::DOUBLE AS amount
    FROM _paras_store.list_basket_lines()
)
SELECT rule_id AS rule_index, basket_id AS basket_no, has_consequent
FROM _paras_store.match_baskets_to_rules('rule_items', 'basket_items')
WHERE has_antecedent
