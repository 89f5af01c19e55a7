"""Rows in, parquet out, committed atomically; and DuckDB over the result."""
