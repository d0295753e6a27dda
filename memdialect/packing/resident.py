"""Packs buffers that are all live all the time, as constants are. Only alignment leaves gaps."""

from bisect import bisect_left, insort
from collections.abc import Sequence
from dataclasses import dataclass, field

from memdialect.packing.arena import first_allowed_offset
from memdialect.packing.model import Buffer, InvalidProblem, Placement, Pool
from memdialect.support.intervals import Interval

_GAPS_TRIED = 16


@dataclass
class _FreeList:
    pool: Pool
    top: int = 0
    """Everything from here up is free."""
    gaps: list[tuple[int, int]] = field(default_factory=list[tuple[int, int]])
    """The length and start of each free range below that, shortest first."""

    def block(self, ranges: Sequence[Interval]) -> None:
        for start, end in sorted(ranges):
            self._release(self.top, start)
            self.top = max(self.top, end)

    def shortfall(self, buffer: Buffer) -> int:
        end = self._first_offset(buffer, self.top) + buffer.size
        return 0 if self.pool.capacity is None else end - self.pool.capacity

    def take(self, buffer: Buffer) -> int | None:
        first = bisect_left(self.gaps, (buffer.size, 0))
        tried = self.gaps[first : first + _GAPS_TRIED] + self.gaps[-1:]
        for length, start in tried:
            offset = self._first_offset(buffer, start)
            if offset + buffer.size <= start + length:
                del self.gaps[bisect_left(self.gaps, (length, start))]
                self._release(start, offset)
                self._release(offset + buffer.size, start + length)
                return offset
        if self.shortfall(buffer) > 0:
            return None
        offset = self._first_offset(buffer, self.top)
        self.block([(offset, offset + buffer.size)])
        return offset

    def _release(self, start: int, end: int) -> None:
        if start < end:
            insort(self.gaps, (end - start, start))

    def _first_offset(self, buffer: Buffer, floor: int) -> int:
        alignment = max(buffer.alignment, self.pool.alignment)
        return first_allowed_offset(floor, buffer.size, alignment, self.pool.bank_size)


@dataclass
class ResidentLayout:
    """The result of `pack_resident`: the buffers that were placed, and those that were not."""

    placements: dict[str, Placement] = field(default_factory=dict[str, Placement])
    shortfalls: dict[str, dict[str, int]] = field(default_factory=dict[str, dict[str, int]])
    """For each buffer that fits nowhere, the bytes that each of its candidates lacks."""


def pack_resident(buffers: Sequence[Buffer], pools: Sequence[Pool]) -> ResidentLayout:
    """
    Each buffer goes to the first of its `pools` that has room. Those with the most `accesses` for
    their size choose first. Raises `InvalidProblem` for a pin that cannot be kept.
    """

    def by_alignment(buffer: Buffer) -> tuple[float, ...]:
        # Smaller alignments fill the gaps of larger ones, and the longest gap comes last.
        return (-buffer.alignment, -buffer.size % buffer.alignment, -buffer.size)

    def hot_first(buffer: Buffer) -> tuple[float, ...]:
        return (len(buffer.pools), -buffer.accesses / max(1, buffer.size), *by_alignment(buffer))

    def large_first(buffer: Buffer) -> tuple[float, ...]:
        return (len(buffer.pools), -buffer.size)

    first = _in_order(sorted(buffers, key=hot_first), pools)
    if not first.shortfalls:
        return first
    second = _in_order(sorted(buffers, key=large_first), pools)
    return first if second.shortfalls else second


def _in_order(buffers: Sequence[Buffer], pools: Sequence[Pool]) -> ResidentLayout:
    layout = ResidentLayout()
    free = {pool.name: _FreeList(pool) for pool in pools}
    for name, free_list in free.items():
        taken = list(free_list.pool.reserved)
        for buffer in buffers:
            if buffer.offset is not None and buffer.pools[0] == name:
                taken.append(_pinned_range(buffer, buffer.offset, free_list.pool, taken))
                layout.placements[buffer.name] = Placement(name, buffer.offset)
        free_list.block(taken)
    for buffer in (buffer for buffer in buffers if buffer.offset is None):
        for name in buffer.pools:
            if (offset := free[name].take(buffer) if buffer.size else 0) is not None:
                layout.placements[buffer.name] = Placement(name, offset)
                break
        else:
            layout.shortfalls[buffer.name] = {n: free[n].shortfall(buffer) for n in buffer.pools}
    return layout


def _pinned_range(buffer: Buffer, start: int, pool: Pool, taken: Sequence[Interval]) -> Interval:
    end, alignment = start + buffer.size, max(buffer.alignment, pool.alignment)
    if start < 0 or start % alignment:
        fault = f"is not a multiple of {alignment} from 0 up"
    elif pool.capacity is not None and end > pool.capacity:
        fault = f"ends past the capacity {pool.capacity}"
    elif any(low < end and start < high for low, high in taken):
        fault = "overlaps another pin or reserved bytes"
    else:
        return start, end
    raise InvalidProblem(f"the pin at offset {start} of pool @{pool.name} {fault}", [buffer.name])
