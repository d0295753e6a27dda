"""The footprint of an access: the bytes that it reads or writes as the loops around it run."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

from xdsl.dialects.builtin import FixedBitwidthType
from xdsl.ir import Operation, SSAValue

from memdialect.analysis.dependence.indexing import element_access, loop_dimensions
from memdialect.analysis.dependence.structured import StructuredOp, structured_op
from memdialect.analysis.dependence.views import View, Views
from memdialect.analysis.program import Program
from memdialect.analysis.sizes.polynomial import Symbol
from memdialect.analysis.sizes.terms import Term, minus, plus, quotient, separate, symbols, times
from memdialect.ir.affine import Index, LinearForm, is_linear
from memdialect.ir.loops import Induction, inductions
from memdialect.ir.memref import memref_type
from memdialect.ir.ops import enclosing_ops


@dataclass(frozen=True, slots=True)
class LoopDim:
    """A normalized loop counter, from zero: an induction variable, an op's loop or a lane."""

    key: Hashable
    op: Operation
    stride: Term
    count: Term | None
    """Its trip count, if that is known. A negative one means zero."""
    most: Term | None
    """The access happens only while the counter is below this."""


class Footprint(NamedTuple):
    """The `width` bytes of `root` at `offset`, plus each counter of `axes` times its stride."""

    op: Operation
    root: SSAValue
    width: int
    offset: Term
    axes: tuple[LoopDim, ...]
    """Outermost first, without those that run exactly once."""
    is_masked: bool = False


class Footprints:
    """Finds the footprints of loads, stores and structured ops in a loop nest."""

    def __init__(self, program: Program) -> None:
        self.views = program.get(Views)
        self._loops: dict[Operation, list[tuple[Induction, Symbol, Term | None]]] = {}

    def of(self, op: Operation, memref: SSAValue, top: Operation) -> list[Footprint] | None:
        """The footprints of `op` in `memref` during one run of `top`, if they are known."""
        if (view := self.views.of(memref)) is None:
            return None
        if (structure := structured_op(self.views.program, op)) is not None:
            positions = [i for i, each in enumerate(op.operands) if each is memref]
            found = [self._structured(structure, position, view) for position in positions]
        else:
            found = [self._element(op, memref, view)]
        footprints: list[Footprint] = []
        for each in found:
            if each is None or (footprint := self._in_nest(*each, top)) is None:
                return None
            footprints.append(footprint)
        return footprints

    def _structured(
        self, structure: StructuredOp, position: int, view: View
    ) -> tuple[Footprint, dict[Term, Term]] | None:
        op, maps = structure.op, structure.maps
        indexing, offset = maps[position], view.offset
        if len(indexing.results) != len(view.shape):
            return None
        strides: list[Term] = [0] * indexing.num_dims
        for result, stride in zip(indexing.results, view.strides, strict=True):
            if (form := LinearForm.of(result)) is None:
                return None
            offset = plus(offset, times(stride, form.constant))
            for dimension, factor in form.factors.items():
                strides[dimension] = plus(strides[dimension], times(stride, factor))
        # Its own extents come first, since they are the ones that compare equal to its size.
        counts = dict(zip(loop_dimensions(indexing), view.shape, strict=True))
        counts.update(structure.bounds.items())
        for operand, other in zip(op.operands, maps, strict=True):
            is_complete = len(counts.keys() - {None}) == len(strides)
            if not is_complete and (seen := self.views.of(operand)) is not None:
                for dimension, extent in zip(loop_dimensions(other), seen.shape, strict=False):
                    counts.setdefault(dimension, extent)
        axes = tuple(
            LoopDim((op, dimension), op, stride, count, count)
            for dimension, stride in enumerate(strides)
            if (count := counts.get(dimension)) != 1
        )
        return Footprint(op, view.root, view.width, offset, axes), {}

    def _element(
        self, op: Operation, memref: SSAValue, view: View
    ) -> tuple[Footprint, dict[Term, Term]] | None:
        """The footprint of a load or a store, and the extent that each index must stay below."""
        access = element_access(op, memref)
        if access is None or not all(map(is_linear, access.indices)):
            return None
        indices = [self.views.index(index) for index in access.indices]
        offset = view.offset
        for index, stride in zip(indices, view.strides, strict=True):
            offset = plus(offset, times(index, stride))
        if not access.lanes:
            footprint = Footprint(op, view.root, view.width, offset, (), access.is_masked)
            limits = {} if access.is_masked else dict(zip(indices, view.shape, strict=True))
            return footprint, limits
        # The lanes of a vector are packed, so those of odd widths are not where the elements are.
        lane = memref_type(memref).element_type
        if isinstance(lane, FixedBitwidthType) and lane.bitwidth != 8 * view.width:
            return None
        strides = view.strides[-len(access.lanes) :]
        if strides[-1] != view.width:
            return None
        axes = tuple(
            LoopDim((op, number), op, stride, count, count)
            for number, (stride, count) in enumerate(zip(strides, access.lanes, strict=True))
            if count != 1
        )
        return Footprint(op, view.root, view.width, offset, axes, access.is_masked), {}

    def _in_nest(
        self, footprint: Footprint, limits: dict[Term, Term], top: Operation
    ) -> Footprint | None:
        if footprint.op is top:
            return footprint
        offset, axes = footprint.offset, footprint.axes
        for loop in enclosing_ops(footprint.op, top):
            for induction, variable, count in reversed(self.inductions(loop)):
                if (parts := separate(offset, variable)) is None:
                    return None
                slope, offset = parts
                lower = self.linear_bound(induction.lower)
                if slope != 0:
                    if lower is None:
                        return None
                    offset = plus(offset, times(slope, lower))
                if count == 1:
                    continue
                most = count
                if not isinstance(most, int):
                    limit = limits.get(self.views.index(induction.variable))
                    if limit is not None and isinstance(lower, int) and lower >= 0:
                        most = limit
                    elif most is None or _varies(most, top):
                        most = self.views.program.ranges.trips(induction)
                stride = times(slope, self.views.index(induction.step))
                axes = (LoopDim(induction.variable, loop, stride, count, most), *axes)
        if _varies(offset, top) or any(_varies(axis.stride, top) for axis in axes):
            return None
        axes = tuple(self._with_invariant_bound(axis, top) for axis in axes)
        return footprint._replace(offset=offset, axes=axes)

    def _with_invariant_bound(self, axis: LoopDim, top: Operation) -> LoopDim:
        """The axis with a bound that holds for all of `top`."""
        if axis.most is None or not _varies(axis.most, top):
            return axis
        return replace(axis, most=self.views.program.ranges.greatest(axis.most))

    def inductions(self, loop: Operation) -> list[tuple[Induction, Symbol, Term | None]]:
        """The induction variables of `loop`, each with its symbol and its trip count."""
        if (known := self._loops.get(loop)) is None:
            known = self._loops[loop] = [
                (each, symbols(self.views.index(each.variable))[0], self._count(each))
                for each in inductions(loop) or ()
            ]
        return known

    def _count(self, induction: Induction) -> Term | None:
        lower, upper = self.linear_bound(induction.lower), self.linear_bound(induction.upper)
        step = self.views.index(induction.step)
        if lower is None or upper is None or not isinstance(step, int) or step < 1:
            return None
        if induction.unsigned and not all(isinstance(n, int) and n >= 0 for n in (lower, upper)):
            return None
        distance = minus(upper, lower)
        if isinstance(distance, int):
            return max(0, -(-distance // step))
        return quotient(distance, step)

    def linear_bound(self, bounds: tuple[Index, ...]) -> Term | None:
        """A loop bound that is one linear expression."""
        return self.views.index(bounds[0]) if len(bounds) == 1 and is_linear(bounds[0]) else None

    def window(self, footprint: Footprint, axes: Iterable[LoopDim]) -> tuple[Term, Term] | None:
        """The first byte and the end of what is accessed while only `axes` run."""
        low = footprint.offset
        high = plus(low, footprint.width)
        for axis in axes:
            if axis.stride == 0:
                continue
            if axis.most is None:
                return None
            travel = times(axis.stride, plus(axis.most, -1))
            if isinstance(axis.stride, int) and axis.stride < 0:
                low = plus(low, travel)
            elif self.views.is_not_negative(axis.stride, footprint.root):
                high = plus(high, travel)
            else:
                return None
        return low, high

    def is_at_most(self, smaller: Term, greater: Term, root: SSAValue) -> bool:
        return self.views.is_not_negative(minus(greater, smaller), root)


def _varies(value: Term, top: Operation) -> bool:
    return any(top.is_ancestor(symbol.value.owner) for symbol in symbols(value))
