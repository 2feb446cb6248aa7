"""PyTorch, on the CPU or on a GPU."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from functools import partial, reduce
from typing import Any, TypeVar, cast

import array_api_compat.torch
import numpy as np
import torch
from torch import Tensor
from torch.autograd.forward_ad import unpack_dual

from ..base import Library
from ..operations.control import NO_TAIL_GRADIENT
from ..protocols import Array, DType, HostArray
from ..segments import sum_by_label
from ..system.host import fill
from ..tree import add_trees, first_leaf, tree_map
from . import torch_rules as rules
from .overlay import Overlay

T = TypeVar("T")

DECOMPOSITIONS = ("eigh", "eigvalsh", "qr", "svd")


class TorchLibrary(Library):
    def __init__(self, device: Any) -> None:
        self.name, self.xp, self.device = "torch", array_api_compat.torch, device
        self.on_gpu = device.type != "cpu"
        self.masks_cheaply = not self.on_gpu
        self.efficient_stack = Library.efficient_stack if self.on_gpu else 32
        self.max_float = torch.float64
        if device.type == "mps":
            # On Apple's GPUs PyTorch has no float64, no eigensolver and no SVD.
            moved = {name: partial(self._through_host, name) for name in DECOMPOSITIONS}
            self.xp = Overlay(self.xp, linalg=Overlay(self.xp.linalg, **moved))
            self.max_float = torch.float32

    @property
    def default_float(self) -> DType:
        return torch.get_default_dtype()

    def asarray(self, value: Any, dtype: DType = None) -> Tensor:
        if isinstance(value, np.ndarray):
            # PyTorch refuses negative strides and warns of read-only memory.
            value = np.require(value, requirements=["C", "W"])
        elif isinstance(value, Tensor):
            return value.to(self.device, dtype)
        elif self.is_differentiated(value):
            return torch.stack([self.asarray(x, dtype or self.max_float) for x in value])
        return super().asarray(value, dtype)

    def upload(self, rows: HostArray, dtype: DType) -> Callable[[], Array]:
        if self.device.type != "cuda":
            return super().upload(rows, dtype)
        kind = torch.float32 if dtype == np.float32 else torch.float64
        staged = torch.empty(rows.shape, dtype=kind, device="cpu", pin_memory=True)
        fill(staged.numpy(), rows)
        side, main = torch.cuda.Stream(self.device), torch.cuda.current_stream(self.device)
        sent = torch.empty(rows.shape, dtype=kind, device=self.device)
        # The allocator may have handed out memory that queued work still reads.
        side.wait_stream(main)
        with torch.cuda.stream(side):
            sent.copy_(staged, non_blocking=True)
        sent.record_stream(side)

        def collect() -> Tensor:
            side.synchronize()
            return sent

        return collect

    def to_host(self, x: Tensor) -> HostArray:
        return np.asarray(x.numpy(force=True))

    def adopt(self, x: Tensor) -> Tensor:
        if unpack_dual(x).tangent is not None:
            raise NotImplementedError(
                "ridge_xp has no forward-mode derivatives in PyTorch; use backward(), or JAX"
            )
        return x if torch.is_grad_enabled() else x.detach()

    def release(self, x: Tensor) -> Tensor:
        return x.clone()

    def is_dense(self, x: Tensor) -> bool:
        return bool(x.layout == torch.strided)

    def product_dtype(self, dtype: DType) -> DType:
        # The caller may have lowered float32 products process-wide. That setting is theirs.
        backend = torch.backends.cuda if self.on_gpu else torch.backends.mkldnn
        return dtype if backend.matmul.fp32_precision in ("ieee", "none") else self.max_float

    def memory(self) -> float:
        if self.device.type != "cuda":
            return super().memory()
        cached = torch.cuda.memory_reserved(self.device) - torch.cuda.memory_allocated(self.device)
        return float(torch.cuda.mem_get_info(self.device)[0] + cached)

    def scope(self) -> AbstractContextManager[Any]:
        return cast(AbstractContextManager[Any], torch.autocast(self.device.type, enabled=False))

    def recording(self) -> AbstractContextManager[Any]:
        return cast(AbstractContextManager[Any], torch.inference_mode(False))

    def is_differentiated(self, tree: Any) -> bool:
        return torch.is_grad_enabled() and rules.requires_grad(tree)

    def stop_gradient(self, tree: T) -> T:
        if not self.is_differentiated(tree):
            return tree
        return rules.with_tensors(tree, [x.detach() for x in rules.tensors(tree)])

    def add_tangent(self, value: T, function: Callable[..., T], live: Any, *fixed: Any) -> T:
        if not self.is_differentiated(live):
            return value
        return rules.add_tangent(value, function, live, fixed)

    def without_gradient(self, function: Callable[..., T], reason: str, *args: Any) -> T:
        if not self.is_differentiated(args):
            return function(*args)

        def unrecorded(*args: Any) -> T:
            with torch.no_grad():
                return function(*args)

        return super().without_gradient(unrecorded, reason, *args)

    def infinite_slope(self, x: Array) -> Tensor:
        return rules.InfiniteSlope.apply(x)

    def on_host(self, function: Callable[..., Any], *arrays: Array) -> Array:
        return self.without_gradient(partial(super().on_host, function), NO_TAIL_GRADIENT, *arrays)

    # Going backwards, each slice that a pass reads or writes would cost an array of all the rows.

    def fold_rows(
        self, step: Callable[..., T], state: Any, arrays: Any, size: int, *args: Any
    ) -> T:
        if not self._splits(arrays, size, args):
            return super().fold_rows(step, state, arrays, size, *args)
        return cast(T, reduce(lambda s, x: step(s, x, *args), _blocks(arrays, size), state))

    def sum_rows(self, term: Callable[..., T], arrays: Any, size: int, *args: Any) -> T:
        if not self._splits(arrays, size, args):
            return super().sum_rows(term, arrays, size, *args)
        terms = (self.promote_floats(term(block, *args)) for block in _blocks(arrays, size))
        return reduce(add_trees, terms)

    def map_rows(self, function: Callable[..., T], arrays: Any, size: int, *args: Any) -> T:
        if not self._splits(arrays, size, args):
            return super().map_rows(function, arrays, size, *args)
        parts = (function(block, *args) for block in _blocks(arrays, size))
        return tree_map(lambda *x: torch.cat(x), *parts)

    def _splits(self, arrays: Any, size: int, args: Any) -> bool:
        return first_leaf(arrays).shape[0] > size and self.is_differentiated((arrays, args))

    def cholesky(self, matrix: Array) -> tuple[Array, Array]:
        factor, status = torch.linalg.cholesky_ex(matrix)
        return factor, (status == 0) & torch.all(torch.diagonal(factor) > 0)

    def solve_lower(self, lower: Array, rhs: Array, transpose: bool = False) -> Tensor:
        return torch.linalg.solve_triangular(lower.T if transpose else lower, rhs, upper=transpose)

    def stack_cholesky(self, matrix: Array, shift: Array) -> Tensor:
        p = shift.shape[-1]
        square = torch.clone(matrix[..., :p])
        square.diagonal(0, -2, -1).add_(shift)
        lower, status = torch.linalg.cholesky_ex(square)
        factor = torch.cat([lower.mT, self.solve_lower(lower, matrix[..., p:])], dim=-1)
        return factor.masked_fill_(status[:, None, None] != 0, torch.nan)

    def stack_solve(self, upper: Array, rhs: Array) -> Tensor:
        return torch.linalg.solve_triangular(upper, rhs, upper=True)

    def graded_svd(self, matrix: Array) -> tuple[Array, Array, Array]:
        if self.device.type != "cuda":
            return super().graded_svd(matrix)
        left, values, right = torch.linalg.svd(matrix, full_matrices=False, driver="gesvd")
        return left, values, right

    def segment_sum(self, values: Array, scale: Array, labels: Array, count: int) -> Array:
        return sum_by_label(self, _add_at, scale[..., None] * values, labels, count)

    def _through_host(self, name: str, matrix: Array, **options: Any) -> Any:
        """Call NumPy's decomposition of that name, and bring its results to the device."""

        def decompose(matrix: Tensor) -> Any:
            return tree_map(self.asarray, getattr(np.linalg, name)(self.to_host(matrix), **options))

        reason = f"this needs a decomposition that has no gradient on {self}; use the CPU"
        return self.without_gradient(decompose, reason, matrix)


def _blocks(arrays: Any, size: int) -> Iterator[Any]:
    """Consecutive blocks of rows, from one split of each tensor."""
    for leaves in zip(*(x.split(size) for x in rules.tensors(arrays)), strict=True):
        yield rules.with_tensors(arrays, leaves)


def _add_at(sums: Tensor, labels: Array, terms: Array) -> Tensor:
    return sums.index_add_(-2, labels, terms)
