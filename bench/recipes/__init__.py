"""Mixing, packing, windows, budgets and workers, against the peers: `bench/run --recipes`."""
