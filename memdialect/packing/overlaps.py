"""
Packs buffers of which some pairs may overlap, if the one is shifted far enough against the other.

The few pairs that the peak depends on are stacked and pinned, and the rest is packed around them.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import pairwise, product
from math import inf
from typing import NamedTuple

from memdialect.packing.model import Buffer, DoesNotFit, InvalidProblem, Layout, Placement, Pool
from memdialect.packing.planner import pack as pack_apart
from memdialect.support.intervals import Interval, conflicting_pairs, intersect, profile, unite
from memdialect.support.shifts import Shifts
from memdialect.support.units import align_up

_Pack = Callable[[Sequence[Buffer], Sequence[Pool]], Layout]

_MOST_SEARCHES = 3
_screen: _Pack = partial(pack_apart, algorithm="greedy-by-size")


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


def pack_overlapping(
    buffers: Sequence[Buffer], pools: Sequence[Pool], overlaps: Sequence[Overlap], pack: _Pack
) -> Layout:
    """Like `pack`, but with those `overlaps` that make a pool lower. Buffers name their pools."""
    if not overlaps:
        return pack(buffers, pools)
    named = {buffer.name: buffer for buffer in buffers}
    pins: dict[str, int] = {}
    for source, result, shifts in overlaps:
        old, new = named[source].offset, named[result].offset
        if old is not None and new is not None and shifts.allows(new - old):
            pins |= {source: old, result: new}
    best = _attempt(buffers, pools, pins, pack)
    if best.failure is not None:
        named = _in_large_enough_pools(named, pools, overlaps)
        buffers = list(named.values())
    for pool in pools:
        own = {name: each for name, each in named.items() if each.pools[0] == pool.name}
        allowed = [each for each in overlaps if each.source in own and each.result in own]
        pressure = pressure_of(list(own.values()), allowed)
        if not pressure.needed:
            continue
        # A quick algorithm tells which stackings are worth a search.
        screened: list[tuple[tuple[int, int], dict[str, int]]] = []
        for stacked in _stackings(own, pool, allowed, pressure):
            # It may lie on a pin, on reserved bytes or across a bank.
            with suppress(InvalidProblem):
                offsets = stacked | pins
                screened.append((_attempt(buffers, pools, offsets, _screen).cost, offsets))
        for _, stacked in sorted(screened, key=lambda each: each[0])[:_MOST_SEARCHES]:
            stays = all(best.layout.placements[name].pool == pool.name for name in own)
            if stays and best.layout.heights[pool.name] <= pressure.peak:
                break
            if (attempt := _attempt(buffers, pools, stacked, pack)).cost < best.cost:
                best, pins = attempt, stacked
    if best.failure is not None:
        failure = best.failure
        raise DoesNotFit(
            str(failure),
            failure.buffers,
            proved=failure.proved and not pins and _is_hopeless(buffers, pools, overlaps),
            shortfalls=failure.shortfalls,
            best=best.layout,
        )
    return best.layout


def _in_large_enough_pools(
    named: Mapping[str, Buffer], pools: Sequence[Pool], overlaps: Sequence[Overlap]
) -> dict[str, Buffer]:
    """Pairs are stacked in their first pool, so each drops those that cannot hold the two."""
    capacities = {pool.name: inf if pool.capacity is None else pool.capacity for pool in pools}
    moved = dict(named)
    for source, result, shifts in overlaps:
        old, new = named[source], named[result]
        size = old.size + new.size - shifts.most_shared(old.size, new.size)
        fitting = [name for name in old.pools if name in new.pools and capacities[name] >= size]
        for name in (source, result):
            if fitting and fitting[0] in (candidates := moved[name].pools):
                moved[name] = replace(moved[name], pools=candidates[candidates.index(fitting[0]) :])
    return moved


def _is_hopeless(
    buffers: Sequence[Buffer], pools: Sequence[Pool], overlaps: Sequence[Overlap]
) -> bool:
    capacity = sum(inf if pool.capacity is None else pool.capacity for pool in pools)
    return pressure_of(buffers, overlaps).peak > capacity


def _stackings(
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


class _Candidate(NamedTuple):
    layout: Layout
    failure: DoesNotFit | None
    cost: tuple[int, int]
    """The bytes by which the pools overflow, and the bytes that they hold."""


def _attempt(
    buffers: Sequence[Buffer], pools: Sequence[Pool], pins: Mapping[str, int], pack: _Pack
) -> _Candidate:
    """Pack around some buffers that are pinned at `pins`, where they may overlap."""
    pinned = [replace(each, offset=pins[each.name]) for each in buffers if each.name in pins]
    covers = _covers(pinned)
    # A pin past the capacity is an invalid problem. Here it is a layout that does not fit.
    ends = {
        p.name: max((_end(c) for c in covers if c.pools[0] == p.name), default=0) for p in pools
    }
    widened = [
        pool
        if pool.capacity is None
        else replace(pool, capacity=max(pool.capacity, ends[pool.name]))
        for pool in pools
    ]
    failure = None
    try:
        layout = pack([*covers, *(each for each in buffers if each.name not in pins)], widened)
    except DoesNotFit as error:
        layout, failure = error.best, error
    placements = {
        each.name: Placement(each.pools[0], pins[each.name])
        if each.name in pins
        else layout.placements[each.name]
        for each in buffers
    }
    heights = layout.heights
    short = {p.name: heights[p.name] - p.capacity for p in pools if p.capacity is not None}
    short = {name: lack for name, lack in short.items() if lack > 0}
    if short and pinned:
        inside = (each for each in buffers if placements[each.name].pool in short)
        top = max(inside, key=lambda each: placements[each.name].offset + each.size)
        message = f"no layout found: buffer {top.name!r} fits nowhere"
        failure = DoesNotFit(message, [top.name], proved=False, shortfalls=short, best=layout)
    layout = replace(layout, placements=placements, optimal=False)
    return _Candidate(layout, failure, (sum(short.values()), sum(heights.values())))


def _end(pinned: Buffer) -> int:
    return (pinned.offset or 0) + pinned.size


def _covers(pinned: Sequence[Buffer]) -> list[Buffer]:
    """Pinned buffers that never overlap, and take the same bytes at each step as `pinned` do."""
    steps: dict[tuple[str, Interval], list[Interval]] = {}
    for period in pairwise(profile((each.lifetime, 0) for each in pinned)):
        live = [each for each in pinned if intersect(each.lifetime, (period,))]
        for pool in dict.fromkeys(each.pools[0] for each in live):
            for span in unite((b.offset or 0, _end(b)) for b in live if b.pools[0] == pool):
                steps.setdefault((pool, span), []).append(period)
    return [
        Buffer(f"overlap {number}", end - start, unite(periods), offset=start, pools=(pool,))
        for number, ((pool, (start, end)), periods) in enumerate(steps.items())
    ]
