"""Stage 1: a PMML file becomes checked elements, fields and data types."""
