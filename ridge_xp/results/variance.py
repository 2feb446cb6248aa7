"""`VarianceAnalysis`: what ridge does to variance and bias on a design, before any y is seen."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import numpy as np

from .._backend import NUMPY, Array, Library, find_library, library_of
from ..core.inference import design
from ..core.inference.design import Design
from ..core.passes.limits import require_memory
from ..inputs.arguments.options import alpha_grid
from ..inputs.values.arrays import as_array, float_type, parameter
from ..inputs.values.frames import read_table
from ..inputs.values.header import Header
from ..inputs.values.names import by_name, feature_axis, is_series
from .record import Record, numeric
from .reports.report import MOST_ROWS, Section, Summary, abridged, number


class AnalysisLayout(NamedTuple):
    has_alphas: bool
    header: Header


class VarianceAnalysis(Record):
    """Ridge beside least squares, direction by direction, for a design X with no intercept.

    Made by `variance_analysis` or `from_eigenvalues`. There are min(n, p) directions; any others
    have no variance and are lost entirely to bias. A grid of alphas adds a leading axis.
    Points `x0` are one vector or a matrix of rows. Dicts, series and frames are matched by name.
    """

    _state: Design
    _layout: AnalysisLayout
    _LEADING_NDIM = 1

    @classmethod
    def from_eigenvalues(cls, d: Any, alpha: Any, sigma2: Any) -> Self:
        """From the eigenvalues `d` of X'X. Points and `beta` are coordinates in that order."""
        found = [find_library(x) for x in (d, alpha, sigma2)]
        library = next((x for x in found if x not in (None, NUMPY)), None) or NUMPY
        values = parameter(d, "d", library)
        if values.ndim != 1 or values.shape[0] == 0:
            raise ValueError(f"d has shape {tuple(values.shape)}; pass a list of eigenvalues")
        dtype = found[0] and float_type(d)
        single = dtype is not None and dtype == library_of(d).xp.float32
        return cls._build(Design.of(values), alpha, sigma2, Header(False, single))

    @classmethod
    def _build(cls, state: Design, alpha: Any, sigma2: Any, header: Header) -> Self:
        library: Library = library_of(state)
        has_alphas = parameter(alpha, "alpha", library).ndim > 0
        noise = parameter(sigma2, "sigma2", library)
        if noise.ndim:
            raise ValueError(f"sigma2 has shape {tuple(noise.shape)}; pass one number")
        state = state._replace(alpha=alpha_grid(alpha, library, name="alpha"), sigma2=noise)
        return cls(state, AnalysisLayout(has_alphas, header))

    def _by_alpha(self, values: Array) -> Array:
        return self._library.release(
            self._export(values if self._layout.has_alphas else values[0, ...])
        )

    def _vectors(self, value: Any, name: str) -> tuple[Array, bool]:
        """(count, p), and whether the user gave a single vector."""
        state = self._state
        p = (state.eigenvalues if state.directions is None else state.directions).shape[0]
        header = self._layout.header
        if name == "beta" or isinstance(value, Mapping | list | tuple) or is_series(value):
            # A point may be a row of a frame that has other columns too.
            value = by_name(
                value, name, feature_axis(header, p)._replace(allows_others=name == "x0")
            )
        values = as_array(read_table(value, name, header.names).values, name)
        values = parameter(values, name, self._library, signed=True)
        if values.ndim > 2 or (values.shape[-1] if values.ndim else 1) != p:
            raise ValueError(
                f"{name} has shape {tuple(values.shape)}; pass {p} values, or rows of {p}"
            )
        return self._library.xp.reshape(values, (-1, p)), values.ndim < 2

    def _at(self, function: Any, value: Any, name: str) -> Array:
        vectors, single = self._vectors(value, name)
        values = function(self._state, vectors)
        return self._by_alpha(values[:, 0, ...] if single else values)

    @property
    @numeric
    def eigenvalues(self) -> Array:
        """Of X'X: descending, or in the order given."""
        return self._export(self._state.eigenvalues)

    @property
    @numeric
    def directions(self) -> Array:
        """(features, directions): the eigenvectors, as columns."""
        vectors = self._state.directions
        return self._export(self._identity() if vectors is None else vectors)

    def _identity(self) -> Array:
        return self._library.eye(self._state.eigenvalues.shape[0])

    @property
    @numeric
    def alpha(self) -> Array:
        return self._by_alpha(self._state.alpha[:, 0])

    @property
    @numeric
    def sigma2(self) -> Array:
        return self._export(self._state.sigma2)

    @property
    @numeric
    def least_squares(self) -> Self:
        """The same analysis at α = 0: minimum-norm least squares."""
        state = self._state._replace(alpha=self._library.zeros(1, 1))
        return type(self)(state, self._layout._replace(has_alphas=False))

    @property
    @numeric
    def coef_variance(self) -> Array:
        """σ² d / (d + α)² along each direction."""
        return self._by_alpha(design.coef_variance(self._state))

    @property
    @numeric
    def fitted_variance(self) -> Array:
        """σ² d² / (d + α)²: the eigenvalues of the fitted values' covariance."""
        return self._by_alpha(design.fitted_variance(self._state))

    @property
    @numeric
    def fitted_trace(self) -> Array:
        """The total variance of the fitted values."""
        return self._by_alpha(self._library.xp.sum(design.fitted_variance(self._state), axis=1))

    def _matrix(self, vectors: Array | None, variances: Array, what: str, cure: str) -> Array:
        size = variances.shape[1] if vectors is None else vectors.shape[0]
        require_memory(2 * variances.shape[0] * size**2, self._state, what, f"use {cure}")
        vectors = self._identity() if vectors is None else vectors
        return self._by_alpha((vectors * variances[:, None, :]) @ vectors.T)

    @numeric
    def coef_covariance(self) -> Array:
        """(features, features)"""
        variances = design.coef_variance(self._state)
        return self._matrix(self._state.directions, variances, "coef_covariance", "coef_variance")

    @numeric
    def fitted_covariance(self) -> Array:
        """σ² H H', (rows, rows). From eigenvalues alone it is diagonal, in their own basis."""
        state, library = self._state, self._library
        if state.left is None and state.directions is not None:
            raise MemoryError(
                "fitted_covariance has a row and a column for each row of X, and is kept only up "
                f"to {design.MOST_ROWS:,} rows; use fitted_variance, or mean_variance(X) for its "
                "diagonal"
            )
        variances = design.fitted_variance(state)
        return self._matrix(
            state.left, library.promote(variances), "fitted_covariance", "fitted_variance"
        )

    @numeric
    def mean_variance(self, x0: Any) -> Array:
        """The variance of the estimated mean at `x0`."""
        return self._at(design.mean_variance, x0, "x0")

    @numeric
    def observation_variance(self, x0: Any) -> Array:
        """The variance of the error in predicting a future observation at `x0`: σ² more."""
        return self._at(design.observation_variance, x0, "x0")

    @numeric
    def variance_reduction(self, x0: Any) -> Array:
        """1 − ridge / least squares, for the estimated mean at `x0`; 0 where both are 0."""
        return self._at(design.variance_reduction, x0, "x0")

    @numeric
    def expectation(self, beta: Any) -> Array:
        """E β̂, if the true coefficients are `beta`."""
        return self._at(design.expectation, beta, "beta")

    @numeric
    def bias(self, beta: Any) -> Array:
        """E β̂ − β."""
        return self._at(design.bias, beta, "beta")

    @numeric
    def risk(self, beta: Any) -> Array:
        """E ‖β̂ − β‖²: squared bias plus variance, summed over coefficients."""
        return self._at(design.risk, beta, "beta")

    def __repr__(self) -> str:
        directions, alphas = self._state.eigenvalues.shape[-1], self._state.alpha.shape[-2]
        return f"VarianceAnalysis({directions} directions, {alphas} alpha(s))"

    def _repr_html_(self) -> str:
        if not self._is_concrete or self._layout.has_alphas:
            return Summary([Section(repr(self))]).to_html()
        return self.summary(20).to_html()

    def summary(self, max_rows: int | None = MOST_ROWS) -> Summary:
        """The variances and their reduction in each direction; for a grid, at up to ten alphas."""
        if not self._is_concrete:
            raise TypeError("summary needs one analysis with values; call it outside jit and vmap")
        count = self._state.alpha.shape[0]
        picks = np.unique(np.linspace(0, count - 1, min(count, 10)).round().astype(int))
        with self._library.scope():
            return Summary([self._section(int(i), max_rows) for i in picks])

    def _section(self, i: int, max_rows: int | None) -> Section:
        host = self._library.to_host
        ridge = self._state._replace(alpha=self._state.alpha[i : i + 1, :])
        plain = ridge._replace(alpha=0 * ridge.alpha)
        parts = (design.coef_variance, design.fitted_variance)
        columns = [host(ridge.eigenvalues), *(host(f(x))[0] for f in parts for x in (plain, ridge))]
        reduction, count = host(design.direction_reduction(ridge))[0], len(columns[0])

        def row(j: int) -> list[str]:
            return [str(j), *(number(c[j]) for c in columns), f"{reduction[j]:.2%}"]

        rows = abridged(count, max_rows, 7, row)
        rows.append(["total", *(number(c.sum()) for c in columns), ""])
        facts = [
            ("alpha", number(host(ridge.alpha).item())),
            ("sigma2", number(host(ridge.sigma2).item())),
        ]
        header = ["direction", "eigenvalue", *["least squares", "ridge"] * 2, "reduction"]
        spans = [("", 2), ("coefficient", 2), ("fitted values", 2), ("", 1)]
        notes = ["Lower variance comes with bias; risk(beta) weighs the two."]
        return Section("Variance by direction", facts, header, rows, spans, notes)
