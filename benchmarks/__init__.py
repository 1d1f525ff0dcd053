"""Measurements beside the peers. Each public module has a `main()` that prints its figures."""
