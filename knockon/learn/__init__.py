"""Iterative learners, written out as PMML."""
