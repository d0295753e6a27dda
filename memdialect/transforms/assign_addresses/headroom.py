"""How much of a pool a frame may fill, when other arenas are in use at the same time."""

import math
from collections.abc import Mapping
from functools import cached_property, partial

from memdialect.analysis.frames.frames import Extent, Frame, Frames, Nested
from memdialect.analysis.frames.global_arenas import GlobalArenas, stacking_order
from memdialect.analysis.frames.peak_usage import is_per_launch
from memdialect.targets import Pool


class Headroom:
    """The capacity that is left for each frame, as they are placed in `order`."""

    def __init__(self, frames: Frames, reservations: Mapping[Frame, Mapping[str, int]]) -> None:
        """`reservations` are the bytes of each pool that earlier frames must leave to a frame."""
        self._frames = frames
        self._reservations = dict(reservations)
        pools = frames.pools
        # With nowhere else to go, a smaller share would only make the error less clear.
        self._scarce = {
            name: pool
            for name, pool in list(pools.by_name.items())
            if pool.capacity and not pool.read_only and len(pools.in_space(pool.space)) > 1
        }
        self.order = stacking_order(frames) if self._scarce else frames.all
        self._static = GlobalArenas(frames)
        self._extents: dict[Frame, Mapping[str, Extent]] = {}
        self._nested_bytes: dict[tuple[Frame, str], float] = {}

    def of(self, frame: Frame, pool: Pool, alignment: int) -> int | None:
        """The bytes of `pool` that `frame` may fill. Its parent limits one that it contains."""
        if not pool.capacity or pool.name not in self._scarce or frame.in_parent_arena:
            return pool.capacity or None
        others = (reserved for owner, reserved in self._reservations.items() if owner is not frame)
        capacity = pool.capacity - sum(reserved.get(pool.name, 0) for reserved in others)
        if self._static.holds(frame, pool.name):
            extent = Extent(0, max(alignment, pool.step))
            share = capacity - self._static.next_base(frame, pool.name, extent)
        elif pool.is_fixed:
            return pool.capacity
        else:
            share = capacity // self._copies[pool.name].get(frame, 1)
        return int(max(0, share - self._bytes_of_nested(frame, pool)))

    def add(self, frame: Frame, extents: Mapping[str, Extent]) -> None:
        """Record the next frame, once it is placed."""
        if self._scarce:
            self._reservations.pop(frame, None)
            self._extents[frame] = extents
            self._static.add(frame, extents)
            for name, pool in self._scarce.items():
                self._nested_bytes[frame, name] = self._bytes_of_nested(frame, pool)

    def _bytes_of_nested(self, frame: Frame, pool: Pool) -> float:
        """The most that the arenas of its callees and its regions take, apart from its own."""
        most: float = 0
        for nested in frame.nested:
            size = self._nested_bytes.get((nested.frame, pool.name), 0)
            extent = self._extents.get(nested.frame, {}).get(pool.name)
            is_counted = nested.takes(pool.name) or self._static.holds(nested.frame, pool.name)
            if extent and not is_counted:
                size += extent.height
            if size and (copies := self._concurrent_copies(nested, pool)):
                most = max(most, size * copies)
        return most

    def _concurrent_copies(self, nested: Nested, pool: Pool) -> float:
        if is_per_launch(self._frames.program, nested, pool.space):
            return 1
        is_recursive = nested.frame.is_function and nested.frame.function.is_recursive
        return math.inf if nested.copies is None or is_recursive else nested.copies

    @cached_property
    def _copies(self) -> dict[str, dict[Frame, float]]:
        """By pool, how many of each frame may be in use at once."""
        return {
            name: self._frames.concurrent_copies(partial(self._concurrent_copies, pool=pool))
            for name, pool in self._scarce.items()
        }
