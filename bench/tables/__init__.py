"""Parquet and Arrow against Polars, pyarrow and `datasets`: `bench/run --tables`."""
