"""Turns what users pass into checked arrays, or into an error that names the cure."""
