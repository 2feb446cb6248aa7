"""Every derivative rule.

Differentiating an eigensolver divides by the gaps between eigenvalues, and fails where they repeat.
So moments and spectra are computed from constants, and the rules here attach their first-order
perturbations. A field named `d_something` is zero in value and exists only to carry a tangent.
"""
