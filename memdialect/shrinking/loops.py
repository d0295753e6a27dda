"""A fused loop that may replace a run of steps, and the bytes that are live throughout it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from math import lcm
from typing import NamedTuple

from memdialect.shrinking.model import (
    BlockBuffer,
    BlockSchedule,
    ScheduleStep,
    can_replace,
    same_elements,
)
from memdialect.shrinking.slowdown import Slowdown
from memdialect.shrinking.timing import BufferWindow, FusedAccess, FusedStep
from memdialect.support.units import align_up


class ResultOverlap(NamedTuple):
    """A result that a loop writes over the part of a source that it has finished with."""

    source: BlockBuffer
    result: BlockBuffer
    lead: int
    """How far before the source it starts."""
    saved: int
    initializer: ScheduleStep | None
    """The step that fills all of the result first. It has to wait in the loop until that is due."""


@dataclass(eq=False)
class FusedLoop:
    """
    Steps `start` to `end` of a schedule: some hoisted whole, then one loop of the rest.

    Most loops are never looked at again, so all else about them is found on demand.
    """

    schedule: BlockSchedule
    start: int
    end: int
    members: Sequence[FusedStep]
    member_accesses: Sequence[FusedAccess]
    windows: Mapping[BlockBuffer, BufferWindow]
    """What is left of each buffer that it cuts."""
    rolling_bytes: int
    """The bytes of the windows that are kept from one tick to the next."""
    lower_bound: int
    slowdown: Slowdown
    overlap: ResultOverlap | None = None

    @property
    def is_legal(self) -> bool:
        """Whether all that is computed again is needed only at the tick that computes it."""
        renewed = (
            access.buffer
            for member in self.members
            if member.recomputes
            for access in member.step.accesses
            if access.writes
        )
        return all(
            buffer in self.windows
            and self.windows[buffer].transient
            and len({access.member.cadence for access in self.accesses[buffer]}) == 1
            for buffer in renewed
        )

    @cached_property
    def accesses(self) -> dict[BlockBuffer, list[FusedAccess]]:
        accesses: dict[BlockBuffer, list[FusedAccess]] = {}
        for fused in self.member_accesses:
            accesses.setdefault(fused.access.buffer, []).append(fused)
        return accesses

    @cached_property
    def _unfused(self) -> list[ScheduleStep]:
        fused = {member.time for member in self.members}
        times = range(self.start, self.end)
        return [self.schedule.steps[time] for time in times if time not in fused]

    @property
    def hoisted(self) -> list[ScheduleStep]:
        initializer = self.overlap and self.overlap.initializer
        return [step for step in self._unfused if step is not initializer]

    @cached_property
    def _whole(self) -> list[BlockBuffer]:
        return [b for b in self.accesses if self.schedule.size(b) and b not in self.windows]

    @cached_property
    def _sources(self) -> list[BlockBuffer]:
        """The whole buffers that die in the loop."""
        return [buffer for buffer in self._whole if self.schedule.last[buffer] <= self.end]

    def _results(self) -> Iterator[tuple[BlockBuffer, list[ScheduleStep]]]:
        """The whole buffers that are born here and outlive the loop, with their hoisted users."""
        for buffer in self._whole:
            if self.schedule.first[buffer] >= self.start and self.schedule.last[buffer] > self.end:
                yield buffer, [step for step in self._unfused if buffer in step.buffers]

    @cached_property
    def merged(self) -> dict[BlockBuffer, BlockBuffer]:
        """For a source, the result of the same size that takes its place, element for element."""
        merged: dict[BlockBuffer, BlockBuffer] = {}
        for result in (result for result, hoisted in self._results() if not hoisted):
            for source in self._sources:
                if source not in merged and self._can_overwrite(source, result):
                    merged[source] = result
                    break
        return merged

    @cached_property
    def overlapped(self) -> "FusedLoop | None":
        """The same loop, counting on `mem-overlap` for the result that it saves most on."""
        found: list[ResultOverlap] = []
        for result, hoisted in self._results():
            if result.overlap_key is None or result in self.merged.values():
                continue
            initializer = hoisted[0] if hoisted else None
            if len(hoisted) > 1 or (initializer and not self._can_wait(initializer, result)):
                continue
            for source in self._sources:
                is_input = self.schedule.first[source] < self.start and source not in self.merged
                if is_input and source.overlap_key == result.overlap_key:
                    lead = self._lead(source, result, at_once=initializer is not None)
                    saved = min(source.size, result.size - lead)
                    if saved > 0:
                        found.append(ResultOverlap(source, result, lead, saved, initializer))
        if (best := max(found, key=lambda overlap: overlap.saved, default=None)) is None:
            return None
        slowdown = self.slowdown.plus(Slowdown(overlaps=1 + (best.lead > 0)))
        return replace(self, overlap=best, slowdown=slowdown)

    @cached_property
    def resident(self) -> int:
        """The bytes that are live throughout the loop."""
        sources = sum(source.size for source in self._sources if source not in self.merged)
        saved = self.overlap.saved if self.overlap else 0
        return self.schedule.before[self.end + 1] + self.rolling_bytes + sources - saved

    def resident_buffers(self) -> list[tuple[BlockBuffer, int]]:
        """Who holds those bytes. A result counts with the source that it lies over."""
        schedule, overlap = self.schedule, self.overlap
        after = (b for b, first in schedule.first.items() if first <= self.end < schedule.last[b])
        sizes = {buffer: schedule.size(buffer) for buffer in after}
        sizes |= {source: source.size for source in self._sources if source not in self.merged}
        sizes |= {b: w.bytes_of(b) for b, w in self.windows.items() if not w.transient}
        if overlap is not None:
            sizes[overlap.source] += sizes.pop(overlap.result) - overlap.saved
        return [(buffer, size) for buffer, size in sizes.items() if size]

    def _can_overwrite(self, source: BlockBuffer, result: BlockBuffer) -> bool:
        """Whether the loop is done with each element of `source` before `result` needs it."""
        if not can_replace(source, result):
            return False
        if self.schedule.last[source] > self.schedule.first[result]:
            return False
        pairs = product(self.accesses[result], self.accesses[source])
        for (writer, write, writes), (reader, read, reads) in pairs:
            if writes is None or reads is None or writes.period_of(reads.slices) != reads.period:
                return False
            if reader is writer:
                if not same_elements(read, write):
                    return False
            elif reads.delay > writes.delay_of(reads.slices, reads.period, reads.slices.low):
                return False
        return True

    def _can_wait(self, step: ScheduleStep, result: BlockBuffer) -> bool:
        """Whether a hoisted step only initializes `result`, from what no step here changes."""
        reads = {
            access.buffer.alias_class for access in step.accesses if access.buffer is not result
        }
        if step.nest is None or step.nest.stored or any(map(self.schedule.size, reads)):
            return False
        others = self.schedule.steps[self.start : self.end + 1]
        return not any(
            a.writes and a.buffer.alias_class in reads for s in others for a in s.accesses
        )

    def _lead(self, source: BlockBuffer, result: BlockBuffer, *, at_once: bool) -> int:
        """How far before `source` the result has to start, so that it never catches up."""
        lead = 0
        for (writer, _, writes), (reader, _, reads) in product(
            self.accesses[result], self.accesses[source]
        ):
            if reader.last_tick < writer.delay:
                continue
            # Both ends move at a constant pace once they have started, so one of these is worst.
            last = min(writer.last_tick, reader.last_tick)
            for tick in {writer.delay, min(max(writer.delay, reader.delay), last), last}:
                end, start = result.size, 0
                if writes and not at_once and writes.slices.plane == result.element_count:
                    moved = -((writer.delay - tick) * writes.slices.advance // writer.period)
                    end = min(end, (writes.slices.high + moved + 1) * result.element_bytes)
                if reads and reads.slices.plane == source.element_count:
                    moved = max(0, tick - reader.delay) * reads.slices.advance // reader.period
                    start = max(0, reads.slices.low + moved) * source.element_bytes
                lead = max(lead, end - start)
        return align_up(lead, lcm(source.alignment, result.alignment))
