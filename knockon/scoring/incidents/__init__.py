"""Grouping events into incidents, and ranking the suspects of each."""
