"""What is live at one step of a frame, and the step at which that takes the most bytes."""

from __future__ import annotations

from heapq import nlargest
from typing import NamedTuple

from xdsl.ir import Operation, SSAValue

from memdialect.analysis.aliasing.origins import Origin
from memdialect.analysis.frames.allocations import UNBOUNDED
from memdialect.analysis.frames.frames import Frame, Storage
from memdialect.analysis.frames.phases import Phases
from memdialect.support.intervals import Interval, Lifetime, intersect, profile, unite
from memdialect.support.units import align_up


class Memory(NamedTuple):
    """A whole memory space, or with `pool` one pool of it."""

    space: str
    pool: str | None = None


class LiveItem(NamedTuple):
    """Something that takes bytes for part of a frame's time."""

    op: Operation
    name: str
    size: float
    lifetime: Lifetime
    alignment: int = 1
    inner: LiveSet | None = None
    """For a call or a parallel op, what makes up its size."""
    storage: Storage | None = None
    overwritten: SSAValue | None = None
    """A buffer that it may overlap. Its size leaves out the bytes that the two can share."""


class LiveSet(NamedTuple):
    """The items that are live at one step, and their total size with padding."""

    size: float = 0
    op: Operation | None = None
    items: tuple[LiveItem, ...] = ()
    step: int = 0

    def tenants(self, item: LiveItem) -> list[Origin]:
        """The live buffers of a storage: two, while one is computed in place of the other."""
        lifetimes = item.storage.tenants.items() if item.storage else ()
        return [each for each, ranges in lifetimes if any(a <= self.step < b for a, b in ranges)]


def padded_size(items: list[LiveItem]) -> float:
    """
    A lower bound with padding: of the items of some alignment, all but the topmost are padded.
    """
    total = sum(item.size for item in items)
    if total == UNBOUNDED:
        return total
    for alignment in {item.alignment for item in items}:
        sizes = [int(item.size) for item in items if item.alignment >= alignment]
        paddings = [align_up(size, alignment) - size for size in sizes]
        total = max(total, sum(sizes) + sum(paddings) - max(paddings))
    return total


def peak_of(frame: Frame, items: list[LiveItem]) -> LiveSet:
    """The live set of the step at which `items` take the most bytes, in any one partition."""
    strips = (
        [item for item in items if item.storage is None or start in item.storage.partitions]
        for start in frame.start_partitions
    )
    return max((_peak_over_time(frame, strip) for strip in strips), key=lambda peak: peak.size)


def _peak_over_time(frame: Frame, items: list[LiveItem]) -> LiveSet:
    items = [item for item in items if item.size and item.lifetime]
    moments = [item.lifetime[0][0] for item in items if item.size == UNBOUNDED][:1]
    if not moments:
        levels = profile((item.lifetime, item.size) for item in items)
        # Padding can only reorder moments that are nearly as full as each other.
        moments = nlargest(8, levels, key=levels.__getitem__)
    best = LiveSet()
    for time in moments:
        live = [item for item in items if any(start <= time < end for start, end in item.lifetime)]
        if (size := padded_size(live)) > best.size:
            best = LiveSet(size, frame.timeline.op_at(time), tuple(live), time)
    return best


def peaks_by_phase(
    frame: Frame, phases: Phases, items: list[LiveItem]
) -> list[tuple[LiveSet, Lifetime]]:
    """The peaks of the phases, lowest first, each with the phases that have one of that size."""
    in_phase: list[list[LiveItem]] = [[] for _ in range(phases.length)]
    steps = phases.steps
    for item in items:
        for phase in (each for run in phases.of(item.lifetime) for each in range(*run)):
            in_phase[phase].append(
                item._replace(lifetime=intersect(item.lifetime, (steps[phase],)))
            )
    by_size: dict[float, tuple[LiveSet, list[Interval]]] = {}
    for phase, own in enumerate(in_phase):
        if (peak := peak_of(frame, own)).size:
            by_size.setdefault(peak.size, (peak, []))[1].append((phase, phase + 1))
    return [(by_size[size][0], unite(by_size[size][1])) for size in sorted(by_size)]
