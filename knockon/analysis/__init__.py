"""Looking at the data and reshaping it: SQL, derived attributes, flows and charts. DuckDB does the work."""
