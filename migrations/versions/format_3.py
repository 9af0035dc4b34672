"""Rename `metadata.recipe` to `manifest` and remove its predicates. Flag shared labels.

Declare `essential_changes`, which earlier formats created together with their macros. Add the
tables of the statistical tests.
"""

import json

import sqlalchemy as sa
from alembic import op

revision = "3"
down_revision = "2"


def upgrade() -> None:
    op.execute("ALTER TABLE _paras_store.metadata RENAME COLUMN recipe TO manifest")
    _remove_stored_predicates()
    _add_shared_label_flag()
    _create_essential_changes_table()
    _create_test_result_tables()
    _create_pair_rules_table()
    _add_customers()
    _add_order_lines()
    _add_ranges()


def _add_ranges() -> None:
    """`paras_db.upgrade` fills `equivalent_rules` after the last migration."""
    op.execute("ALTER TABLE _paras_store.metadata ADD COLUMN range_columns VARCHAR[]")
    op.execute("ALTER TABLE _paras_store.metadata ADD COLUMN rejected_cuts BIGINT")
    op.execute("UPDATE _paras_store.metadata SET range_columns = [], rejected_cuts = 0")
    op.execute(
        "CREATE TABLE _paras_store.equivalent_rules (candidate_id INTEGER, group_id INTEGER)"
    )


def _add_order_lines() -> None:
    """A stored basket counts as lines of unknown quantity, with its items' most frequent values."""
    for column in (
        "quantities INTEGER[]",
        "quantity_divisor SMALLINT DEFAULT 1",
        "variant_nos INTEGER[]",
        """order_lines STRUCT(
            item_no INTEGER, variant_no INTEGER, quantity DOUBLE, amount DOUBLE,
            return_date TIMESTAMP
        )[]""",
    ):
        op.execute(f"ALTER TABLE _paras_store.baskets ADD COLUMN {column}")
    op.execute("CREATE TABLE _paras_store.credit_notes AS FROM _paras_store.baskets LIMIT 0")
    op.execute(
        """CREATE TABLE _paras_store.item_variants AS
        WITH fields AS (
            SELECT unnest(names) AS field, generate_subscripts(names, 1) AS position
            FROM (SELECT [''] || categories AS names FROM _paras_store.metadata
                WHERE has_labels OR categories <> [])
        ),
        line_values AS (
            SELECT item AS name, field, arg_min(value, (-lines, value)) AS value
            FROM _paras_store.item_facts WHERE lines > 0 GROUP BY item, field
        )
        SELECT name AS item, 0 AS variant_no,
            list(coalesce(value, '') ORDER BY position) AS field_values
        FROM _paras_store.catalog CROSS JOIN fields LEFT JOIN line_values USING (name, field)
        GROUP BY name ORDER BY name"""
    )
    op.execute(
        """CREATE TABLE _paras_store.catalog_values AS
        SELECT item, field, value FROM _paras_store.item_facts WHERE lines = 0 ORDER BY ALL"""
    )
    op.execute("DROP TABLE _paras_store.item_facts")


def _add_customers() -> None:
    op.execute("ALTER TABLE _paras_store.metadata ADD COLUMN has_customers BOOLEAN")
    op.execute("UPDATE _paras_store.metadata SET has_customers = false")
    op.execute("ALTER TABLE _paras_store.metadata ADD COLUMN group_by VARCHAR")
    op.execute("ALTER TABLE _paras_store.baskets ADD COLUMN customer VARCHAR")


def _create_pair_rules_table() -> None:
    """`paras_db.upgrade` fills the table after the last migration."""
    op.execute(
        """CREATE TABLE _paras_store.pair_rules (
            antecedent_item_id INTEGER, pair_rank SMALLINT, consequent_item_id INTEGER,
            support_count BIGINT, scaled_score INTEGER
        )"""
    )


def _create_test_result_tables() -> None:
    """`paras_db.upgrade` fills the tables after the last migration."""
    op.execute("ALTER TABLE _paras_store.metadata ADD COLUMN is_stratified BOOLEAN")
    op.execute(
        """CREATE TABLE _paras_store.sound_rules (
            candidate_id INTEGER, rule_id INTEGER, region_id INTEGER, antecedent_id INTEGER,
            consequent_id INTEGER, support_count BIGINT, antecedent_count BIGINT,
            consequent_count BIGINT, revenue DOUBLE, unit_bound DOUBLE, expected_counts DOUBLE[],
            p_values DOUBLE[], expected_count DOUBLE, p_value DOUBLE, customer_count BIGINT,
            effective_customer_count DOUBLE, top_customer_share DOUBLE, has_enough_customers BOOLEAN
        )"""
    )
    op.execute("CREATE TABLE _paras_store.item_counts (item_no INTEGER, support_count BIGINT)")
    op.execute(
        """CREATE TABLE _paras_store.substitute_pairs (
            item_no_a INTEGER, item_no_b INTEGER, support_count BIGINT, expected_count DOUBLE,
            p_value DOUBLE, customer_count_a BIGINT, customer_count_b BIGINT
        )"""
    )
    op.execute(
        """CREATE TABLE _paras_store.stratifications (
            position INTEGER, name VARCHAR, unit VARCHAR, by_size BOOLEAN
        )"""
    )


def _create_essential_changes_table() -> None:
    """The table is filled when the macros are renewed, which follows every migration."""
    op.execute(
        """CREATE OR REPLACE TABLE _paras_store.essential_changes (
            support_count BIGINT, numerator BIGINT, denominator BIGINT, change BIGINT
        )"""
    )


def _add_shared_label_flag() -> None:
    """An index without baskets has an empty catalog, so only its frequent items are compared."""
    op.execute("ALTER TABLE _paras_store.items ADD COLUMN has_shared_label BOOLEAN")
    op.execute(
        """UPDATE _paras_store.items SET has_shared_label = label IN (
            SELECT label FROM (
                SELECT name, label FROM _paras_store.catalog
                UNION SELECT name, label FROM _paras_store.items
            ) GROUP BY label HAVING count(*) > 1
        ) WHERE (SELECT has_labels FROM _paras_store.metadata)"""
    )


def _remove_stored_predicates() -> None:
    connection = op.get_bind()
    manifest_json = connection.scalar(sa.text("SELECT manifest FROM _paras_store.metadata"))
    if manifest_json is None:
        return
    manifest = json.loads(manifest_json)
    manifest.pop("predicates", None)
    connection.execute(
        sa.text("UPDATE _paras_store.metadata SET manifest = :manifest"),
        {"manifest": json.dumps(manifest)},
    )
