"""The numerics, written once against the array API. They trust their input and can be traced.

Shapes use n rows, p features, k targets, a alphas and r spectral directions. Penalties come as
`alpha` of shape (a, 1), or (a, k) where each target has its own. In equations, X and Y are the
centred rows times the roots of their weights, G = X'X, and F is the diagonal of penalty factors.
"""
