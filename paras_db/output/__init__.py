"""Presentation of query results: tables, file writers, descriptions, charts and the report."""
