"""Stage 6: turn the fits into ranked rules, storms and notes."""
