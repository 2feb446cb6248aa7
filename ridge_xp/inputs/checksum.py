"""A checksum of rows, which tells whether a second pass read the same ones as the first.

Each row's bits are hashed to 32, in integer arithmetic that wraps, so the result is exact and is
the same for any split into batches. The rows' hashes h are added as Σ hᵢ, which ignores their
order, and as Σ i hᵢ, which does not. The work is done where the batch is.
"""

from collections.abc import Iterable
from functools import lru_cache
from hashlib import shake_128
from typing import Any, NamedTuple
from zlib import crc32

import numpy as np

from .._backend import Array, Sparse, library_of, tree_map
from ..core.rows import Rows, map_rows
from .arrays import float_type
from .header import Header

MODULUS = 2**32
BLOCK_ELEMENTS = 2**15
"""On a CPU the temporaries of so many numbers stay in the nearer caches."""


class Checksum(NamedTuple):
    size: int = 0
    plain: tuple[int, ...] = (0, 0)
    """Σ hᵢ, for two scramblings of the hashes"""
    ordered: tuple[int, ...] = (0, 0)
    """Σ i hᵢ"""

    def then(self, later: "Checksum") -> "Checksum":
        """Of these rows followed by `later`."""
        plain = (a + b for a, b in zip(self.plain, later.plain, strict=True))
        terms = zip(self.ordered, later.ordered, later.plain, strict=True)
        ordered = (a + b + self.size * h for a, b, h in terms)
        return Checksum(self.size + later.size, _wrapped(plain), _wrapped(ordered))


def _wrapped(sums: Iterable[int]) -> tuple[int, ...]:
    return tuple(int(x) % MODULUS for x in sums)


def label_hashes(labels: Iterable[Any]) -> Array:
    """(labels,) int32 on the host. Unlike `hash`, it is the same in every process."""
    whole = (int(x) if isinstance(x, float | bool) and x % 1 == 0 else x for x in labels)
    texts = (str(label).encode(errors="backslashreplace") for label in whole)
    return np.fromiter(map(crc32, texts), np.uint32).view(np.int32)


def checksum(rows: Rows, header: Header, labels: Iterable[Array]) -> Checksum:
    """Of X, Y, the weights, the tag and the (n,) hashes of any `labels`.

    A column is known by its name if it has one. A row of weight 0 counts only as a place.
    """
    if not hasattr(library_of(rows).zeros(), "view"):
        # The array API itself has no way to read the bits of a float.
        rows = tree_map(library_of(rows).to_host, rows.whole())
    library, n = library_of(rows), rows.size
    with library.scope():
        weight = library.zeros(n) + 1 if rows.weight is None else rows.weight
        parts = [
            (rows.X, _keys("X", header.names or rows.n_features)),
            (rows.Y, _keys("y", header.target_names or rows.n_targets)),
            (weight[:, None], _keys("weight", 1)),
        ]
        parts += [] if rows.tag is None else [(rows.tag[:, None], _keys("tag", 1))]
        hashes = [_row_hashes(values, library.asarray(keys)) for values, keys in parts]
        hashes += [library.asarray(own) for own in labels]
        sums = library.to_host(library.call(_sums, tuple(hashes), weight > 0)).tolist()
    return Checksum(n, _wrapped(sums[:2]), _wrapped(sums[2:]))


@lru_cache(maxsize=16)
def _keys(salt: str, columns: tuple[str, ...] | int) -> Array:
    """(2, columns, 2) odd multipliers: two for each of the two 32-bit words of a number."""
    if isinstance(columns, int):
        data = shake_128(salt.encode()).digest(16 * columns)
    else:
        data = b"".join(shake_128(ascii((salt, name)).encode()).digest(16) for name in columns)
    return np.frombuffer(data, np.int32).reshape(-1, 2, 2).transpose(1, 0, 2).copy() | 1


def _row_hashes(values: Array, keys: Array) -> Array:
    """(n,) int32. Zeros add nothing, so a sparse matrix has the hashes of its dense form."""
    library = library_of(values)
    xp = library.xp
    if not isinstance(values, Sparse):
        elements = library.block_elements // 4 if library.on_gpu else BLOCK_ELEMENTS
        return map_rows(_hash_block, Rows(values), keys, size=max(elements // values.shape[1], 1))
    csr = values.csr
    words = _words(csr.data[:, None])
    own = keys[:, :, : words.shape[1]][:, csr.indices, :]
    terms = xp.sum(_scrambled(words, own[0]) * own[1], axis=1, dtype=xp.int32)
    running = xp.concat([library.zeros(1, dtype=xp.int32), xp.cumsum(terms, dtype=xp.int32)])
    return xp.diff(running[csr.indptr])


def _hash_block(block: Rows, keys: Array) -> Array:
    library = library_of(block)
    words = _words(block.X)
    inner, outer = library.xp.reshape(keys[:, :, : words.shape[1] // block.n_features], (2, -1))
    return library.cast(library.row_dots(_scrambled(words, inner), outer), library.xp.int32)


def _words(values: Array) -> Array:
    """The bits of (n, c) values in the widest float, as (n, c or 2c) int32."""
    library = library_of(values)
    xp = library.xp
    if library.wide == xp.float32 and float_type(values) is None:
        return library.cast(values, xp.int32)
    # The sum is a new array, and only contiguous memory can be viewed as a shorter type.
    flat = xp.reshape(library.widen(values) + 0.0, (-1,))
    return xp.reshape(flat.view(xp.int32), (values.shape[0], -1))


def _scrambled(words: Array, key: Array) -> Array:
    """A one-to-one map of int32 that keeps 0, and spreads a change in any bit over the others."""
    mixed = (words >> 16) & 0xFFFF
    mixed ^= words
    mixed *= key
    mixed ^= (mixed >> 15) & 0x1FFFF
    return mixed


def _sums(hashes: tuple[Array, ...], used: Array) -> Array:
    """The four sums of a `Checksum`, from the hashes of each row's parts."""
    library = library_of(used)
    xp = library.xp
    first, second = 0, 1
    for own in hashes:
        first, second = _scrambled(own + first, 0x2C1B3C6D), _scrambled(own + second, 0x297A2D39)
    both = xp.stack([first, second]) * library.cast(used, xp.int32)
    places = library.cast(library.arange(used.shape[0]), xp.int32)
    return xp.sum(xp.concat([both, both * places]), axis=1, dtype=xp.int32)
