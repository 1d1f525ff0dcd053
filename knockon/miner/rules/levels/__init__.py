"""Stage 5: pool the series by their labels, and find the level at which each rule holds."""
