"""Inference from moments whose older rows have been scaled down.

A row's decay d is no precision: its error still has the variance σ²/w. With `Gₖ = Z'WDᵏZ` and
`A = G₁ + αF`, the estimate has the covariance `σ² A⁻¹G₂A⁻¹`. With no bias, the expected RSS is

    σ² (Σd − 2 tr A⁻¹G₂ + tr A⁻¹G₁A⁻¹G₂)

and tests have `(Σd)²/Σd² − rank Z` degrees of freedom.
"""

from ..._backend import Array, compiled, library_of, load
from ..accuracy import mean_square, safe_divisor
from ..factorization.factorization import Factorization, Statistics
from ..factorization.points import mean_coordinates


@compiled
def squared_factor(factorization: Factorization) -> Array:
    """(m + 1, r): a factor of G₂ in the spectral basis. Its last row is that of the mean."""
    library, moments = library_of(factorization), factorization.moments
    assert moments.decay is not None
    squared, directions = moments.decay.squared, load(factorization.directions())
    mean = mean_coordinates(moments, directions.shape[1])
    mean = mean + squared.centre.minus(moments.centre)[0] @ directions
    last = library.xp.sqrt(squared.weight) * mean[None, :]
    return library.xp.concat([squared.gram_factor @ directions, last])


def residual_df(total: Array, fitted: Array) -> Array:
    """`Σd` less the traces that the fit takes from it, or 0 if that leaves only rounding error."""
    library, df = library_of(total), total - fitted
    return library.xp.where(df > library.eps(df.dtype) ** 0.6 * total, df, 0.0)


def effective_rows(total: Array, squares: Array) -> Array:
    """Kish's `(Σd)²/Σd²`."""
    return total**2 / safe_divisor(squares)


def statistics(factorization: Factorization, alpha: Array) -> Statistics:
    """Those of the factorisation, with the degrees of freedom that any decays leave."""
    plain, decay = factorization.statistics(alpha), factorization.moments.decay
    if decay is None:
        return plain
    library = library_of(alpha)
    filter = factorization.filter(alpha)
    factor = squared_factor(factorization)
    xp = library.xp
    once, twice = (xp.sum(x.forms_by_row(factor), axis=0) for x in (filter, filter @ filter))
    df = residual_df(decay.total, 2 * once - twice)
    mse = mean_square(plain.rss, df)
    test_df = effective_rows(decay.total, decay.squares) - factorization.spectrum.rank
    test_df = xp.where(test_df > 0, test_df, xp.nan)
    return plain._replace(df_residual=df, mse=mse, mse_df=xp.zeros_like(df) + test_df)
