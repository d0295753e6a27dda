"""How many bytes each function needs of each memory, callees included."""

import sys
from collections.abc import Iterator, Sequence
from functools import cached_property
from heapq import nlargest

from xdsl.ir import Operation, SSAValue

from memdialect.analysis.aliasing.origins import Origin, OriginKind
from memdialect.analysis.dependence.loop_carried import lifetime_block
from memdialect.analysis.effects import DEVICE_SPACE
from memdialect.analysis.frames.allocations import (
    UNBOUNDED,
    size_of,
    space_of,
    stack_copies,
    stack_owner,
    static_data,
)
from memdialect.analysis.frames.callbacks import callbacks
from memdialect.analysis.frames.dynamic_sizes import estimate, scaled_size
from memdialect.analysis.frames.frames import (
    Extent,
    Frame,
    Frames,
    Nested,
    Storage,
    StorageOverlap,
    UnplannedAllocation,
    run_time_arenas,
)
from memdialect.analysis.frames.global_arenas import GlobalArenas
from memdialect.analysis.frames.held_ranges import HeldRange, needs_of
from memdialect.analysis.frames.leaks import find_leaks
from memdialect.analysis.frames.live_sets import (
    LiveItem,
    LiveSet,
    Memory,
    padded_size,
    peak_of,
    peaks_by_phase,
)
from memdialect.analysis.frames.repetition import first_repetition, repetition
from memdialect.analysis.frames.shared_variables import (
    PADDING,
    SharedVariable,
    most_padding,
    shared_variables,
)
from memdialect.analysis.program import Program
from memdialect.dialect.attributes import ARENA
from memdialect.ir.gpu import launch_operands, runs_per_thread
from memdialect.ir.inherent import stated_alignment
from memdialect.support.intervals import Lifetime, intersect, without
from memdialect.support.ordered_set import OrderedSet


def is_per_launch(program: Program, nested: Nested, space: str) -> bool:
    """Whether a nested frame counts once: a kernel's limits are for each block or thread."""
    is_shared = space in program.execution.workgroup_spaces
    return not nested.in_parent_arena and (is_shared or runs_per_thread(nested.op))


def _less_shared(item: LiveItem, overlap: StorageOverlap | None) -> Iterator[LiveItem]:
    """While a result overwrites its source, only the bytes beyond that count."""
    if overlap is None or overlap.source.candidates[0] is not overlap.result.candidates[0]:
        yield item
        return
    yield item._replace(lifetime=without(item.lifetime, overlap.lifetime))
    size = item.size - overlap.most_shared
    yield item._replace(
        size=size, lifetime=overlap.lifetime, alignment=1, overwritten=overlap.overwritten
    )


class PeakUsage:
    """
    The peak memory of each frame. `live` counts the bytes whose contents matter. `planned` counts
    the bytes that the lowered program takes: arenas with their padding, the stack, what stayed on
    the heap, and globals. With a `scale` it is an estimate for comparing plans: of one thread's
    heap, at one level of any recursion, where what was not planned counts until it is freed.
    """

    def __init__(self, frames: Frames, scale: int | None = None) -> None:
        self._scale = scale
        self._heap_only = scale is not None
        self._dominance = frames.program.dominance
        self._static = [] if self._heap_only else list(static_data(frames.program))
        self._frames = frames.measure()
        self._program = frames.program
        self._is_placed = ARENA in frames.program.module.attributes
        self._peaks: dict[tuple[Memory, bool], dict[Frame, LiveSet]] = {}
        self._by_phase: dict[tuple[Frame, Memory], list[tuple[LiveSet, Lifetime]]] = {}
        self._leaked: dict[tuple[Frame, Memory], float] = {}
        """The bytes that are still on the heap when a frame ends."""

    @cached_property
    def spaces(self) -> list[str]:
        """The memory spaces that the program uses."""
        found = OrderedSet[str]()
        for frame in self._frames.all:
            found.extend(storage.candidates[0].space for storage in frame.storages)
            found.extend(space_of(each.origin) for each in frame.unplanned)
            found.extend(map(space_of, frame.per_launch.values()))
        found.extend(data.space for data in self._static)
        if self._program.execution.workgroup_spaces.isdisjoint(found):
            is_limited = any(pool.workgroup for pool in self._frames.pools.by_name.values())
            has_dynamic_shared = any(frame.launches for frame in self._frames.all)
            if has_dynamic_shared or (is_limited and self._variables):
                found.add("workgroup")
        return list(found)

    @cached_property
    def _variables(self) -> dict[Frame, list[tuple[Lifetime, list[SharedVariable]]]]:
        """Those of each kernel. One that has no frame of its own is a part of its function's."""
        own = {frame.op: frame for frame in self._frames.all}
        found: dict[Frame, list[tuple[Lifetime, list[SharedVariable]]]] = {}
        for kernel, variables in self._program.get(shared_variables).items():
            function = self._program.graph.function_of(kernel)
            assert function is not None
            frame = own.get(kernel) or self._frames.of_function(function)
            span = self._frames.timelines[function].span(kernel)
            lifetime = frame.lifetime if kernel in own else (span,)
            found.setdefault(frame, []).append((lifetime, variables))
        return found

    @cached_property
    def _globals(self) -> GlobalArenas:
        return GlobalArenas.of(self._frames)

    def is_all_of_space(self, memory: Memory) -> bool:
        """Whether the heap, the stack and the globals of its space have nowhere else to be."""
        pools = self._frames.pools
        return memory.pool is None or bool(memory.space and len(pools.in_space(memory.space)) == 1)

    def static(self, memory: Memory) -> LiveSet:
        """The static data of a memory, which is there whichever function runs."""
        always = ((0, sys.maxsize),)
        items = [
            LiveItem(data.op, data.name, data.size, always, stated_alignment(data.op) or 1)
            for data in self._static
            if data.space == memory.space and data.size and self.is_all_of_space(memory)
        ]
        first = items[0].op if items else None
        return LiveSet(padded_size(items), first, tuple(items))

    def live(self, frame: Frame, memory: Memory) -> LiveSet:
        return self._with_static(frame, memory, self._all_peaks(memory, is_planned=False)[frame])

    def _with_static(self, frame: Frame, memory: Memory, peak: LiveSet) -> LiveSet:
        static = self.static(memory)
        if frame.in_parent_arena or frame.is_on_gpu or not static.items:
            return peak
        return LiveSet(
            peak.size + static.size, peak.op or static.op, (*peak.items, *static.items), peak.step
        )

    def planned_items(self, frame: Frame, memory: Memory) -> list[LiveItem]:
        """All that `planned` is the peak of, apart from what is static."""
        return list(self._items(frame, memory, True, self._all_peaks(memory, is_planned=True)))

    def live_items(self, frame: Frame, memory: Memory) -> list[LiveItem]:
        """All that `live` is the peak of."""
        return list(self._items(frame, memory, False, self._all_peaks(memory, is_planned=False)))

    def planned(self, frame: Frame, memory: Memory) -> LiveSet:
        peak = self._all_peaks(memory, is_planned=True)[frame]
        # Arenas that this frame does not allocate itself: static ones, or its caller's.
        fixed = self._frames.fixed_pools
        extents = {p: e for p, e in frame.extents.items() if frame.in_parent_arena or p in fixed}
        is_stacked = (
            self._frames.arena_mode == "global" or frame.function in self._frames.calling_out
        )
        if is_stacked and not frame.in_parent_arena and not frame.is_on_gpu:
            extents |= self._globals.extents
        held = [*self._arena_items(frame, memory, extents), *self._callback_items(frame, memory)]
        size = peak.size + sum(item.size for item in held)
        return self._with_static(frame, memory, LiveSet(size, peak.op, (*held, *peak.items)))

    def _callback_items(self, frame: Frame, memory: Memory) -> list[LiveItem]:
        """What outside code may call while an entry point runs. One may run inside another."""
        if self._heap_only or frame.in_parent_arena or frame.is_on_gpu:
            return []
        called_back, calling = self._program.get(callbacks)
        peaks = self._all_peaks(memory, is_planned=True)
        outer, inner = list[LiveItem](), list[LiveItem]()
        for function in called_back:
            if function is not frame.function and frame.function in calling:
                own = self._frames.of_function(function)
                # It may be called any number of times.
                size = UNBOUNDED if self._leaked.get((own, memory)) else peaks[own].size
                item = LiveItem(
                    function.op, f"a callback of @{function.name}", size, frame.lifetime
                )
                (outer if function in calling else inner).append(item)
        return [i for i in (*outer, *nlargest(1, inner, key=lambda each: each.size)) if i.size]

    def _all_peaks(self, memory: Memory, is_planned: bool) -> dict[Frame, LiveSet]:
        if (memory, is_planned) in self._peaks:
            return self._peaks[memory, is_planned]
        peaks = self._peaks[memory, is_planned] = {}
        recursive: list[Frame] = []
        for frame in self._frames.all:
            items = list(self._items(frame, memory, is_planned, peaks))
            peak = peaks[frame] = peak_of(frame, items)
            if frame.phases is not None and not is_planned:
                self._by_phase[frame, memory] = peaks_by_phase(frame, frame.phases, items)
            is_recursion = frame.function.is_recursive and frame.is_function
            if is_recursion and peak.size and not self._heap_only:
                name = f"the recursion of @{frame.function.name}"
                item = LiveItem(frame.op, name, UNBOUNDED, frame.lifetime)
                peaks[frame] = LiveSet(UNBOUNDED, peak.op, (item,))
                recursive.append(frame)
        for frame in recursive:
            component = next(c for c in self._program.graph.components if frame.function in c)
            peaks.update((self._frames.of_function(f), peaks[frame]) for f in component)
        return peaks

    def _arena_items(
        self, frame: Frame, memory: Memory, extents: dict[str, Extent]
    ) -> list[LiveItem]:
        pools = self._frames.pools.by_name
        return [
            LiveItem(frame.op, f"the arena of pool @{name}", extent.height, frame.lifetime)
            for name, extent in extents.items()
            if pools[name].space == memory.space and memory.pool in (None, name)
        ]

    def _allocated_arenas(self, frame: Frame, memory: Memory) -> list[LiveItem]:
        """The arenas of a frame, apart from those at fixed addresses."""
        extents = {p: e for p, e in frame.extents.items() if p not in self._frames.fixed_pools}
        return self._arena_items(frame, memory, extents)

    def _items(
        self, frame: Frame, memory: Memory, is_planned: bool, inner: dict[Frame, LiveSet]
    ) -> Iterator[LiveItem]:
        is_static = self._frames.arena_mode == "global" and frame.is_function
        if is_planned and not frame.in_parent_arena and (frame.is_on_gpu or not is_static):
            yield from self._allocated_arenas(frame, memory)
        overlaps = {} if is_planned else {each.result: each for each in frame.overlaps}
        for storage in frame.storages:
            pool = storage.candidates[0]
            is_in_pool = storage.pool is not None or len(storage.candidates) == 1
            if is_planned and storage.pool:
                continue  # It is part of an arena.
            if pool.space == memory.space and memory.pool in (None, is_in_pool and pool.name):
                item = self._storage_item(frame, storage, is_planned)
                yield from _less_shared(item, overlaps.get(storage))
        if is_planned:
            yield from self._run_time_items(frame, memory)
        if self.is_all_of_space(memory):
            yield from self._unplanned_items(frame, memory, is_planned)
        if memory.space in self._program.execution.workgroup_spaces:
            for launch, span in frame.launches:
                name = "the dynamic shared memory of this launch"
                yield LiveItem(launch, name, self.dynamic_shared_bytes(launch), (span,))
            yield from self._variable_items(frame, memory, is_planned)
        for nested in frame.nested:
            if nested.first_phase is not None and not is_planned:
                name = f"the call of @{nested.frame.function.name}"
                for peak, phases in self._by_phase.get((nested.frame, memory), ()):
                    yield LiveItem(nested.op, name, peak.size, nested.during(phases), inner=peak)
                continue
            peak = inner.get(nested.frame, LiveSet())
            yield from self._nested_items(frame, nested, memory, is_planned, peak)

    def _variable_items(self, frame: Frame, memory: Memory, is_planned: bool) -> Iterator[LiveItem]:
        # They count under the name that the kernel itself has for shared memory.
        shared = self._program.execution.workgroup_spaces
        spaces = (*(storage.candidates[0].space for storage in frame.storages), *self.spaces)
        if self._heap_only or memory.space != next(filter(shared.__contains__, spaces), None):
            return
        pools = self._frames.pools.by_name
        own: list[tuple[float, int]] = [
            extent for pool, extent in frame.extents.items() if pools[pool].space in shared
        ]
        if self._is_placed and frame.is_on_gpu and not self._program.target.typed_storage:
            unplaced = (s for s in frame.storages if s.candidates[0].space in shared and not s.pool)
            own += ((storage.size or 0, storage.alignment) for storage in unplaced)
        for lifetime, variables in self._variables.get(frame, [(frame.lifetime, [])]):
            yield from (LiveItem(each.op, each.name, each.size, lifetime) for each in variables)
            if is_planned:
                everything = [*own, *((each.size, each.alignment) for each in variables)]
                gaps = most_padding(everything, self._program.target)
                yield LiveItem(frame.op, PADDING, gaps, lifetime)

    def _nested_items(
        self, frame: Frame, nested: Nested, memory: Memory, is_planned: bool, peak: LiveSet
    ) -> Iterator[LiveItem]:
        if is_planned and nested.in_parent_arena and not nested.frame.in_parent_arena:
            # An entry point that is passed its arenas by another: they are in the caller's.
            passed = sum(item.size for item in self._allocated_arenas(nested.frame, memory))
            peak = LiveSet(max(peak.size - passed, 0), peak.op, peak.items)
        if not peak.size or nested.copies == 0:
            return
        is_kernel = is_per_launch(self._program, nested, memory.space)
        copies = 1 if is_kernel or self._heap_only else nested.copies or UNBOUNDED
        name = culprit = f"the call of @{nested.frame.function.name}"
        if not nested.frame.is_function:
            count = "an unknown number of" if copies == UNBOUNDED else copies
            name, culprit = f"{count} copies of what this region allocates", "this region"
            name = "what this kernel allocates" if is_kernel else name
        yield LiveItem(nested.op, name, peak.size * copies, nested.lifetime, inner=peak)
        if is_planned and (leaked := self._leaked.get((nested.frame, memory))):
            name, end = f"what {culprit} never frees", nested.lifetime[-1][1]
            yield from self._leak(frame, memory, nested.op, name, leaked * copies, end)

    def dynamic_shared_bytes(self, launch: Operation) -> float:
        return self.bound(launch_operands(launch).dynamic_shared_size or 0)

    def bound(self, size: int | SSAValue) -> float:
        if self._scale is not None:
            return scaled_size(self._program, size, self._scale)
        return max(self._program.ranges.of(size).high, 0)

    def _storage_item(self, frame: Frame, storage: Storage, is_planned: bool) -> LiveItem:
        size = self.bound(storage.op.size) if storage.size is None else storage.size
        lifetime = frame.lifetime if is_planned and self._is_placed else storage.lifetime
        return LiveItem(storage.op, storage.name, size, lifetime, storage.alignment, None, storage)

    def _run_time_items(self, frame: Frame, memory: Memory) -> Iterator[LiveItem]:
        for (pool, number), members in run_time_arenas(frame).items():
            if members[0].candidates[0].space != memory.space or memory.pool not in (None, pool):
                continue
            ends: dict[SSAValue, float] = {}
            for op, alignment in ((each.op, each.alignment) for each in members):
                floor = max([self.bound(op.position or 0), *(ends.get(s, 0) for s in op.above)])
                padding = 0 if floor == UNBOUNDED else -int(floor) % alignment
                ends[op.storage] = floor + padding + self.bound(op.size)
            top = max(members, key=lambda each: (self.bound(each.op.size), ends[each.op.storage]))
            size, lifetime = max(ends.values()), frame.lifetime
            if number:
                lifetime = self.held(members[-1].op, members)
            else:
                size = max(0, size - frame.extents.get(pool, Extent()).height)
            yield LiveItem(top.op, top.name, size, lifetime, storage=top)

    def held(self, start: Operation, storages: Sequence[Storage]) -> Lifetime:
        """When a block for `storages` exists, if it is allocated at `start`."""
        function = storages[0].function
        memory = self._program.memory(function)
        held = HeldRange(self._dominance, start, needs_of(memory, storages))
        return held.lifetime(memory.aliases, self._frames.timelines[function], self._dominance)

    def _unplanned_items(
        self, frame: Frame, memory: Memory, is_planned: bool
    ) -> Iterator[LiveItem]:
        is_shared = memory.space in self._program.execution.workgroup_spaces
        static: list[Origin] = []
        for each in frame.unplanned:
            if space_of(each.origin) != memory.space:
                continue
            if is_shared:
                static.append(each.origin)
            elif each.origin.kind is not OriginKind.STACK:
                yield from self._heap_items(frame, memory, each, is_planned)
            elif not self._heap_only:
                yield self._stack_item(each, is_planned)
        static += (o for o in frame.per_launch.values() if space_of(o) == memory.space)
        # A back end gives each of these its own static bytes, for the whole launch.
        for origin in static:
            yield LiveItem(origin.op, origin.name, size_of(self._program, origin), frame.lifetime)

    def _size_of(self, origin: Origin) -> float:
        if self._scale is None:
            return size_of(self._program, origin)
        return estimate(self._program, origin, self._scale)

    def _stack_item(self, unplanned: UnplannedAllocation, is_planned: bool) -> LiveItem:
        """An alloca, which LLVM reserves for its whole function, and again in each iteration."""
        origin, timeline = unplanned.origin, unplanned.timeline
        size, lifetime = self._size_of(origin), timeline.lifetime(origin)
        name = f"{origin.name}, on the stack"
        if is_planned and size:
            copies = stack_copies(self._program, origin.op)
            name += " once for each iteration" if copies > 1 else ""
            size, lifetime = size * copies, (timeline.span(stack_owner(origin.op)),)
        return LiveItem(origin.op, name, size, lifetime, stated_alignment(origin.op) or 1)

    def _heap_items(
        self, frame: Frame, memory: Memory, unplanned: UnplannedAllocation, is_planned: bool
    ) -> Iterator[LiveItem]:
        origin, timeline = unplanned.origin, unplanned.timeline
        analyses = self._program.memory(timeline.function)
        aliases, copies = analyses.aliases, 1 + len(analyses.liveness.carriers(origin))
        frees, size = aliases.frees_by_origin.get(origin, []), self._size_of(origin)
        name = f"{origin.name}, on the {'device' if space_of(origin) == DEVICE_SPACE else 'heap'}"
        # Until the call ends, the callee accounts for what it returns.
        start = timeline.span(origin.op)[origin.kind is OriginKind.RETURNED]
        end = max(timeline.span(timeline.function.op)[1], start + 1)
        if copies > 1 and (since := first_repetition(self._frames, unplanned)) is not None:
            start = since
        held: Lifetime = ((start, end),)
        leaks = None
        if is_planned or frees:
            leaks = self._program.get(find_leaks)[timeline.function].leaks_at(origin)
        if is_planned and size and leaks is not None:
            left = size if leaks is origin.op else size * copies
            yield from self._leak(frame, memory, leaks, name, left, start)
            return
        if frees and not origin.is_returned and not leaks:
            first = origin.op
            if aliases.phis_of(origin):
                block = lifetime_block(aliases, origin)
                first = block.find_ancestor_op_in_block(first) or block.last_op or first
            until_freed = HeldRange(self._dominance, first, [origin.op, *frees])
            held = intersect(held, until_freed.lifetime(aliases, timeline, self._dominance)) or held
        if not (is_planned or self._heap_only) and origin.kind is not OriginKind.FOREIGN:
            # Liveness holds what an unknown op was given to the end of its region.
            held = intersect(timeline.lifetime(origin), held)
        yield LiveItem(
            origin.op, name, size and size * copies, held, stated_alignment(origin.op) or 1
        )

    def _leak(
        self, frame: Frame, memory: Memory, op: Operation, name: str, size: float, start: int
    ) -> Iterator[LiveItem]:
        """Each time that `op` runs it leaves `size` bytes behind, which count from `start`."""
        times, since = (1, None) if self._heap_only else repetition(self._frames, frame, op)
        self._leaked[frame, memory] = self._leaked.get((frame, memory), 0) + size * times
        if since is not None and times > 1 and since < start:
            yield LiveItem(op, name, size * (times - 1), ((since, start),))
        yield LiveItem(op, name, size * times, ((start, max(frame.timeline.length, start + 1)),))
