"""The real programs, clients and measures that tests and benchmarks share. It imports neither."""
