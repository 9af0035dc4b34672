"""Kept baskets and the queries on them: slices, findings and recommendations."""

import warnings

import duckdb
import pandas as pd
import rusket

import paras_db
from benchmarks import generators
from benchmarks.harness import Row, make_limit_row, make_slowdown_row, make_speedup_row

ORDER_LINES_SQL = """
    SELECT invoice, unnest(string_split(trim(line), ' ')) AS code,
        1 + hash(invoice, code) % 3 AS quantity, 1 + hash(code) % 2000 / 100 AS price,
        DATE '2024-01-01' + (invoice * 365 // {baskets})::INTEGER AS sold,
        'region ' || hash(invoice) % 4 AS region
    FROM (SELECT row_number() OVER () AS invoice, line FROM read_csv('{path}', header = false,
        delim = ',', columns = {{line: VARCHAR}}))"""
COLUMNS = "--id", "invoice", "--item", "code"
DETAILS = "--quantity", "quantity", "--price", "price", "--date", "sold", "--segment", "region"
SLICE, SETTING = "region = 'region 1'", (0.002, 0.5)


def generate_orders(bench, basket_count):
    """Return the path of a CSV file with `basket_count` generated orders."""
    baskets_path = bench.work_directory / f"orders-{basket_count}.dat"
    if not baskets_path.exists():
        generators.write_clicks(baskets_path, basket_count, page_count=60_000)
    return write_order_lines(baskets_path)


def write_order_lines(baskets_path):
    """Convert a file of baskets to a CSV file with generated details, and return its path."""
    path = baskets_path.with_suffix(".csv")
    if not path.exists():
        query = ORDER_LINES_SQL.format(
            path=baskets_path, baskets=baskets_path.read_bytes().count(b"\n")
        )
        duckdb.execute(f"COPY ({query}) TO ?", [str(path)])
    return path


def measure(bench):
    """Yield the rows of this section."""
    warnings.simplefilter("ignore", paras_db.DerivedWarning)
    yield from measure_findings(bench)
    for basket_count in (190_000,) if bench.quick else (190_000, 1_900_000):
        yield from measure_kept_baskets(
            bench, generate_orders(bench, basket_count), with_rusket=basket_count == 190_000
        )
    yield from measure_recommend_memory(bench)


def measure_findings(bench):
    """Yield rows for `findings` on three datasets, against their ingests."""
    path, retail_options = (
        bench.work_directory / "ingested.duckdb",
        "--id InvoiceNo --item Description",
    )
    for name, source, options in [
        ("Online Retail", "online_retail.csv.xz", f"{retail_options} --quantity Quantity"),
        ("Groceries", "groceries.csv", ""),
        ("T10I4D100K", "T10I4D100K.dat", ""),
    ]:
        ingest_seconds, _ = bench.time_ingest(bench.data_directory / source, *options.split())
        with paras_db.open(path) as index:
            seconds, _ = bench.time_call(index.findings, 5)
        yield make_speedup_row(f"findings on {name}", seconds, ingest_seconds, 5, "the ingest")


def measure_kept_baskets(bench, source, with_rusket):
    """Yield rows for ingesting `source` with kept baskets, and for queries on them."""
    plain_path, path = bench.work_directory / "plain.duckdb", bench.work_directory / "kept.duckdb"
    ((line_count,),) = duckdb.execute("SELECT count(*) FROM read_csv(?)", [str(source)]).fetchall()
    size = f"{line_count / 1e6:.1f} million lines"

    def time_ingest(target, *options):
        return bench.time_ingest(source, *COLUMNS, *options, db=target)

    (plain_seconds, _), (seconds, peak_gb) = (
        time_ingest(plain_path),
        time_ingest(path, "--keep-baskets"),
    )
    note = f"without; {peak_gb:.2f} GB"
    yield make_slowdown_row(f"Ingest that keeps baskets, {size}", seconds, plain_seconds, 1.5, note)
    bytes_per_line = (path.stat().st_size - plain_path.stat().st_size) / line_count
    yield make_limit_row("What they add to the file", bytes_per_line, 8, "bytes a line")
    detailed_seconds, peak_gb = time_ingest(path, *DETAILS)
    yield Row("With dates, prices and a segment", detailed_seconds, note=f"{peak_gb:.2f} GB")

    def query_slice():
        with paras_db.open(path) as index:  # Reopened, since an index caches its slices.
            return index.rules(*SETTING, where=SLICE)

    seconds, rules = bench.time_call(query_slice, 5)
    label = "A quarter of them as a slice, with its Q1"
    if with_rusket:
        frame = pd.read_csv(source)
        peer_seconds, _ = bench.time_call(lambda: mine_slice_with_rusket(frame), 3, warm_up=False)
        yield make_speedup_row(
            label, seconds, peer_seconds, 2, f"rusket, from a DataFrame; {len(rules):,} rules"
        )
    else:
        yield Row(label, seconds, note=f"{len(rules):,} rules")

    output = "--db", path, "-o", bench.work_directory / "answer.parquet"
    seconds, peak_gb = bench.time_process("compare", *SETTING, "--where", SLICE, *output)
    yield Row("`compare` of that slice with the rest", seconds, note=f"{peak_gb:.2f} GB")


def mine_slice_with_rusket(frame):
    """Return rusket's rules for the slice of the order lines in `frame`."""
    selected_lines = frame[frame.region == "region 1"]
    matrix = rusket.from_transactions(selected_lines, transaction_col="invoice", item_col="code")
    itemsets = rusket.fpgrowth(matrix, min_support=SETTING[0], use_colnames=True)
    return rusket.association_rules(
        itemsets, num_itemsets=len(matrix), metric="confidence", min_threshold=SETTING[1]
    )


def measure_recommend_memory(bench):
    """Yield the peak memory of recommending for every basket of retail."""
    source, path = bench.get_path("retail"), bench.work_directory / "retail.duckdb"
    bench.time_ingest(source, db=path, runs=1)
    output = "--db", path, "-o", bench.work_directory / "offers.csv"
    seconds, peak_gb = bench.time_process("recommend", "--for", source, *output, runs=1)
    yield make_limit_row("`recommend --for` all of retail", peak_gb, 1, "GB", f"{seconds:.1f} s")
