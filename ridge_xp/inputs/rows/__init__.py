"""X, y and per-row data that can be picked out by row number."""
