"""A result applied to new rows."""
