"""Count itemsets on Spark. Executors run the same readers and kernel as a local ingest."""
