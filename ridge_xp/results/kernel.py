"""A fitted kernel model: its predictions, intervals and scores on new rows."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple, Self, TypeVar

from .._backend import Array, load, loops
from ..core.factorization.points import predict
from ..core.fitting.model import Model
from ..core.inference.estimates import Estimate
from ..core.kernel_ridge.columns import Columns, Kernel
from ..core.kernel_ridge.fitting import KernelModel
from ..core.kernel_ridge.intervals import KernelPosterior
from ..core.kernel_ridge.search import KernelScores
from ..core.moments.reduction import as_own_moments
from ..core.passes.centring import Centre
from ..core.passes.rows import Rows
from ..core.selection.scoring import row_agreement
from ..core.structures.agreement import Agreement
from ..core.structures.penalty import Penalty
from ..inputs.arguments.options import probability
from ..inputs.rows.data import Data, has_weight, require_finite_rows, require_weight
from ..inputs.rows.matrices import per_row
from ..inputs.rows.missing import require_one_pattern, unmasked, with_patterns, without_missing
from ..inputs.rows.new_rows import new_data, require_targets
from ..inputs.streams.batches import Batch, naming
from ..inputs.streams.reading import runner_of
from ..inputs.values.array_like import ArrayLike, RowsLike
from ..inputs.values.arrays import require_finite
from ..inputs.values.header import Header
from .new_rows.lazy import by_partition
from .new_rows.predictions import Kind, is_observation
from .record import Record, numeric

T = TypeVar("T")


class KernelState(NamedTuple):
    model: KernelModel
    scores: KernelScores | None


class KernelLayout(NamedTuple):
    header: Header
    kernel: Kernel
    per_target: bool
    """Whether alpha has a target axis."""

    @property
    def has_alphas(self) -> bool:
        return False

    @property
    def absorbed(self) -> bool:
        return False


class KernelResult(Record):
    """The fitted state of a kernel estimator."""

    _state: KernelState
    _layout: KernelLayout
    _LEADING_NDIM = 2

    @property
    def header(self) -> Header:
        return self._layout.header

    @property
    def n_features(self) -> int:
        return int(self._state.model.landmarks.shape[1])

    def to_backend(self, backend: str) -> Self:
        return self._moved(self._state, backend)

    def _by_row(self, values: Array, data: Data) -> Array:
        """(rows, 1, k, ...) values with the user's axes, and NaN where a feature was missing."""
        library = self._library
        if data.left_out is not None:
            missing = library.xp.reshape(data.left_out, (-1,) + (1,) * (values.ndim - 1))
            values = library.xp.where(missing, library.xp.nan, values)
        return self._target_axis_as_given(library.cast(values[:, 0, ...], data.dtype), 1)

    def _remembered(self, compute: Callable[["KernelResult"], T]) -> T:
        """Compute a value once, unless it belongs to a trace, as every new array does in `jit`."""
        library = self._library
        with library.recording():
            value: T = self._cache[compute] if compute in self._cache else compute(self)
        if not library.is_traced(library.zeros()):
            self._cache[compute] = value
        return value

    def _new_data(self, X: object, y: object = None, sample_weight: object = None) -> Data:
        like = self._remembered(_linear_stand_in), self.header
        if not self.header.drops_missing:
            data = new_data(X, y, sample_weight, *like)
        elif y is None:
            # These weights are those of future observations, and select no rows.
            given = new_data(unmasked(X), None, sample_weight, *like)
            data = without_missing(given._replace(rows=Rows(given.rows.X)), None, {})
            data = data._replace(rows=data.rows._replace(weight=given.rows.weight))
        else:
            given = new_data(unmasked(X), unmasked(y), None, *like)
            data = with_patterns(without_missing(given, sample_weight, {}), given.rows.response)
            require_one_pattern(data, "the scores of a kernel model")
        require_finite_rows(data)  # An infinite distance would give a finite kernel value.
        return data

    def _linear(self, data: Data) -> tuple[Rows, Centre, Array]:
        """The rows' lazy kernel columns, and the linear model on them."""
        model, zeros = self._state.model, self._library.zeros
        k, m = model.coef.shape
        rows = data.rows._replace(X=self._remembered(_columns).lazily(data.rows.X))
        return rows, Centre(zeros(m), zeros(m), model.intercept, zeros(k)), model.coef[None, ...]

    @by_partition
    @numeric
    def predict(self, X: RowsLike) -> Array:
        data = self._new_data(X)
        return self._by_row(predict(*self._linear(data), data.dtype), data)

    @by_partition
    @numeric
    def predict_interval(
        self,
        X: RowsLike,
        level: float,
        kind: Kind,
        diagonal: ArrayLike | None,
        *,
        sample_weight: ArrayLike | float | None = None,
    ) -> Array:
        library, observation = self._library, is_observation(kind)
        tail = 1 - probability(level, "level", library, "0.95")
        data = self._new_data(X, None, sample_weight)
        if library.is_traced((data.rows, library.zeros())):
            raise TypeError(
                "kernel intervals cannot be traced; call this outside jit, vmap and grad"
            )
        own = self._diagonal(diagonal, data)
        posterior = self._remembered(_posterior)
        columns, model, weight = self._remembered(_columns), self._state.model, data.rows.weight
        if weight is None:
            usual = posterior.moments.weight / library.promote(posterior.moments.n)
            weight = library.zeros(data.rows.size) + usual

        def block(rows: tuple[Array, Array | None, Array]) -> tuple[Array, Array, Array]:
            X, diagonal = load(rows[0]), rows[1]
            values, diagonal = columns(X), columns.diagonal(X) if diagonal is None else diagonal
            ridge = (values @ model.coef.T + model.intercept)[:, None, :]
            return *posterior.at(values, diagonal, rows[2] if observation else None), ridge

        size = library.block_rows(4 * sum(model.coef.shape) + self.n_features)
        centre, scale, ridge = loops.stack(library, block, (data.rows.X, own, weight), size, ())
        df = posterior.distribution.observation_df if observation else posterior.distribution.df
        return self._by_row(Estimate(centre, scale, df).intervals(ridge, tail), data)

    def _diagonal(self, value: object, data: Data) -> Array | None:
        if (value is None) == (self._layout.kernel.name == "precomputed"):
            raise ValueError(
                "diagonal, the kernel of each new row with itself, goes with a precomputed kernel "
                "and no other; " + ("pass it" if value is None else "drop it")
            )
        if value is None:
            return None
        diagonal = per_row(value, "diagonal", data.rows.X, data.table)
        if diagonal.ndim != 1:
            raise ValueError(f"diagonal has shape {tuple(diagonal.shape)}; pass one number a row")
        require_finite(diagonal, "diagonal")
        return self._library.promote(diagonal)

    @numeric
    def r_squared(self, X: object, y: object, sample_weight: object) -> Array:
        """(1, k), on new rows."""
        if (runner := runner_of(X, y, sample_weight=sample_weight)) is not None:
            sums = runner.reduce(partial(_batch_agreement, self), Agreement.merge)
        elif y is None:
            raise ValueError("score needs y; pass the targets of these rows, or batches of both")
        else:
            sums = self._agreement(X, y, sample_weight)
        return require_weight(sums).r_squared()

    @numeric
    def _agreement(self, X: object, y: object, sample_weight: object = None) -> Agreement | None:
        data = self._new_data(X, y, sample_weight)
        require_targets(data.rows.n_targets, self._state.model.coef.shape[0])
        if not has_weight(data.rows):
            return None
        return row_agreement(*self._linear(data), self._library.max_float)


def _batch_agreement(result: KernelResult, batch: Batch) -> Agreement | None:
    with naming(batch):
        return result._agreement(*map(batch.parts.get, ("X", "y", "sample_weight")))


def _columns(result: KernelResult) -> Columns:
    return Columns(result._layout.kernel, result._state.model.landmarks)


def _posterior(result: KernelResult) -> KernelPosterior:
    return KernelPosterior.of(result._state.model, result._remembered(_columns))


def _linear_stand_in(result: KernelResult) -> Model:
    """A model of a few landmarks, which tells `new_data` the width, place and spread of X."""
    library, landmarks = result._library, result._state.model.landmarks
    few, zero = landmarks[:: -(-landmarks.shape[0] // 32), :], library.zeros(1, 1)
    moments = as_own_moments(Rows(few, library.zeros(few.shape[0], 1)))
    return Model(zero, zero, moments, Penalty(), None, None, None, None, None, None)
