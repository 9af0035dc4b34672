"""Kept baskets, labels, categories, revenue, scopes, and the table of essential rules."""

from alembic import op

revision = "2"
down_revision = "1"

_NEW_COLUMNS = {
    "metadata": """keeps_baskets BOOLEAN, has_ids BOOLEAN, has_dates BOOLEAN, segments VARCHAR[],
        has_labels BOOLEAN, has_amounts BOOLEAN, categories VARCHAR[], recipe VARCHAR,
        non_redundant BOOLEAN, targets VARCHAR[], sparse_columns VARCHAR[]""",
    "items": "label VARCHAR, categories VARCHAR[]",
    "itemset_names": "labels VARCHAR[]",
    "rules": "revenue DOUBLE",
}
_NEW_TABLES = {
    "single_rules": """rule_id INTEGER, region_id INTEGER, antecedent_id INTEGER,
        consequent_id INTEGER, support_count BIGINT, antecedent_count BIGINT,
        consequent_count BIGINT, revenue DOUBLE""",
    "catalog": "item_no INTEGER, name VARCHAR, label VARCHAR, categories VARCHAR[]",
    "baskets": """basket_no BIGINT, id VARCHAR, date TIMESTAMP, segments VARCHAR[],
        item_nos INTEGER[], amounts DOUBLE[]""",
    "item_facts": "item VARCHAR, field VARCHAR, value VARCHAR, lines BIGINT",
}


def upgrade() -> None:
    for table, columns in _NEW_COLUMNS.items():
        for column in columns.split(","):
            op.execute(f"ALTER TABLE _paras_store.{table} ADD COLUMN {column}")
    for table, columns in _NEW_TABLES.items():
        op.execute(f"CREATE TABLE _paras_store.{table} ({columns})")
    op.execute(
        """UPDATE _paras_store.metadata SET keeps_baskets = false, has_ids = false,
        has_dates = false, segments = [], has_labels = false, has_amounts = false,
        categories = [], non_redundant = false, targets = [], sparse_columns = []"""
    )
    op.execute(
        """CREATE TABLE _paras_store.essential_rules AS
        SELECT r.*, simple_count, strict_count,
            coalesce(10 * r.support_count // nullif(simple_count, 0), 0)::TINYINT AS simple_tenths
        FROM _paras_store.rules AS r JOIN _paras_store.dominating_locations USING (rule_id)
        WHERE simple_count <> r.antecedent_count AND strict_count < r.support_count
        ORDER BY rule_id // 122880, simple_tenths, rule_id"""
    )
    op.execute(
        """CREATE OR REPLACE TABLE _paras_store.dominating_locations AS
        SELECT rule_id, simple_count, strict_count FROM _paras_store.dominating_locations
        WHERE simple_count = antecedent_count OR strict_count = support_count"""
    )
