"""Write, open, upgrade and export index files."""
