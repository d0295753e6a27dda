"""Which threads of a kernel are active at an op, by evaluating its conditions for every thread."""

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias, cast

import numpy as np
from numpy.typing import NDArray
from xdsl.dialects.builtin import AffineSetAttr, IntegerType
from xdsl.ir import Operation, Region, SSAValue
from xdsl.ir.affine import AffineBinaryOpKind
from xdsl.utils.hints import isa

from memdialect.analysis.concurrency.execution import Extents, Kernel
from memdialect.dispatch.span import Span
from memdialect.ir.affine import LINEAR_KINDS, Applied, applied_map
from memdialect.ir.arith import COMPARISONS, integer_op
from memdialect.ir.gpu import (
    LAUNCH,
    ThreadAxis,
    axis_of,
    dimension_of,
    launch_arguments,
    mapped_axes,
)
from memdialect.ir.loops import inductions
from memdialect.ir.ops import constant_value, op_name
from memdialect.targets import Target

_Array: TypeAlias = NDArray[Any]
_MAX_THREADS = 1 << 16
_MAX_DEPTH = 64

_ARITHMETIC: dict[str, Callable[[Any, Any], Any]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "and": np.bitwise_and,
    "or": np.bitwise_or,
    "xor": np.bitwise_xor,
}
_ON_NATURALS: dict[str, Callable[[Any, Any], Any]] = {
    **dict.fromkeys(["div", "floordiv"], np.floor_divide),
    "rem": operator.mod,
    "shr": np.right_shift,
}
"""For these, the sign makes no difference on a natural number and a positive one."""
_AFFINE: dict[AffineBinaryOpKind, Callable[[Any, Any], Any]] = {
    AffineBinaryOpKind.Add: operator.add,
    AffineBinaryOpKind.Mul: operator.mul,
    AffineBinaryOpKind.Mod: operator.mod,
    AffineBinaryOpKind.FloorDiv: np.floor_divide,
    AffineBinaryOpKind.CeilDiv: lambda left, right: -(-left // right),
}


class _Outcomes(NamedTuple):
    """For each thread, whether a condition may be true, and whether it may be false."""

    true: _Array
    false: _Array


def _static(extents: Extents) -> list[int] | None:
    known = [extent for extent in extents if isinstance(extent, int) and extent > 0]
    return known if len(known) == 3 else None


def _coordinates(extents: Sequence[int]) -> list[_Array]:
    """x, y and z of each thread or block, with x running fastest."""
    return list(np.indices(extents[::-1]).reshape(3, -1)[::-1])


class _ThreadSet:
    """The threads of a block, or the blocks of a grid, with the index of each along some axes."""

    def __init__(self, kernel: Kernel, indices: dict[ThreadAxis, _Array]) -> None:
        self._kernel = kernel
        self._indices = indices
        self._all = np.ones(len(next(iter(indices.values()))), np.bool_)
        self._values: dict[SSAValue, _Array | None] = {}
        self._outcomes: dict[SSAValue, _Outcomes] = {}
        self._active: dict[Region, _Array] = {}

    def active(self, op: Operation) -> _Array:
        """The mask of the threads that may reach `op`."""
        active = self._all
        while op is not self._kernel.op and (region := op.parent_region()) is not None:
            op = cast(Operation, region.parent)
            if region not in self._active:
                self._active[region] = self._entering(op, region)
            active = active & self._active[region]
        return active

    def _entering(self, op: Operation, region: Region) -> _Array:
        if op_name(op) == "scf.if":
            return self._condition(op.operands[0], 0)[op.get_region_index(region)]
        if isinstance(condition := op.get_attr_or_prop("condition"), AffineSetAttr):
            return self._affine_set(condition, op.operands)[op.get_region_index(region)]
        active = self._all
        if not mapped_axes(op):
            return active
        for induction in inductions(op) or ():
            index = self._of(induction.variable, 0)
            upper = constant_value(cast(int | SSAValue, induction.upper[0]))
            if index is not None and upper is not None:
                active = active & (index < upper)
        return active

    def _affine_set(self, condition: AffineSetAttr, operands: Sequence[SSAValue]) -> _Outcomes:
        split = condition.data.num_dims
        values = tuple(operands[:split]), tuple(operands[split:])
        true, false = self._all, ~self._all
        for constraint in condition.data.constraints:
            left = self._affine(Applied(constraint.lhs, *values), 0)
            right = self._affine(Applied(constraint.rhs, *values), 0)
            if left is None or right is None:
                false = self._all
                continue
            holds = getattr(operator, constraint.kind.name)(left, right)
            true, false = true & holds, false | ~holds
        return _Outcomes(true, false)

    def _condition(self, value: SSAValue, depth: int) -> _Outcomes:
        if value in self._outcomes:
            return self._outcomes[value]
        op = integer_op(value.owner) if depth < _MAX_DEPTH else None
        outcomes = _Outcomes(self._all, self._all)
        if (number := constant_value(value)) is not None:
            outcomes = _Outcomes(self._all & bool(number), self._all & (not number))
        elif op is not None and op.kind in ("and", "or", "xor"):
            a, b = (self._condition(each, depth + 1) for each in op.operands)
            if op.kind == "and":
                outcomes = _Outcomes(a.true & b.true, a.false | b.false)
            elif op.kind == "or":
                outcomes = _Outcomes(a.true | b.true, a.false & b.false)
            else:
                differ = a.true & b.false | a.false & b.true
                outcomes = _Outcomes(differ, a.true & b.true | a.false & b.false)
        elif op is not None and op.kind in COMPARISONS:
            left, right = (self._of(operand, 0) for operand in op.operands)
            if left is not None and right is not None:
                if op.is_unsigned:
                    left, right = left.astype(np.uint64), right.astype(np.uint64)
                holds = getattr(operator, op.kind)(left, right)
                outcomes = _Outcomes(holds, ~holds)
        self._outcomes[value] = outcomes
        return outcomes

    def _of(self, value: int | SSAValue, depth: int) -> _Array | None:
        """`value` in each thread, if it follows from the thread's indices and does not overflow."""
        if isinstance(value, int):
            return self._everywhere(value)
        if value not in self._values and depth < _MAX_DEPTH:
            found = self._derive(value, depth + 1)
            bits = min(value.type.bitwidth, 32) if isa(value.type, IntegerType) else 32
            fits = found is not None and int(np.abs(found).max()) < 1 << max(0, bits - 1)
            self._values[value] = found if fits else None
        return self._values.get(value)

    def _derive(self, value: SSAValue, depth: int) -> _Array | None:
        op = value.owner
        if (axis := axis_of(value)) is not None:
            is_identity = isinstance(op, Operation) or _counts_from_zero(value, op.parent_op())
            is_in_cluster = isinstance(op, Operation) and op_name(op) == "gpu.cluster_block_id"
            return self._indices.get(axis) if is_identity and not is_in_cluster else None
        if (number := constant_value(value)) is not None:
            return self._everywhere(number)
        if not isinstance(op, Operation):
            kernel = self._kernel
            if op.parent_op() is not kernel.op or op_name(kernel.op) != LAUNCH:
                return None
            named = launch_arguments(kernel.op)
            sizes = zip(
                (*named.grid_size, *named.block_size), kernel.grid + kernel.block, strict=True
            )
            return self._everywhere(next((size for each, size in sizes if each is value), None))
        name = op_name(op)
        if name in ("gpu.block_dim", "gpu.grid_dim"):
            extents = self._kernel.block if name == "gpu.block_dim" else self._kernel.grid
            return self._everywhere(extents[dimension_of(op)])
        if name == "affine.apply":
            return self._affine(applied_map(op)[0], depth)
        if (decoded := integer_op(op)) is None:
            return None
        kind, _, operands = decoded
        if kind != "cast" and kind not in _ARITHMETIC and kind not in _ON_NATURALS:
            return None
        left, right = self._of(operands[0], depth), self._of(operands[-1], depth)
        if left is None or right is None:
            return None
        if kind in _ARITHMETIC:
            return _ARITHMETIC[kind](left, right)
        if left.min() < 0:
            return None
        if kind == "cast":
            return left
        return _ON_NATURALS[kind](left, right) if right.min() > 0 else None

    def _affine(self, expression: Applied, depth: int) -> _Array | None:
        return expression.fold(lambda leaf: self._of(leaf, depth), _affine_binary)

    def _everywhere(self, number: object) -> _Array | None:
        is_small = isinstance(number, int) and abs(number) < 1 << 31
        return np.full(len(self._all), number, np.int64) if is_small else None


def _affine_binary(
    kind: AffineBinaryOpKind, left: _Array | None, right: _Array | None
) -> _Array | None:
    if left is None or right is None or (kind not in LINEAR_KINDS and right.min() < 1):
        return None
    return _AFFINE[kind](left, right)


def _counts_from_zero(variable: SSAValue, op: Operation | None) -> bool:
    """Whether a mapped loop counts 0, 1, 2, so that its variable is the index along its axis."""
    return all(
        (constant_value(cast(int | SSAValue, each.lower[0])), constant_value(each.step)) == (0, 1)
        for each in (op and inductions(op)) or ()
        if each.variable is variable
    )


def _hull(indices: _Array) -> Span:
    if not len(indices):
        return Span(0, 0)
    return Span(int(indices.min()), int(indices.max() - indices.min()) + 1)


class ActiveThreads:
    """The active threads at each op of one kernel. An undecidable condition narrows nothing."""

    def __init__(self, kernel: Kernel, target: Target) -> None:
        self._kernel = kernel
        self._target = target
        self._blocks: _ThreadSet | None = None
        block, grid = _static(kernel.block), _static(kernel.grid)
        warp = target.warp_size
        self._knows_block = block is not None and math.prod(block) <= _MAX_THREADS
        self._thread_numbers = np.arange(math.prod(block) if block and self._knows_block else warp)
        indices = {ThreadAxis("lane", 0): self._thread_numbers % warp}
        if block and self._knows_block:
            warps = indices[ThreadAxis("warp", 0)] = self._thread_numbers // warp
            indices[ThreadAxis("warpgroup", 0)] = warps // target.warpgroup_size
            indices |= {ThreadAxis("thread", d): each for d, each in enumerate(_coordinates(block))}
        self._threads = _ThreadSet(kernel, indices)
        self._block_count = math.prod(grid) if grid else None
        self._cluster_numbers: tuple[_Array, _Array] | None = None
        if grid and math.prod(grid) <= _MAX_THREADS:
            coordinates = _coordinates(grid)
            indices = {ThreadAxis("block", d): each for d, each in enumerate(coordinates)}
            if cluster := _static(kernel.cluster):
                outer = [each // n for each, n in zip(coordinates, cluster, strict=True)]
                inner = [each % n for each, n in zip(coordinates, cluster, strict=True)]
                counts = [-(-whole // n) for whole, n in zip(grid, cluster, strict=True)]
                self._cluster_numbers = (
                    np.ravel_multi_index(inner, cluster, order="F"),
                    np.ravel_multi_index(outer, counts, order="F"),
                )
                indices |= {ThreadAxis("cluster", d): each for d, each in enumerate(outer)}
            self._blocks = _ThreadSet(kernel, indices)

    def spans(self, op: Operation, scope: str) -> dict[str, Span | None]:
        """The active span of each axis, innermost first, as a team of `scope` divides them."""
        threads = self._thread_numbers[self._threads.active(op)]
        warps = threads // self._target.warp_size
        axes = {"warp": warps}
        if scope == "warpgroup":
            size = self._target.warpgroup_size
            axes = {"warp": warps % size, "warpgroup": warps // size}
        spans: dict[str, Span | None] = {"lane": _hull(threads % self._target.warp_size)}
        spans |= {name: _hull(each) if self._knows_block else None for name, each in axes.items()}
        active = self._blocks and self._blocks.active(op)
        if scope == "cluster":
            if active is None or self._cluster_numbers is None:
                size = _static(self._kernel.cluster)
                blocks = Span(0, math.prod(size)) if size else None
                return spans | {"block": blocks, "cluster": None}
            inner, outer = self._cluster_numbers
            return spans | {"block": _hull(inner[active]), "cluster": _hull(outer[active])}
        if active is None:
            return spans | {"block": Span(0, self._block_count) if self._block_count else None}
        return spans | {"block": _hull(np.flatnonzero(active))}
