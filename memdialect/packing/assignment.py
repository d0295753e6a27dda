"""Chooses a pool for each buffer."""

from collections.abc import Mapping, Sequence
from itertools import product
from math import prod

from memdialect.packing.arena import PackingArena
from memdialect.packing.incumbent import Incumbent
from memdialect.packing.model import Buffer, Pool
from memdialect.packing.solver import Solver, cannot_fit, fits
from memdialect.packing.spill import Spill
from memdialect.support.ordered_set import OrderedSet

_MOST_ASSIGNMENTS_TO_TRY = 2048
_RETRIES = 6

Arenas = dict[str, Incumbent]
"""For each pool, its buffers and their layout."""


def candidates_of(buffer: Buffer, pools: Mapping[str, Pool]) -> list[str]:
    """The pools that `buffer` may go to, the best first."""
    names = list(OrderedSet(buffer.pools or pools))
    if buffer.offset is not None:
        return names[:1]
    if len(names) > 1 and all(pools[name].cost is not None for name in names):
        names.sort(key=lambda name: pools[name].cost or 0)
    return names


class Assignment:
    """Distributes buffers, none of size zero, over pools and lays each pool out."""

    def __init__(
        self, buffers: Sequence[Buffer], pools: Mapping[str, Pool], solver: Solver, minimize: bool
    ) -> None:
        self._buffers = buffers
        self._pools = pools
        self._solver = solver
        self._minimize = minimize
        self.candidates = {buffer.name: candidates_of(buffer, pools) for buffer in buffers}
        self.infeasible = False
        """Whether it is proved that the buffers cannot all fit."""

    def solve(self) -> Arenas:
        """Layouts that fit if any were found, and else the first attempt at them."""
        arenas = self._cascade({}, by_cost=True)
        has_choice = any(len(names) > 1 for names in self.candidates.values())
        if has_choice and not self._quickly_fit(arenas):
            self.infeasible = self._peak_exceeds_capacity()
            if not self.infeasible:
                arenas = self._retry(arenas) or self._try_all() or arenas
        for best in arenas.values():
            if self.infeasible and not best.offsets:
                best.offer(self._solver.attempt(best.arena.buffers, best.arena.pool).offsets)
            elif not self.infeasible:
                self._solver.finish(best, minimize=self._minimize)
                self.infeasible = cannot_fit(best) and all(
                    len(self.candidates[buffer.name]) == 1 for buffer in best.arena.buffers
                )
        return arenas

    def _cascade(self, urgency: Mapping[str, int], *, by_cost: bool) -> Arenas:
        """Start every buffer in its best pool, and spill to the next what a pool cannot hold."""
        left = {name: names.copy() for name, names in self.candidates.items()}
        arenas: Arenas = {}
        pending = list(self._pools)
        while pending:
            pool = self._pools[pending.pop(0)]
            assigned = [buffer for buffer in self._buffers if left[buffer.name][0] == pool.name]
            values = {
                buffer.name: self._value(buffer, left[buffer.name], by_cost)
                * 4 ** urgency.get(buffer.name, 0)
                for buffer in assigned
                if len(left[buffer.name]) > 1
            }
            if pool.capacity is None or not values:
                arenas[pool.name] = Incumbent(PackingArena(assigned, pool))
                continue
            best = self._solver.attempt(assigned, pool)
            self._solver.persist(best)
            if not fits(best):
                best = Spill(assigned, pool, values, self._solver).keep_most_valuable()
            arenas[pool.name] = best
            kept = {buffer.name for buffer in best.arena.buffers}
            for name in values:
                if name not in kept:
                    del left[name][0]
                    if left[name][0] not in pending:
                        pending.append(left[name][0])
        return arenas

    def _value(self, buffer: Buffer, left: Sequence[str], by_cost: bool) -> float:
        """What is gained by keeping `buffer` in the first of `left` rather than in the second."""
        here, there = self._pools[left[0]].cost, self._pools[left[1]].cost
        if not by_cost or here is None or there is None:
            return buffer.size
        # Where the cycles are equal, more bytes are still better.
        return max(there - here, 0) * buffer.accesses + buffer.size * 1e-6

    def _quickly_fit(self, arenas: Arenas) -> bool:
        for name, best in arenas.items():
            if not best.offsets and best.arena.pool.capacity is not None:
                arenas[name] = self._solver.attempt(best.arena.buffers, best.arena.pool)
        return all(map(fits, arenas.values()))

    def _peak_exceeds_capacity(self) -> bool:
        """Whether the buffers that are confined to some set of pools exceed it."""
        for buffer in self._buffers:
            pools = [self._pools[name] for name in self.candidates[buffer.name]]
            if all(pool.capacity is not None and buffer.size > pool.capacity for pool in pools):
                return True
        for group in {frozenset(names) for names in self.candidates.values()}:
            capacities = [self._pools[name].capacity for name in group]
            if None in capacities:
                continue
            confined = [b for b in self._buffers if group.issuperset(self.candidates[b.name])]
            arena = PackingArena(confined, Pool(""))
            if max(arena.live_bytes()) > sum(filter(None, capacities)):
                return True
        return False

    def _retry(self, arenas: Arenas) -> Arenas | None:
        """Spill by size instead of cost, raising the priority of the buffers that overflow."""
        urgency: dict[str, int] = {}
        for _ in range(_RETRIES):
            arenas = self._cascade(urgency, by_cost=False)
            if self._quickly_fit(arenas):
                return arenas
            for best in arenas.values():
                if not fits(best):
                    for buffer in live_with_topmost(best):
                        urgency[buffer.name] = urgency.get(buffer.name, 0) + 1
        return None

    def _try_all(self) -> Arenas | None:
        """Go through every assignment, if there are few, and note if none can fit."""
        choices = [self.candidates[buffer.name] for buffer in self._buffers]
        most = _MOST_ASSIGNMENTS_TO_TRY * min(len(choices), 12) // len(choices)
        if prod(map(len, choices)) > most:
            return None
        tried: dict[tuple[str, tuple[int, ...]], Incumbent] = {}
        infeasible = True
        for assignment in product(*choices):
            arenas: Arenas = {}
            for name, pool in self._pools.items():
                assigned = tuple(index for index, chosen in enumerate(assignment) if chosen == name)
                if (name, assigned) not in tried:
                    best = self._solver.attempt([self._buffers[i] for i in assigned], pool)
                    self._solver.persist(best)
                    tried[name, assigned] = best
                arenas[name] = tried[name, assigned]
                if cannot_fit(arenas[name]):
                    break
            else:
                if all(map(fits, arenas.values())):
                    return arenas
                infeasible = False
        self.infeasible = infeasible
        return None


def live_with_topmost(best: Incumbent) -> list[Buffer]:
    """The topmost buffer, then those live with it at its fullest moment, largest first."""
    arena = best.arena
    topmost = max(range(arena.count), key=lambda i: best.offsets[i] + arena.sizes[i])
    loads = arena.loads(arena.sizes)
    section = max(
        (section for first, last in arena.spans[topmost] for section in range(first, last)),
        key=loads.__getitem__,
    )
    crowd = [
        index
        for index, spans in enumerate(arena.spans)
        if any(first <= section < last for first, last in spans)
    ]
    crowd.sort(key=lambda index: (index != topmost, -arena.sizes[index]))
    return [arena.buffers[index] for index in crowd]
