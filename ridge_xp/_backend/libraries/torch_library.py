"""PyTorch, on the CPU or on a GPU."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import partial
from typing import Any, cast

import array_api_compat.torch
import numpy as np
import torch
from torch import Tensor

from ..base import Library
from ..protocols import Array, DType, HostArray
from ..segments import sum_by_label
from ..system.host import fill
from ..tree import tree_map
from .overlay import Overlay

DECOMPOSITIONS = ("eigh", "eigvalsh", "qr", "svd")


class TorchLibrary(Library):
    def __init__(self, device: Any) -> None:
        self.name, self.xp, self.device = "torch", array_api_compat.torch, device
        self.on_gpu = device.type != "cpu"
        self.max_float = torch.float64
        if device.type == "mps":
            # On Apple's GPUs PyTorch has no float64, no eigensolver and no SVD.
            moved = {name: partial(self._through_host, name) for name in DECOMPOSITIONS}
            self.xp = Overlay(self.xp, linalg=Overlay(self.xp.linalg, **moved))
            self.max_float = torch.float32

    @property
    def default_float(self) -> DType:
        return torch.get_default_dtype()

    def asarray(self, value: Any, dtype: DType = None) -> Array:
        if isinstance(value, np.ndarray):
            # PyTorch refuses negative strides and warns of read-only memory.
            value = np.require(value, requirements=["C", "W"])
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
        return x.detach()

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

    def cholesky(self, matrix: Array) -> tuple[Array, Array]:
        factor, status = torch.linalg.cholesky_ex(matrix)
        return factor, (status == 0) & torch.all(torch.diagonal(factor) > 0)

    def solve_lower(self, lower: Array, rhs: Array, transpose: bool = False) -> Tensor:
        return torch.linalg.solve_triangular(lower.T if transpose else lower, rhs, upper=transpose)

    def graded_svd(self, matrix: Array) -> tuple[Array, Array, Array]:
        if self.device.type != "cuda":
            return super().graded_svd(matrix)
        left, values, right = torch.linalg.svd(matrix, full_matrices=False, driver="gesvd")
        return left, values, right

    def segment_sum(self, values: Array, scale: Array, labels: Array, count: int) -> Array:
        return sum_by_label(self, _add_at, scale[..., None] * values, labels, count)

    def _through_host(self, name: str, matrix: Array, **options: Any) -> Any:
        """Call NumPy's decomposition of that name, and bring its results to the device."""
        results = getattr(np.linalg, name)(self.to_host(matrix), **options)
        return tree_map(self.asarray, results)


def _add_at(sums: Tensor, labels: Array, terms: Array) -> Tensor:
    return sums.index_add_(-2, labels, terms)
