"""Nested tuples of arrays, the only containers that the numerical code passes around."""

from collections.abc import Callable
from operator import add
from typing import Any, TypeVar

from .protocols import Array

T = TypeVar("T")


def tree_map(function: Callable[..., Any], tree: T, *others: Any) -> T:
    """Apply `function` to matching leaves. `None` is an absent leaf and stays absent."""
    node: Any = tree
    if isinstance(tree, tuple):
        children = zip(tree, *others, strict=True)
        leaves = [None if x[0] is None else tree_map(function, *x) for x in children]
        node = type(node)(*leaves) if hasattr(tree, "_fields") else tuple(leaves)
    elif tree is not None:
        node = function(tree, *others)
    mapped: T = node
    return mapped


def first_leaf(tree: Any) -> Array:
    """The leftmost leaf, which by convention is always present."""
    while isinstance(tree, tuple):
        tree = tree[0]
    leaf: Array = tree
    return leaf


def slice_rows(tree: T, start: int, stop: int) -> T:
    return tree_map(lambda leaf: leaf[start:stop, ...], tree)


def add_trees(a: T, b: T) -> T:
    return tree_map(add, a, b)
