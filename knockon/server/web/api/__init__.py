"""The HTTP API. `table` lists every route, and each noun has a module of shapes and operations."""
