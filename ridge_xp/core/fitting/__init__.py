"""From a checked problem to a fitted model: the choice of solver, and all that needs the rows."""
