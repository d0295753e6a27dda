"""Reads a structured op as a loop nest, and finds the dimensions that can be sliced."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from math import lcm, prod

from xdsl.dialects.builtin import DYNAMIC_INDEX, NoneAttr, StridedLayoutAttr
from xdsl.ir import SSAValue
from xdsl.ir.affine import (
    AffineBinaryOpExpr,
    AffineBinaryOpKind,
    AffineConstantExpr,
    AffineDimExpr,
    AffineExpr,
    AffineMap,
)

from memdialect.analysis.dependence.structured import StructuredOp
from memdialect.ir.affine import LinearForm, fold_affine
from memdialect.ir.memref import has_identity_layout, is_memref, is_non_overlapping, memref_type
from memdialect.shrinking.model import LoopNest, SliceWindow, StaticView, StepAccess, greatest
from memdialect.shrinking.payloads import operation_count, reduces_in_any_order

_DIVISIONS = (AffineBinaryOpKind.FloorDiv, AffineBinaryOpKind.Mod)


class NotSliceable(Exception):
    """An op cannot be sliced. The message is the reason."""


def read_loop_nest(structure: StructuredOp | None) -> LoopNest:
    """The loop nest that an op stands for. Raises `NotSliceable` if it is none."""
    if structure is None or structure.op.results:
        raise NotSliceable("it has no indexing maps")
    op, maps, reductions = structure.op, structure.maps, structure.reductions

    shapes: list[tuple[int, ...]] = []
    for operand, indexing in zip(op.operands, maps, strict=True):
        if is_memref(type_ := operand.type):
            if not isinstance(type_.layout, NoneAttr | StridedLayoutAttr):
                raise NotSliceable("a layout is not strided")
            shapes.append(type_.get_shape())
        elif indexing.results:
            raise NotSliceable("an operand is not a memref")
        else:
            shapes.append(())
    if any(DYNAMIC_INDEX in shape for shape in shapes):
        raise NotSliceable("a shape is dynamic")
    if any(0 in shape for shape in shapes):
        raise NotSliceable("it is empty")

    extents = [extent for extent in structure.extents if extent is not None]
    if len(extents) != maps[0].num_dims:
        raise NotSliceable("the shapes do not give its loop bounds")
    if 0 in extents:
        raise NotSliceable("it is empty")

    loops = _SplitLoops(extents, maps)
    subscripts = [tuple(map(loops.subscript, indexing.results)) for indexing in maps]
    stored = {
        position: dict(_stored(subscripts[position], shapes[position], loops.extents))
        for position in structure.padded
    }
    for position, bounds in stored.items():
        forms, sizes = list(subscripts[position]), list(shapes[position])
        for axis, part in bounds.items():
            form = forms[axis]
            assert form is not None
            form = forms[axis] = form._replace(constant=form.constant + part.start)
            sizes[axis] = max(part.stop, greatest(form, loops.extents) + 1)
        subscripts[position], shapes[position] = tuple(forms), tuple(sizes)

    unsliceable = set(range(len(extents))) - structure.sliceable
    if structure.behaviour.slice_function and not _takes_dense_rows(structure):
        unsliceable = set(range(len(extents)))
    for indexing, forms in zip(maps, subscripts, strict=True):
        for expression, form in zip(indexing.results, forms, strict=True):
            if not _counts_up(form):
                unsliceable |= expression.used_dims()
    reductions |= {inner for outer, inner in loops.inner.items() if outer in reductions}
    ordered = _nested(loops.grains, len(loops.extents))
    if not structure.behaviour.stream:
        ordered = () if reduces_in_any_order(structure) else (d for d in ordered if d in reductions)
    return LoopNest(
        structure,
        tuple(loops.extents),
        tuple(subscripts),
        tuple(shapes),
        reductions,
        tuple(ordered),
        frozenset((*unsliceable, *loops.inner.values())),
        loops.grains,
        operation_count(structure),
        stored,
    )


def _stored(
    forms: Sequence[LinearForm | None], shape: Sequence[int], extents: Sequence[int]
) -> Iterator[tuple[int, range]]:
    """The axes whose subscripts fall outside an operand, and where it lies within its padding."""
    for axis, (form, size) in enumerate(zip(forms, shape, strict=True)):
        if form is not None and (form.constant < 0 or greatest(form, extents) >= size):
            before = max(0, -form.constant)
            yield axis, range(before, before + size)


def _takes_dense_rows(structure: StructuredOp) -> bool:
    """Whether a pointer to any row of each operand is all that a slice function needs."""
    operands, alignment = structure.op.operands, structure.behaviour.alignment
    if isinstance(alignment, int):
        alignment = dict.fromkeys(range(len(operands)), alignment)
    moving = {
        position
        for position, indexing in enumerate(structure.maps)
        if any(structure.sliceable & each.used_dims() for each in indexing.results)
    }
    return all(has_identity_layout(v.type) for v in operands if is_memref(v.type)) and not any(
        8 * size > getattr(memref_type(operands[position]).element_type, "bitwidth", 8)
        for position, size in alignment.items()
        if position % len(operands) in moving
    )


class _SplitLoops:
    """Splits each loop that a subscript divides in two, which makes `d floordiv 2` linear."""

    def __init__(self, extents: list[int], maps: Sequence[AffineMap]) -> None:
        grains: dict[int, int] = {}
        for part in (part for each in maps for result in each.results for part in result.dfs()):
            if isinstance(part, AffineBinaryOpExpr) and isinstance(part.rhs, AffineConstantExpr):
                if part.kind in _DIVISIONS and part.rhs.value > 1:
                    for dimension in part.lhs.used_dims():
                        grains[dimension] = lcm(grains.get(dimension, 1), part.rhs.value)
        self.grains = {d: grain for d, grain in sorted(grains.items()) if extents[d] % grain == 0}
        self.inner = {outer: len(extents) + n for n, outer in enumerate(self.grains)}
        self.extents = [n // self.grains.get(d, 1) for d, n in enumerate(extents)]
        self.extents += self.grains.values()

    def subscript(self, expression: AffineExpr) -> LinearForm | None:
        split = fold_affine(expression, self._leaf, self._binary) if self.grains else expression
        return LinearForm.of(split)

    def _leaf(self, leaf: AffineExpr) -> AffineExpr:
        if isinstance(leaf, AffineDimExpr) and leaf.position in self.grains:
            return leaf * self.grains[leaf.position] + AffineDimExpr(self.inner[leaf.position])
        return leaf

    def _binary(self, kind: AffineBinaryOpKind, left: AffineExpr, right: AffineExpr) -> AffineExpr:
        form = LinearForm.of(left) if kind in _DIVISIONS else None
        if form is None or not isinstance(right, AffineConstantExpr) or right.value < 1:
            return AffineBinaryOpExpr(kind, left, right)
        quotient, rest = map(AffineExpr.constant, divmod(form.constant, right.value))
        most = form.constant % right.value
        for dimension, factor in form.factors.items():
            times, over = divmod(factor, right.value)
            if over and dimension not in self.inner.values():
                return AffineBinaryOpExpr(kind, left, right)
            quotient += AffineDimExpr(dimension) * times
            rest += AffineDimExpr(dimension) * over
            most += over * (self.extents[dimension] - 1)
        if most >= right.value:
            return AffineBinaryOpExpr(kind, left, right)
        return rest if kind is AffineBinaryOpKind.Mod else quotient


def _nested(grains: Mapping[int, int], rank: int) -> tuple[int, ...]:
    """All loops from the outermost in. The inner half of a split loop is numbered last."""
    written = rank - len(grains)
    outer = [*range(written), *grains]
    return tuple(sorted(range(rank), key=outer.__getitem__))


def in_written_order(nest: LoopNest) -> LoopNest:
    """For a nest whose iterations may depend on each other: only its outermost loop is cut."""
    if nest.structure.is_described:
        return replace(nest, unsliceable=frozenset(range(len(nest.extents))))
    return replace(nest, ordered=_nested(nest.grains, len(nest.extents)))


def writes_apart(nest: LoopNest, operand: int, output: SSAValue) -> bool:
    """Whether each point of the parallel dimensions has an element of this output to itself."""
    type_ = memref_type(output)
    shape = type_.get_shape()
    strides = tuple(stride for stride in type_.get_strides() or () if stride is not None)
    if len(strides) != len(shape):
        return False
    index = nest.linear_index(operand, StaticView(0, shape, strides))
    if index is None or any(index[1 + dimension] for dimension in nest.reductions):
        return False
    extents = [1 if d in nest.reductions else n for d, n in enumerate(nest.extents)]
    return is_non_overlapping(index[1:], extents)


def with_windows(nest: LoopNest, access: StepAccess) -> StepAccess:
    """Fill in what follows from the view of an access."""
    view, operand = access.view, access.operand
    access.slice_windows, access.linear_index = {}, None
    if view is None or operand is None:
        return access
    access.slice_windows = {
        dimension: found
        for dimension in nest.sliceable
        if (found := _slice_window(nest, access, dimension)) is not None
    }
    index = (
        None if access.padding or nest.structure.initializes else nest.linear_index(operand, view)
    )
    if index is not None and is_non_overlapping(index[1:], nest.extents):
        access.linear_index = index
    return access


def _slice_window(nest: LoopNest, access: StepAccess, dimension: int) -> SliceWindow | None:
    """What the slices along `dimension` access of a buffer, if they move through it."""
    view, operand, shape = access.view, access.operand, access.buffer.shape
    assert view is not None
    assert operand is not None
    assert shape is not None
    advances = nest.advances(operand, dimension)
    advance = sum(n * stride for n, stride in zip(advances, view.strides, strict=True))
    if advance <= 0 or min(view.strides) < 0:
        return None
    bounds: Mapping[int, range] = access.padding.bounds if access.padding else {}
    sizes = nest.slice_shape(operand, dimension)
    start = view.offset
    axes: list[tuple[int, int, int, int]] = []
    """The stride, the padding before, the span of all slices and that of one."""
    for axis, (stride, size, step) in enumerate(zip(view.strides, sizes, advances, strict=True)):
        reach = size + step * (nest.extents[dimension] - 1)
        stored = bounds.get(axis, range(reach))
        span = min(stored.stop, reach) - stored.start - 1
        if span < 0:
            return None
        start += stride * stored.start
        axes.append((stride, stored.start, span, size - 1 if step else span))

    for first_axis in reversed(range(len(shape))):
        plane = prod(shape[first_axis:])
        first_plane, low = divmod(start, plane)
        if advance >= plane or low + sum(s * span for s, _, span, _ in axes if s % plane) >= plane:
            continue
        for (stride, before, _, _), step in zip(axes, advances, strict=True):
            if stride % plane == 0:
                first_plane -= stride // plane * before
            elif step:
                low -= stride * before
        high = low + sum(stride * span for stride, _, _, span in axes if stride % plane)
        return SliceWindow(plane, advance, low, high, first_plane)
    return None


def _counts_up(subscript: LinearForm | None) -> bool:
    """Whether it is linear with no negative term, so that a slice is a view at a later offset."""
    return subscript is not None and min([subscript.constant, *subscript.factors.values()]) >= 0
