"""Stage 3: the program runs on one row or on a table."""
