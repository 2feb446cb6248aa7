"""Making, casting and moving arrays."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from ..protocols import Array, DType, HostArray, Namespace, Native
from ..system.host import host_memory
from ..tree import tree_map

T = TypeVar("T")


class Arrays:
    name: str
    xp: Namespace
    device: Any
    max_float: DType
    """The widest float on offer, used for sums over blocks and for all small matrices."""
    default_float: DType
    on_gpu = False
    mutable = True
    masks_cheaply = False
    """Whether arrays can be read and written through boolean masks, with no wait for a device."""

    def __init__(self, xp: Any, device: Any) -> None:
        import array_api_extra as xpx

        self.name, self.xp, self.device = xp.__name__, xp, device
        floats = xp.__array_namespace_info__().dtypes(device=device, kind="real floating")
        self.max_float = floats.get("float64", xp.float32)
        self.default_float = xpx.default_dtype(xp, device=device)

    def __str__(self) -> str:
        return f"{self.name} ({self.device})"

    def asarray(self, value: Any, dtype: DType = None) -> Array:
        """Move a host value, or cast one of this library's arrays."""
        return self.xp.asarray(value, dtype=dtype, device=self.device)

    def constant(self, value: Any) -> Array:
        """A host value in the widest float, which stays readable under tracing."""
        return self.asarray(value, self.max_float)

    def cast(self, x: Array, dtype: DType) -> Array:
        return x if x.dtype == dtype else self.xp.astype(x, dtype)

    def promote(self, x: Array) -> Array:
        return self.cast(x, self.max_float)

    def promote_floats(self, tree: T) -> T:
        single = self.xp.float32
        return tree_map(lambda x: self.promote(x) if x.dtype == single else x, tree)

    def promoted_copy(self, x: Array) -> Array:
        return self.xp.astype(x, self.max_float, copy=True)

    def take_rows(self, x: Array, index: Array) -> Array:
        return self.xp.take(x, index, axis=0)

    def zeros(self, *shape: int, dtype: DType = None) -> Array:
        dtype = self.max_float if dtype is None else dtype
        return self.xp.zeros(shape, dtype=dtype, device=self.device)

    def count(self, value: int) -> Array:
        """Made on the device: sending it there would wait for all the queued work."""
        return self.xp.full((), value, device=self.device)

    def arange(self, stop: int) -> Array:
        return self.xp.arange(stop, device=self.device)

    def eye(self, size: int) -> Array:
        return self.xp.eye(size, dtype=self.max_float, device=self.device)

    def eps(self, dtype: DType) -> float:
        return 2.0**-23 if dtype == self.xp.float32 else 2.0**-52

    def to_host(self, x: Native) -> HostArray:
        return np.from_dlpack(x, device="cpu")

    def adopt(self, x: Array) -> Array:
        """A caller's array as the numerical code needs it."""
        return x

    def is_dense(self, x: Array) -> bool:
        return True

    def expose(self, x: Array) -> Array:
        """A stored array in a form that the caller cannot change the original through."""
        return self.release(x)

    def release(self, x: Array) -> Array:
        """A copy that the caller may write to."""
        return self.xp.asarray(x, copy=True)

    def product_dtype(self, dtype: DType) -> DType:
        """The type to multiply `dtype` data in so that no bits are dropped."""
        return dtype

    def memory(self) -> float:
        """Bytes that an allocation could hope to get."""
        return host_memory()

    def memory_beside(self, tree: Any) -> float:
        """The same, on the device that holds the arrays of `tree`."""
        return self.memory()

    def upload(self, rows: HostArray, dtype: DType) -> Callable[[], Array]:
        """Start sending host rows, cast to a NumPy `dtype`. The result collects them."""
        sent = self.asarray(np.asarray(rows, dtype))
        return lambda: sent
