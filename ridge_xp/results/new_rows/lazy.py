"""Predicts the rows of a Dask collection, a partition at a time."""

from collections.abc import Callable
from functools import partial, wraps
from typing import TYPE_CHECKING, Any, TypeVar, cast

from ..._backend import Array, DType, library_of
from ...inputs.streams.batches import Batch, naming
from ...inputs.streams.reading import partitions
from ...inputs.values.arrays import is_dask

if TYPE_CHECKING:
    from ..result import RidgeResult

Method = TypeVar("Method", bound=Callable[..., Array])


def by_partition(method: Method) -> Method:
    """Let a method that gives something for each row take Dask, and stay lazy."""

    @wraps(method)
    def run(self: "RidgeResult", /, X: Any, *args: Any, **kwargs: Any) -> Array:
        if not is_dask(X):
            return method(self, X, *args, **kwargs)
        refuse_effects(self, kwargs.get("absorb"))
        parts = partitions(X=X, sample_weight=kwargs.pop("sample_weight", None))
        # One row of zeros checks the arguments now, and shows the shape of an answer.
        library = self._library
        dtype = library.xp.float32 if _is_float32(X) else library.max_float
        sample = method(self, library.zeros(1, self.n_features, dtype=dtype), *args, **kwargs)
        axis = int(self._layout.has_alphas)
        blank = sample[(slice(None),) * axis + (slice(0),)]
        answer = partial(_answer, self, method.__name__, args, kwargs, blank.dtype)
        return parts.lazily(answer, blank, axis)

    return cast(Method, run)


def refuse_effects(result: "RidgeResult", absorb: object) -> None:
    if result._layout.absorbed or absorb is not None:
        raise ValueError(
            "X is a Dask collection or batches, but absorb needs rows in memory; pass an array"
        )


def _is_float32(X: Any) -> bool:
    return all(kind == "float32" for kind in (X.dtypes if hasattr(X, "columns") else [X.dtype]))


def _answer(
    result: "RidgeResult",
    name: str,
    args: tuple[object, ...],
    kwargs: dict[str, object],
    dtype: DType,
    batch: Batch,
) -> Array:
    with naming(batch):
        rest = {key: x for key, x in batch.parts.items() if key != "X"}
        values = getattr(result, name)(batch.parts["X"], *args, **rest, **kwargs)
    return library_of(values).cast(values, dtype)
