"""Other containers, and audio, against their own readers: `bench/run --containers`."""
