"""Model formulas: from text and a data frame to the columns of X and y.

formulaic expands the terms and supplies the splines and scalings. The expressions inside terms are
evaluated here, from a list of operations that act on each row alone, and never by `eval`.
"""

from .columns import column_or, names_columns
from .formula import Formula, Unseen, read_formula

__all__ = ["Formula", "Unseen", "column_or", "names_columns", "read_formula"]
