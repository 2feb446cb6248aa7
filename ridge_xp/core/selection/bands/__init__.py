"""Choosing a penalty for each band of columns: `Σ α_band(j) fⱼ bⱼ²`.

Band b's penalty is `α / wᵦ`. A candidate is one set of scales w, so it is ridge with other penalty
factors, and one decomposition of it serves every α and every target.
"""
