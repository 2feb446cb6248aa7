"""What every estimator shares: its constructor, its fitted state and scikit-learn's protocol."""

from collections.abc import Callable
from copy import copy
from dataclasses import dataclass
from functools import wraps
from inspect import get_annotations
from typing import (
    TYPE_CHECKING,
    Any,
    Concatenate,
    Generic,
    ParamSpec,
    Protocol,
    Self,
    TypeVar,
    dataclass_transform,
)

import numpy as np
from sklearn.exceptions import NotFittedError
from sklearn.utils.metadata_routing import get_routing_for_object

from .._backend import HostArray
from ..inputs.rows.new_rows import require_width
from ..inputs.values.header import Header

if TYPE_CHECKING:

    class BaseEstimator:
        """What scikit-learn supplies. Its own classes have no types, and allow any attribute."""

        def __init__(self, **params: object) -> None: ...
        def get_params(self, deep: bool = True) -> dict[str, Any]: ...
        def set_params(self, **params: object) -> Self: ...
        def set_fit_request(self, **requests: bool | str | None) -> Self: ...
        def set_partial_fit_request(self, **requests: bool | str | None) -> Self: ...
        def set_predict_request(self, **requests: bool | str | None) -> Self: ...
        def set_score_request(self, **requests: bool | str | None) -> Self: ...
        def get_metadata_routing(self) -> Any: ...
        def __sklearn_tags__(self) -> Any: ...

    class RegressorMixin: ...

    class ClassifierMixin: ...

else:
    from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin

__all__ = [
    "BaseEstimator",
    "ClassifierMixin",
    "Estimator",
    "RegressorMixin",
    "declares_options",
    "forwarded",
]


class State(Protocol):
    """What an estimator has learnt. It is replaced whole, so a failed call changes nothing."""

    @property
    def header(self) -> Header: ...
    @property
    def n_features(self) -> int: ...
    def to_backend(self, backend: str) -> Self: ...


P = ParamSpec("P")
T = TypeVar("T")
S = TypeVar("S", bound=State)


@dataclass_transform(eq_default=False)
def declares_options(cls: type[T]) -> type[T]:
    """Give a class the constructor of a dataclass with its annotated options and its bases'.

    The class itself does not become a dataclass, since Dask and others would then take two
    different fits with the same options for the same value.
    """
    own = get_annotations(cls)
    bases = tuple(base._declared for base in cls.__bases__ if hasattr(base, "_declared"))
    body = {name: value for name, value in vars(cls).items() if name in {*own, "__module__"}}
    declared: Any = dataclass(type(cls.__name__, bases, body | {"__annotations__": own}))
    target: Any = cls
    target._declared, target.__init__ = declared, declared.__init__
    return cls


def forwarded(method: Callable[Concatenate[Any, P], T]) -> Callable[Concatenate[Any, P], T]:
    """A method that calls this one on `result_`."""

    @wraps(method)
    def forward(self: Any, /, *args: P.args, **kwargs: P.kwargs) -> T:
        return method(self.result_, *args, **kwargs)

    return forward


class Estimator(BaseEstimator, Generic[S]):
    """An estimator whose whole fitted state is `_training`. Put a mixin before it in the bases."""

    _training: S

    def __sklearn_is_fitted__(self) -> bool:
        return "_training" in self.__dict__

    def get_metadata_routing(self) -> Any:
        """The per-row data to route here. Unless it is set, `groups` is what `cv` asks for."""
        request = super().get_metadata_routing()
        if request.fit.requests.get("groups", False) is None:
            splitter = get_routing_for_object(getattr(self, "cv", None))
            wanted = splitter.split.requests.get("groups", False)
            # Groups are also the default clusters, so then the user must say which is meant.
            if wanted or getattr(self, "cov_type", None) not in ("cluster", "CR1"):
                request.fit.add_request(param="groups", alias=wanted)
        return request

    @property
    def _trained(self) -> S:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet; call fit first")
        return self._training

    @property
    def n_features_in_(self) -> int:
        """The number of columns that were fitted."""
        return self._trained.n_features

    @property
    def feature_names_in_(self) -> HostArray:
        """The column names, if X had any."""
        names = self._trained.header.names
        if names is None:
            raise AttributeError("feature_names_in_ exists only after a fit on a data frame")
        return np.array(names, dtype=object)

    def to_backend(self, backend: str) -> Self:
        """A fitted copy in `"numpy"`, `"jax"`, `"torch"` or `"cupy"`."""
        twin = copy(self)
        twin._training = self._trained.to_backend(backend)
        return twin

    def _require_width(self, X: object) -> None:
        """The result's own check, in the words that scikit-learn expects from this estimator."""
        if isinstance(X, np.ndarray) and X.ndim == 2:
            require_width(X.shape[1], self.n_features_in_, type(self).__name__)
