"""A checksum of rows, which tells whether a second pass read the same ones as the first.

Each row's bits are hashed in integer arithmetic that wraps, so the result is exact and is the same
for any split into batches. The rows' hashes h are added as Σ hᵢ, which ignores their order, and as
Σ i hᵢ, which does not. The work is done on the device that holds the batch.
"""

from collections.abc import Iterable
from functools import lru_cache
from hashlib import shake_128
from typing import Any, NamedTuple
from zlib import crc32

import numpy as np

from ..._backend import Array, DType, HostArray, Library, Sparse, compiled, library_of, tree_map
from ...core.passes.blocks import map_rows
from ...core.passes.rows import Rows
from ..values.arrays import float_type
from ..values.header import Header

MODULUS = 2**64
BLOCK_ELEMENTS = 2**15
"""On a CPU, a temporary of so many numbers stays in the nearer caches."""
MULTIPLIERS = {32: 0x2C1B3C6D, 64: 0x2545F4914F6CDD1D}
"""Odd, with no pattern in their bits."""


class Checksum(NamedTuple):
    size: int = 0
    plain: int = 0
    """Σ hᵢ"""
    ordered: int = 0
    """Σ i hᵢ"""

    def then(self, later: "Checksum") -> "Checksum":
        """Of these rows followed by `later`."""
        plain = (self.plain + later.plain) % MODULUS
        ordered = (self.ordered + later.ordered + self.size * later.plain) % MODULUS
        return Checksum(self.size + later.size, plain, ordered)


def label_hashes(labels: Iterable[object]) -> HostArray:
    """(labels,) int32 on the host. Unlike `hash`, it is the same in every process."""
    whole = (int(x) if isinstance(x, float | bool) and x % 1 == 0 else x for x in labels)
    texts = (str(label).encode(errors="backslashreplace") for label in whole)
    return np.fromiter(map(crc32, texts), np.uint32).view(np.int32)


def checksum(rows: Rows, header: Header, labels: Iterable[HostArray]) -> Checksum:
    """Of X, Y, the weights, the error variances and the (n,) hashes of any `labels`.

    A column is known by its name if it has one. A row of weight 0 counts only as a place.
    """
    if not hasattr(library_of(rows).zeros(), "view"):
        # The array API itself has no way to read the bits of a float.
        rows = tree_map(library_of(rows).to_host, rows.whole())
    library = library_of(rows)
    bits = _integer_type(library)[1]

    def hashes(values: Array, salt: str, names: tuple[str, ...] | None = None) -> Array:
        return _row_hashes(values, library.asarray(_keys(salt, names or values.shape[1], bits)))

    with library.scope():
        total = hashes(rows.X, "X", header.names) + hashes(rows.response, "y", header.target_names)
        if rows.weight is not None:
            # A weight of 1 adds nothing, as a batch may leave such weights out.
            total += hashes(rows.weight[:, None], "w") - hashes(library.zeros(1, 1) + 1, "w")
        if rows.error_variance is not None:
            total += hashes(rows.error_variance[:, None], "error_cov")
        for own in labels:
            total = _mixed(total) + library.asarray(own, total.dtype)
        sums = library.to_host(_sums(total, rows.weight)).tolist()
    return Checksum(rows.size, *((x << (64 - bits)) % MODULUS for x in sums))


def _integer_type(library: Library) -> tuple[DType, int]:
    """The integer type that is as long as the widest float, and its number of bits."""
    xp = library.xp
    return (xp.int32, 32) if library.max_float == xp.float32 else (xp.int64, 64)


@lru_cache(maxsize=16)
def _keys(salt: str, columns: tuple[str, ...] | int, bits: int) -> HostArray:
    """An odd multiplier for each of the columns, which are given by name or as a count."""
    size = bits // 8
    if isinstance(columns, int):
        data = shake_128(salt.encode()).digest(size * columns)
    else:
        data = b"".join(shake_128(ascii((salt, name)).encode()).digest(size) for name in columns)
    keys: HostArray = np.frombuffer(data, f"i{size}")
    return keys | 1


def _row_hashes(values: Array, keys: Array) -> Array:
    """(n,). Zeros add nothing, so a sparse matrix has the hashes of its dense form."""
    library = library_of(values)
    xp = library.xp
    if isinstance(values, Sparse):
        csr = values.csr
        running = xp.cumsum(_words(csr.data) * keys[csr.indices])
        return xp.diff(xp.concat([library.zeros(1, dtype=running.dtype), running])[csr.indptr])
    elements = library.block_elements if library.on_gpu else BLOCK_ELEMENTS
    return map_rows(_hash_block, Rows(values), keys, size=max(elements // values.shape[1], 1))


def _hash_block(block: Rows, keys: Array) -> Array:
    library = library_of(keys)
    return library.cast(library.row_dots(_words(block.X), keys), keys.dtype)


def _words(values: Array) -> Array:
    """The bits of `values` in the widest float, with the high ones folded into the low ones.

    A product carries a change only upwards, so unfolded, two changes of sign would cancel.
    """
    library = library_of(values)
    integer, bits = _integer_type(library)
    if bits == 32 and float_type(values) is None:
        return _mixed(library.cast(values, integer))
    floats: Any = library.promote(values)  # `view` is not in the array API standard.
    words: Array = floats.view(integer)
    if bits == 32:
        return _mixed(words)
    folded = words >> 32
    folded ^= words
    return folded


def _mixed(words: Array) -> Array:
    """A one-to-one map that keeps 0, and spreads a change in any bit over the others."""
    bits = _integer_type(library_of(words))[1]
    half, low = bits // 2, (1 << bits // 2) - 1
    words = (words ^ ((words >> half) & low)) * MULTIPLIERS[bits]
    return words ^ ((words >> half) & low)


@compiled
def _sums(hashes: Array, weight: Array | None) -> Array:
    """Σ hᵢ and Σ i hᵢ. Mixing first makes them depend on which values share a row."""
    library = library_of(hashes)
    xp = library.xp
    hashes = _mixed(_mixed(hashes + 1))
    if weight is not None:
        hashes = xp.where(weight > 0, hashes, 0)
    places = library.cast(library.arange(hashes.shape[0]), hashes.dtype)
    return xp.stack([xp.sum(hashes), xp.sum(hashes * places)])
