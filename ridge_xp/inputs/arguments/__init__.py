"""The options of a fit, checked against the data."""
