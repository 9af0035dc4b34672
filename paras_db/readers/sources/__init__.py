"""Open files, query results and Python objects as lines of cells or as frames of columns."""
