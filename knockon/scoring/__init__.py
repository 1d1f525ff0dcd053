"""Apply rules and PMML models."""
