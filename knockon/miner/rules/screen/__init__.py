"""Stage 3: count all pairs cheaply, and keep a few candidate causes for each effect."""
