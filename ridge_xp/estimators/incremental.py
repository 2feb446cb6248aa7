"""`partial_fit`: rows are added to moments, and the solve waits until a result is read."""

from contextlib import nullcontext, suppress
from typing import Any

from .. import functions
from ..inputs.arguments.options import alpha_grid, check_choices, flag, make_problem, per_target
from ..inputs.arguments.selection.bands import read_bands, read_n_candidates
from ..inputs.arguments.selection.batch_splits import read_batch_cv
from ..inputs.arguments.selection.default_cv import cv_with_bounds
from ..inputs.arguments.selection.scoring import read_loss
from ..inputs.arguments.selection.splits import read_keep_predictions
from ..inputs.formulas import Formula
from ..inputs.rows.data import NoWeightError
from ..inputs.rows.options import MODEL_OPTIONS, Options
from ..inputs.streams.batches import length
from ..inputs.streams.reading import NO_CV, refuse_second_pass
from ..inputs.values.arrays import is_dask
from ..inputs.values.frames import Table
from ..results.moments import Moments
from ..training import Training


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
    moments = add_rows(before, X, y, sample_weight, shared)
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


def add_rows(
    earlier: Moments | None, X: Any, y: Any, sample_weight: Any, shared: Options
) -> Moments:
    """The moments of the earlier rows and of these."""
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
        separately = flag(options["alpha_per_target"], "alpha_per_target")
        criterion = read_batch_cv(options["cv"], source, read_loss(options["scoring"]))
        read_keep_predictions(options["keep_predictions"], criterion, source)
        read_n_candidates(options["n_candidates"], options["bands"])
        if options["bands"] is not None:
            read_bands(options["bands"], source.header, problem, criterion, separately)
        if options["alphas"] is not None:
            alpha_grid(options["alphas"], source.library)
    return Training(None, moments, options)


def is_empty(X: object, y: object) -> bool:
    """Whether X and y are arrays with no rows."""
    if is_dask(X) or not (hasattr(y, "__len__") or hasattr(y, "shape")):
        return False
    return all(length(x.values if isinstance(x, Table) else x) == 0 for x in (X, y))
