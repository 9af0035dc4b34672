"""A whole `paras-db report` process, against the ingest of the same data."""

from benchmarks.harness import make_slowdown_row

RETAIL_OPTIONS = [
    *("--id", "InvoiceNo", "--item", "StockCode", "--label", "Description"),
    *("--quantity", "Quantity", "--price", "UnitPrice"),
    *("--date", "InvoiceDate", "--segment", "Country"),
]


def measure(bench):
    """Yield the rows of this section."""
    index_path, report_path = (
        bench.work_directory / "ingested.duckdb",
        bench.work_directory / "report.html",
    )
    bench.time_ingest("tiny", runs=1)  # So that no timed ingest compiles.
    for name, source, *options in [
        ("Groceries", bench.data_directory / "groceries.csv"),
        ("mushrooms", bench.data_directory / "mushrooms.csv"),
        ("Online Retail", bench.data_directory / "online_retail.csv.xz", *RETAIL_OPTIONS),
        ("T10I4D100K", bench.get_path("T10I4D100K")),
        ("chess", bench.get_path("chess")),
    ]:
        ingest_seconds, _ = bench.time_ingest(source, *options)
        seconds, _ = bench.time_process("report", "--db", index_path, "-o", report_path)
        note = f"our own ingest; {report_path.stat().st_size / 1e6:.1f} MB"
        yield make_slowdown_row(f"Report on {name}", seconds, ingest_seconds, 2, note)
