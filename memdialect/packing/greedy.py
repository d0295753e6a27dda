"""TVM's algorithms: the bump allocator, and USMP's three with their weaknesses removed."""

from collections.abc import Iterable
from itertools import accumulate
from random import Random

from memdialect.packing.arena import Occupancy, PackingArena
from memdialect.packing.budget import Budget
from memdialect.packing.incumbent import Incumbent

_ROUNDS_PER_CLIMB = 500


def bump(best: Incumbent, budget: Budget) -> None:
    """Pins stay. The rest follow in input order from the highest pinned end, with no reuse."""
    arena = best.arena
    top = max((offset + arena.sizes[index] for index, offset in arena.pins.items()), default=0)
    offsets: list[int] = []
    for index, size in enumerate(arena.sizes):
        offsets.append(arena.pins[index] if index in arena.pins else arena.lowest(index, top))
        top = max(top, offsets[index] + size)
    best.offer(offsets)


def greedy_by_size(best: Incumbent, budget: Budget) -> None:
    """First fit, from the largest buffer to the smallest."""
    best.offer(first_fit(best.arena, _size_order(best.arena), budget).offsets())


def greedy_by_conflicts(best: Incumbent, budget: Budget) -> None:
    """First fit, from the buffer with most conflicts to that with fewest."""
    arena = best.arena
    counts = _conflict_counts(arena)
    order = sorted(
        range(arena.count), key=lambda i: (-counts[i], -arena.sizes[i], arena.buffers[i].name)
    )
    best.offer(first_fit(arena, order, budget).offsets())


def hill_climb(best: Incumbent, budget: Budget) -> None:
    """First fit in an order that is changed, a swap at a time, around the topmost buffers."""
    arena, random = best.arena, Random(0)
    order = _size_order(arena)
    current = first_fit(arena, order, budget)
    height = arena.height(current.offsets())
    best.offer(current.offsets())
    rounds = 0
    while not best.done and not budget.exhausted:
        topmost = random.choice([i for i, (_, top) in current.extents.items() if top == height])
        first = random.choice([topmost, *current.neighbours(topmost)])
        around = first if random.random() < 0.75 else topmost
        second = random.choice([around, *current.neighbours(around)])
        swap = {first: second, second: first}
        new_order = [swap.get(index, index) for index in order]
        new = first_fit(arena, new_order, budget)
        best.offer(offsets := new.offsets())
        growth = (arena.height(offsets) - height) / height
        # Now and then accept a worse order, to leave a local minimum.
        if growth <= 0 or random.random() < 0.02 / growth / (1 + rounds % _ROUNDS_PER_CLIMB) ** 2:
            order, current, height = new_order, new, arena.height(offsets)
        rounds += 1
        budget.report(best.height)


def first_fit(arena: PackingArena, order: Iterable[int], budget: Budget) -> Occupancy:
    """Put each buffer in turn into the lowest gap that holds it."""
    placed = Occupancy(arena, arena.pins.items())
    for index in order:
        if index not in arena.pins:
            taken = placed.taken(index)
            placed.add(index, arena.lowest(index, 0, taken))
            budget.spend(8 + len(taken) // 3)
    return placed


def _size_order(arena: PackingArena) -> list[int]:
    counts = _conflict_counts(arena)
    return sorted(
        range(arena.count), key=lambda i: (-arena.sizes[i], -counts[i], arena.buffers[i].name)
    )


def _conflict_counts(arena: PackingArena) -> list[int]:
    if any(len(spans) > 1 for spans in arena.spans):
        all_buffers = Occupancy(arena, ((index, 0) for index in range(arena.count)))
        return [len(set(all_buffers.neighbours(index))) - 1 for index in range(arena.count)]
    births, deaths = [0] * (arena.section_count + 1), [0] * (arena.section_count + 1)
    for ((first, last),) in arena.spans:
        births[first + 1] += 1
        deaths[last] += 1
    born_before, dead_by = list(accumulate(births)), list(accumulate(deaths))
    return [born_before[last] - dead_by[first] - 1 for ((first, last),) in arena.spans]
