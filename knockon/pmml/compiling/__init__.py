"""Stage 2: a model's elements become a program of steps over numbers."""
