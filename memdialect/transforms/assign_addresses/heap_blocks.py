"""
Splits an arena on the heap into blocks that are allocated only while they are needed.

One arena for a whole call is idle while other memory is in use: a callee's arena, the next level of
a recursion, an allocation that was not planned. Where that would raise the input's peak, or the
function never returns to free it, its storage is put in a few blocks that have the same peak
as one block for each storage.
"""

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray
from xdsl.ir import Operation

from memdialect import packing
from memdialect.analysis.call_graph import Function
from memdialect.analysis.dependence.loop_carried import lifetime_block
from memdialect.analysis.frames.allocations import consumed_allocations
from memdialect.analysis.frames.callbacks import unbounded_calls
from memdialect.analysis.frames.dynamic_sizes import SCALES
from memdialect.analysis.frames.frames import Frame, Frames, Storage
from memdialect.analysis.frames.live_sets import Memory
from memdialect.analysis.frames.peak_usage import PeakUsage
from memdialect.analysis.pools import needs_static_sizes
from memdialect.dialect import AllocOp, BufferOp
from memdialect.dialect.attributes import ON_STACK, PINNED
from memdialect.ir.cfg import block_order
from memdialect.ir.ops import ancestor_in
from memdialect.support.graphs import reachable
from memdialect.support.intervals import Lifetime
from memdialect.support.units import align_up
from memdialect.transforms.assign_addresses.independent_sizes import (
    IndependentSizes,
    has_independent_sizes,
)

_Bytes: TypeAlias = NDArray[np.float64]
"""A figure for each of `SCALES`, along the last axis."""


class HeapBlock(NamedTuple):
    """Storage that shares one allocation, which is made before an op."""

    before: Operation
    offsets: dict[Storage, int]


class HeapBlocks:
    """Splits the arenas of one memory space. In `frames`, each function has its own."""

    def __init__(self, frames: Frames, space: str, algorithm: str) -> None:
        self._frames, self._program = frames, frames.program
        self._memory, self._algorithm = Memory(space), algorithm
        self._usages = [PeakUsage(frames, scale) for scale in SCALES]
        self._dominance = frames.program.dominance
        self._unbounded_calls = unbounded_calls(frames.program)
        is_independent = frames.program.get(has_independent_sizes)
        self._independent = IndependentSizes(frames) if is_independent else None
        self._peaks: dict[Frame, _Bytes] = {}
        # There are only bounds on when a callee frees its argument, and on how many allocations
        # of a loop-carried buffer exist at once.
        self._is_exact = not frames.program.get(consumed_allocations) and not any(
            frames.program.memory(each.timeline.function).aliases.phis_of(each.origin)
            for frame in frames.all
            for each in frame.unplanned
        )

    def below(self, roots: Iterable[Function]) -> list[HeapBlock]:
        """The blocks of `roots`, and of the functions and regions that they run."""

        def inner(frame: Frame) -> Iterator[Frame]:
            return (each.frame for each in frame.nested if self._is_on_heap(each.frame))

        reached = set(reachable(map(self._frames.of_function, roots), inner))
        frames = (f for f in self._frames.all if f in reached and self._is_on_heap(f))
        return [block for frame in frames for block in self._split(frame)]

    def _is_on_heap(self, frame: Frame) -> bool:
        if frame.is_function:
            return self._program.execution.kernel_at(frame.op) is None
        return not (frame.in_parent_arena or frame.is_on_gpu or ON_STACK in frame.op.attributes)

    def can_move(self, storage: Storage) -> bool:
        """Whether a storage may get a block of its own."""
        pool, attributes = storage.candidates[0], storage.op.attributes
        is_on_heap = not needs_static_sizes(pool) and pool.space == self._memory.space
        is_shared = self._program.execution.is_workgroup_space(storage.op.space)
        return (
            is_on_heap and not is_shared and PINNED not in attributes and not storage.is_permanent
        )

    def _split(self, frame: Frame) -> list[HeapBlock]:
        storages = [s for s in frame.storages if s.pool is not None and self.can_move(s)]
        live = np.zeros((frame.timeline.length + 1, len(SCALES)))
        moving = {storage.op for storage in storages}
        for usage, unit in zip(self._usages, np.eye(len(SCALES)), strict=True):
            for item in usage.planned_items(frame, self._memory):
                if item.op is not frame.op and item.op not in moving and item.inner is None:
                    _add(live, item.lifetime, item.size * unit)
        for each in frame.nested:
            if each.frame in self._peaks:
                _add(live, each.lifetime, self._peaks[each.frame])
            elif not each.frame.function.is_recursive:
                sizes = [usage.planned(each.frame, self._memory).size for usage in self._usages]
                _add(live, each.lifetime, np.array(sizes))
        alone = {
            each: self._usages[0].held(self.allocation_point([each]), [each]) for each in storages
        }
        for storage, held in alone.items():
            _add(live, held, self._size(storage))
        self._peaks[frame] = live.max(axis=0)
        slack = (self._peaks[frame] - live) * self._is_exact
        for call in (call for call in frame.function.calls if call in self._unbounded_calls):
            slack[slice(*frame.timeline.span(call))] = 0
        if self._independent is not None:
            for block in self._independent.unbounded(frame, self._memory):
                steps = np.concatenate([np.arange(*span) for span in block.lifetime or [(0, 0)]])
                beside = live[steps, 0]
                slack[steps, 0] = np.minimum(slack[steps, 0], beside.max(initial=0) - beside)
        groups: dict[Hashable, list[Storage]] = {}
        for storage in sorted(storages, key=lambda each: each.lifetime):
            groups.setdefault(storage if storage.size is None else storage.pool, []).append(storage)
        return [block for group in groups.values() for block in self._bisect(group, alone, slack)]

    def _bisect(
        self, group: list[Storage], alone: Mapping[Storage, Lifetime], slack: _Bytes
    ) -> Iterator[HeapBlock]:
        """One block for `group` if it fits the `slack` below the peak, else those of each half."""
        before = self.allocation_point(group)
        if len(group) == 1:
            yield HeapBlock(before, {group[0]: 0})
            return
        buffers = [
            packing.Buffer(str(n), each.size or 0, each.lifetime, alignment=self._alignment(each))
            for n, each in enumerate(group)
        ]
        placements = packing.pack(buffers, algorithm=self._algorithm).placements
        offsets = {each: placements[str(n)].offset for n, each in enumerate(group)}
        remaining = slack.copy()
        top = max(offset + (each.size or 0) for each, offset in offsets.items())
        height = align_up(top, max(map(self._alignment, group)))
        _add(remaining, self._usages[0].held(before, group), -height)
        for each in group:
            _add(remaining, alone[each], self._size(each))
        if remaining.min() >= 0:
            slack[:] = remaining
            yield HeapBlock(before, offsets)
        else:
            yield from self._bisect(group[: len(group) // 2], alone, slack)
            yield from self._bisect(group[len(group) // 2 :], alone, slack)

    def _size(self, storage: Storage) -> _Bytes:
        return np.array(
            [usage.bound(storage.op.size) + storage.alignment for usage in self._usages]
        )

    def _alignment(self, storage: Storage) -> int:
        return max(storage.alignment, storage.candidates[0].step)

    def allocation_point(self, group: Sequence[Storage]) -> Operation:
        """The last op before which one block for `group` can be allocated."""
        ops = [op for storage in group for op in self._anchors(storage)]
        region = ops[0].parent_region()
        while region is not None and not all(region.is_ancestor(op) for op in ops):
            region = region.parent_region()
        assert region is not None
        tops = [top for op in ops if (top := ancestor_in(region, op)) is not None]
        blocks = {top.parent for top in tops if top.parent is not None}
        dominates, order = self._dominance.dominates, reversed(block_order(region))
        block = next((b for b in order if all(dominates(b, o) for o in blocks)), region.blocks[0])
        assert block.last_op is not None
        local = [top for top in tops if top.parent is block]
        return min(local, key=self._dominance.position, default=block.last_op)

    def _anchors(self, storage: Storage) -> Iterator[Operation]:
        """Ops that the allocation has to dominate."""
        if not storage.tenants or not all(
            isinstance(use.operation, AllocOp | BufferOp) for use in storage.op.storage.uses
        ):
            yield storage.op
        memory = self._program.memory(storage.function)
        unreleased = memory.liveness.flow.unreleased
        for tenant in storage.tenants:
            yield tenant.op
            if memory.aliases.phis_of(tenant) or tenant in unreleased:
                end = lifetime_block(memory.aliases, tenant).last_op
                assert end is not None
                yield end


def _add(live: _Bytes, lifetime: Lifetime, size: _Bytes | int) -> None:
    for start, end in lifetime:
        live[start:end] += size
