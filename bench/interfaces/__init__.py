"""The same tables through each interface, against Polars, pyarrow and `datasets`."""
