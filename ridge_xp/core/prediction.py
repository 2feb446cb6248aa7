"""Variances and estimates at new rows. Arrays broadcast to (rows, a, k)."""

from .._backend import Array, DType
from . import spread as spreads
from .accuracy import nonzero, root_of
from .estimates import Estimate
from .inference import Inference, Rule
from .points import predict
from .rows import Rows
from .spread import Spread, variances


def point_variances(
    inference: Inference, rows: Rows, dtype: DType, rule: Rule, observation: bool
) -> Array:
    library, points = inference.library, Rows(rows.X)
    project = inference.projection(rows, dtype)
    variance = variances(points, rule.spread, project)
    if rule.prior is not None and library.known(inference.has_unseen()) is not False:
        spans = (inference.moments, inference.spectrum(), inference.prior_variance())
        unseen = library.xp.where(
            inference.has_unseen(), spreads.unseen(points, project, *spans), 0.0
        )
        variance = variance + library.cast(unseen[:, None, None] * rule.prior, variance.dtype)
    if observation:
        noise = library.cast(rule.spread.noise, variance.dtype)
        variance = variance + noise / _row_weights(inference, rows, variance.dtype)
    return variance


def _row_weights(inference: Inference, rows: Rows, dtype: DType) -> Array:
    """The weights of new rows. Without any, each gets the mean training weight.

    Answers then do not depend on the units of the training weights.
    """
    library, moments = inference.library, inference.model.moments
    if rows.weight is None:
        return library.cast(moments.weight / library.widen(moments.n), dtype)
    return library.cast(rows.weight, dtype)[:, None, None]


def point_estimate(
    inference: Inference, rows: Rows, dtype: DType, method: str, observation: bool
) -> Estimate:
    def make(method: str) -> Estimate:
        rule = inference.rule(method)
        centre = predict(Rows(rows.X), inference.moments.centre, rule.coef, dtype)
        variance, df = point_variances(inference, rows, dtype, rule, observation), rule.df
        if rule.most_noise is not None and library.known(inference.is_wide()) is not False:
            floor = _noise_floor(inference, rows, dtype, rule, observation)
            variance = xp.where(inference.is_wide(), xp.maximum(variance, floor), variance)
        elif observation and model.sandwich is not None and model.sigma2 is None:
            # Whatever is known of the old errors, the new one's variance is estimated.
            df = xp.where(xp.isinf(df), rule.noise_df, df)
        return Estimate(centre, library.cast(root_of(variance), dtype), df)

    library, xp, model = inference.library, inference.library.xp, inference.model
    return inference.by_method(method, True, make)


def _noise_floor(
    inference: Inference, rows: Rows, dtype: DType, rule: Rule, observation: bool
) -> Array:
    """Wide data often cannot rule out that there is no noise, and the posterior then takes
    the training targets as exact. Near those rows, allow for the most noise that is plausible.
    """
    library = inference.library
    copied = Spread(rule.spread.gain**2, library.zeros(1, 1) + 1)
    share = variances(Rows(rows.X), copied, inference.projection(rows, dtype))
    mean_noise = library.cast(
        library.widen(inference.moments.n) / inference.moments.weight, share.dtype
    )
    floor = library.xp.minimum(share, mean_noise)
    if observation:
        floor = floor + floor / mean_noise / _row_weights(inference, rows, share.dtype)
    return floor * library.cast(rule.most_noise, share.dtype)


def leverage(inference: Inference, rows: Rows, dtype: DType) -> Array:
    """`w z'A⁻¹z`, with the pseudo-inverse at α = 0."""
    library, alpha = inference.library, inference.model.alpha
    prior = library.widen(alpha > 0) / nonzero(alpha)
    rule = Rule(
        inference.model.coef,
        inference.spread(alpha, library.zeros(1, 1) + 1, bayes=True),
        alpha,
        alpha,
        prior,
    )
    values = point_variances(inference, rows, dtype, rule, False)
    return values * _row_weights(inference, rows, values.dtype)
