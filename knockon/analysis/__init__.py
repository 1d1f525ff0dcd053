"""SQL, derived attributes, flows and charts."""
