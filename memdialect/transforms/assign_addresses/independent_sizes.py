"""
Peaks of a program whose unbounded sizes depend on several unknowns.

`SCALES` varies those all alike, but in one run any of them alone may be large. So while a block of
such a size exists, an arena may hold no more bytes than are live beside that block at some point.
"""

from collections.abc import Iterable

from memdialect.analysis.frames.allocations import allocations_behind
from memdialect.analysis.frames.dynamic_sizes import SCALES
from memdialect.analysis.frames.frames import Frame, Frames
from memdialect.analysis.frames.live_sets import LiveItem, Memory
from memdialect.analysis.frames.peak_usage import PeakUsage
from memdialect.analysis.program import Program
from memdialect.ir.memref import is_memref
from memdialect.support.intervals import Lifetime, intersect, profile


def has_independent_sizes(program: Program) -> bool:
    frames = program.get(Frames)
    sizes = [program.symbolic.of(each.op.size) for each in frames.storages if each.size is None]
    unplanned = (each.origin for frame in frames.all for each in frame.unplanned)
    memrefs = (each.value for origin in unplanned for each in allocations_behind(origin))
    sizes += filter(None, (program.bytes_of(each) for each in memrefs if is_memref(each.type)))
    unbounded = (size for size in sizes if program.ranges.greatest(size) is None)
    return len({symbol for size in unbounded for symbol in size.symbols}) > 1


class IndependentSizes:
    """The blocks of unbounded size in each frame, and what is held beside them."""

    def __init__(self, frames: Frames) -> None:
        self._least, *_, self._large, self._larger = (PeakUsage(frames, each) for each in SCALES)

    def unbounded(self, frame: Frame, memory: Memory) -> list[LiveItem]:
        large, larger = (each.live_items(frame, memory) for each in (self._large, self._larger))
        sizes = {item.op: item.size for item in large}
        return [item for item in larger if item.size > sizes.get(item.op, 0)]

    def holds_idle_bytes(self, frame: Frame, memory: Memory) -> bool:
        """Whether the plan holds more beside some block of unbounded size than is live there."""
        held, live = self._least.planned_items(frame, memory), self._least.live_items(frame, memory)
        return any(
            _peak(held, block.lifetime, padded=False) > _peak(live, block.lifetime, padded=True)
            for block in self.unbounded(frame, memory)
            # In the frame's own arena it reuses the idle bytes.
            if block.storage is None or block.storage.arena
        )


def _peak(items: Iterable[LiveItem], during: Lifetime, *, padded: bool) -> float:
    sizes = ((intersect(i.lifetime, during), i.size + padded * i.alignment) for i in items)
    return max(profile(sizes).values(), default=0)
