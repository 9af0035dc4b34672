#!/bin/sh
# A nightly job: append the orders that changed, then publish recommendations.
#
# Usage: SHOP_URL=postgresql://user@host/shop nightly.sh SINCE
#
# SINCE is a date such as 2026-01-31. The periods of two runs may overlap. The first run creates the
# index, which is $PARAS_DB or paras.duckdb. Exit code 75 means that the job should run again later.
set -eu
since=${1:?Give the first date to read, such as 2026-01-31.}

# A replacement needs all lines of an order, also those that did not change.
paras-db ingest "$SHOP_URL" \
    --sql "SELECT * FROM order_lines WHERE order_id IN (
        SELECT order_id FROM order_lines WHERE updated_at >= '$since'
    )" \
    --id order_id --item product --quantity quantity --price price \
    --append --on-conflict replace --format json

paras-db recommend --every-item --output "$SHOP_URL" --table recommendations --force
