"""The SQL of paras-db: templates of what an index stores, and statements that Python runs."""
