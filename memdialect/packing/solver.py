"""Runs an algorithm on one pool's buffers, and decides how much work it gets."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from memdialect.packing.arena import PackingArena
from memdialect.packing.budget import Budget
from memdialect.packing.incumbent import Incumbent
from memdialect.packing.model import Buffer, Pool, Progress
from memdialect.packing.registry import Method

DEFAULT_EFFORT = 32
_WORK_PER_EFFORT = 250_000
_WORK_PER_BUFFER, _LARGEST_ALLOWANCE = 100, 5_000_000


def fits(best: Incumbent) -> bool:
    capacity = best.arena.pool.capacity
    return capacity is None or best.height <= capacity


def cannot_fit(best: Incumbent) -> bool:
    """Whether it is proved that no layout fits."""
    capacity = best.arena.pool.capacity
    return capacity is not None and best.floor > capacity


class Solver(NamedTuple):
    """An algorithm and the options of one call to `pack`."""

    method: Method
    effort: int
    deadline: float | None
    on_progress: Callable[[Progress], None] | None

    def attempt(self, buffers: Sequence[Buffer], pool: Pool) -> Incumbent:
        """A quick try at fitting `pool`, with a share of the effort."""
        best = Incumbent(PackingArena(buffers, pool))
        best.enough = sum(best.arena.sizes) if pool.capacity is None else pool.capacity
        self._run(best, 0 if cannot_fit(best) else self._work(best) // 8)
        return best

    def persist(self, best: Incumbent) -> None:
        """Go on with an attempt that has neither fitted nor been proved infeasible."""
        if not cannot_fit(best):
            self._run(best, self._work(best))

    def finish(self, best: Incumbent, *, minimize: bool) -> None:
        """Spend the whole effort on the buffers that a pool is going to hold."""
        capacity = best.arena.pool.capacity
        if cannot_fit(best):
            # The layout will only illustrate an error.
            best.enough = 0
            self._run(best, self._work(best) // self.effort)
            return
        if capacity is not None:
            best.enough = capacity
            self._run(best, (self.effort + DEFAULT_EFFORT) * _WORK_PER_EFFORT)
        if minimize or capacity is None:
            best.enough = 0
            if fits(best):
                self._run(best, self._work(best))

    def budget(self, best: Incumbent, work: int) -> Budget:
        def on_height(height: int, spent: float) -> None:
            if self.on_progress:
                self.on_progress(Progress(best.arena.pool.name, height, best.bound, spent))

        # Every buffer has an allowance, so that a large arena gets its sweeps at any effort.
        limit = work + min(_WORK_PER_BUFFER * best.arena.count, _LARGEST_ALLOWANCE)
        return Budget(limit, self.deadline, on_height if self.on_progress else None)

    def _work(self, best: Incumbent) -> int:
        # A module may hold thousands of tiny problems, and a few bytes are all that each can gain.
        return self.effort * min(_WORK_PER_EFFORT, 600 + best.arena.count**4 // 10)

    def _run(self, best: Incumbent, work: int) -> None:
        if not best.done and (self.method.searches or not best.offsets):
            self.method.improve(best, self.budget(best, work))
