"""Tables for people to read: summaries, the table of coefficients, and their formats."""
