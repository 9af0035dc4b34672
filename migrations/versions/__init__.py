"""One revision for each format, whose id is the format's number."""
