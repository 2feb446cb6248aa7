"""`Selection`: the scores of a grid of alphas, and the model at the best."""

from collections.abc import Hashable
from typing import NamedTuple, Self

import numpy as np

from .._backend import Array, HostArray
from ..core.factorization.likelihood import BandPenalties, VarianceComponents, variance_components
from ..core.selection.base import Criterion, highest
from ..core.selection.criteria import CRITERIA
from ..core.selection.search import Search, curves
from ..inputs.formulas import Formula
from ..inputs.values.header import Header
from .layout import Layout
from .record import Record, moved, numeric
from .reports.report import MOST_ROWS, Section, Summary, abridged, number
from .result import RidgeResult


class SelectionLayout(NamedTuple):
    best: Layout
    criterion: str
    per_target: bool

    @property
    def header(self) -> Header:
        return self.best.header


class Selection(Record):
    """What `select` found. Scores are negated where needed, so that lower is always better."""

    _state: Search
    _layout: SelectionLayout
    _LEADING_NDIM = 1

    def _value(self, values: Array) -> Array:
        """Give the caller values whose last axis is the targets, with NaN for a failed fit."""
        model, xp = self._state.model, self._library.xp
        if model.ok is not None:
            values = xp.where(model.ok[0, 0], values, xp.nan)
        if model.mean_gaps is not None:  # A target may have had too few rows.
            values = xp.where(xp.isnan(model.coef[0, :, 0]), xp.nan, values)
        return self._export(self._target_axis_as_given(values, -1))

    @property
    @numeric
    def alphas(self) -> Array:
        """The values tried: yours in your order, or the default grid ascending."""
        return self._export(self._state.alphas)

    @property
    @numeric
    def scores(self) -> Array:
        """(alphas, targets): the mean over folds."""
        return self._value(self._library.xp.mean(self._state.losses, axis=1))

    @property
    @numeric
    def fold_scores(self) -> Array:
        """(alphas, folds, targets). Leave-one-out, GCV and REML count as one fold."""
        return self._value(self._state.losses)

    @property
    @numeric
    def alpha(self) -> Array:
        """The choice: one value, or one for each target with `alpha_per_target`.

        With bands, it is the one penalty that would give the same total prior variance.
        """
        alpha = self._state.model.alpha[0, :]
        return self._value(alpha) if self._layout.per_target else self.best.alpha

    def _band_penalties(self) -> BandPenalties:
        if self._state.bands is None:
            raise AttributeError("this selection has no bands; pass bands to select")
        return self._state.bands

    def _by_band(self, values: Array) -> Array:
        """From (k, bands)."""
        return self._export(self._target_axis_as_given(values, 0))

    @property
    def bands(self) -> tuple[Hashable, ...] | None:
        """The labels of the bands, in the order in which they first appear; None without bands."""
        parts = self._layout.best.bands
        return None if parts is None else parts.labels

    @property
    @numeric
    def band_alphas(self) -> Array:
        """(targets, bands): the chosen penalties, with infinity for a band that is switched off."""
        return self._by_band(self._band_penalties().alphas)

    @property
    @numeric
    def predictions(self) -> Array:
        """(rows, targets): each row's prediction at the chosen alpha, by the fit that held it out.

        A row that was held out several times has their mean. It is NaN for a row that never was,
        or that has no weight. See `keep_predictions`.
        """
        if self._state.predictions is None:
            raise AttributeError(
                "this selection keeps no predictions; pass keep_predictions=True to select, "
                "and residuals=True to save"
            )
        return self._value(self._state.predictions)

    @property
    def best(self) -> RidgeResult:
        """The fit to all rows at the chosen alpha."""
        best: RidgeResult = self._cache.setdefault(
            "best", RidgeResult(self._state.model, self._layout.best)
        )
        return best

    @property
    @numeric
    def variance_components(self) -> VarianceComponents:
        """After `cv="reml"`: the variances of the noise and of the coefficients, by target.

        With bands, `coefficient` and `share` have a last axis of bands.
        `best.mse` is not the noise variance of this model: it also holds the shrinkage bias.
        """
        if self._layout.criterion != "reml":
            raise ValueError(
                f"variance_components are estimated by REML, but this alpha was chosen by "
                f'{self._layout.criterion}; pass cv="reml" to select'
            )
        if self._state.bands is not None:
            return VarianceComponents(*map(self._by_band, self._state.bands.variance_components()))
        found = self.best._across(
            lambda own: variance_components(own._inference.factorization(), own._state.alpha), 1
        )
        return VarianceComponents(*(self._value(values[0, :]) for values in found))

    def to_backend(self, backend: str) -> Self:
        """A copy in `"numpy"`, `"jax"`, `"torch"` or `"cupy"`."""
        rest = self._state._replace(model=None)  # type: ignore[arg-type]
        rest = moved(rest, backend, self._layout.header.single_precision)
        return type(self)(rest._replace(model=self.best.to_backend(backend)._state), self._layout)

    def _with_formula(self, formula: Formula | None) -> Self:
        best = self._layout.best._replace(formula=formula)
        return type(self)(self._state, self._layout._replace(best=best))

    def _choice(self) -> str:
        alpha = self._library.to_host(self._state.model.alpha)
        low, high = (number(end.reduce(alpha, axis=None), 6) for end in (np.fmin, np.fmax))
        return low if low == high else f"{low} to {high}"

    def __repr__(self) -> str:
        if self._library.is_traced(self._state):
            return "Selection(traced)"
        count = self._state.alphas.shape[-1]
        bands = "" if self.bands is None else f", {len(self.bands)} bands"
        choice = f"alpha={self._choice()}{bands}"
        return f"Selection({choice}, by {self._layout.criterion}, of {count} alphas)"

    def _repr_html_(self) -> str:
        if not self._is_concrete:
            return Summary([Section(repr(self))]).to_html()
        return self._report(near_best=True).to_html()

    @numeric
    def _deciding(self) -> Array:
        """(k,): whether each target decides a shared alpha. One that has no fit does not."""
        library, coef = self._library, self._state.model.coef
        criterion = CRITERIA.get(self._layout.criterion, Criterion)
        dtype = self._layout.header.dtype(library)
        grades = self.best._across(
            lambda own: criterion.grades(own._inference.factorization(), dtype), 0
        )
        return highest(library.xp.where(library.xp.isnan(coef[0, :, 0]), -1.0, grades))

    def _mean_scores(self) -> HostArray:
        """(alphas,) on the host: the mean over folds, and over the targets that decide alpha."""
        library, losses = self._library, self._state.losses
        with library.scope():
            if self._state.bands is not None and self._layout.per_target:
                return np.asarray(np.nanmean(library.to_host(losses), axis=(1, 2)))
            return library.to_host(curves(losses, self._deciding()))[:, 0]

    def summary(self, max_rows: int | None = MOST_ROWS) -> Summary:
        """The score of each alpha, averaged over folds and targets."""
        if not self._is_concrete:
            raise TypeError("summary needs one selection with values; call it outside jit and vmap")
        return self._report(max_rows)

    def _report(self, max_rows: int | None = None, near_best: bool = False) -> Summary:
        host = self._library.to_host
        alphas, curve = host(self._state.alphas), self._mean_scores()
        chosen = host(self._state.model.alpha)
        picked = _near_best(curve) if near_best else range(len(alphas))

        def row(place: int) -> list[str]:
            i = picked[place]
            return [str(i), number(alphas[i]), number(curve[i], 7), "*" * (alphas[i] in chosen)]

        rows = abridged(len(picked), max_rows, 4, row)
        facts = [("Criterion", self._layout.criterion), ("alpha", self._choice())]
        table = Section("Choice of alpha", facts, ["", "alpha", "score", "chosen"], rows)
        return Summary([table] if self.bands is None else [table, self._band_table(self.bands)])

    def _band_table(self, labels: tuple[Hashable, ...]) -> Section:
        alphas = self._library.to_host(self._band_penalties().alphas)
        alphas = alphas[~np.isnan(alphas[:, 0])]
        middle, off = np.sort(alphas, axis=0)[(len(alphas) - 1) // 2], np.isinf(alphas).sum(axis=0)
        head = ["", "median alpha", "targets off"] if self._layout.per_target else ["", "alpha"]

        def row(i: int) -> list[str]:
            return [str(labels[i]), number(middle[i]), str(off[i])][: len(head)]

        return Section("Bands", [], head, abridged(len(labels), MOST_ROWS, len(head), row))


def _near_best(curve: HostArray) -> list[int]:
    """The ends of the grid, and the places around the lowest score."""
    last, best = len(curve) - 1, int(np.argmin(np.nan_to_num(curve, nan=np.inf)))
    return sorted({0, last, *range(max(best - 4, 0), min(best + 4, last) + 1)})
