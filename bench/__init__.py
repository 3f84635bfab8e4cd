"""The benchmark of unspool against its peers. Start it with `bench/run`."""
