"""A fit to each group of rows.

Groups of similar length are stacked, so the work grows with the rows, not with the longest group.
"""

from collections.abc import Callable
from functools import partial, reduce
from typing import NamedTuple, TypeVar

import numpy as np

from ..._backend import Array, Indices, compiled, first_leaf, library_of, tree_map
from ..passes.rows import Rows
from .errors import Errors, errors_by_cholesky, errors_by_svd, products_suffice
from .fallback import replace_untrusted
from .scatter import Scatter, in_range, of_rows, require_in_range, union
from .solving import Flags, Settings, Solution, by_cholesky, by_svd, tile_size

T = TypeVar("T")

PADDING, COMPILED_PADDING = 1.3, 4
"""The most that the lengths in one stack differ by, as a ratio; more if each stack is compiled."""


class Groups(NamedTuple):
    """Which rows each group has, on the host."""

    lengths: Indices
    order: Indices | None = None
    """The row numbers, group by group; absent if the rows are in that order already."""

    @property
    def starts(self) -> Indices:
        return np.asarray(np.cumsum(self.lengths) - self.lengths)

    def in_row_order(self, values: Indices) -> Indices:
        """From one value for each row, group by group."""
        if self.order is None:
            return values
        moved = np.empty_like(values)
        moved[self.order] = values
        return moved


class GroupSums(NamedTuple):
    """All that the errors need of the rows."""

    products: Scatter
    trusted: Array
    """Whether the products suffice"""
    factored: Scatter
    """For the problems where they do not"""


def fit_groups(
    rows: Rows, groups: Groups, settings: Settings, flags: Flags
) -> tuple[Solution, GroupSums]:
    library, size = rows.library, tile_size(rows.library, rows.n_features, rows.n_targets)
    products = _sums(rows, groups, np.arange(len(groups.lengths)), False)
    require_in_range(_in_range(products))
    solution, solved, trusted = library.map_problems(_solve, products, size, settings, flags)
    fixed_rows, fixed, fixed_settings = library.stop_gradient((rows, products, settings))
    factored = replace_untrusted(fixed, trusted, partial(_sums, fixed_rows, groups, factored=True))
    careful = _for_some(by_svd, factored, fixed_settings, flags)
    return replace_untrusted(solution, solved, careful), GroupSums(products, trusted, factored)


@compiled
def _in_range(products: Scatter) -> Array:
    xp, sums = library_of(products).xp, products.weight[:, None] * products.mean
    return in_range(xp.sum(products.sizes + sums * products.mean, axis=0), xp.sum(sums, axis=0))


def _solve(products: Scatter, settings: Settings, flags: Flags) -> tuple[Solution, Array, Array]:
    library = library_of(products)
    products = tree_map(library.stacked, products)
    solution, solved = by_cholesky(products, settings, flags)
    return solution, solved, solved & products_suffice(library.stop_gradient(products), flags)


def group_errors(sums: GroupSums, settings: Settings, flags: Flags) -> Errors:
    library, products = library_of(sums), sums.products
    size = tile_size(library, products.n_features, products.squares.shape[1])
    errors, _ = library.map_problems(errors_by_cholesky, products, size, None, settings, flags)
    careful = _for_some(errors_by_svd, sums.factored, None, library.stop_gradient(settings), flags)
    return replace_untrusted(errors, sums.trusted, careful)


def _for_some(function: Callable[..., T], sums: Scatter, *args: object) -> Callable[[Indices], T]:
    library = library_of(sums)
    size = tile_size(library, sums.n_features, sums.squares.shape[1])
    return lambda chosen: library.map_problems(
        function, sums.at(library.asarray(chosen)), size, *args
    )


def _sums(rows: Rows, groups: Groups, chosen: Indices, factored: bool) -> Scatter:
    """Of the `chosen` groups, whose numbers ascend."""
    library, lengths = rows.library, groups.lengths[chosen]
    xp, width = library.xp, rows.n_features + rows.n_targets

    def tile(length: int) -> int:
        return max(library.block_elements // (max(length, rows.n_features) * width), 1)

    arrays = rows.X, rows.response, rows.weight
    if groups.order is None and len(chosen) * lengths.min() == rows.X.shape[0] == lengths.sum():
        shape = len(chosen), int(lengths[0])
        stacks = tree_map(lambda x: xp.reshape(x, shape + tuple(x.shape[1:])), arrays)
        return library.map_problems(_of_stack, stacks, tile(shape[1]), factored)
    classes = (np.log(lengths) / np.log(PADDING if library.mutable else COMPILED_PADDING)).astype(
        int
    )
    members = [np.flatnonzero(classes == c) for c in np.unique(classes)]
    starts, parts = groups.starts[chosen], []
    order = None if groups.order is None else library.asarray(groups.order)
    for own in members:
        longest, spans = int(lengths[own].max()), (starts[own], lengths[own])
        options = arrays, order, longest, bool(lengths[own].min() < longest), factored
        parts.append(
            library.map_problems(_gather, tree_map(library.asarray, spans), tile(longest), *options)
        )
    if len(parts) == 1:
        return parts[0]
    return _joined(tuple(parts), library.asarray(np.argsort(np.concatenate(members))))


@compiled
def _joined(parts: tuple[Scatter, ...], order: Array) -> Scatter:
    return tree_map(lambda *x: library_of(x).xp.concat(x), *parts).at(order)


def _gather(
    spans: tuple[Array, Array],
    arrays: tuple[Array, Array, Array | None],
    order: Array | None,
    longest: int,
    padded: bool,
    factored: bool,
) -> Scatter:
    """The sums of the groups with these starts and lengths. Padding is a row with weight 0."""
    library, (starts, lengths) = library_of(spans), spans
    xp = library.xp

    def piece(start: int, stop: int) -> tuple[Array, Array, Array | None]:
        steps = library.arange(stop - start) + start
        inside = steps < lengths[:, None]
        index = starts[:, None] + xp.where(inside, steps, 0)
        index = index if order is None else take(order, index)
        X, Y, weight = tree_map(lambda x: take(x, index), arrays)
        if padded:
            weight = library.promote(inside) if weight is None else xp.where(inside, weight, 0.0)
        return X, Y, weight

    return _in_pieces(piece, longest, arrays[0], factored)


def _of_stack(stack: tuple[Array, Array, Array | None], factored: bool) -> Scatter:
    def piece(start: int, stop: int) -> tuple[Array, Array, Array | None]:
        return tree_map(lambda x: x[:, start:stop, ...], stack)

    return _in_pieces(piece, first_leaf(stack).shape[1], stack[0], factored)


def _in_pieces(
    piece: Callable[[int, int], tuple[Array, Array, Array | None]],
    length: int,
    X: Array,
    factored: bool,
) -> Scatter:
    """A long group is summed a piece at a time, which bounds the memory and the rounding error."""
    size = max(library_of(X).block_rows(X.shape[-1]), 4 * X.shape[-1], length // 64 + 1)
    parts = (of_rows(*piece(i, min(i + size, length)), factored) for i in range(0, length, size))
    return reduce(lambda a, b: union(a, b, factored), parts)


def take(x: Array, index: Array) -> Array:
    """The rows of x at an index of any shape."""
    xp = library_of(x).xp
    flat = library_of(x).take_rows(x, xp.reshape(index, (-1,)))
    return xp.reshape(flat, (*index.shape, *x.shape[1:]))
