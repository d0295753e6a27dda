"""The algorithms that aim at the bound: `skyline`, `search`, and `auto`, which combines them."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import chain, cycle, takewhile
from math import lcm
from random import Random

from memdialect.packing.arena import PackingArena
from memdialect.packing.blocks import Blocks
from memdialect.packing.budget import Budget
from memdialect.packing.greedy import first_fit
from memdialect.packing.incumbent import Incumbent
from memdialect.packing.model import Buffer
from memdialect.packing.ordering import order_pairs
from memdialect.packing.priorities import Priorities
from memdialect.packing.repair import Repair
from memdialect.packing.resweep import crowded_first, peak_first
from memdialect.packing.search import MOST_TO_EXHAUST, Search
from memdialect.packing.skyline import sweep

_SWEEP_ORDERS = ("PLA", "AL", "ES", "PAL", "LA")
# The search keeps a few bytes for each pair of a buffer and a section.
_LARGEST_SEARCH = 600_000
_MOST_LIVE_IF_NARROW, _MOST_LIVE_FOR_WINDOWS = 64, 1500
_WORK_PER_BUFFER = 400
_PAIRS_TO_GLUE = (4096, 64, 4, 512, 16, 1, 256)
# The share of matches with a pin that are passed over, since pins often cut through a true block.
_DOUBTS = (0, 0.1, 0.3, 0.1, 1)
_FEWEST_FOR_BLOCKS, _MOST_FOR_BLOCKS = 30, 3000

_Strategy = Iterator[bool]
"""A way to improve a layout, as a generator. Each turn yields whether it lowered the height."""


def skyline(best: Incumbent, budget: Budget) -> None:
    """The best of a few sweeps."""
    _sweep_in_turn(best, budget, _SWEEP_ORDERS)


def search(best: Incumbent, budget: Budget) -> None:
    """Search, with one sweep to start from."""
    best.offer(sweep(best.arena, Priorities(best.arena).order("AL"), budget))
    _run(best, budget, _take_turns(best, budget, [_searches(best, budget)]))


def auto(best: Incumbent, budget: Budget) -> None:
    """Sweep, then share the budget among every way of improving on that."""
    if best.arena.count <= MOST_TO_EXHAUST:
        search(best, budget)
        return
    methods = _start(best, budget)
    if best.done or not best.arena.pins or not _is_small(best.arena):
        _run(best, budget, _share(best, budget, methods))
        return
    # It has a budget of its own, so that it goes exactly as far as it would have without pins.
    spare = budget.renewed()
    unpinned = _without_pins(best, spare)
    _run(best, budget, takewhile(lambda _: spare.spent < spare.limit // 16, unpinned))
    _run(best, budget, chain(_share(best, budget, methods), unpinned))


def _run(best: Incumbent, budget: Budget, turns: _Strategy) -> None:
    for _ in turns:
        budget.report(best.height)


def _share(best: Incumbent, budget: Budget, methods: list[_Strategy]) -> _Strategy:
    """Share the budget among `methods` and those that solve a simpler problem."""
    simpler = (_first_fits, _one_alignment, _without_gaps, _without_windows)
    return _take_turns(best, budget, [*(each(best, budget) for each in simpler), *methods])


def _start(best: Incumbent, budget: Budget) -> list[_Strategy]:
    """Find a first layout, and return the methods that suit the arena's size."""
    small = _is_small(best.arena)
    narrow = _most_live(best.arena) <= _MOST_LIVE_IF_NARROW
    order = _sweep_in_turn(best, budget, _SWEEP_ORDERS[: 5 if small else 3 if narrow else 2])
    methods = [_searches(best, budget), _search_blocks(best, budget)]
    if small and best.arena.pins:
        # A pin that spoils one place would otherwise cost the search all that it had got right.
        methods.append(_search_windows(best, budget))
    if not small:
        methods += [peak_first(best, budget, order), crowded_first(best, budget)]
    return methods


def _is_small(arena: PackingArena) -> bool:
    return arena.count * max(arena.section_count, arena.count // 8) <= _LARGEST_SEARCH


def _most_live(arena: PackingArena) -> int:
    return max(arena.loads([1] * arena.count))


def _sweep_in_turn(best: Incumbent, budget: Budget, names: Sequence[str]) -> list[int]:
    """Sweep in each of the named orders, and return the order that did best."""
    arena = best.arena
    priorities = Priorities(arena)
    best_order, best_height = list(range(arena.count)), None
    for patient in (False, True):
        if patient and max(arena.alignments) <= arena.grain:
            break
        for name in names:
            if best.done or (best.offsets and budget.exhausted):
                return best_order
            order = priorities.order(name)
            limit = budget.limit if best.offsets else None
            offsets = sweep(arena, order, budget, patient=patient, limit=limit)
            if offsets and (best_height is None or arena.height(offsets) < best_height):
                best_order, best_height = order, arena.height(offsets)
            best.offer(offsets)
    return best_order


def _take_turns(best: Incumbent, budget: Budget, methods: list[_Strategy]) -> _Strategy:
    """Give the next turn to the method that has spent least since it last gained."""
    stalled = dict.fromkeys(methods, 0)
    while stalled and not best.done and not budget.exhausted:
        method, before = min(stalled, key=stalled.__getitem__), budget.spent
        gained = next(method, None)
        budget.spend(1)
        if gained is None:
            del stalled[method]
        else:
            stalled[method] = 0 if gained else stalled[method] + budget.spent - before
            yield gained


def _searches(best: Incumbent, budget: Budget) -> _Strategy:
    if best.arena.count <= MOST_TO_EXHAUST:
        return (_order_to_the_end if best.arena.windows else _search_to_the_end)(best, budget)
    return (_search_whole if _is_small(best.arena) else _search_windows)(best, budget)


def _goal_below(best: Incumbent, halvings: int) -> int:
    """A height between the target and the best so far, nearer the latter for each halving."""
    stride = max((best.height - best.target) >> halvings, 1)
    return max(best.arena.reachable(best.height - stride), best.target)


def _try(best: Incumbent, search: Search, work: int) -> bool:
    found = search.run(work)
    if search.impossible:
        best.rule_out(search.capacity)
    return best.offer(found)


def _search_to_the_end(best: Incumbent, budget: Budget) -> _Strategy:
    """Try the target, and then beat the best layout until that is proved impossible."""
    search = Search(best.arena, budget)
    search.aim(best.target)
    yield _try(best, search, budget.limit // 2)
    while True:
        search.aim(best.arena.reachable(best.height - 1))
        yield _try(best, search, budget.limit)


def _order_to_the_end(best: Incumbent, budget: Budget) -> _Strategy:
    """The search finds most layouts sooner, but only ordering finds them all."""
    search = Search(best.arena, budget)
    search.aim(best.target)
    yield _try(best, search, min(budget.limit // 4, 10 * _WORK_PER_BUFFER * best.arena.count))
    order_pairs(best, budget)


def _search_whole(best: Incumbent, budget: Budget) -> _Strategy:
    """One search keeps aiming at the target, while another aims just below the best so far."""
    arena = best.arena
    at_target, descending = Search(arena, budget), None
    work, halvings = _WORK_PER_BUFFER * arena.count, 1
    while True:
        if at_target.capacity != best.target:
            at_target.aim(best.target)
        yield _try(best, at_target, work)
        descending = descending or Search(arena, budget, seed=1)
        misses = 0
        while misses < 3:
            descending.aim(_goal_below(best, halvings + misses))
            gained = _try(best, descending, work)
            misses += not gained
            yield gained
        work += work // 3
        halvings = min(halvings + 1, 3)


def _search_windows(best: Incumbent, budget: Budget) -> _Strategy:
    repair = Repair(best.arena, budget)
    patience = 50_000
    while True:
        repairs = repair.repairs
        for halvings in range(4):
            yield best.offer(repair.lower(best.offsets, _goal_below(best, halvings), patience))
        # With thousands live at once, windows are too large to search or have no room to move in.
        if repair.repairs == repairs and _most_live(best.arena) > _MOST_LIVE_FOR_WINDOWS:
            return
        patience += patience // 2


def _search_blocks(best: Incumbent, budget: Budget) -> _Strategy:
    """Search with buffers glued into blocks, differently each time, if that shrinks the problem."""
    arena, random = best.arena, Random(0)
    if not _FEWEST_FOR_BLOCKS <= arena.count <= _MOST_FOR_BLOCKS:
        return
    for turn, most_pairs in enumerate(cycle(_PAIRS_TO_GLUE)):
        goal = _goal_below(best, 2) if turn % 3 == 2 else best.target
        blocks = Blocks(arena, budget, random, most_pairs, goal, _DOUBTS[turn % len(_DOUBTS)])
        if turn == 0 and blocks.arena and blocks.arena.count > 0.9 * arena.count:
            return
        found = None
        if blocks.arena and _is_small(blocks.arena):
            search = Search(blocks.arena, budget, seed=turn)
            search.aim(goal)
            found = search.run(_WORK_PER_BUFFER * blocks.arena.count)
        yield found is not None and best.offer(blocks.expand(found))


def _first_fits(best: Incumbent, budget: Budget) -> _Strategy:
    """Unlike a sweep, first fit goes back into the holes that pins and gaps leave."""
    arena = best.arena
    if all(map(arena.is_rectangle, range(arena.count))):
        return
    priorities = Priorities(arena)
    work = arena.count * (8 + _most_live(arena))
    for name in ("SL", "AL", "PA"):
        if budget.spent + 3 * work < budget.limit:
            yield best.offer(first_fit(arena, priorities.order(name), budget).offsets())


def _one_alignment(best: Incumbent, budget: Budget) -> _Strategy:
    """Give every buffer the strictest alignment, so that the search sees all padding coming."""
    arena = best.arena
    alignment = lcm(*set(arena.alignments))
    if alignment > arena.grain and not any(pin % alignment for pin in arena.pins.values()):
        buffers = map(arena.in_sections, range(arena.count))
        yield from _stricter(best, budget, [replace(b, alignment=alignment) for b in buffers])


def _without_gaps(best: Incumbent, budget: Budget) -> _Strategy:
    """Keep buffers live through their gaps. Sweep and search are at their best on rectangles."""
    arena = best.arena
    if any(len(spans) > 1 for spans in arena.spans):
        buffers = map(arena.in_sections, range(arena.count))
        gapless = [
            b if b.offset is not None else replace(b, lifetime=((spans[0][0], spans[-1][1]),))
            for b, spans in zip(buffers, arena.spans, strict=True)
        ]
        yield from _stricter(best, budget, gapless)


def _without_windows(best: Incumbent, budget: Budget) -> _Strategy:
    """Let buffers use all their bytes throughout, which sweeps and blocks need."""
    arena = best.arena
    if arena.windows.keys() - arena.pins.keys():
        buffers = map(arena.in_sections, range(arena.count))
        whole = [b if b.offset is not None else replace(b, windows=()) for b in buffers]
        yield from _stricter(best, budget, whole)


def _without_pins(best: Incumbent, budget: Budget) -> _Strategy:
    """
    Solve the problem without its pins, and fit the buffers around them in the order of that layout.
    Pins are often offsets of an earlier layout, which this finds again, and then loses nothing.
    """
    arena = best.arena
    free = Incumbent(PackingArena([replace(b, offset=None) for b in arena.buffers], arena.pool))
    free.enough = best.enough
    # Following a layout is not charged to the search for it.
    scratch, followed = budget.renewed(), None
    for _ in chain([False], _share(free, budget, _start(free, budget))):
        best.floor = max(best.floor, free.floor)
        if free.height != followed:
            followed = free.height
            order = sorted(range(arena.count), key=free.offsets.__getitem__)
            best.offer(first_fit(arena, order, scratch).offsets())
        if best.done:
            return
        yield False


def _stricter(best: Incumbent, budget: Budget, buffers: Sequence[Buffer]) -> _Strategy:
    """Solve a simpler problem whose layouts suit ours too, while that could still help."""
    strict = Incumbent(PackingArena(buffers, best.arena.pool))
    strict.enough = best.target
    budget.spend(15 * len(buffers))
    if 2 * strict.floor > best.height + best.floor:
        return
    turns = _take_turns(strict, budget, _start(strict, budget))
    yield best.offer(strict.offsets)
    while strict.floor < best.height and next(turns, None) is not None:
        yield best.offer(strict.offsets)
