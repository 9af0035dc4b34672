"""The first format."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "1"
down_revision = None

_TABLES: dict[str, dict[str, Any]] = {
    "metadata": {
        "baskets": sa.BigInteger,
        "items": sa.BigInteger,
        "itemsets": sa.BigInteger,
        "rules": sa.BigInteger,
        "regions": sa.BigInteger,
        "min_support": sa.Double,
        "min_confidence": sa.Double,
        "max_length": sa.Integer,
        "cap_count": sa.BigInteger,
        "layout": sa.String,
        "sources": sa.ARRAY(sa.String),
        "input_options": sa.ARRAY(sa.String),
        "paras_db_version": sa.String,
        "created_at": sa.DateTime,
        "build_id": sa.String,
    },
    "items": {"item_id": sa.Integer, "name": sa.String},
    "itemsets": {
        "itemset_id": sa.Integer,
        "item_ids": sa.ARRAY(sa.Integer),
        "size": sa.Integer,
        "support_count": sa.BigInteger,
        "superset_count": sa.BigInteger,
    },
    "itemset_names": {
        "itemset_id": sa.Integer,
        "items": sa.ARRAY(sa.String),
        "support_count": sa.BigInteger,
    },
    "rules": {
        "rule_id": sa.Integer,
        "region_id": sa.Integer,
        "antecedent_id": sa.Integer,
        "consequent_id": sa.Integer,
        "support_count": sa.BigInteger,
        "antecedent_count": sa.BigInteger,
        "consequent_count": sa.BigInteger,
        "productive": sa.Boolean,
    },
    "regions": {
        "region_id": sa.Integer,
        "support_count": sa.BigInteger,
        "antecedent_count": sa.BigInteger,
        "own_rules": sa.BigInteger,
        "lower_support_count": sa.BigInteger,
        "lower_confidence_count": sa.BigInteger,
        "lower_confidence_total": sa.BigInteger,
    },
    "neighbor_edges": {"region_id": sa.Integer, "lender_id": sa.Integer},
    "dominating_locations": {
        "rule_id": sa.Integer,
        "support_count": sa.BigInteger,
        "antecedent_count": sa.BigInteger,
        "simple_count": sa.BigInteger,
        "strict_count": sa.BigInteger,
    },
    "support_levels": {"support_count": sa.BigInteger, "best_confidence": sa.Double},
    "confidence_levels": {"confidence": sa.Double, "best_support_count": sa.BigInteger},
}


def upgrade() -> None:
    for table, kinds in _TABLES.items():
        columns = (sa.Column(name, kind) for name, kind in kinds.items())
        op.create_table(table, *columns, schema="_paras_store")
