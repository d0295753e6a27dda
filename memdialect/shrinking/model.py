"""A block as the search sees it: steps, and the buffers that they access."""

from collections.abc import Container, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import product
from math import prod
from typing import NamedTuple

from xdsl.ir import Attribute, Operation, SSAValue

from memdialect.analysis.dependence.structured import StructuredOp
from memdialect.ir.affine import LinearForm


class StaticView(NamedTuple):
    """Where a memref's elements lie in its buffer, counted in elements."""

    offset: int
    sizes: tuple[int, ...]
    strides: tuple[int, ...]


class Padding(NamedTuple):
    """The part of an operand that is stored, and the value of every element outside it."""

    value: SSAValue | None
    """None if the op supplies it."""
    bounds: Mapping[int, range]
    """The stored subscripts of each axis that has others."""


class SliceWindow(NamedTuple):
    """
    The elements of a buffer that each slice of an operand accesses.

    The buffer is a stack of planes of `plane` elements: one plane if it is cut along its first
    dimension, one for each channel if an NCHW image is cut into rows. In every plane, slice `r`
    stays between `advance * r + low` and `advance * r + high`, both included. Padding counts as if
    it were stored, so a slice may seem to reach outside its plane.
    """

    plane: int
    advance: int
    low: int
    high: int
    first_plane: int
    """The plane in which the operand starts."""


@dataclass(eq=False)
class BlockBuffer:
    """A buffer that steps access. One of no size models any other dependence between steps."""

    value: SSAValue | None = None
    shape: tuple[int, ...] | None = None
    """Given only if it is static and the layout is row-major."""
    space: str = ""
    size: int = 0
    """The bytes that it adds to this block's peak: none if something outside counts it."""
    element_bytes: int = 0
    alignment: int = 1
    kept_whole: str | None = "it is not allocated in this block"
    """Why it may not be cut. None if it may."""
    replaceable: bool = False
    """Its address is unobserved and all its uses are known, so another buffer can replace it."""
    storage_key: tuple[Attribute | None, ...] = ()
    """Its alignment, pools and element type, which a buffer that replaces it must share."""
    pools: tuple[str, ...] = ()
    """Its candidate pools. Empty if any will do."""
    overlap_key: Hashable = None
    """What it must share with a buffer that it overlaps. None if it may overlap no other."""
    aliases: "BlockBuffer | None" = None
    """The representative of all the buffers that this one may alias."""
    precedes_block: bool = False
    outlives_block: bool = False
    part_of: "BlockBuffer | None" = None
    """In the body of a loop, the buffer of the block that this is a slice of."""

    @property
    def element_count(self) -> int:
        return prod(self.shape or ())

    @property
    def whole(self) -> "BlockBuffer":
        return self.part_of or self

    @property
    def alias_class(self) -> "BlockBuffer":
        return self.aliases or self


@dataclass(eq=False)
class StepAccess:
    """A step's use of a buffer."""

    buffer: BlockBuffer
    writes: bool
    operand: int | None = None
    """Its position, if it is an operand of a loop nest."""
    view: StaticView | None = None
    padding: Padding | None = None
    is_scratch: bool = False
    is_folded: bool = False
    """The op's own operand is of a buffer that is no longer stored, and this view replaces it."""
    slice_windows: Mapping[int, SliceWindow] = field(default_factory=dict[int, SliceWindow])
    """By the dimension that is sliced. Without one, a slice may access any element."""
    linear_index: tuple[int, ...] | None = None
    """The first element, then the stride of each dimension, if no element is visited twice."""


def greatest(subscript: LinearForm, extents: Sequence[int]) -> int:
    """The value of a subscript at the last iteration of every loop."""
    return subscript.constant + sum(n * (extents[d] - 1) for d, n in subscript.factors.items())


@dataclass(frozen=True, eq=False)
class LoopNest:
    """A perfect loop nest of static shape: a linalg op, a copy or a described op."""

    structure: StructuredOp
    extents: tuple[int, ...]
    subscripts: tuple[tuple[LinearForm | None, ...], ...]
    """For each operand. A subscript that is not linear is None."""
    shapes: tuple[tuple[int, ...], ...]
    reductions: frozenset[int]
    ordered: tuple[int, ...]
    """The loops that have to stay nested in this order, such as those of a floating-point sum."""
    unsliceable: frozenset[int]
    grains: Mapping[int, int]
    """A loop that subscripts divide counts in steps of the divisor, with a new loop inside it."""
    operations: int
    """The arithmetic of one iteration."""
    stored: Mapping[int, Mapping[int, range]]
    """For an op that pads by itself, `Padding.bounds` by operand. Subscripts count the padding."""

    @cached_property
    def sliceable(self) -> tuple[int, ...]:
        """The dimensions whose slices, run in order, compute the same bits. Unit ones are last."""
        inner = [dimension for dimension in self.ordered if self.extents[dimension] > 1][1:]
        free = (d for d in range(len(self.extents)) if d not in self.unsliceable and d not in inner)
        if self.structure.behaviour.slice_function:
            free = filter(self._has_dense_slices, free)
        # One row of a border is a single slice, but has to be written at the right moment.
        return tuple(sorted(free, key=lambda dimension: self.extents[dimension] == 1))

    def _has_dense_slices(self, dimension: int) -> bool:
        return all(
            prod(shape[:axis]) == 1
            for operand, shape in enumerate(self.shapes)
            for axis, advance in enumerate(self.advances(operand, dimension))
            if advance
        )

    def sliced(self, dimension: int, size: int) -> "LoopNest":
        """The nest that runs `size` iterations of a dimension."""
        return replace(
            self,
            extents=(*self.extents[:dimension], size, *self.extents[dimension + 1 :]),
            shapes=tuple(self.slice_shape(n, dimension, size) for n in range(len(self.shapes))),
        )

    def slice_shape(self, operand: int, dimension: int, tile_size: int = 1) -> tuple[int, ...]:
        """How much of an operand `tile_size` iterations of a dimension need."""
        extents = [*self.extents]
        extents[dimension] = tile_size
        return tuple(
            1 + greatest(index, extents) if index and dimension in index.factors else size
            for index, size in zip(self.subscripts[operand], self.shapes[operand], strict=True)
        )

    def advances(self, operand: int, dimension: int) -> tuple[int, ...]:
        """How far each subscript of an operand moves from one slice to the next."""
        return tuple(
            0 if index is None else index.factors.get(dimension, 0)
            for index in self.subscripts[operand]
        )

    def linear_index(self, operand: int, view: StaticView) -> tuple[int, ...] | None:
        """The first element that an operand accesses, then the stride of each dimension."""
        start, strides = view.offset, [0] * len(self.extents)
        for index, stride in zip(self.subscripts[operand], view.strides, strict=True):
            if index is None:
                return None
            start += index.constant * stride
            for dimension, factor in index.factors.items():
                if self.extents[dimension] > 1:
                    strides[dimension] += factor * stride
        return (start, *strides)


@dataclass(eq=False)
class ScheduleStep:
    """An op that accesses memory, or needs the result of one that does."""

    op: Operation
    accesses: list[StepAccess]
    nest: LoopNest | None = None
    obstacle: str | None = None
    """Why it cannot be sliced."""
    barrier: bool = False
    """No step may move past it."""
    passed_inside: Sequence[BlockBuffer] = ()
    """The buffers that its region or callee, which runs at most once, can name."""

    def __post_init__(self) -> None:
        self.buffers = list(dict.fromkeys(access.buffer for access in self.accesses))

    @property
    def loop_nest(self) -> LoopNest:
        """The `nest` of a step that is known to have one."""
        assert self.nest is not None
        return self.nest

    @property
    def work(self) -> int:
        """The scalar ops that it runs, if it is a loop nest."""
        return prod(self.nest.extents) * self.nest.operations if self.nest else 0

    def can_overwrite(self, source: BlockBuffer, result: BlockBuffer) -> bool:
        """Whether it could compute `result` in the bytes of `source`."""
        return can_replace(source, result) and all(
            same_elements(read, write)
            for read in self.accesses
            for write in self.accesses
            if read.buffer is source and write.buffer is result
        )


def same_elements(read: StepAccess, write: StepAccess) -> bool:
    """Whether each iteration of a loop nest writes just the element that it alone has read."""
    return read.linear_index is not None and read.linear_index == write.linear_index


class BlockSchedule:
    """One order of a block's steps, and the bytes of one memory space that are live at each."""

    def __init__(
        self,
        steps: Sequence[ScheduleStep],
        space: str,
        live_in: Container[BlockBuffer] = (),
        live_out: Container[BlockBuffer] = (),
    ) -> None:
        """If the steps are only part of a block, more buffers are live into and out of them."""
        self.steps = steps
        self.space = space
        self.first: dict[BlockBuffer, int] = {}
        self.last: dict[BlockBuffer, int] = {}
        for time, step in enumerate(steps):
            for buffer in step.buffers:
                enters = buffer.precedes_block or buffer in live_in
                leaves = buffer.outlives_block or buffer in live_out
                self.first.setdefault(buffer, -1 if enters else time)
                self.last[buffer] = len(steps) if leaves else time

        self.before = [sum(self.size(buffer) for buffer, first in self.first.items() if first < 0)]
        """The bytes that are live on the way into each step, and out of the last."""
        self.during: list[int] = []
        self.in_place: dict[int, tuple[BlockBuffer, BlockBuffer]] = {}
        """The steps that write a result over a source if they are not tiled, with those two."""
        for time, step in enumerate(steps):
            born = [buffer for buffer in step.buffers if self.first[buffer] == time]
            dying = [buffer for buffer in step.buffers if self.last[buffer] == time]
            live = self.before[-1] + sum(map(self.size, born))
            inside = sum(map(self.size, self.counted_inside(time)))
            if pair := self._in_place(step, born, dying):
                self.in_place[time] = pair
            self.during.append(live - inside - (pair[1].size if pair else 0))
            self.before.append(live - sum(map(self.size, dying)))
        self.peak = max(self.during, default=0)

    def size(self, buffer: BlockBuffer) -> int:
        return buffer.size if buffer.space == self.space else 0

    def counted_inside(self, time: int) -> list[BlockBuffer]:
        """The buffers born or dying in a step's region or callee, which counts them itself."""
        passed = self.steps[time].passed_inside
        return [buffer for buffer in passed if time in (self.first[buffer], self.last[buffer])]

    def live_at(self, time: int) -> list[BlockBuffer]:
        """The buffers that `during` counts, apart from what is saved in place."""
        inside = self.counted_inside(time)
        live = (b for b, first in self.first.items() if first <= time <= self.last[b])
        return [buffer for buffer in live if self.size(buffer) and buffer not in inside]

    def _in_place(
        self, step: ScheduleStep, born: Sequence[BlockBuffer], dying: Sequence[BlockBuffer]
    ) -> tuple[BlockBuffer, BlockBuffer] | None:
        if step.nest is None or any(access.padding for access in step.accesses):
            return None
        for result, source in product(born, dying):
            if source not in born and self.size(result) and step.can_overwrite(source, result):
                return source, result
        return None


def can_replace(source: BlockBuffer, result: BlockBuffer) -> bool:
    """Whether `result` could live in the bytes of `source`."""
    return (
        source.replaceable
        and result.replaceable
        and source.size == result.size
        and source.element_count == result.element_count
        and source.element_bytes == result.element_bytes
        and source.space == result.space
        and source.storage_key == result.storage_key
    )
