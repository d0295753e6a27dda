"""The skyline heuristic: sweeps up the addresses, filling each stretch of time as it frees."""

from bisect import bisect_left, bisect_right, insort
from collections.abc import Sequence
from heapq import heappop, heappush
from itertools import accumulate
from typing import NamedTuple

from memdialect.packing.arena import PackingArena
from memdialect.packing.budget import Budget
from memdialect.packing.greedy import first_fit
from memdialect.support.intervals import Interval

# Below these, numpy costs more than it saves: to call, and to import.
_LONG_SCAN = 40
_LARGE_ARENA = 1500

# Among dense pins, one look at all of them is cheaper than running into each.
_SETBACKS_BEFORE_LOOKING_AHEAD = 4

# What can happen at a level, in the order in which it is handled.
_TOP, _PIN, _RETRY = range(3)


class WaitPolicy(NamedTuple):
    """The costs by which a sweep leaves a free stretch empty, because it is about to widen."""

    weights: Sequence[float]
    """What a wasted byte costs in each section, as running sums from zero."""
    strength: float


def sweep(
    arena: PackingArena,
    order: Sequence[int],
    budget: Budget,
    *,
    patient: bool = False,
    policy: WaitPolicy | None = None,
    limit: int | None = None,
) -> list[int] | None:
    """Offsets for all buffers. Of those that fit a free stretch, the first in `order` takes it.

    A buffer that only alignment keeps from the current level is placed just above it, unless
    `patient` says to leave the bytes in between to others. With a `limit` on its work, the sweep
    gives up when that or the budget runs out.
    """
    if arena.windows:
        # The skyline is made of whole buffers, and pins may already lie in each other's.
        return first_fit(arena, order, budget).offsets()
    state = _Sweep(arena, order, patient, policy)
    stop = None if limit is None else budget.spent + limit
    while True:
        finished = state.advance()
        budget.spend(state.work + state.waiting.work)
        state.work = state.waiting.work = 0
        if finished:
            return state.offsets
        if stop is not None and (budget.spent > stop or budget.exhausted):
            return None


class _Sweep:
    def __init__(
        self, arena: PackingArena, order: Sequence[int], patient: bool, policy: WaitPolicy | None
    ) -> None:
        self.offsets = [-1] * arena.count
        self.waiting = _Waiting(arena, order)
        self.work = 0
        self._arena = arena
        self._patient = patient
        self._policy = policy
        self._mean_size = sum(arena.sizes) // arena.count
        self._busy = _Busy(arena.section_count)
        self._pins = sorted((offset, index) for index, offset in arena.pins.items())
        self._events = [(offset, _PIN, index) for offset, index in self._pins]
        self._setbacks = [0] * arena.count
        self._level = 0
        self._freed = [0]
        """Sections around which something may fit at this level."""

    def advance(self) -> bool:
        """Go through some levels, and say whether that was all."""
        events, freed, spans = self._events, self._freed, self._arena.spans
        while self.work < 20_000:
            while events and events[0][0] == self._level:
                _, kind, index = heappop(events)
                if kind == _TOP:
                    for first, _ in spans[index]:
                        self._busy.remove(first)
                        freed.append(first)
                elif kind == _PIN:
                    self._place(index, self._level)
                else:
                    freed.append(self.waiting.put_back(index))
            self._fill()
            if not events:
                return True
            self._level = events[0][0]
        return False

    def _fill(self) -> None:
        given_up: set[Interval] = set()
        while self._freed:
            stretch = self._busy.free_around(self._freed.pop())
            if stretch is None or stretch in given_up:
                continue
            index = self.waiting.take(*stretch)
            if index is None:
                given_up.add(stretch)
            elif self._policy and self._should_wait(self._policy, index, stretch):
                self.waiting.put_back(index)
                given_up.add(stretch)
            elif not self._try(index):
                self._freed.append(stretch[0])

    def _try(self, index: int) -> bool:
        """Place a buffer whose longest span is free, or else put it off until it may fit."""
        arena, level = self._arena, self._level
        spans, alignment = arena.spans[index], arena.alignments[index]
        self.work += 10 + 2 * len(spans)
        floor = max(level, self._busy.top_of(spans)) if len(spans) > 1 else level
        offset = arena.lowest(index, floor)
        if self._pins and (pins := self._pins_below(index, offset + arena.sizes[index])):
            self._setbacks[index] += 1
            if self._setbacks[index] % _SETBACKS_BEFORE_LOOKING_AHEAD == 0:
                pins = [pin for pin in arena.pinned_near(index) if pin[0] > level]
                self.work += 5 + len(pins) // 2
            floor = offset = max(arena.lowest(index, offset, pins), pins[0][1])
        if floor > level or offset - level >= (1 if self._patient else alignment):
            heappush(self._events, (offset, _RETRY, index))
            return False
        self._place(index, offset)
        return True

    def _place(self, index: int, offset: int) -> None:
        self.offsets[index] = offset
        top = offset + self._arena.padded[index]
        heappush(self._events, (top, _TOP, index))
        for first, last in self._arena.spans[index]:
            self._busy.add(first, last, top)
            self._freed += (last, first - 1)

    def _pins_below(self, index: int, top: int) -> list[Interval]:
        """The byte ranges of conflicting pins that start between the current level and `top`."""
        arena = self._arena
        low, high = bisect_left(self._pins, (self._level + 1,)), bisect_left(self._pins, (top,))
        if high - low > _LONG_SCAN:
            near = arena.pinned_near(index)
            self.work += 5 + len(near) // 3
            return [pin for pin in near if self._level < pin[0] < top]
        self.work += 2 + high - low
        return [
            (offset, offset + arena.sizes[pin])
            for offset, pin in self._pins[low:high]
            if any(a < d and c < b for a, b in arena.spans[index] for c, d in arena.spans[pin])
        ]

    def _should_wait(self, policy: WaitPolicy, index: int, stretch: Interval) -> bool:
        """Whether waiting for a neighbour to end wastes less than the gaps left beside `index`."""
        self.work += 3
        if (wall := self._busy.lower_wall(stretch)) is None:
            return False
        weights, (first, last) = policy.weights, self._arena.anchors[index]
        whole, covered = weights[stretch[1]] - weights[stretch[0]], weights[last] - weights[first]
        # What is left of a long stretch is no sliver: other buffers will fill it.
        slivers = min(whole - covered, covered / 2)
        delay = (wall - self._level) / min(self._arena.sizes[index], self._mean_size)
        return delay * whole < policy.strength * slivers


class _Busy:
    """The disjoint ranges of sections in which the current level is taken."""

    def __init__(self, section_count: int) -> None:
        self._firsts = [-1, section_count]
        self._lasts = {-1: 0, section_count: section_count + 1}
        self._tops: dict[int, int] = {}

    def add(self, first: int, last: int, top: int) -> None:
        insort(self._firsts, first)
        self._lasts[first] = last
        self._tops[first] = top

    def remove(self, first: int) -> None:
        del self._firsts[bisect_left(self._firsts, first)]

    def free_around(self, section: int) -> Interval | None:
        after = bisect_right(self._firsts, section)
        start = self._lasts[self._firsts[after - 1]]
        return (start, self._firsts[after]) if start <= section else None

    def lower_wall(self, stretch: Interval) -> int | None:
        """The level at which a free stretch next grows."""
        before = self._firsts[bisect_left(self._firsts, stretch[1]) - 1]
        tops = [self._tops[first] for first in (before, stretch[1]) if first in self._tops]
        return min(tops, default=None)

    def top_of(self, spans: Sequence[Interval]) -> int:
        """The level at which all of `spans` are free, or zero if they are now."""
        firsts, top = self._firsts, 0
        for first, last in spans:
            for other in firsts[bisect_right(firsts, first) - 1 : bisect_left(firsts, last)]:
                if self._lasts[other] > first:
                    top = max(top, self._tops[other])
        return top


class _Waiting:
    """The unplaced buffers, sorted by where their longest span starts."""

    def __init__(self, arena: PackingArena, order: Sequence[int]) -> None:
        entries = sorted(
            (*arena.anchors[index], rank, index)
            for rank, index in enumerate(order)
            if index not in arena.pins
        )
        self._entries = entries
        self._slot_of = {entry[3]: slot for slot, entry in enumerate(entries)}
        starting = [0] * (arena.section_count + 1)
        for entry in entries:
            starting[entry[0] + 1] += 1
        self._first_slot = list(accumulate(starting))
        self._urgency = [len(order) - entry[2] for entry in entries]
        self._never = arena.section_count + 1
        self._ends = [entry[1] for entry in entries]
        self.work = 0
        self._arrays = None
        if len(entries) >= _LARGE_ARENA:
            import numpy as np

            self._arrays = np.array(self._ends, np.int32), np.array(self._urgency, np.int32)

    def take(self, first: int, last: int) -> int | None:
        """Remove and return the most urgent buffer whose longest span lies within a range."""
        low, high = self._first_slot[first], self._first_slot[last]
        if self._arrays and high - low > _LONG_SCAN:
            self.work += 5 + (high - low) // 2000
            ends, urgency = self._arrays
            slot = low + int(((ends[low:high] <= last) * urgency[low:high]).argmax())
            if self._ends[slot] > last:
                return None
        else:
            self.work += 2 + (high - low) // 16
            fitting = [slot for slot, end in enumerate(self._ends[low:high], low) if end <= last]
            if not fitting:
                return None
            slot = max(fitting, key=self._urgency.__getitem__)
        self._set_end(slot, self._never)
        return self._entries[slot][3]

    def put_back(self, index: int) -> int:
        """Return a buffer, and give the section in which its longest span starts."""
        slot = self._slot_of[index]
        first, last, _, _ = self._entries[slot]
        self._set_end(slot, last)
        return first

    def _set_end(self, slot: int, end: int) -> None:
        self._ends[slot] = end
        if self._arrays:
            self._arrays[0][slot] = end
