"""Targets that lack different rows, as one group of targets for each pattern of rows."""
