"""How a derivative rule joins PyTorch's graph.

A rule is a function whose derivative is wanted and whose value is not. It gets a node of its own
that yields zeros, so the engine runs it only on the way to a tensor whose gradient was asked for.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NoReturn, TypeVar

import torch
from torch import Tensor

from ..operations.control import SECOND_DERIVATIVE
from ..tree import tree_map

T = TypeVar("T")
Rule = Callable[[Sequence[Tensor]], Sequence[Tensor]]


def tensors(tree: object) -> Iterator[Tensor]:
    """The tensors in nested tuples and lists, in order."""
    if isinstance(tree, Tensor):
        yield tree
    elif isinstance(tree, tuple | list):
        for node in tree:
            yield from tensors(node)


def requires_grad(tree: object) -> bool:
    """Whether any of those does. Every fit asks this, so it is a plain loop."""
    nodes = [tree]
    for node in nodes:
        if isinstance(node, (tuple, list)):
            nodes += node
        elif getattr(node, "requires_grad", None) is True:
            return True
    return False


def with_tensors(tree: T, leaves: Sequence[Tensor]) -> T:
    """Nested tuples with other tensors in place of their own."""
    rest = iter(leaves)
    replaced: T = tree_map(lambda x: next(rest) if isinstance(x, Tensor) else x, tree)
    return replaced


def add_tangent(value: T, function: Callable[..., T], live: Any, fixed: tuple[Any, ...]) -> T:
    """`value`, with the derivative of `function(live, *fixed)` by `live` added to its own."""
    values, moving, others = (list(tensors(tree)) for tree in (value, live, fixed))
    # The rule keeps only the structure, so that a backward pass can free the tensors.
    structure = with_tensors((live, *fixed), [torch.empty(0)] * (len(moving) + len(others)))

    def rule(leaves: Sequence[Tensor]) -> list[Tensor]:
        return list(tensors(function(*with_tensors(structure, leaves))))

    zeros = _Tangent.apply(rule, tuple(values), tuple(others), *moving)
    return with_tensors(value, [_Sum.apply(*pair) for pair in zip(values, zeros, strict=True)])


def _refuse(_: Sequence[Tensor]) -> NoReturn:
    raise NotImplementedError(SECOND_DERIVATIVE)


def _first_order(gradient: Tensor, sources: Sequence[Tensor]) -> Tensor:
    """A gradient that refuses differentiation by `sources`, if the backward pass is recorded."""
    if not torch.is_grad_enabled():
        return gradient
    zero: Tensor = _Tangent.apply(_refuse, (gradient,), (), *sources)[0]
    return gradient + zero


class _Tangent(torch.autograd.Function):  # type: ignore[misc]
    """Zeros shaped as the tensors in `like`, with the derivative of `rule` by `moving`."""

    @staticmethod
    def forward(
        ctx: Any, rule: Rule, like: tuple[Tensor, ...], fixed: tuple[Tensor, ...], *moving: Tensor
    ) -> tuple[Tensor, ...]:
        ctx.rule = rule
        ctx.set_materialize_grads(False)
        ctx.save_for_backward(*moving, *fixed)
        return tuple(x.new_zeros(()).expand(x.shape) for x in like)

    @staticmethod
    def backward(ctx: Any, *cotangents: Tensor | None) -> tuple[Tensor | None, ...]:
        saved, wanted = ctx.saved_tensors, ctx.needs_input_grad[3:]
        leaves = [x.detach() for x in saved]
        moving = {i: leaves[i].requires_grad_() for i, needed in enumerate(wanted) if needed}
        with torch.enable_grad(), torch.autocast(leaves[0].device.type, enabled=False):
            pairs = zip(ctx.rule(leaves), cotangents, strict=True)
            terms = [(x * c.detach()).sum() for x, c in pairs if c is not None and x.requires_grad]
            found = torch.autograd.grad(terms, moving, allow_unused=True) if terms else {}
        sources = [*saved, *tensors(cotangents)]
        gradients = (found.get(i) for i in range(len(wanted)))
        return None, None, None, *(x if x is None else _first_order(x, sources) for x in gradients)


class _Sum(torch.autograd.Function):  # type: ignore[misc]
    """A value plus a zero from `_Tangent`, whose rule knows nothing of mixed second derivatives."""

    @staticmethod
    def forward(ctx: Any, value: Tensor, zero: Tensor) -> Tensor:
        ctx.zero = zero
        return value.clone()

    @staticmethod
    def backward(ctx: Any, cotangent: Tensor) -> tuple[Tensor, Tensor]:
        return _first_order(cotangent, [ctx.zero]), cotangent


class InfiniteSlope(torch.autograd.Function):  # type: ignore[misc]
    """See `Library.infinite_slope`."""

    @staticmethod
    def forward(ctx: Any, x: Tensor) -> Tensor:
        return torch.zeros_like(x)

    @staticmethod
    def backward(ctx: Any, cotangent: Tensor) -> Tensor:
        return cotangent.masked_fill(cotangent != 0, torch.nan)
