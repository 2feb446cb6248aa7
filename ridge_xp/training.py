"""The fitted state of an estimator. It is replaced whole, so a failed call changes nothing."""

from contextlib import nullcontext, suppress
from functools import partial
from threading import Lock
from typing import Any

from . import functions
from ._backend import HostArray
from .inputs.arguments.options import alpha_grid, check_choices, make_problem, per_target
from .inputs.arguments.penalty import excludes_columns
from .inputs.arguments.selection.bands import read_bands, read_n_candidates
from .inputs.arguments.selection.batch_splits import read_batch_cv
from .inputs.arguments.selection.default_cv import cv_with_bounds
from .inputs.arguments.selection.scoring import read_loss
from .inputs.arguments.selection.splits import read_keep_predictions
from .inputs.formulas import Formula
from .inputs.rows.classes import Classes
from .inputs.rows.data import NoWeightError
from .inputs.rows.options import MODEL_OPTIONS, Options
from .inputs.streams.accumulator import Accumulator
from .inputs.streams.batches import length
from .inputs.streams.reading import NO_CV, refuse_second_pass
from .inputs.values.arrays import is_dask
from .inputs.values.frames import Table
from .inputs.values.header import Header
from .results.moments import Moments
from .results.result import RidgeResult
from .results.selection import Selection


class Training:
    """An outcome, or the moments and options to compute one from when it is first read.

    A classifier's has `classes`. `cv_results` is the estimator's attribute, on the host.
    """

    def __init__(
        self,
        outcome: RidgeResult | Selection | None,
        moments: Moments | None = None,
        options: dict[str, Any] | None = None,
        formula: Formula | None = None,
        classes: Classes | None = None,
        cv_results: HostArray | None = None,
    ) -> None:
        self.outcome, self.moments, self.options, self.formula = outcome, moments, options, formula
        self.classes, self.cv_results = classes, cv_results
        if outcome is not None and formula is not None:
            self.outcome = outcome._with_formula(formula)
        self._solving = Lock()

    def _fields(self) -> dict[str, Any]:
        return {name: x for name, x in vars(self).items() if name != "_solving"}

    def replaced(self, **fields: Any) -> "Training":
        return Training(**self._fields() | fields)

    def __reduce__(self) -> tuple[object, ...]:
        return partial(Training, **self._fields()), ()

    def solved(self) -> RidgeResult | Selection:
        """The outcome, which is computed once however many threads ask."""
        with self._solving:
            if self.outcome is None:
                assert self.options is not None and self.moments is not None  # noqa: PT018
                solve = functions.fit if "alpha" in self.options else functions.select
                with self.moments._library.recording():
                    self.outcome = solve(self.moments, **self.options)._with_formula(self.formula)
            return self.outcome

    @property
    def result(self) -> RidgeResult:
        outcome = self.solved()
        return outcome.best if isinstance(outcome, Selection) else outcome

    @property
    def header(self) -> Header:
        return (self.moments or self.result)._layout.header

    @property
    def n_features(self) -> int:
        return (self.moments or self.result).n_features

    def all_moments(self) -> Moments:
        """The moments of all rows so far, which after `fit` are taken from the result."""
        if self.moments is not None:
            return self.moments
        result = self.result
        model = result._portable()
        if model.effects is not None:
            raise ValueError(
                "this model has fixed effects, which moments cannot hold, so there are none to "
                "return or to add to; fit all the rows at once"
            )
        if model.mean_gaps is not None:
            raise ValueError(
                "the targets of this model are missing in different rows, so they share no moments "
                "to return or to add to; fit all the rows at once, or each target by itself"
            )
        if excludes_columns(model.penalty, self.header):
            raise ValueError(
                "this fit kept no moments of the columns whose penalty_factor is infinite; use "
                "partial_fit from the first rows on, or ridge_xp.moments"
            )
        ok = None if model.ok is None else model.ok[0, 0]
        return Moments._of(Accumulator((model.moments,), ok, self.header, result.fit_intercept))

    def to_backend(self, backend: str) -> "Training":
        outcome = None if self.outcome is None else self.outcome.to_backend(backend)
        moments = None if self.moments is None else self.moments.to_backend(backend)
        return self.replaced(outcome=outcome, moments=moments)


def extended(
    earlier: Training | None,
    formula: Formula | None,
    X: Any,
    y: Any,
    sample_weight: Any,
    options: dict[str, Any],
) -> Training:
    """The training with more rows."""
    shared = moment_options(options)
    before = None if earlier is None else earlier.all_moments()
    moments = with_rows(before, X, y, sample_weight, shared)
    return deferred(moments, options, shared).replaced(formula=formula)


def moment_options(
    options: dict[str, Any], obstacle: str = "partial_fit keeps only moments"
) -> Options:
    """Those of an estimator's options that the functions share, if moments are enough for them."""
    shared = Options(**{name: options[name] for name in MODEL_OPTIONS if name in options})
    needs, cv = check_choices(shared), options.get("cv", NO_CV)
    if "alphas" in options:
        cv_with_bounds(cv, shared, True)
    refuse_second_pass(shared, needs, cv, obstacle)
    return shared


def with_rows(
    earlier: Moments | None, X: Any, y: Any, sample_weight: Any, shared: Options
) -> Moments:
    pieces = [] if earlier is None else [earlier]
    # After the first rows, a batch that is empty or has no weight adds nothing.
    if not (pieces and is_empty(X, y)):
        with suppress(NoWeightError) if pieces else nullcontext():
            own = {name: getattr(shared, name) for name in ("missing", "backend", "progress")}
            pieces.append(functions.moments(X, y, sample_weight=sample_weight, **own))
    return sum(pieces[1:], pieces[0])


def deferred(moments: Moments, options: dict[str, Any], shared: Options) -> Training:
    """A training whose solve waits. Whatever the solve would refuse is refused now."""
    source = moments._accumulator
    source.require_means(shared.fit_intercept)
    problem = make_problem(source, shared)
    if "alpha" in options:
        per_target(options["alpha"], "alpha", source)
    else:
        criterion = read_batch_cv(options["cv"], source, read_loss(options["scoring"]))
        read_keep_predictions(options["keep_predictions"], criterion, source)
        read_n_candidates(options["n_candidates"], options["bands"])
        if options["bands"] is not None:
            read_bands(options["bands"], source.header, problem, criterion, False)
        if options["alphas"] is not None:
            alpha_grid(options["alphas"], source.library)
    return Training(None, moments, options)


def is_empty(X: object, y: object) -> bool:
    if is_dask(X) or not (hasattr(y, "__len__") or hasattr(y, "shape")):
        return False
    return all(length(x.values if isinstance(x, Table) else x) == 0 for x in (X, y))
