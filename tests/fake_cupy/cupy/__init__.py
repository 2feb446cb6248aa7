"""NumPy under CuPy's rules, so that the CuPy code runs without a GPU.

Nothing converts to or mixes with a host array, there are no scalars, and arithmetic needs the
array's device to be current. A copy on a side stream has not arrived until the stream is waited
for, and `copies` lists the operands that CuPy would copy before a matrix product. It says nothing
of CuPy's own kernels.
"""

import builtins
import operator
import sys
import weakref
from types import ModuleType, SimpleNamespace

import numpy as np
import scipy.linalg

__version__ = "14.3.0"
_current = [0]
copies = []
"""The size in bytes of each operand that was not contiguous as a matrix product needs it."""


class Device:
    mem_info = (8e9, 8e9)

    def __init__(self, device=None):
        self.id = _current[-1] if device is None else int(device)

    def __int__(self):
        return self.id

    def __eq__(self, other):
        return isinstance(other, Device) and other.id == self.id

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


def on_device(function):
    def run(*args, **kwargs):
        with np.errstate(all="ignore"):
            return wrap(function(*unwrap(args), **{k: unwrap(x) for k, x in kwargs.items()}))

    return run


class ndarray:
    __hash__ = __array_ufunc__ = None
    T = property(lambda self: wrap(self.values.T, self.device))
    mT = property(lambda self: wrap(self.values.mT, self.device))

    def __init__(self, values, device):
        self.values, self.device = np.asarray(values), device

    def __array__(self, *_, **__):
        raise TypeError("implicit conversion to a NumPy array is not allowed")

    def __getitem__(self, key):
        parts = key if isinstance(key, tuple) else (key,)
        if builtins.any(isinstance(part, ndarray | np.ndarray | list) for part in parts):
            return wrap(unwrap(self)[unwrap(key, True)])
        return wrap(self.values[key], self.device)

    def __setitem__(self, key, value):
        unwrap(self)[unwrap(key, True)] = unwrap(value)

    def __reduce__(self):
        return asarray, (self.values,)

    def astype(self, dtype, copy=True):
        return self if self.dtype == dtype and not copy else wrap(unwrap(self).astype(dtype))

    def set(self, source, stream):
        if not stream.follows_queued_work:
            raise RuntimeError("queued work may still read the memory that this copy overwrites")
        _in_flight[id(self.values)] = self.values
        stream.pending.append((self.values, weakref.ref(source), source.copy()))
        if stream is _main:
            stream.synchronize()


def _matmul(a, b):
    """cuBLAS takes a single matrix in either order, and CuPy gives it a stack only in C order."""
    stacked = builtins.max(a.ndim, b.ndim) > 2
    for x in (a, b):
        if not (x.flags.c_contiguous or (x.flags.f_contiguous and not stacked)):
            copies.append(x.nbytes)
    return a @ b


def _binary(function, reflected=False):
    def run(self, other):
        if not isinstance(other, ndarray) and getattr(other, "__array_ufunc__", 0) is None:
            return NotImplemented
        return on_device(function)(*((other, self) if reflected else (self, other)))

    return run


for name in ("shape", "dtype", "ndim", "size", "tolist"):
    setattr(ndarray, name, property(operator.attrgetter(f"values.{name}")))
for kind in (builtins.bool, int, float, len, repr):
    setattr(ndarray, f"__{kind.__name__}__", lambda self, kind=kind: kind(self.values))
for name in ("copy", "any", "reshape", "__neg__", "__invert__"):
    setattr(ndarray, name, on_device(getattr(np.ndarray, name)))
for name in ("lt", "le", "gt", "ge", "eq", "ne"):
    setattr(ndarray, f"__{name}__", _binary(getattr(operator, name)))
for name in ("add", "sub", "mul", "truediv", "floordiv", "pow", "and", "or"):
    for prefix, method in (("", name), ("r", name), ("i", f"i{name}")):
        function = _binary(getattr(operator, f"__{method}__"), prefix == "r")
        setattr(ndarray, f"__{prefix}{name}__", function)

ndarray.__matmul__, ndarray.__rmatmul__ = _binary(_matmul), _binary(_matmul, True)


def array(x, dtype=None, copy=True):
    return wrap(np.array(unwrap(x, True), dtype, copy=copy if isinstance(x, ndarray) else True))


def asarray(x, dtype=None):
    return array(x, dtype, None)


def asnumpy(x):
    return _arrived(x.values).copy()


def is_available():
    return True


def result_type(*items):
    return np.result_type(*unwrap(items))


def get_default_memory_pool():
    return SimpleNamespace(free_bytes=int, get_limit=int)


def _svd(matrix, full_matrices):
    """By QR iteration and, unless the matrix is tall, of its transpose."""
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
ascontiguousarray broadcast_to column_stack concatenate count_nonzero cumsum diagonal diff empty
empty_like exp eye flip full invert isfinite isinf isnan left_shift log log1p max maximum mean min
minimum moveaxis nonzero ones ones_like power repeat reshape right_shift round searchsorted sign
sort sqrt square stack sum take tile transpose triu where zeros zeros_like
"""
globals().update({name: getattr(np, name) for name in _AS_THEY_ARE.split()})
globals().update({name: on_device(getattr(np, name)) for name in _ON_DEVICE.split()})
bool, floating = np.bool, np.floating
add = SimpleNamespace(at=lambda *args: np.add.at(*unwrap(args)))
_SOLVERS = ("cholesky", "eigh", "eigvalsh", "inv", "lstsq", "qr", "solve")
linalg = _module("linalg", **{name: on_device(getattr(np.linalg, name)) for name in _SOLVERS})
linalg.svd = on_device(_svd)
fft = _module("fft")
cuda = _module("cuda", Device=Device, Stream=Stream, get_current_stream=lambda: _main)
cuda.runtime = SimpleNamespace(getDeviceCount=lambda: 2, CUDARuntimeError=RuntimeError)
sys.modules["cupy.cuda.device"] = cuda
