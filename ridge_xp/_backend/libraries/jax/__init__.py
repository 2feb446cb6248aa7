"""JAX, with its transformations."""
