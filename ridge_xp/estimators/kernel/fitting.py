"""`fit` and `select` for kernels: each reads its input, runs the core and wraps the answer."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from sklearn.utils import check_random_state

from ..._backend import Array, library_of, tree_map
from ...calls import fitting_call, warn_at_edge
from ...core.fitting.model import Problem
from ...core.kernel_ridge import fitting
from ...core.kernel_ridge.columns import Columns, Kernel
from ...core.kernel_ridge.fitting import Design, Exact, Nystrom
from ...core.kernel_ridge.landmarks import draw_landmarks
from ...core.kernel_ridge.search import search_kernels
from ...core.passes.limits import require_memory
from ...core.passes.rows import Source
from ...inputs.arguments.kernel import (
    default_gamma,
    exact_landmarks,
    read_components,
    read_gammas,
    read_kernel,
)
from ...inputs.arguments.options import alpha_grid, flag, make_problem, per_target
from ...inputs.arguments.selection.batch_splits import read_batch_cv
from ...inputs.arguments.selection.default_cv import cv_for_source
from ...inputs.arguments.selection.scoring import read_loss, with_rows
from ...inputs.arguments.selection.splits import read_cv
from ...inputs.rows.data import Data, require_finite_rows
from ...inputs.rows.given import Given
from ...inputs.rows.missing import require_one_pattern
from ...inputs.rows.options import Options
from ...inputs.rows.placement import place
from ...inputs.streams.batches import is_stream
from ...inputs.streams.reading import Input
from ...inputs.values.arrays import is_dask
from ...results.kernel import KernelLayout, KernelResult, KernelState
from ...results.moments import Moments

NYSTROM = 16
"""The peak memory of a Nyström fit, in matrices of landmarks by landmarks."""


class _Setup(NamedTuple):
    """The checked data and options."""

    data: Input
    problem: Problem
    """On the rows themselves."""
    kernels: list[Kernel]
    """One for each gamma."""
    landmarks: Array
    kind: type[Exact | Nystrom]

    def design(self, kernel: Kernel) -> Design:
        return self.kind(self.problem, Columns(kernel, self.landmarks))

    def result(self, state: KernelState, kernel: Kernel, separately: bool) -> KernelResult:
        header = self.data.header
        result = KernelResult(
            state, KernelLayout(header, kernel, separately and header.has_targets)
        )
        return result.to_backend("numpy") if self.data.uploaded else result


def fit_kernel(X: Any, y: Any, weight: object, params: dict[str, Any]) -> KernelResult:
    with _reading(X, y, Options(sample_weight=weight), params, fitting.CHOLESKY) as setup:
        alpha, (kernel,) = per_target(params["alpha"], "alpha", setup.data), setup.kernels
        model = setup.design(kernel).fit(alpha[None, :])
        if not library_of(model).xp.all(library_of(model).xp.isfinite(model.intercept)):
            raise ValueError("y has values too large to fit; change its units")
        return setup.result(KernelState(model, None), kernel, alpha.shape[0] > 1)


def select_kernel(
    X: Any, y: Any, weight: object, groups: object, params: dict[str, Any]
) -> KernelResult:
    cv, how = params["cv"], read_loss(params["scoring"])
    separately = flag(params["alpha_per_target"], "alpha_per_target")
    by_formula = groups is None and (cv is None or isinstance(cv, str))
    matrices = fitting.DECOMPOSITION if by_formula else fitting.FOLDS
    with _reading(X, y, Options(sample_weight=weight, groups=groups), params, matrices) as setup:
        data, library, alphas = setup.data, library_of(setup.landmarks), params["alphas"]
        grid = None if alphas is None else alpha_grid(alphas, library)[:, 0]
        if isinstance(data, Data):
            given = Given(X, y, data)
            criterion = read_cv(cv, given, groups, with_rows(how, given, separately))
        else:
            criterion = read_batch_cv(cv_for_source(cv, data, rereads=True), data, how)
        kernel, model, scores = search_kernels(
            setup.kernels, setup.design, grid, criterion, separately
        )
        if grid is not None:
            warn_at_edge(grid, model.alpha)
        return setup.result(KernelState(model, scores), kernel, separately)


@contextmanager
def _reading(
    X: Any, y: Any, options: Options, params: dict[str, Any], matrices: int
) -> Iterator[_Setup]:
    """Check all that can be checked before the work. An exact fit needs so many `matrices`."""
    intercept, selects = flag(params["fit_intercept"], "fit_intercept"), "alphas" in params
    kernel = read_kernel(
        params["kernel"], params["degree"], params["coef0"], params["nu"], intercept
    )
    gammas = read_gammas(params["gamma"], kernel, selects)
    count = read_components(params["n_components"], kernel)
    seed = int(check_random_state(params["random_state"]).randint(2**31))
    _require_rows(X, y, count)
    shared = {name: params[name] for name in ("fit_intercept", "missing", "backend", "progress")}
    options, alpha = options._replace(keep_residuals=False, **shared), params.get("alpha")
    # Asking for leave-one-out plans a second pass, which drawing the landmarks always needs.
    cv = params.get("cv")
    cv = "loo" if cv is None or isinstance(cv, str) else cv
    with fitting_call(X, y, options, alpha, cv) as data:
        if isinstance(data, Data):
            require_one_pattern(data, "kernel fits")
            data = _placed(data, options, count, (alpha, params.get("alphas")))
        else:
            for key in data.keys - {"X", "y", "sample_weight", "groups"}:
                raise ValueError(f"the batches hold {key}, which kernel ridge cannot use; drop it")
        problem = make_problem(data, options)
        source, weight = problem.rows, None
        kind: type[Exact | Nystrom]
        with source.library.scope():
            if isinstance(data, Data) and (count is None or count >= source.size):
                fitting.require_exact_size(source.size, source, matrices)
                require_finite_rows(data)
                rows = data.rows.whole()
                problem, weight = problem._replace(rows=rows), rows.weight
                kind, landmarks = Exact, exact_landmarks(rows, kernel)
            else:
                assert count is not None
                kind, landmarks = Nystrom, _sampled(data, source, min(count, source.size), seed)
            gammas = gammas or (default_gamma(kernel, landmarks, weight),)
            kernels = [kernel._replace(gamma=gamma) for gamma in gammas]
            yield _Setup(data, problem, kernels, landmarks, kind)


def _sampled(data: Input, source: Source, m: int, seed: int) -> Array:
    """m Nyström landmarks, if a fit with so many has room."""
    size, what = m * (NYSTROM * m + 4 * source.n_features), f"a Nyström fit with {m:,} landmarks"
    require_memory(size, source, what, "use a smaller n_components")
    if isinstance(data, Data):
        require_finite_rows(data)
    return draw_landmarks(source, m, seed)


def _require_rows(X: object, y: object, count: int | None) -> None:
    if isinstance(X, Moments):
        raise TypeError("X is Moments, which hold no rows to apply a kernel to; pass the rows")
    if isinstance(X, Iterator):
        raise ValueError(
            "X is an iterator, which can be read only once, but the landmarks are drawn before "
            "the fit; pass a function that returns a fresh iterator of batches"
        )
    if count is None and (is_dask(X) or (y is None and is_stream(X))):
        raise ValueError(
            "an exact kernel fit needs all rows in memory, but X is batches or a Dask collection; "
            "pass n_components, such as 1000, to use that many Nyström landmarks"
        )


def _placed(data: Data, options: Options, count: int | None, alphas: object) -> Data:
    """The rows in the library that will work on them, which must not be recording a derivative."""
    rows, library = data.rows, data.rows.library
    if library.is_differentiated((rows, alphas)):
        raise TypeError(
            "a kernel fit cannot be traced or differentiated; call it outside jit, vmap and grad, "
            "and detach X, y, sample_weight and alpha"
        )
    if options.backend != "auto" or data.uploaded:
        return data._replace(rows=tree_map(library.replicate, rows))
    # The work is that of so many alphas in a linear fit.
    work = min(count or rows.size, rows.size) ** 2 // (rows.n_features * rows.n_targets)
    return place(data, "auto", work)
