"""Measurements beside the peers. Each public module, when run, prints its figures."""
