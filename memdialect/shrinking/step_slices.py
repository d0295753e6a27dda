"""A box of the iterations of a step, and where its operands lie."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from xdsl.ir import SSAValue

from memdialect.shrinking.builder import IndexSum, InRange, SliceBuilder, dot
from memdialect.shrinking.model import BlockBuffer, LoopNest, Padding, ScheduleStep
from memdialect.shrinking.timing import Slicing


class OperandPlace(NamedTuple):
    """An element of an operand lies in `buffer` at `base`, plus its subscripts times `strides`."""

    buffer: BlockBuffer
    base: IndexSum
    strides: tuple[int, ...]


@dataclass(frozen=True)
class StepSlice:
    """A box of the iterations of a step of the block."""

    step: ScheduleStep
    nest: LoopNest
    """Its extents are those of the box."""
    origins: tuple[IndexSum, ...]
    places: Mapping[int, OperandPlace]
    """For each operand that is no longer the op's own."""

    @staticmethod
    def whole(step: ScheduleStep) -> StepSlice:
        places = {
            access.operand: OperandPlace(access.buffer, IndexSum(view.offset), view.strides)
            for access in step.accesses
            if access.is_folded and access.operand is not None and (view := access.view)
        }
        return StepSlice(step, step.loop_nest, (IndexSum(),) * len(step.loop_nest.extents), places)

    def part(self, slicing: Slicing, number: IndexSum) -> StepSlice:
        """Its slice of that number."""
        origin = self.origins[slicing.dimension] + number * slicing.stride + slicing.start
        return self.at(slicing.dimension, origin, slicing.size)

    def at(self, dimension: int, origin: IndexSum, size: int = 1) -> StepSlice:
        origins = (*self.origins[:dimension], origin, *self.origins[dimension + 1 :])
        return replace(self, nest=self.nest.sliced(dimension, size), origins=origins)

    def starts(self, operand: int) -> list[IndexSum]:
        """The subscripts at which its part of an operand starts."""
        return [
            dot((self.origins[d] for d in form.factors), form.factors.values())
            if form
            else IndexSum()
            for form in self.nest.subscripts[operand]
        ]

    def within_nest(self) -> list[InRange]:
        """For each dimension, that it does not reach past the iterations that there are."""
        sizes = zip(self.origins, self.nest.extents, self.step.loop_nest.extents, strict=True)
        return [InRange(origin, range(extent - size + 1)) for origin, size, extent in sizes]

    @property
    def paddings(self) -> dict[int, Padding]:
        """By operand."""
        accesses = self.step.accesses
        return {a.operand: a.padding for a in accesses if a.padding and a.operand is not None}


class OperandViews:
    """Builds the views that a slice takes. `counts` are extents that are known only at run time."""

    def __init__(self, builder: SliceBuilder, tenant: Callable[[BlockBuffer], SSAValue]) -> None:
        self._builder = builder
        self._tenant = tenant

    def operand(
        self, piece: StepSlice, position: int, counts: Mapping[int, IndexSum] = {}
    ) -> SSAValue:
        starts, sizes = piece.starts(position), self.sizes(piece, position, counts)
        if position in piece.places:
            return self.at(piece.places[position], starts, sizes)
        operand = piece.step.op.operands[position]
        return self._builder.slice(operand, starts, sizes) if sizes else operand

    def sizes(
        self, piece: StepSlice, position: int, counts: Mapping[int, IndexSum]
    ) -> list[IndexSum]:
        nest, padding = piece.nest, piece.paddings.get(position)
        sizes: list[IndexSum] = []
        for axis, form in enumerate(nest.subscripts[position]):
            size = IndexSum(nest.shapes[position][axis])
            if form and (counts.keys() & form.factors or (padding and axis in padding.bounds)):
                extents = (counts.get(d, IndexSum(nest.extents[d])) - 1 for d in form.factors)
                size = dot(extents, form.factors.values()) + (form.constant + 1)
            sizes.append(size)
        return sizes

    def at(
        self, place: OperandPlace, starts: Sequence[IndexSum], sizes: Sequence[IndexSum]
    ) -> SSAValue:
        offset = place.base + dot(starts, place.strides)
        return self._builder.view(self._tenant(place.buffer), offset, sizes, place.strides)
