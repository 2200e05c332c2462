"""Readers that turn CSV, JSON Lines and Parquet files into unvalidated batches of rows."""
