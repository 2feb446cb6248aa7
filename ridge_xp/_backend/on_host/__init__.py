"""SciPy's routines, which run on the host whatever the library of their arguments."""
