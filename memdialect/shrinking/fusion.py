"""Grows a fused loop backwards from its last step, and finds when each member's slices run."""

from collections.abc import Iterator, Set
from math import lcm, prod

from memdialect.shrinking.loops import FusedLoop
from memdialect.shrinking.model import (
    BlockBuffer,
    BlockSchedule,
    LoopNest,
    ScheduleStep,
    StepAccess,
    same_elements,
)
from memdialect.shrinking.slowdown import Slowdown, cost_of_rolling, cost_of_slicing
from memdialect.shrinking.timing import (
    BufferWindow,
    FusedAccess,
    FusedStep,
    MovingWindow,
    Slicing,
    narrowest_window,
)

_EFFORT = 120_000
"""Steps times the length of the longest loop tried: long blocks get shorter loops."""

_MIN_LOOP_LENGTH = 16

_MAX_MISSES = 24
"""A group stops growing after this many steps in a row that cannot join."""

_SMALL_FACTORS = lcm(*range(1, 17)) ** 3
"""Makes a tick so fine that any likely chain of strides gives whole periods."""

_AccessPairs = list[tuple[StepAccess, FusedStep, MovingWindow]]
"""Accesses of a step, each with a later member and its access of the same buffer."""


class FusionGroup:
    """The loops over one dimension of a step, each with more of the steps before it."""

    def __init__(
        self,
        schedule: BlockSchedule,
        end: int,
        dimension: int,
        recomputed: Set[BlockBuffer],
        tile_size: int,
    ) -> None:
        """
        Each slice is `tile_size` iterations. Nothing of a `recomputed` buffer is kept from one
        slice of its readers to the next.
        """
        self._tile_size = tile_size
        self._schedule = schedule
        self._end = end
        self._dimension = dimension
        self._recomputed = recomputed
        self._members: list[FusedStep] = []
        self._fused_accesses: list[FusedAccess] = []
        self._windows: list[tuple[BlockBuffer, BufferWindow]] = []
        self._accesses: dict[BlockBuffer, list[FusedAccess]] = {}
        """By alias class."""
        self._written: set[BlockBuffer] = set()
        self._hoisted_writes: dict[BlockBuffer, bool] = {}
        """For each alias class that hoisted steps access, whether they write it."""
        self._awaited: set[BlockBuffer] = set()
        """The buffers that members use, and whose first step may yet join them."""
        self._inputs: set[BlockBuffer] = set()
        """The whole buffers that die in the loop."""
        self._input_bytes = 0
        self._rolling_bytes = 0
        self._slowdown = Slowdown()
        self._found: list[FusedLoop] = []
        self._growth = self._grow()

    def __iter__(self) -> Iterator[FusedLoop]:
        """From the shortest loop on. The group grows only as far as anybody looks."""
        yield from self._found
        for loop in self._growth:
            self._found.append(loop)
            yield loop

    def _grow(self) -> Iterator[FusedLoop]:
        misses, schedule, end = 0, self._schedule, self._end
        max_length = max(_MIN_LOOP_LENGTH, _EFFORT // (len(schedule.steps) + 1))
        for time in range(end, max(end - max_length, -1), -1):
            step = schedule.steps[time]
            if step.barrier or misses > _MAX_MISSES or (self._members and not self._awaited):
                return
            member = self._fused(step, time) if self._members else self._last_member(step)
            if member is None:
                misses += 1
                self._hoist(step)
                continue
            misses = 0
            if self._join(member):
                # Results may lie over inputs, but no more can be saved.
                whole = max(schedule.before[end + 1], self._input_bytes)
                yield FusedLoop(
                    schedule,
                    time,
                    end,
                    self._members[::-1],
                    self._fused_accesses[::-1],
                    dict(self._windows),
                    self._rolling_bytes,
                    self._rolling_bytes + whole,
                    self._slowdown,
                )

    def _last_member(self, step: ScheduleStep) -> FusedStep:
        period = _SMALL_FACTORS * prod(step.loop_nest.extents)
        for buffer in step.buffers:
            period = lcm(period, _SMALL_FACTORS * buffer.element_count**2)
        slicing = self._slicing(step.loop_nest, self._dimension, [])
        return FusedStep(step, self._end, slicing, period, 0)

    def _fused(self, step: ScheduleStep, time: int) -> FusedStep | None:
        """`step` as a member that starts as late as the others' dependences on it allow."""
        if step.nest is None:
            return None
        conflicts: _AccessPairs = []
        shared_reads: _AccessPairs = []
        for access in step.accesses:
            alias_class = access.buffer.alias_class
            hoisted_writes = self._hoisted_writes.get(alias_class)
            if hoisted_writes or (hoisted_writes is not None and access.writes):
                return None
            if access.buffer.aliases and not access.writes and alias_class not in self._written:
                continue
            for member, later, window in self._accesses.get(alias_class, ()):
                if access.is_scratch and later.is_scratch:
                    continue
                if access.writes or later.writes:
                    if window is None or later.buffer is not access.buffer:
                        return None
                    conflicts.append((access, member, window))
                elif window is not None and access.buffer.kept_whole is None:
                    shared_reads.append((access, member, window))

        if any(access.writes and access.buffer in self._recomputed for access in step.accesses):
            return self._recomputing(step, time, conflicts)
        for dimension in step.nest.sliceable:
            slicing = self._slicing(step.nest, dimension, conflicts)
            timing = alongside = _alongside(shared_reads, slicing)
            if conflicts:
                timing = _ahead_of(conflicts, slicing)
                if timing and alongside and timing[0] == alongside[0] and _condenses(step):
                    timing = min(timing, alongside)
            if timing is not None:
                return FusedStep(step, time, slicing, *timing)
        return None

    def _slicing(self, nest: LoopNest, dimension: int, conflicts: _AccessPairs) -> Slicing:
        """Tiles end where those of the earliest consumer do, so that no row has to wait."""
        size, start = min(self._tile_size, nest.extents[dimension]), 0
        if size > 1 and conflicts:
            access, _, later = min(conflicts, key=lambda conflict: conflict[2].delay)
            if (unit := access.slice_windows.get(dimension)) is not None:
                start = ((later.slices.high - unit.low) // unit.advance + 1) % -size
        return Slicing(dimension, -((start - nest.extents[dimension]) // size), size, size, start)

    def _recomputing(
        self, step: ScheduleStep, time: int, conflicts: _AccessPairs
    ) -> FusedStep | None:
        """`step` as a member that computes, at each tick of its consumers, all that they read."""
        # An effect counts as a write too, so only pure steps pass.
        writes = [access for access in step.accesses if access.writes]
        cadences = {member.cadence for _, member, _ in conflicts}
        if len(writes) > 1 or len(cadences) != 1:
            return None
        (write,) = writes
        if any(
            a is not write and not (a.buffer is write.buffer and same_elements(a, write))
            for a in step.accesses
            if a.buffer is write.buffer or any(a is each for each, _, _ in conflicts)
        ):
            return None
        nest = step.loop_nest
        period, delay, slices = cadences.pop()
        needs = [window.slices for _, _, window in conflicts]
        for dimension, unit in write.slice_windows.items():
            stride, rest = divmod(needs[0].advance, unit.advance)
            if rest or dimension in nest.reductions or unit.high - unit.low >= unit.advance:
                continue
            if all((need.plane, need.advance) == (unit.plane, needs[0].advance) for need in needs):
                first = -((unit.high - min(need.low for need in needs)) // unit.advance)
                last = (max(need.high for need in needs) - unit.low) // unit.advance
                if 0 <= last - first < nest.extents[dimension]:
                    slicing = Slicing(dimension, slices, stride, last - first + 1, first)
                    return FusedStep(step, time, slicing, period, delay, recomputes=True)
        return None

    def _hoist(self, step: ScheduleStep) -> None:
        for access in step.accesses:
            key = access.buffer.alias_class
            self._hoisted_writes[key] = access.writes or self._hoisted_writes.get(key, False)
            self._awaited.discard(access.buffer)

    def _join(self, member: FusedStep) -> bool:
        """Add a member, and say whether that may save anything."""
        schedule = self._schedule
        self._members.append(member)
        self._slowdown = self._slowdown.plus(cost_of_slicing(member))
        for fused in member.accesses():
            self._fused_accesses.append(fused)
            alias_class = fused.access.buffer.alias_class
            self._accesses.setdefault(alias_class, []).append(fused)
            if fused.access.writes:
                self._written.add(alias_class)

        saves = False
        for buffer in member.step.buffers:
            if not schedule.size(buffer):
                continue
            dies = schedule.last[buffer] <= self._end
            if dies and buffer not in self._inputs:
                self._inputs.add(buffer)
                self._input_bytes += buffer.size
            if buffer in self._hoisted_writes or schedule.first[buffer] < 0:
                continue
            if schedule.first[buffer] < member.time:
                self._awaited.add(buffer)
                continue
            self._awaited.discard(buffer)
            if not dies:
                saves |= buffer.replaceable or buffer.overlap_key is not None
            elif buffer.kept_whole is None:
                saves |= self._cut(buffer)
        return saves

    def _cut(self, buffer: BlockBuffer) -> bool:
        """Cut a buffer that only the loop uses down to a window, if that is smaller."""
        window = narrowest_window(self._accesses[buffer])
        if window is None:
            return False
        self._windows.append((buffer, window))
        self._inputs.discard(buffer)
        self._input_bytes -= buffer.size
        if not window.transient:
            self._rolling_bytes += window.bytes_of(buffer)
            self._slowdown = self._slowdown.plus(cost_of_rolling(buffer, window))
        return True


def _condenses(step: ScheduleStep) -> bool:
    """Whether it is cheaper to keep its result waiting than its input, as for a strided skip."""
    read = max((a.buffer.size for a in step.accesses if not a.writes), default=0)
    return sum(access.buffer.size for access in step.accesses if access.writes) < read


def _ahead_of(conflicts: _AccessPairs, slicing: Slicing) -> tuple[int, int] | None:
    """The period and the latest delay with which a step stays ahead of all that depend on it."""
    periods: set[int] = set()
    delays: list[int] = []
    for access, _, later in conflicts:
        slices = slicing.window(access)
        if slices is None or (period := later.period_of(slices)) is None:
            return None
        periods.add(period)
        delays.append(later.delay_of(slices, period, slices.low))
    return (periods.pop(), min(delays)) if len(periods) == 1 else None


def _alongside(reads: _AccessPairs, slicing: Slicing) -> tuple[int, int] | None:
    """The period and delay with which a second reader finds its rows in the first one's window."""
    for access, _, other in reads:
        slices = slicing.window(access)
        if slices is not None and (period := other.period_of(slices)) is not None:
            return period, other.delay_of(slices, period, slices.high)
    return None
