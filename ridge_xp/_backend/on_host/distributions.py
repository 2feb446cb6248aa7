"""Tail probabilities and quantiles, of NumPy arrays, for `Library.on_host`.

They run in float64 whatever the data: in float32 a t tail at 1e8 degrees of freedom comes out as 1.
"""

import numpy as np

from ..protocols import Native


def t_two_sided(t: Native, df: Native) -> Native:
    from scipy.special import stdtr

    # The tail directly: 1 − cdf cancels for large |t|.
    return 2 * stdtr(df, -np.abs(t))


def t_critical(tail: Native, df: Native) -> Native:
    """The t beyond which, in either direction, lies probability `tail`."""
    from scipy.special import stdtrit

    return -stdtrit(df, tail / 2)


def f_tail(statistic: Native, numerator: Native, denominator: Native) -> Native:
    from scipy.special import chdtrc, fdtrc

    known_noise = chdtrc(numerator, statistic * numerator)
    return np.where(np.isinf(denominator), known_noise, fdtrc(numerator, denominator, statistic))


def normal_quantile(probability: Native) -> Native:
    from scipy.special import ndtri

    return ndtri(probability)
