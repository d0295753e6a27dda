"""One pool's buffers, in the form that the algorithms work on."""

from bisect import bisect_left, insort
from collections.abc import Iterable, Sequence
from copy import copy
from functools import cached_property
from itertools import accumulate
from math import gcd, lcm

from memdialect.packing.model import Buffer, Pool, Window
from memdialect.packing.sections import cut_into_sections
from memdialect.support.intervals import Interval, unite
from memdialect.support.units import align_up

_NOWHERE = 1 << 256
"""An offset beyond any capacity."""


class PackingArena:
    """The packing problem of one pool. Buffers are known by their index.

    None has size zero. Two conflict exactly if they are live in the same section (sections.py).
    """

    def __init__(self, buffers: Sequence[Buffer], pool: Pool) -> None:
        self.buffers = buffers
        self.pool = pool
        self.count = len(buffers)
        self.sizes = [buffer.size for buffer in buffers]
        self.alignments = [lcm(buffer.alignment, pool.alignment) for buffer in buffers]
        self.pins = {i: b.offset for i, b in enumerate(buffers) if b.offset is not None}
        self.choices: dict[int, list[int]] = {}
        """For some buffers, the only offsets that they may have, sorted."""
        self.reserved = unite(pool.reserved)
        self.spans, self.windows, self.section_count = cut_into_sections(buffers)
        """For each buffer, the ranges of sections in which it is live, and any windows in them."""
        self.grain = gcd(*self.alignments) or 1
        """Every offset is a multiple of this."""
        self.padded = [align_up(size, self.grain) for size in self.sizes]
        """What each buffer takes up when another lies above it."""
        self._clearances: dict[tuple[int, int], int | None] = {}

    def height(self, offsets: Sequence[int]) -> int:
        return max(map(int.__add__, offsets, self.sizes), default=0)

    def is_rectangle(self, index: int, *, pinned_too: bool = False) -> bool:
        """Whether a buffer is one unpinned span that needs no more alignment than any other."""
        return (
            len(self.spans[index]) == 1
            and self.alignments[index] == self.grain
            and (pinned_too or index not in self.pins)
            and index not in self.windows
            and not self.pool.bank_size
        )

    def in_sections(self, index: int) -> Buffer:
        """A buffer for a smaller arena, with these sections as its units of time."""
        return Buffer(
            self.buffers[index].name,
            self.sizes[index],
            self.spans[index],
            alignment=self.alignments[index],
            offset=self.pins.get(index),
            windows=self.windows.get(index, ()),
        )

    def with_pins(self, pins: dict[int, int]) -> "PackingArena":
        pinned = copy(self)
        pinned.pins = pins
        for cached in ("pinned", "step", "_remainders", "is_unconstrained"):
            vars(pinned).pop(cached, None)
        return pinned

    def with_choices(self, choices: dict[int, list[int]]) -> "PackingArena | None":
        """
        The arena in which some buffers may have only the given offsets. Those that are left with
        one are pinned. None if one is left with none.
        """
        placed, pins = Occupancy(self, self.pins.items()), dict(self.pins)
        choices, is_settled = dict(choices), False
        while not is_settled:
            is_settled = True
            for index, offsets in list(choices.items()):
                taken = placed.taken(index)
                choices[index] = [at for at in offsets if self.lowest(index, at, taken) == at]
                if not choices[index]:
                    return None
                if len(choices[index]) == 1:
                    (pins[index],), is_settled = choices.pop(index), False
                    placed.add(index, pins[index])
        arena = self.with_pins(pins)
        arena.choices = choices
        return arena

    def loads(self, sizes: Sequence[int]) -> list[int]:
        """For each section, the sum of `sizes` over the buffers that are live in it."""
        changes = [0] * (self.section_count + 1)
        for size, spans in zip(sizes, self.spans, strict=True):
            for first, last in spans:
                changes[first] += size
                changes[last] -= size
        return list(accumulate(changes[:-1]))

    def live_bytes(self) -> list[int]:
        """For each section, the bytes that are in use in it."""
        freed = [0] * (self.section_count + 1)
        for index, windows in self.windows.items():
            for first, last, low, high in windows:
                freed[first] += self.sizes[index] - high + low
                freed[last] -= self.sizes[index] - high + low
        return list(map(int.__sub__, self.loads(self.sizes), accumulate(freed)))

    def clearance(self, lower: int, upper: int) -> int | None:
        """
        The least by which the offset of `upper` exceeds that of `lower`, if it lies above it.
        Windows can make that zero or negative. None if the two do not conflict.
        """
        if (lower, upper) not in self._clearances:
            self._clearances[lower, upper] = max(
                (
                    below.high - above.low
                    for below in self.pieces[lower]
                    for above in self.pieces[upper]
                    if below.start < above.end and above.start < below.end
                ),
                default=None,
            )
        return self._clearances[lower, upper]

    @cached_property
    def pieces(self) -> list[list[Window]]:
        """For each buffer, the bytes that it uses in each range of sections."""
        return [self.in_sections(index).pieces() for index in range(self.count)]

    @cached_property
    def is_unconstrained(self) -> bool:
        """Whether a buffer can have any offset at which another one lets it lie."""
        is_shaped = self.reserved or self.pool.bank_size
        return not is_shaped and not any(self.step % alignment for alignment in self.alignments)

    def lowest(self, index: int, floor: int, taken: Sequence[Interval] = ()) -> int:
        """The first offset from `floor` that the pool allows and that avoids sorted `taken`."""
        if index in self.choices:
            offsets = self.choices[index]
            return offsets[at] if (at := bisect_left(offsets, floor)) < len(offsets) else _NOWHERE
        size, alignment, bank = self.sizes[index], self.alignments[index], self.pool.bank_size
        if self.reserved:
            taken = sorted([*taken, *self.reserved])
        offset = first_allowed_offset(floor, size, alignment, bank)
        for low, high in taken:
            if high > offset:
                if low >= offset + size:
                    break
                offset = first_allowed_offset(high, size, alignment, bank)
        return offset

    def peaks(self, values: Sequence[int]) -> list[int]:
        """For each buffer, the greatest of the sections' `values` while it is live."""
        # Row k holds the maxima of windows of 2**k sections; two windows cover any span.
        rows = [values]
        longest = max(last - first for spans in self.spans for first, last in spans)
        for k in range(longest.bit_length() - 1):
            rows.append(list(map(max, rows[k], rows[k][1 << k :])))

        def peak(span: Interval) -> int:
            k = (span[1] - span[0]).bit_length() - 1
            return max(rows[k][span[0]], rows[k][span[1] - (1 << k)])

        return [max(map(peak, spans)) for spans in self.spans]

    @cached_property
    def anchors(self) -> list[Interval]:
        """For each buffer, its longest span."""
        return [
            spans[0] if len(spans) == 1 else max(spans, key=lambda span: span[1] - span[0])
            for spans in self.spans
        ]

    def pinned_near(self, index: int) -> Sequence[Interval]:
        """The sorted byte ranges of the pinned buffers that conflict with `index`."""
        return self.pinned.taken(index) if self.pins else ()

    @cached_property
    def pinned(self) -> "Occupancy":
        """The pins alone. It is shared, so nothing may be added to it."""
        return Occupancy(self, self.pins.items())

    @cached_property
    def lengths(self) -> list[int]:
        """For each buffer, the number of sections in which it is live."""
        return [sum(last - first for first, last in spans) for spans in self.spans]

    def reachable(self, height: int) -> int:
        """The greatest height, up to `height`, that a layout without needless gaps can have."""
        return height - min((height - rest) % self.step for rest in self._remainders)

    def next_reachable(self, height: int) -> int:
        """The least such height from `height` up."""
        return height + min((rest - height) % self.step for rest in self._remainders)

    @cached_property
    def _remainders(self) -> set[int]:
        return {size % self.step for size in self.sizes}

    @cached_property
    def step(self) -> int:
        """A number that divides every offset and padded size in a layout without needless gaps."""
        edges = [*self.padded, *self.pins.values(), *(high for _, high in self.reserved)]
        for windows in self.windows.values():
            edges += (edge for window in windows for edge in (window.low, window.high))
        # A window that rests on a buffer starts at that buffer's end, not at its padded end.
        edges += self.sizes if self.windows else ()
        step = gcd(*edges, self.pool.bank_size or 0)
        while misfits := [a for a in set(self.alignments) if step % a and a % step]:
            step = gcd(step, *misfits)
        return step


class Occupancy:
    """Buffers that have an offset, indexed by time so that no conflict graph is needed."""

    def __init__(self, arena: PackingArena, placed: Iterable[tuple[int, int]] = ()) -> None:
        self.arena = arena
        self.extents: dict[int, Interval] = {}
        # Among spans of similar length, those that meet a range are close in the order of starts.
        self._by_length: dict[int, list[tuple[int, int, int]]] = {}
        for index, offset in placed:
            self.add(index, offset)

    def add(self, index: int, offset: int) -> None:
        self.extents[index] = (offset, offset + self.arena.sizes[index])
        for first, last in self.arena.spans[index]:
            reach = 1 << (last - first).bit_length()
            insort(self._by_length.setdefault(reach, []), (first, last, index))

    def neighbours(self, index: int) -> list[int]:
        """The placed buffers that conflict with `index`, some perhaps more than once."""
        return self.live_in(self.arena.spans[index])

    def live_in(self, ranges: Iterable[Interval]) -> list[int]:
        """The placed buffers that are live in some ranges of sections."""
        found: list[int] = []
        for first, last in ranges:
            for reach, spans in self._by_length.items():
                near = spans[bisect_left(spans, (first - reach,)) : bisect_left(spans, (last,))]
                found += [other for _, end, other in near if end > first]
        return found

    def taken(self, index: int) -> list[Interval]:
        """The sorted byte ranges that `index` must avoid."""
        arena, others = self.arena, self.neighbours(index)
        if not arena.windows:
            return sorted(map(self.extents.__getitem__, others))
        # A range may be reversed: it then only keeps the buffer from spanning both its ends.
        return sorted(
            (
                self.extents[other][0] + arena.sizes[index] - (arena.clearance(index, other) or 0),
                self.extents[other][0] + (arena.clearance(other, index) or 0),
            )
            for other in others
        )

    def offsets(self) -> list[int]:
        """The offset of every buffer, once all are placed."""
        return [self.extents[index][0] for index in range(self.arena.count)]


def first_allowed_offset(offset: int, size: int, alignment: int, bank: int | None) -> int:
    """Round `offset` up until it is aligned and straddles no bank that it need not."""
    offset += -offset % alignment
    while bank and offset % bank and offset % bank + size > bank:
        offset = align_up(align_up(offset, bank), alignment)
    return offset
