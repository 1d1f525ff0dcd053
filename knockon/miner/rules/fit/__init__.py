"""Stage 4: fit each effect as a mixture of its candidates, and keep the direct causes."""
