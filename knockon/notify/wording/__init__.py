"""Puts alerts into words, for one receiver at a time."""
