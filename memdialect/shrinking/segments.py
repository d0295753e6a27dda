"""
The body of a fused loop as small schedules of their own, which can be tiled again.

A segment is a run of members that run at the same ticks and pass slices to each other. In its
schedule each step is one slice, and each of those buffers is as large as its window.
"""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, pairwise

from memdialect.shrinking.loop_nests import with_windows
from memdialect.shrinking.loops import FusedLoop
from memdialect.shrinking.model import (
    BlockBuffer,
    BlockSchedule,
    Padding,
    ScheduleStep,
    StaticView,
    StepAccess,
)
from memdialect.shrinking.timing import FusedStep


@dataclass(frozen=True)
class Segment:
    """Consecutive members of a loop, with the transient windows that are live while they run."""

    loop: FusedLoop
    members: Sequence[FusedStep]
    own: Sequence[BlockBuffer]
    """The windows that no other member uses."""
    shared: Sequence[BlockBuffer]

    @property
    def shared_bytes(self) -> int:
        return sum(self.loop.windows[buffer].bytes_of(buffer) for buffer in self.shared)

    @property
    def key(self) -> Hashable:
        """Equal for the segments, of any loops, that have the same schedule."""
        used = {buffer for member in self.members for buffer in member.step.buffers}
        merged = (pair for pair in self.loop.merged.items() if used.issuperset(pair))
        steps = ((member.step, member.slicing) for member in self.members)
        return (*steps, *self.own, *merged)

    def schedule(self) -> BlockSchedule:
        loop = self.loop
        buffers: dict[BlockBuffer, BlockBuffer] = {}
        for buffer in self.own:
            window = loop.windows[buffer]
            shape, size = window.shape_of(buffer), window.bytes_of(buffer)
            buffers[buffer] = replace(
                buffer, shape=shape, size=size, overlap_key=None, part_of=buffer.whole
            )
        # Of the buffers outside it, only the dependences count. Merged ones are the same memory.
        sources = {result: source for source, result in loop.merged.items()}
        outside = [
            (member, access, sources.get(access.buffer, access.buffer))
            for member in self.members
            for access in member.step.accesses
            if access.buffer not in buffers
        ]
        written = {buffer.alias_class for _, access, buffer in outside if access.writes}
        advances: dict[BlockBuffer, set[tuple[int, int] | None]] = {}
        for member, access, buffer in outside:
            slices = None if access.padding or member.recomputes else _advance(member, access)
            advances.setdefault(buffer, set()).add(slices)
        stand_ins: dict[StepAccess, StepAccess] = {}
        for _, access, buffer in outside:
            if buffer.alias_class in written:
                if buffer not in buffers:
                    buffers[buffer] = BlockBuffer(shape=buffer.shape, aliases=buffer.aliases)
                # Accesses that move together are the same distance apart in every slice.
                is_static = len(advances[buffer]) == 1 and None not in advances[buffer]
                view = access.view if is_static else None
                stand_ins[access] = StepAccess(buffers[buffer], access.writes, access.operand, view)

        def sliced(member: FusedStep) -> ScheduleStep:
            nest = member.step.loop_nest.sliced(member.slicing.dimension, member.slicing.size)
            accesses = [
                self._in_window(member, access, buffers[access.buffer])
                if access.buffer in self.own
                else stand_ins[access]
                for access in member.step.accesses
                if access.buffer in self.own or access in stand_ins
            ]
            return ScheduleStep(member.step.op, [with_windows(nest, a) for a in accesses], nest)

        return BlockSchedule([sliced(member) for member in self.members], loop.schedule.space)

    def _in_window(self, member: FusedStep, access: StepAccess, part: BlockBuffer) -> StepAccess:
        nest, operand, padding = member.step.loop_nest, access.operand, access.padding
        assert operand is not None
        place = self.loop.windows[access.buffer].place(member, access)
        sizes = nest.slice_shape(operand, member.slicing.dimension, member.slicing.size)
        if padding is not None:
            # Along the axis that is cut, the window has room for the padding too.
            advances = nest.advances(operand, member.slicing.dimension)
            bounds = {axis: part for axis, part in padding.bounds.items() if not advances[axis]}
            padding = Padding(padding.value, bounds)
        view = StaticView(place.offset, sizes, place.strides)
        return StepAccess(part, access.writes, operand, view, padding, access.is_scratch)


def _advance(member: FusedStep, access: StepAccess) -> tuple[int, int] | None:
    """How many elements an operand moves to its first slice, and from one slice to the next."""
    nest, view = member.step.loop_nest, access.view
    if view is None or access.operand is None:
        return None
    advances = nest.advances(access.operand, member.slicing.dimension)
    advance = sum(n * stride for n, stride in zip(advances, view.strides, strict=True))
    return member.slicing.start * advance, member.slicing.stride * advance


def segments_of(loop: FusedLoop) -> Iterator[Segment]:
    """All members of a loop, in as many segments as no window of their own holds together."""
    members = loop.members
    position = {member.time: number for number, member in enumerate(members)}
    changes = (a.cadence != b.cadence for a, b in pairwise(members))
    run = list(accumulate(changes, initial=0))
    born: dict[int, list[BlockBuffer]] = {}
    shared: list[tuple[int, int, BlockBuffer]] = []
    reach = list(range(len(members)))
    for buffer, window in loop.windows.items():
        if window.transient:
            first = position[loop.schedule.first[buffer]]
            last = position[loop.schedule.last[buffer]]
            if run[first] == run[last]:
                born.setdefault(first, []).append(buffer)
                reach[first] = max(reach[first], last)
            else:
                shared.append((first, last, buffer))

    start = 0
    for end, furthest in enumerate(accumulate(reach, max)):
        if furthest == end:
            own = [buffer for number in range(start, end + 1) for buffer in born.get(number, ())]
            live = [buffer for first, last, buffer in shared if first <= end and start <= last]
            yield Segment(loop, members[start : end + 1], own, live)
            start = end + 1
