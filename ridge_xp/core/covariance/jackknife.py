"""The cluster jackknife: `(C − 1)/C · Σ (β̂₋g − β̂)(β̂₋g − β̂)'`, without fitting again.

In the spectral basis, leaving out cluster g moves the coordinates by `−S m_g`, where

    m_g = Φ_g'(I − Φ_g S Φ_g')⁻¹ e_g = (I − Φ_g'Φ_g S)⁻¹ s_g

for its residuals e_g and its score `s_g = Φ_g'e_g`. So M is the sum of the `m_g m_g'`. The first
form is solved exactly. Among many clusters, those of low leverage `h_g = tr Φ_g'Φ_g` take two terms
of the series for the second, whose relative error is below `h_g²`.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeVar

import numpy as np

from ..._backend import Array, DType, compiled, library_of, load
from ..accuracy import safe_divisor, unit_rows
from ..effects.within import Within
from ..factorization.factorization import Factorization
from ..factorization.points import mean_coordinates
from ..factorization.projected import ProjectedRows, Shrinkage
from ..factorization.training import TrainingRows, count_outlying
from ..passes.blocks import map_rows
from ..passes.rows import Rows
from ..passes.tiles import map_tiles
from .absorbed import CLASSIC_CURE, NOT_TRACED, reduce_with_effects
from .base import Covariance, Meat, Sandwich, outer_sum, score_rows, split_zero, with_zero
from .clusters import Ways, combined_meat, described
from .reduced import ALONE, Reduced, reduce_clusters
from .totals import Clusters, Span, row_scores, sum_spans
from .unsupported import PROBES, probes

T = TypeVar("T")

MOST_EXACT = 1000
"""Up to this many clusters, every term is exact."""
LOW_LEVERAGE = 0.03
"""Up to this leverage, two terms of the series are right to 0.1%."""

NO_GRADIENT = (
    "the jackknife of cov_type='cluster', or of 'HAC' without max_lag, has no gradient; "
    "differentiate a fit with cov_type='CR1', or with max_lag"
)


class _Sums(NamedTuple):
    """What some clusters add to the jackknife."""

    meat: Meat
    concentration: Array
    """(1 + p,): Σγ², where γ is a cluster's share of the information on a parameter"""
    unsupported: Array
    """(PROBES, r)"""

    def plus(self, other: "_Sums") -> "_Sums":
        assert self.meat.matrix is not None
        factors = [x for x in (self.meat.factor, other.meat.factor) if x is not None]
        factor = library_of(self).xp.concat(factors, axis=2) if factors else None
        return _Sums(
            Meat(self.meat.matrix + other.meat.matrix, factor),
            self.concentration + other.concentration,
            self.unsupported + other.unsupported,
        )


@dataclass(frozen=True, eq=False)
class Jackknife(Covariance):
    """Each parameter has `ν = max(1/Σγ² − 1, 1)` degrees of freedom, the least over the ways."""

    name = "cluster"
    needs_rows = True
    working_matrices = 15
    ways: Ways
    crossing: tuple[Within | None, ...] = (None, None, None)
    """For each way, the fixed effects if some must be fitted again without each cluster."""

    @property
    def label(self) -> str:
        return described("cluster jackknife", self.ways, "clusters")

    def absorbing(self, within: Within) -> "Jackknife":
        if self.ways[0].cells is None:
            raise TypeError(NOT_TRACED)
        crossing = tuple(way.crossing(within) for way in self.ways)
        for way, own in zip(self.ways, crossing, strict=True):
            if own is not None:
                what = f"cov_type={self.name!r}"
                within.dummies.require_leverages(what, CLASSIC_CURE, way.of_rows(within.rows))
        return replace(self, crossing=crossing)

    def df(self, concentration: Array) -> Array:
        xp = library_of(concentration).xp
        most = xp.min(xp.stack([way.n_used for way in self.ways]))
        return xp.clip(1 / xp.maximum(concentration, 1 / most) - 1, 1.0, None)

    def sandwich(self, rows: TrainingRows, factorization: Factorization, alpha: Array) -> Sandwich:
        library, spectrum = library_of(alpha), factorization.spectrum
        # These three depend on all that can be differentiated.
        inputs = (with_zero(alpha), spectrum.coordinates, spectrum.eigenvalues)
        xp, alpha = library.xp, library.forbid_gradient(inputs, NO_GRADIENT)[0]
        fits, random = _Fits.of(factorization, alpha), np.random.default_rng(0)
        sums = [
            _one_way(rows.without_leverages(), way, within, fits, random)
            for way, within in zip(self.ways, self.crossing, strict=False)
        ]
        scales = [(way.n_used - 1) / way.n_used for way in self.ways]
        meat = combined_meat(
            [own.meat.scaled(scale) for own, scale in zip(sums, scales, strict=True)]
        )
        unsupported = xp.sum(xp.stack([own.unsupported for own in sums]), axis=0)
        return Sandwich(
            *split_zero(meat, factorization.statistics(alpha), 1.0),
            self.df(xp.max(xp.stack([own.concentration for own in sums[:2]]), axis=0)),
            unit_rows(unsupported),
        )


class BlockJackknife(Jackknife):
    """The clusters are blocks of consecutive periods, and ν is one less than their number."""

    name = "HAC"

    @property
    def label(self) -> str:
        return described("HAC jackknife", self.ways, "blocks")

    def df(self, concentration: Array) -> Array:
        return 0 * concentration + (self.ways[0].n_used - 1)


class _Fits(NamedTuple):
    factorization: Factorization
    alpha: Array
    intercept: Array
    """(1, r): its coordinates"""
    slopes: Array
    """(p, r): theirs, which may be a lazy matrix"""

    @classmethod
    def of(cls, factorization: Factorization, alpha: Array) -> "_Fits":
        moments, slopes = factorization.moments, factorization.directions()
        intercept = mean_coordinates(moments, slopes.shape[1]) - moments.centre.mean @ slopes
        return cls(factorization, alpha, intercept[None, :], slopes)

    def in_tiles(
        self, function: Callable[[Shrinkage, slice], T], dtype: DType, most: int, split: bool = True
    ) -> T:
        """Run `function` on `most` fits at a time, or if not `split`, on `most` alphas."""

        def one(alpha: Array, targets: slice) -> T:
            targets = targets if split else slice(None)
            return function(
                Shrinkage.of(self.factorization.targets(targets), alpha, dtype), targets
            )

        k = self.factorization.spectrum.coordinates.shape[0]
        return map_tiles(one, self.alpha, k if split else 1, max(most, 2))


def _one_way(
    rows: TrainingRows,
    clusters: Clusters,
    crossing: Within | None,
    fits: _Fits,
    random: np.random.Generator,
) -> _Sums:
    spectrum, own = fits.factorization.spectrum, rows.source
    count, r = len(clusters.sizes), spectrum.present.shape[0]
    total, chosen = None, clusters.used > 0
    if crossing is None and count > MOST_EXACT and own.size > own.n_features:
        total, chosen = _low_leverage(rows, clusters, fits)
        count = min(count, int(r / LOW_LEVERAGE) + 1)
    for reduced, phi in (
        ((x, x.phi) for x in reduce_clusters(rows, clusters, chosen, count, spectrum))
        if crossing is None
        else reduce_with_effects(rows, clusters, crossing, spectrum)
    ):
        part = _exact(reduced, phi, fits, random)
        total = part if total is None else total.plus(part)
    assert total is not None
    return total


# Exact terms


def _exact(reduced: Reduced, phi: Array, fits: _Fits, random: np.random.Generator) -> _Sums:
    """`phi` holds rows whose products are each cluster's `Φ_g'Φ_g`."""
    library, (length, m, r) = library_of(reduced), reduced.phi.shape
    xp, k, shared = library.xp, reduced.residual.shape[2], fits.alpha.shape[1] == 1
    # The terms of clusters with an outlier are too large to be squared.
    large = xp.any(reduced.outlying() & (reduced.annihilator > 0), axis=1)
    n_large = count_outlying(large, r)

    def tile(shrinkage: Shrinkage, targets: slice) -> Meat:
        own = reduced._replace(residual=reduced.residual[..., targets])
        return _exact_meat(own, shrinkage, large, n_large)

    most = library.tile_elements // (length * r * (m + k if shared else m))
    size = library.block_rows(length * phi.shape[1] + r)
    parameters = fits.intercept, fits.slopes
    parts = [map_rows(_concentration, Rows(x), phi, size=size) for x in parameters]
    return _Sums(
        fits.in_tiles(tile, library.max_float, most, split=not shared),
        xp.concat(parts),
        probes(reduced.phi, reduced.annihilator <= 0, random),
    )


@compiled
def _exact_meat(reduced: Reduced, shrinkage: Shrinkage, large: Array, n_large: int) -> Meat:
    """The block of I − H is `N + Φ_g (I − S) Φ_g'` for that of least squares N, so nothing cancels.

    A direction that nothing determines without the cluster is left where it is.
    """
    library, (length, m, r) = library_of(reduced), reduced.phi.shape
    xp, (a, own, _) = library.xp, shrinkage.complement.eigenvalues.shape
    phi = xp.where(reduced.annihilator[..., None] == ALONE, 0.0, reduced.phi)
    blocks = (phi * shrinkage.complement.eigenvalues[:, :, None, None, :]) @ phi.mT
    blocks = blocks + library.eye(m) * xp.abs(reduced.annihilator)[..., None]
    residuals = shrinkage.removed.at(xp.reshape(phi, (-1, r)))
    residuals = residuals + xp.reshape(reduced.residual, (length * m, 1, -1))
    # Targets that share an alpha are columns of one system: (a, own, length, m, k / own).
    residuals = xp.permute_dims(xp.reshape(residuals, (length, m, a, own, -1)), (2, 3, 0, 1, 4))
    diagonal = xp.linalg.diagonal(blocks)[..., None]
    scales = 1 / xp.sqrt(safe_divisor(diagonal))
    blocks = blocks * scales * scales.mT + library.eye(m) * library.promote(diagonal <= 0)
    terms = (xp.linalg.solve(blocks, residuals * scales) * scales).mT @ phi
    terms = xp.reshape(xp.moveaxis(terms, 3, 2), (a, -1, length, r))
    if not n_large:
        return Meat(outer_sum(terms))
    marks = library.promote(large)
    apart = xp.take(terms * marks[:, None], xp.argsort(1 - marks)[:n_large], axis=2)
    return Meat(outer_sum(terms * (1 - marks[:, None])), apart)


def _concentration(parameters: Rows, phi: Array) -> Array:
    """Σγ² over reduced clusters, for a block of the parameters' coordinates."""
    library, (length, m, r) = library_of(phi), phi.shape
    xp, products = library.xp, unit_rows(parameters.X) @ library.xp.reshape(phi, (-1, r)).T
    products = xp.reshape(products, (-1, length, m))
    shares = library.row_dots(products, products)
    return library.row_dots(shares, shares)


# Terms from the series


def _low_leverage(rows: TrainingRows, clusters: Clusters, fits: _Fits) -> tuple[_Sums, Array]:
    """The sums over the clusters of low leverage, and a mask of the others."""
    library, (k, r) = library_of(fits.alpha), fits.factorization.spectrum.coordinates.shape
    xp, a = library.xp, fits.alpha.shape[0]
    parameters = library.cast(
        unit_rows(xp.concat([fits.intercept, load(fits.slopes)])).T, rows.dtype
    )
    high: dict[int, Array] = {}

    def one_span(span: Span) -> tuple[Array, Array]:
        shares = span.totals(_shares, parameters, size=2 * score_rows(rows, 2, r))
        low = library.promote(shares[:, :1] <= LOW_LEVERAGE)
        high[span.first], shares = low[:, 0] == 0, shares[:, 1:] * low
        most = library.tile_elements // (max(span.length, r) * r)
        size = 2 * score_rows(rows, min(max(most, 2), a * k), r)

        def tile(shrinkage: Shrinkage, targets: slice) -> Array:
            own = span._replace(rows=span.rows.targets(targets))
            scores = own.totals(row_scores, shrinkage, size=size) * low
            moves = library.cast(scores, rows.dtype) * shrinkage.filter.eigenvalues[:, :, None, :]
            return outer_sum(scores + own.totals(_second_term, moves, size=size))

        return fits.in_tiles(tile, rows.dtype, most), library.column_dots(shares, shares)

    matrix, concentration = sum_spans(one_span, rows, clusters, score_rows(rows, 2, r))
    sums = _Sums(Meat(matrix), concentration, library.zeros(PROBES, r))
    return sums, xp.concat([high[first] for first in sorted(high)])


def _shares(rows: ProjectedRows, parameters: Array) -> tuple[Array, Array]:
    """The term whose totals are each cluster's leverage, and then its γ for each parameter."""
    library = library_of(rows)
    xp, leverage = library.xp, library.row_dots(rows.phi, rows.phi)
    products = rows.phi @ parameters
    products *= products
    return xp.concat([leverage[:, None], products], axis=1), xp.ones_like(leverage)


def _second_term(rows: ProjectedRows, moves: Array) -> tuple[Array, Array]:
    """The term whose totals are `Φ_g'Φ_g` times each cluster's own row of `moves`."""
    library = library_of(rows)
    return rows.phi, library.row_dots(library.xp.take(moves, rows.codes, axis=2), rows.phi)
