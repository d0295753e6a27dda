"""
Packs buffers of which some pairs may overlap, if the one is shifted far enough against the other.

The few pairs that the peak depends on are stacked and pinned, and the rest is packed around them.
"""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import pairwise
from math import inf
from typing import NamedTuple

from memdialect.packing.model import Buffer, DoesNotFit, InvalidProblem, Layout, Placement, Pool
from memdialect.packing.overlap_stacks import Overlap, pressure_of, stackings
from memdialect.packing.planner import pack as pack_apart
from memdialect.support.intervals import Interval, intersect, profile, unite

_Pack = Callable[[Sequence[Buffer], Sequence[Pool]], Layout]

_MOST_SEARCHES = 3
_screen: _Pack = partial(pack_apart, algorithm="greedy-by-size")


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
        for stacked in stackings(own, pool, allowed, pressure):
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
