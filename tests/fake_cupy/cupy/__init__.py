"""NumPy under CuPy's rules, so that the CuPy code runs without a GPU.

Nothing converts to or mixes with a host array, there are no scalars, and arithmetic needs the
array's device to be current. A copy on a side stream has not arrived until the stream is waited
for, and `counts` adds up the work that a GPU would be given. It says nothing of CuPy's own
kernels.
"""

import builtins
import operator
import sys
import weakref
from collections import Counter
from functools import partial
from types import ModuleType, SimpleNamespace

import numpy as np
import scipy.linalg

from . import _pointers

__version__ = "14.3.0"
_current = [0]
_checks_solvers = [False]
counts = Counter()
"""
operations       calls that compute something on the device
moved            bytes that those read and write, less the operands of products that are not thin
copied           bytes that are copied for a product, or transposed by an elementwise operation
float32, float64 multiplications in matrix products of that type
staged           bytes that are copied into pinned host memory
sent             bytes that go from the host to the device
syncs            times that the host waits for the device
"""


class Device:
    mem_info = (8e9, 8e9)
    cublas_handle = cusolver_handle = 0

    def __init__(self, device=None):
        self.id = _current[-1] if device is None else int(device)

    def __int__(self):
        return self.id

    def __eq__(self, other):
        return isinstance(other, Device) and other.id == self.id

    def use(self):
        """Only the thread that uploads calls this, and it computes nothing."""

    def synchronize(self):
        counts["syncs"] += 1

    def __enter__(self):
        _current.append(self.id)

    def __exit__(self, *_):
        _current.pop()


class Stream:
    """Holds back its copies until the host, or the current stream, waits for them."""

    def __init__(self, non_blocking=False):
        self.pending, self.follows_queued_work = [], not non_blocking

    def record(self):
        return SimpleNamespace(stream=self, synchronize=self.synchronize)

    def wait_event(self, event):
        self.follows_queued_work |= event.stream is _main
        if self is _main:
            event.synchronize()

    def synchronize(self):
        while self.pending:
            target, source, sent = self.pending.pop(0)
            if source() is None or not np.array_equal(source(), sent, equal_nan=True):
                raise RuntimeError("a host buffer was freed or changed in mid-copy")
            _in_flight.pop(id(target))
            np.copyto(target, sent, casting="no")


_main, _in_flight = Stream(), {}


def _arrived(values):
    if builtins.any(np.may_share_memory(values, x) for x in list(_in_flight.values())):
        raise RuntimeError("an array was used before the stream that fills it was waited for")
    return values


def unwrap(x, host=False):
    if isinstance(x, ndarray):
        if x.device.id != _current[-1]:
            raise ValueError("the array is not on the current device")
        return _arrived(x.values) if _in_flight else x.values
    if (isinstance(x, np.ndarray) and not host) or hasattr(x, "library"):
        raise TypeError(f"unsupported type {type(x)}")
    if isinstance(x, tuple | list):
        return (tuple if isinstance(x, tuple) else list)(unwrap(item, host) for item in x)
    return x


def wrap(x, device=None):
    return tuple(map(wrap, x)) if isinstance(x, tuple) else ndarray(x, device or Device())


def _bytes(x):
    if isinstance(x, tuple | list):
        return builtins.sum(map(_bytes, x))
    return x.nbytes if isinstance(x, np.ndarray | np.generic) else 0


def _count(*arrays):
    counts.update(operations=1, moved=_bytes(arrays))


def on_device(function, syncs=False):
    def run(*args, **kwargs):
        args = unwrap(args)
        counts["syncs"] += syncs
        with np.errstate(all="ignore"):
            result = function(*args, **{k: unwrap(x) for k, x in kwargs.items()})
        if function not in _VIEWS or not np.may_share_memory(result, args[0]):
            _count(() if function in _FILLS else args, result)
        return wrap(result)

    return run


_VIEWS = {np.ascontiguousarray, np.broadcast_to, np.diagonal, np.flip, np.moveaxis, np.reshape}
_VIEWS |= {np.transpose, np.ndarray.reshape}
_FILLS = {np.ones_like, np.zeros_like}


def _read(kind):
    def run(x):
        counts["syncs"] += 1
        return kind(_arrived(x.values))

    return run


def _solver(function):
    """cuSOLVER's status is read only under `errstate(linalg="raise")`, and that is a wait."""
    return lambda *args, **kwargs: on_device(function, _checks_solvers[-1])(*args, **kwargs)


class ndarray:
    __hash__ = __array_ufunc__ = None
    T = property(lambda self: wrap(self.values.T, self.device))
    data = property(lambda self: SimpleNamespace(ptr=unwrap(self).ctypes.data))
    mT = property(lambda self: wrap(self.values.mT, self.device))

    def __init__(self, values, device):
        self.values, self.device = np.asarray(values), device

    def __array__(self, *_, **__):
        raise TypeError("implicit conversion to a NumPy array is not allowed")

    def __getitem__(self, key):
        parts = key if isinstance(key, tuple) else (key,)
        if builtins.any(isinstance(part, ndarray | np.ndarray | list) for part in parts):
            taken = unwrap(self)[unwrap(key, True)]
            _count(taken, taken)
            return wrap(taken)
        return wrap(self.values[key], self.device)

    def __setitem__(self, key, value):
        unwrap(self)[unwrap(key, True)] = unwrap(value)
        _count(self.values[unwrap(key, True)], unwrap(value))

    def __reduce__(self):
        return asarray, (self.values,)

    def astype(self, dtype, order="K", copy=True):
        return self if self.dtype == dtype and not copy else _astype(self, dtype, order)

    def set(self, source, stream):
        if not stream.follows_queued_work:
            raise RuntimeError("queued work may still read the memory that this copy overwrites")
        counts["sent"] += source.nbytes
        _in_flight[id(self.values)] = self.values
        stream.pending.append((self.values, weakref.ref(source), source.copy()))
        if stream is _main:
            stream.synchronize()


_astype = on_device(np.ndarray.astype)


def _matmul(a, b):
    """cuBLAS takes a single matrix in either order, and CuPy gives it a stack only in C order."""
    stacked = builtins.max(a.ndim, b.ndim) > 2
    product = _multiply(a, b)
    for x in (a, b):
        suits = x.flags.c_contiguous or (x.flags.f_contiguous and not stacked)
        if not suits or x.dtype != product.dtype:
            counts.update(copied=x.nbytes, moved=2 * x.nbytes)
    return product


def _multiply(a, b):
    """Unless the product is thin, its arithmetic hides the time to read its operands."""
    product = a @ b
    counts[product.dtype.name] += product.size * a.shape[-1]
    if a.ndim > 1 and b.ndim > 1 and builtins.min(*a.shape[-2:], b.shape[-1]) >= 64:
        counts["moved"] -= a.nbytes + b.nbytes
    return product


@np.errstate(all="ignore")
def _multiply_in_place(a, b):
    product = _multiply(a, b)
    _count(a, b, product)
    return product


def _elementwise(function, in_place):
    """A kernel runs through its arrays in C order, and that is the order of a new result."""

    def run(a, b):
        result = function(a, b)
        for x in (a, b):
            if np.ndim(x) == 2 and builtins.min(x.shape) > 1 and x.strides[0] < x.strides[1]:
                counts["copied"] += x.nbytes
        return result if in_place else np.asarray(result, order="C")

    return run


def _binary(function, reflected=False):
    def run(self, other):
        if not isinstance(other, ndarray) and getattr(other, "__array_ufunc__", 0) is None:
            return NotImplemented
        return on_device(function)(*((other, self) if reflected else (self, other)))

    return run


for name in ("shape", "dtype", "ndim", "size", "strides", "itemsize", "flags"):
    setattr(ndarray, name, property(operator.attrgetter(f"values.{name}")))
for kind in (builtins.bool, int, float, repr):
    setattr(ndarray, f"__{kind.__name__}__", _read(kind))
ndarray.tolist, ndarray.__len__ = _read(np.ndarray.tolist), lambda self: len(self.values)
for name in ("copy", "any", "reshape", "__neg__", "__invert__"):
    setattr(ndarray, name, on_device(getattr(np.ndarray, name)))
for name in ("lt", "le", "gt", "ge", "eq", "ne"):
    setattr(ndarray, f"__{name}__", _binary(getattr(operator, name)))
for name in ("add", "sub", "mul", "truediv", "floordiv", "pow", "and", "or"):
    for prefix, method in (("", name), ("r", name), ("i", f"i{name}")):
        function = _elementwise(getattr(operator, f"__{method}__"), prefix == "i")
        setattr(ndarray, f"__{prefix}{name}__", _binary(function, prefix == "r"))

ndarray.__matmul__, ndarray.__rmatmul__ = _binary(_matmul), _binary(_matmul, True)


def array(x, dtype=None, copy=True):
    values = np.array(unwrap(x, True), dtype, copy=copy if isinstance(x, ndarray) else True)
    if not isinstance(x, ndarray):
        counts["sent"] += values.nbytes
    elif values is not x.values:
        _count(x.values, values)
    return wrap(values)


def asarray(x, dtype=None):
    return array(x, dtype, None)


asnumpy = ndarray.get = _read(np.ndarray.copy)


def empty(shape, dtype=float):
    return wrap(np.full(shape, np.nan if np.dtype(dtype).kind == "f" else -1, dtype))


def is_available():
    return True


def result_type(*items):
    return np.result_type(*unwrap(items))


def get_default_memory_pool():
    return SimpleNamespace(free_bytes=int, get_limit=int)


def _svd(matrix, full_matrices):
    """By QR iteration and, unless the matrix is tall, of its transpose."""
    if matrix.ndim > 2:
        return tuple(np.linalg.svd(matrix, full_matrices))
    if len(matrix) > matrix.shape[1]:
        return scipy.linalg.svd(matrix, full_matrices, lapack_driver="gesvd")
    left, values, right = scipy.linalg.svd(matrix.T, full_matrices, lapack_driver="gesvd")
    return right.T, values, left.T


def _module(name, **members):
    sys.modules[f"cupy.{name}"] = module = ModuleType(f"cupy.{name}")
    vars(module).update(members)
    return module


_AS_THEY_ARE = """
bool_ broadcast_shapes complex128 complex64 complexfloating dtype finfo float16 float32 float64
iinfo inf int16 int32 int64 int8 intp isdtype issubdtype nan uint16 uint32 uint64 uint8
"""
_ON_DEVICE = """
abs all any arange arccos arccosh arcsin arcsinh arctan arctan2 arctanh argmax argmin argsort
ascontiguousarray broadcast_to ceil column_stack concatenate cos count_nonzero cumsum diagonal diff
empty_like equal exp expand_dims expm1 eye flip floor full full_like greater greater_equal invert
isfinite isinf isnan left_shift less less_equal log log1p logical_and logical_not logical_or max
maximum mean min minimum moveaxis not_equal ones ones_like power prod repeat reshape right_shift
roll round searchsorted sign sin sort sqrt square squeeze stack sum take tile transpose tril triu
take_along_axis where zeros zeros_like
"""
globals().update({name: getattr(np, name) for name in _AS_THEY_ARE.split()})
globals().update({name: on_device(getattr(np, name)) for name in _ON_DEVICE.split()})
nonzero = on_device(np.nonzero, syncs=True)
bool, floating = np.bool, np.floating
add = SimpleNamespace(at=lambda *args: np.add.at(*unwrap(args)))
_SOLVERS = ("cholesky", "eigh", "eigvalsh", "inv", "lstsq", "qr", "solve")
linalg = _module("linalg", **{name: _solver(getattr(np.linalg, name)) for name in _SOLVERS})
linalg.svd = _solver(_svd)
fft = _module("fft")
cuda = _module("cuda", Device=Device, Stream=Stream, get_current_stream=lambda: _main)
cuda.cusolver = _pointers
cuda.cublas = SimpleNamespace(**vars(_pointers))
for letter, kind in (("s", np.float32), ("d", np.float64)):
    function = partial(_pointers.gemm_strided_batched, _multiply_in_place, kind)
    setattr(cuda.cublas, f"{letter}gemmStridedBatched", function)
_pinned = weakref.WeakValueDictionary()
cuda.pinned_memory = SimpleNamespace(
    is_memory_pinned=lambda at: builtins.any(
        0 <= at - start < x.nbytes for start, x in list(_pinned.items())
    )
)
cuda.runtime = SimpleNamespace(getDeviceCount=lambda: 2, CUDARuntimeError=RuntimeError)
sys.modules["cupy.cuda.device"] = cuda
