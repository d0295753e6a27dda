"""
A cost model: the run time that a fused loop adds, in scalar ops.

It ranks plans that fit the same bytes, so it has to be right in order and little more.
"""

from functools import lru_cache
from math import prod
from typing import NamedTuple

from memdialect.shrinking.model import BlockBuffer
from memdialect.shrinking.timing import BufferWindow, FusedStep, Slicing

_SLICE_OVERHEAD = 6
_COPY_OVERHEAD = 1
"""For each element."""


class Slowdown(NamedTuple):
    """What a plan adds to the original work. Plans are ranked by its fields, in this order."""

    recomputed: int = 0
    overlaps: int = 0
    """They cost no time, but tie the hands of placement, which then leaves gaps."""
    overhead: float = 0.0

    @property
    def compromises(self) -> tuple[int, int]:
        """What any amount of overhead is spent to avoid."""
        return self.recomputed, self.overlaps

    def plus(self, other: "Slowdown", times: int = 1) -> "Slowdown":
        return Slowdown(
            self.recomputed + other.recomputed * times,
            self.overlaps + other.overlaps * times,
            self.overhead + other.overhead * times,
        )


_CALL = Slowdown(overhead=200)
"""A kernel checks its arguments and sets up its loops each time."""


def cost_of_slicing(member: FusedStep) -> Slowdown:
    """The cost of running a step slice by slice."""
    nest = member.step.loop_nest
    cost = _cost_of_slicing(nest.extents, nest.operations, member.slicing)
    return cost.plus(_CALL, member.slicing.slices) if member.is_call else cost


@lru_cache(maxsize=4096)
def _cost_of_slicing(extents: tuple[int, ...], operations: int, slicing: Slicing) -> Slowdown:
    dimension, slices, stride, size, start = slicing
    extent, repeated = extents[dimension], 0
    if size > stride:
        firsts = range(start, start + stride * slices, stride)
        repeated = sum(max(0, min(first + size, extent) - max(first, 0)) for first in firsts)
        repeated = max(0, repeated - extent) * prod(extents) // extent
    # Slicing moves a loop outermost. The less there was inside it, the more locality is lost.
    inside = size * prod(extents[dimension + 1 :])
    moved = prod(extents[:dimension]) > 1
    lost = prod(extents) * min(1.0, 4 / inside) if moved else 0.0
    return Slowdown(repeated * operations, 0, _SLICE_OVERHEAD * slices + lost)


def cost_of_rolling(buffer: BlockBuffer, window: BufferWindow) -> Slowdown:
    """The cost of the copies that move a rolling window along."""
    return Slowdown(overhead=buffer.element_count * window.kept / window.advance * _COPY_OVERHEAD)
