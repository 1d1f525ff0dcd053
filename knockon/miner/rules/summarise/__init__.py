"""Stage 1: read each day of the source once, and keep when every series started."""
