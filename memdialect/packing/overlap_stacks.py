"""Pairs of buffers that may overlap at a shift: the bytes that they need, and how to stack them."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import product
from math import inf
from typing import NamedTuple

from memdialect.packing.model import Buffer, Pool
from memdialect.support.intervals import Interval, conflicting_pairs, intersect, profile, unite
from memdialect.support.shifts import Shifts
from memdialect.support.units import align_up


class Overlap(NamedTuple):
    """Two buffers, by name, that may share bytes although they are live together."""

    source: str
    result: str
    shifts: Shifts


class Pressure(NamedTuple):
    """The bytes that are live in one pool, if every overlap is used to the full."""

    levels: dict[int, int]
    """From each step at which they change."""
    needed: list[Overlap]
    """The overlaps without which there would be more at some step than at the peak."""

    @property
    def peak(self) -> int:
        return max(self.levels.values(), default=0)


def pressure_of(buffers: Sequence[Buffer], overlaps: Sequence[Overlap]) -> Pressure:
    named = {buffer.name: buffer for buffer in buffers}
    savings = {
        each: (intersect(old.lifetime, new.lifetime), each.shifts.most_shared(old.size, new.size))
        for each in overlaps
        for old, new in [(named[each.source], named[each.result])]
    }
    items = [(buffer.lifetime, buffer.size) for buffer in buffers]
    levels = profile([*items, *((common, -saved) for common, saved in savings.values())])
    peak, apart = max(levels.values(), default=0), dict(levels)
    needed: list[Overlap] = []
    for each, (common, saved) in sorted(savings.items(), key=lambda item: item[1][1]):
        steps = [step for step in apart if any(start <= step < end for start, end in common)]
        if any(apart[step] + saved > peak for step in steps):
            needed.append(each)
        else:
            apart |= {step: apart[step] + saved for step in steps}
    return Pressure(levels, needed)


def stackings(
    named: Mapping[str, Buffer], pool: Pool, overlaps: Sequence[Overlap], pressure: Pressure
) -> Iterator[dict[str, int]]:
    """Offsets to try for the buffers that overlap: at the bottom of the pool, or at its top."""
    floor = next((end for start, end in unite(pool.reserved) if not start), 0)
    tried: list[dict[str, int]] = []
    styles = [_Style(*flags) for flags in product((True, False), repeat=3)]
    for chosen, style in product((pressure.needed, overlaps), styles):
        stacks = [_stack(group, overlaps, pool, style) for group in _groups(named, chosen)]
        for top in (0, floor + pressure.peak):
            offsets: dict[str, int] = {}
            for stack in stacks:
                alignment = max(pool.alignment, *(named[name].alignment for name in stack))
                height = max(offset + named[name].size for name, offset in stack.items())
                base = align_up(max(floor, top - height), alignment)
                offsets |= {name: base + offset for name, offset in stack.items()}
            if offsets not in tried:
                tried.append(offsets)
                yield offsets


def _groups(named: Mapping[str, Buffer], overlaps: Iterable[Overlap]) -> list[list[Buffer]]:
    """The buffers of some overlaps by their first steps, cut where none is live."""
    pairs = ((named[each.source], named[each.result]) for each in overlaps)
    members = {b.name: b for pair in pairs if all(b.offset is None for b in pair) for b in pair}
    groups: list[list[Buffer]] = []
    end = -inf
    for member in sorted(members.values(), key=lambda each: each.lifetime):
        if member.lifetime[0][0] >= end:
            groups.append([])
        groups[-1].append(member)
        end = max(end, member.lifetime[-1][1])
    return groups


class _Style(NamedTuple):
    """One way to stack the buffers of a group."""

    is_from_top: bool
    is_tight: bool
    """Buffers that are live together overlap all they can, and leave the rest in one piece."""
    starts_wide: bool
    """The first buffer goes to an end of the span that the group is known to need."""


def _stack(
    group: Sequence[Buffer], overlaps: Sequence[Overlap], pool: Pool, style: _Style
) -> dict[str, int]:
    """
    Offsets from zero. Each buffer goes as near to one end as the earlier ones allow, so that a
    chain comes back to that end wherever there is room, and its shifts add up only in between.
    """
    names = {each.name for each in group}
    own = [each for each in overlaps if {each.source, each.result} <= names]
    allowed = {(source, result): shifts for source, result, shifts in own}
    allowed |= {(new, old): Shifts(-high, -low) for (old, new), (low, high) in allowed.items()}
    conflicts = conflicting_pairs([each.lifetime for each in group])
    span = (0, pressure_of(group, own).peak if style.starts_wide else 0)
    taken: list[Interval] = []
    for number, buffer in enumerate(group):
        neighbours = [each for each in conflicts[number] if each < number]
        forbidden: list[Interval] = []
        for other in neighbours:
            shifts = allowed.get((group[other].name, buffer.name), Shifts(inf, inf))
            start, end = taken[other]
            first = start + 1 - buffer.size
            bounds = (start + shifts.low, start + shifts.high + 1)
            low, past = (int(max(first, min(end, each))) for each in bounds)
            forbidden += ((first, low), (past, end))
        spans = [span]
        if style.is_tight and neighbours:
            spans.insert(0, _hull(taken[each] for each in neighbours))
        step = max(buffer.alignment, pool.alignment)
        offset = _nearest(unite(forbidden), buffer.size, step, spans, style.is_from_top)
        taken.append((offset, offset + buffer.size))
        span = _hull((span, taken[-1]))
    alignment = max(pool.alignment, *(each.alignment for each in group))
    base = _hull(taken)[0] // alignment * alignment
    return {each.name: start - base for each, (start, _) in zip(group, taken, strict=True)}


def _hull(spans: Iterable[Interval]) -> Interval:
    starts, ends = zip(*spans, strict=True)
    return min(starts), max(ends)


def _nearest(
    forbidden: Sequence[Interval],
    size: int,
    step: int,
    spans: Sequence[Interval],
    is_from_top: bool,
) -> int:
    """The free offset that widens each of `spans` least, and of those the nearest to one end."""
    downwards = (*(high - size for _, high in spans), *(start - 1 for start, _ in forbidden))
    upwards = (*(low for low, _ in spans), *(end for _, end in forbidden))
    offsets = [*(each // step * step for each in downwards), *(align_up(n, step) for n in upwards)]
    free = (each for each in offsets if not any(start <= each < end for start, end in forbidden))

    def rank(offset: int) -> tuple[int, ...]:
        widths = (max(high, offset + size) - min(low, offset) for low, high in spans)
        return *widths, -offset if is_from_top else offset

    return min(free, key=rank)
