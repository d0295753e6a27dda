"""Chooses which buffers stay in a pool that cannot hold them all."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from operator import add

from memdialect.packing.arena import Occupancy, PackingArena
from memdialect.packing.incumbent import Incumbent
from memdialect.packing.model import Buffer, Pool
from memdialect.packing.solver import Solver, fits

_MOST_FOR_EXACT_CHOICE = 12
_TIGHTENINGS = 4


class Spill:
    """The buffers of an overfull pool. Those not named in `values` have nowhere else to go."""

    def __init__(
        self, buffers: Sequence[Buffer], pool: Pool, values: Mapping[str, float], solver: Solver
    ) -> None:
        self._buffers = buffers
        self._solver = solver
        self._capacity = pool.capacity or 0
        if not solver.method.reuses:
            buffers = [replace(buffer, lifetime=((0, 1),), windows=()) for buffer in buffers]
        self._arena = PackingArena(buffers, pool)
        self._values = {i: values[b.name] for i, b in enumerate(buffers) if b.name in values}
        self._mandatory = [i for i in range(len(buffers)) if i not in self._values]

    def keep_most_valuable(self) -> Incumbent:
        """A layout of some of the buffers."""
        arena = self._arena
        # Padding counts as load, but the topmost buffer has none.
        room = self._capacity + max(map(int.__sub__, arena.padded, arena.sizes))
        room -= sum(
            min(high, self._capacity) - min(low, self._capacity) for low, high in arena.reserved
        )
        choices = [(self._admit(order, room), order) for order in self._orders()]
        choices.sort(key=lambda choice: -self._worth(choice[0]))
        kept: dict[int, int] | None = None
        for chosen, order in choices:
            if kept is None or self._worth(chosen) > self._worth(kept):
                if (offsets := self._place(chosen, order, room)) is None:
                    continue
                if kept is None or self._worth(offsets) > self._worth(kept):
                    kept = offsets
        if kept is None:
            return self._attempt(self._mandatory)
        best = Incumbent(PackingArena([self._buffers[index] for index in sorted(kept)], arena.pool))
        best.offer([kept[index] for index in sorted(kept)])
        return best

    def _worth(self, chosen: Iterable[int]) -> float:
        return sum(self._values.get(index, 0) for index in sorted(chosen))

    def _orders(self) -> Iterator[list[int]]:
        """Orders of admission: by value, by value per byte, and per byte and section."""
        arena, values = self._arena, self._values
        for costs in (
            [1] * arena.count,
            arena.padded,
            list(map(int.__mul__, arena.padded, arena.lengths)),
        ):
            yield sorted(values, key=lambda i, costs=costs: (-values[i] / costs[i], -values[i]))

    def _admit(self, order: Sequence[int], room: int) -> list[int]:
        """The buffers to keep, judging only by the load of each section."""
        arena = self._arena
        loads = arena.loads(
            [0 if i in self._values else size for i, size in enumerate(arena.padded)]
        )
        if len(order) <= _MOST_FOR_EXACT_CHOICE:
            return self._mandatory + self._best_subset(order, loads, room, -1.0)[1]
        return self._mandatory + [index for index in order if self._add(loads, index, room)]

    def _best_subset(
        self, order: Sequence[int], loads: list[int], room: int, to_beat: float
    ) -> tuple[float, list[int]]:
        """Branch and bound. The result counts only if its worth exceeds `to_beat`."""
        if not order or self._worth(order) <= to_beat:
            return 0, []
        index, value = order[0], self._values[order[0]]
        taken: tuple[float, list[int]] = (-1, [])
        if self._add(with_it := loads.copy(), index, room):
            worth, chosen = self._best_subset(order[1:], with_it, room, to_beat - value)
            taken = (worth + value, [index, *chosen])
        left = self._best_subset(order[1:], loads, room, max(to_beat, taken[0]))
        return left if left[0] > taken[0] else taken

    def _add(self, loads: list[int], index: int, room: int) -> bool:
        size, spans = self._arena.padded[index], self._arena.spans[index]
        if any(max(loads[first:last]) + size > room for first, last in spans):
            return False
        for first, last in spans:
            loads[first:last] = map(add, loads[first:last], [size] * (last - first))
        return True

    def _attempt(self, chosen: Sequence[int]) -> Incumbent:
        return self._solver.attempt([self._buffers[i] for i in sorted(chosen)], self._arena.pool)

    def _place(self, chosen: list[int], order: list[int], room: int) -> dict[int, int] | None:
        """Offsets for as many as really fit, or None if those that must stay do not."""
        arena, capacity = self._arena, self._capacity
        for tightenings_left in reversed(range(_TIGHTENINGS + 1)):
            best = self._attempt(chosen)
            offsets = {
                index: offset
                for index, offset in zip(sorted(chosen), best.offsets, strict=True)
                if offset + arena.sizes[index] <= capacity
            }
            if fits(best) or all(index in offsets for index in self._mandatory):
                return self._refill(offsets, order, best)
            room = room - (best.height - capacity) if tightenings_left > 1 else 0
            chosen = self._admit(order, room)
        return None

    def _refill(self, offsets: dict[int, int], order: list[int], best: Incumbent) -> dict[int, int]:
        """Put the rejected buffers into whatever gaps are left."""
        arena = self._arena
        placed = Occupancy(arena, offsets.items())
        budget = self._solver.budget(best, 1_000_000)
        for index in order:
            if index not in offsets and budget.spent < budget.limit:
                taken = placed.taken(index)
                budget.spend(8 + len(taken) // 3)
                floor = 0 if self._solver.method.reuses or not taken else taken[-1][1]
                offset = arena.lowest(index, floor, taken)
                if offset + arena.sizes[index] <= self._capacity:
                    placed.add(index, offset)
                    offsets[index] = offset
        return offsets
