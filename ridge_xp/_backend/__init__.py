"""The only layer that names an array library. It knows no statistics."""

from . import loops
from .base import Library
from .distances import distances
from .lazy import Deferred, LazyMatrix, Mapped, Product, Uploaded, load
from .libraries.numpy_library import NUMPY
from .lookup import compiled, device_label, find_library, gpu_library, library_named, library_of
from .on_host.matrices import HostMatrix, multiplier, solve_if_narrow
from .protocols import Array, DType, HostArray, Indices
from .pytrees import map_batch, register_pytree
from .sparse import Sparse, squared_norms
from .system.extras import require_extra
from .system.progress import bar_options, reporting, track
from .tree import add_trees, first_leaf, slice_rows, tree_map

__all__ = [
    "NUMPY",
    "Array",
    "DType",
    "Deferred",
    "HostArray",
    "HostMatrix",
    "Indices",
    "LazyMatrix",
    "Library",
    "Mapped",
    "Product",
    "Sparse",
    "Uploaded",
    "add_trees",
    "bar_options",
    "compiled",
    "device_label",
    "distances",
    "find_library",
    "first_leaf",
    "gpu_library",
    "library_named",
    "library_of",
    "load",
    "loops",
    "map_batch",
    "multiplier",
    "register_pytree",
    "reporting",
    "require_extra",
    "slice_rows",
    "solve_if_narrow",
    "squared_norms",
    "track",
    "tree_map",
]
