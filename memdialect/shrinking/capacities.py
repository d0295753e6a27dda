"""Whether the buffers that are live together can be shared out among the pools of a space."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from memdialect.analysis.program import Program
from memdialect.shrinking.model import BlockBuffer, BlockSchedule

_UNBOUNDED = 1 << 62


@dataclass(frozen=True)
class PoolCapacities:
    """The bytes of each pool of one memory space. No buffer can straddle two."""

    by_name: Mapping[str, int]

    @staticmethod
    def of(program: Program, space: str) -> "PoolCapacities | None":
        """None unless the space has several pools, and one of them can run out."""
        pools = [p for p in program.pools.by_name.values() if p.space == space and not p.read_only]
        if len(pools) < 2 or all(pool.capacity is None for pool in pools):
            return None
        return PoolCapacities(
            {
                pool.name: _UNBOUNDED
                if pool.capacity is None
                else pool.capacity - sum(end - start for start, end in pool.reserved)
                for pool in pools
            }
        )

    def room_beside(self, buffers: Iterable[tuple[BlockBuffer, int]]) -> int:
        """The most bytes that one pool has left beside these, or -1 if they do not fit."""
        left = dict(self.by_name)
        # Best fit, beginning with those that have the least choice.
        for buffer, size in sorted(buffers, key=lambda each: (len(each[0].pools) != 1, -each[1])):
            fitting = [name for name in buffer.pools or left if left.get(name, 0) >= size]
            if not fitting:
                return -1
            left[min(fitting, key=left.__getitem__)] -= size
        return max(left.values())

    def hold_step(self, schedule: BlockSchedule, time: int) -> bool:
        """Whether there is room for a step that is not tiled."""
        sharing = schedule.in_place.get(time, ())[1:]
        live = (buffer for buffer in schedule.live_at(time) if buffer not in sharing)
        return self.room_beside((buffer, buffer.size) for buffer in live) >= 0

    def hold(self, schedule: BlockSchedule) -> bool:
        return schedule.peak <= min(self.by_name.values()) or all(
            self.hold_step(schedule, time) for time in range(len(schedule.steps))
        )
