"""Stage 2: what explains a start without a rule: load, repeats, schedules and storms."""
