"""
The program as a tree of frames. A frame is a range of each pool, and offsets count from its base.

A function has one, unless it has a single call: then it shares its caller's frame and time, and so
its buffers pack with the caller's one by one. A region that may run twice at once has one too.
"""

from __future__ import annotations

from collections.abc import Callable, Container
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from xdsl.ir import Operation, Region, SSAValue

from memdialect.analysis.aliasing.origins import Origin, OriginKind, buffer_name
from memdialect.analysis.call_graph import Function
from memdialect.analysis.control_flow import concurrent_region
from memdialect.analysis.effects import BACKGROUND_TASK
from memdialect.analysis.frames.allocations import is_allocation, space_of, stack_owner
from memdialect.analysis.frames.callbacks import calling_out
from memdialect.analysis.frames.phases import ByteRanges, Phases
from memdialect.analysis.frames.reached_functions import ReachedFunctions
from memdialect.analysis.frames.timeline import Timeline
from memdialect.analysis.pools import Pools
from memdialect.analysis.program import Program
from memdialect.analysis.sizes.partitions import spread
from memdialect.dialect import AllocOp, BufferOp
from memdialect.dialect.attributes import ARENA, FRAME_OFFSETS, PARTITION, PERMANENT, frame_offsets
from memdialect.ir.attributes import integer, text
from memdialect.ir.gpu import launch_operands, private_attributions, runs_per_thread
from memdialect.ir.memref import memref_type
from memdialect.ir.ops import block_of, op_name, parent_of
from memdialect.support.intervals import Interval, Lifetime, intersect, unite
from memdialect.support.shifts import Shifts
from memdialect.support.units import align_up
from memdialect.targets import Control, Pool


class Extent(NamedTuple):
    """What a frame takes of one pool."""

    height: int = 0
    alignment: int = 1

    def including(self, end: int, alignment: int) -> Extent:
        return Extent(max(self.height, end), max(self.alignment, alignment))

    @property
    def stride(self) -> int:
        return align_up(self.height, self.alignment)


@dataclass(eq=False)
class Storage:
    """A `mem.alloc` as placement sees it: its candidate pools, its tenants and its lifetime."""

    op: AllocOp
    function: Function
    candidates: list[Pool]
    tenants: dict[Origin, Lifetime]
    lifetime: Lifetime
    partitions: range = range(1)
    """Those that it spans, if its pool has any."""

    @property
    def size(self) -> int | None:
        """
        Its padded size, or None if that is dynamic. Storage that is never accessed takes none.
        """
        size = self.op.size
        if not isinstance(size, int):
            return None
        return align_up(size, max(pool.padding for pool in self.candidates)) if self.lifetime else 0

    @property
    def alignment(self) -> int:
        return self.op.alignment.value.data

    @property
    def is_permanent(self) -> bool:
        return PERMANENT in self.op.attributes

    @property
    def pool(self) -> Pool | None:
        """The pool that it is in, once it has an offset."""
        return None if self.op.position is None else self.candidates[0]

    @property
    def arena(self) -> int:
        return integer(self.op.arena) or 0

    @property
    def fixed_offset(self) -> int | None:
        """Its offset, if it is placed and neither end depends on a value."""
        # Its only operands are a size, an offset and what it is above, if those are values.
        return None if self.op.operands else integer(self.op.offset)

    @property
    def naming_op(self) -> Operation:
        """The op whose result it is called after: its first tenant that has a name, or its own."""
        return next((tenant.op for tenant in self.tenants if tenant.value.name_hint), self.op)

    @property
    def name(self) -> str:
        return buffer_name(self.naming_op.results[0])


@dataclass(eq=False)
class Nested:
    """A frame that is in use while one op of its parent runs."""

    op: Operation
    frame: Frame
    lifetime: Lifetime
    copies: int | None
    """How many may be in use at once, if that is known."""
    in_parent_arena: bool
    """Whether it takes its bytes from the parent's arena, rather than having its own."""
    fixed_pools: Container[str] = ()
    """Pools that it takes from its parent in any case, since there is only one copy of them."""
    is_stacked: bool = False
    """Whether it has a place of its own in those pools instead, below its parent's."""
    first_phase: int | None = None
    """For a call that holds its frame phase by phase, the step at which those start."""

    def narrow(self) -> None:
        """Hold the frame of a call only in the phases that use it."""
        self.first_phase = self.lifetime[0][0] + 1
        self.lifetime = self.during(self.frame.busy_phases) or self.lifetime

    def during(self, phases: Lifetime) -> Lifetime:
        """The steps of its parent that some of its phases are."""
        first = self.first_phase or 0
        return tuple((first + start, first + end) for start, end in phases)

    def takes(self, pool: str) -> bool:
        return not self.is_stacked if pool in self.fixed_pools else self.in_parent_arena

    def total(self, extent: Extent) -> int:
        """The bytes of all its copies."""
        return extent.height if self.copies == 1 else extent.stride * (self.copies or 0)


@dataclass(eq=False)
class UnplannedAllocation:
    """An allocation on the heap or the stack."""

    origin: Origin
    timeline: Timeline


class Placed(NamedTuple):
    """A fixed range of a frame."""

    owner: Storage | Nested
    pool: str
    offset: int
    size: int
    alignment: int


class StorageOverlap(NamedTuple):
    """Two storages that may share bytes, since a tenant of one overwrites one of the other."""

    source: Storage
    result: Storage
    shifts: Shifts
    overwritten: SSAValue

    @property
    def lifetime(self) -> Lifetime:
        return intersect(self.source.lifetime, self.result.lifetime)

    @property
    def shared(self) -> int:
        """The bytes that they have in common where they are placed."""
        old, new = self.source.fixed_offset, self.result.fixed_offset
        if old is None or new is None or self.source.arena or self.source.pool != self.result.pool:
            return 0
        return self._replace(shifts=Shifts(new - old, new - old)).most_shared

    @property
    def most_shared(self) -> int:
        return self.shifts.most_shared(self.source.size or 0, self.result.size or 0)


@dataclass(eq=False)
class Frame:
    """The memory of a function or a concurrent region: its storage, and the frames nested in it."""

    region: Region
    function: Function
    timeline: Timeline
    """The timeline of the outermost function that it shares a time axis with."""
    storages: list[Storage] = field(default_factory=list[Storage])
    nested: list[Nested] = field(default_factory=list[Nested])
    unplanned: list[UnplannedAllocation] = field(default_factory=list[UnplannedAllocation])
    per_launch: dict[object, Origin] = field(default_factory=dict[object, Origin])
    """The globals that it uses in workgroup memory, by name, and its private attributions."""
    launches: list[tuple[Operation, Interval]] = field(default_factory=lambda: [])
    """The kernel launches that ask for dynamic shared memory."""
    permanent_pools: set[str] = field(default_factory=set[str])
    """The pools in which some of its bytes are never given back."""
    in_parent_arena: bool = False
    """Whether its bytes always come from another frame's arena."""
    is_on_gpu: bool = False
    """Whether each thread of a kernel runs it. There is then no heap, and no static arena."""
    phases: Phases | None = None
    """If its callers need to hold only those of its bytes that each phase uses."""

    @property
    def op(self) -> Operation:
        return parent_of(self.region)

    @property
    def is_function(self) -> bool:
        return self.region is self.function.body

    @property
    def lifetime(self) -> Lifetime:
        """All the steps of its timeline."""
        return ((0, self.timeline.length),)

    @cached_property
    def overlaps(self) -> list[StorageOverlap]:
        """The shifts that its buffers state, where no other tenant is in the way."""
        found: list[StorageOverlap] = []
        claims = [
            (storage, tenant.op.operands[-1], shifts, lifetime)
            for storage in self.storages
            for tenant, lifetime in storage.tenants.items()
            if isinstance(tenant.op, BufferOp) and (shifts := tenant.op.shifts) is not None
        ]
        storage_of = {t.value: s for s in self.storages for t in s.tenants} if claims else {}
        for result, overwritten, shifts, lifetime in claims:
            source = storage_of.get(overwritten)
            if source is None or source is result or not (source.size and result.size):
                continue
            meeting = [
                (old.value, common)
                for old, steps in source.tenants.items()
                for other in result.tenants.values()
                if (common := intersect(steps, other))
            ]
            overlap = StorageOverlap(source, result, shifts, overwritten)
            steps = overlap.lifetime
            if meeting == [(overwritten, steps)] and intersect(lifetime, steps):
                found.append(overlap)
        return found

    @property
    def start_partitions(self) -> list[int]:
        """Two storages have a partition in common only if they have one of these."""
        return sorted({0, *(storage.partitions.start for storage in self.storages)})

    @cached_property
    def placed(self) -> list[Placed]:
        """The ranges of the frame's own arena that are known before the program runs."""
        found = [
            Placed(s, s.pool.name, s.fixed_offset, s.size or 0, max(s.alignment, s.pool.step))
            for s in self.storages
            if s.pool is not None and s.fixed_offset is not None and not s.arena
        ]
        for nested in self.nested:
            if not (nested.in_parent_arena or nested.fixed_pools):
                continue
            offsets = frame_offsets(nested.op)
            for pool, extent in nested.frame.extents.items():
                if nested.takes(pool):
                    offset, size = offsets.get(pool, 0), nested.total(extent)
                    found.append(Placed(nested, pool, offset, size, extent.alignment))
        return found

    @cached_property
    def busy_phases(self) -> Lifetime:
        """The phases in which any of it is in use."""
        steps = (each for user in (*self.storages, *self.nested) for each in user.lifetime)
        return self.phases.of(steps) if self.phases else ()

    @cached_property
    def occupied(self) -> list[tuple[Placed, Lifetime]]:
        """Like `placed`, with the frame of a call in the pieces that its phases use."""
        found: list[tuple[Placed, Lifetime]] = []
        for placed in self.placed:
            call = placed.owner
            if isinstance(call, Storage) or call.first_phase is None:
                found.append((placed, call.lifetime))
                continue
            for (start, end), phases in call.frame.by_phase.get(placed.pool, ()):
                piece = placed._replace(offset=placed.offset + start, size=end - start)
                found.append((piece, call.during(phases)))
        return found

    @cached_property
    def by_phase(self) -> dict[str, ByteRanges]:
        """For each pool, the bytes that its phases use."""
        ranges: dict[str, ByteRanges] = {}
        for (_, pool, offset, size, _), lifetime in self.occupied:
            ranges.setdefault(pool, []).append(((offset, offset + size), lifetime))
        return {p: self.phases.occupied(each) for p, each in ranges.items()} if self.phases else {}

    @cached_property
    def extents(self) -> dict[str, Extent]:
        """What it takes of each pool that it uses, by the pool's name."""
        extents: dict[str, Extent] = {}
        for _, pool, offset, size, alignment in self.placed:
            extents[pool] = extents.get(pool, Extent()).including(offset + size, alignment)
        return extents


class Frames:
    """The frames of a module. With `splice` off, every function has one of its own."""

    def __init__(self, program: Program, *, splice: bool = True) -> None:
        self.program = program
        self.pools = Pools(program.module, program.target)
        self.fixed_pools = {pool.name for pool in self.pools.by_name.values() if pool.is_fixed}
        self.arena_mode = text(program.module.attributes.get(ARENA)) or "alloc"
        self.timelines: dict[Function, Timeline] = {}
        self.phases: dict[Function, Phases] = {}
        """Of the functions with a frame of their own, during which bytes may change hands."""
        self.all: list[Frame] = []
        """Each frame comes after those nested in it, recursion aside."""
        self._splice = splice
        is_access_limited = any(pool.targets for pool in self.pools.by_name.values())
        self._reached = ReachedFunctions(program) if is_access_limited else None
        self._of_region: dict[Region, Frame] = {}

        graph = program.graph
        with_storage: set[Function | None] = set()
        for function in program.functions:
            callees = {call: graph.callee.get(call) for call in function.calls}
            inside = {
                call: self.timelines[f] if self.shares_caller_frame(f) else self.phases[f]
                for call, f in callees.items()
                if f and (self.shares_caller_frame(f) or f in self.phases)
            }
            timeline = Timeline(function, program.memory(function), inside)
            self.timelines[function] = timeline
            if function.allocates or not with_storage.isdisjoint(callees.values()):
                with_storage.add(function)
            if self._needs_phases(timeline, function in with_storage):
                self.phases[function] = Phases(timeline.length, timeline.arguments)
        calls: list[tuple[Frame, Function, Operation]] = []
        for function in reversed(program.functions):
            self.timelines[function].place_callees()
            self._collect(function)
            for call in function.calls:
                if not all(callee.is_external for callee in graph.may_run[call]):
                    calls.append((self._frame_around(call, function), function, call))
        for frame, function, call in calls:
            self._nest_callees(frame, function, call)
        self.all.reverse()
        for frame in self.all:
            _hold_permanent(frame)
            if frame.is_function and (phases := self.phases.get(frame.function)) is not None:
                frame.phases = phases if _is_all_in_arena(frame) else None
            for nested in frame.nested:
                if nested.frame.phases is not None and nested.op in graph.callee:
                    nested.narrow()

    @cached_property
    def calling_out(self) -> Container[Function]:
        """The functions during which outside code may call another that has static bytes."""
        is_static = self.arena_mode == "global" or self.fixed_pools
        is_alone = sum(not function.is_internal for function in self.program.functions) < 2
        keeping = {storage.function for storage in self.storages if storage.is_permanent}
        return calling_out(self.program, keeping) if is_static and not is_alone else ()

    @property
    def storages(self) -> list[Storage]:
        return [storage for frame in self.all for storage in frame.storages]

    @property
    def roots(self) -> list[Frame]:
        """The frames of the functions that have arenas of their own."""
        return [frame for frame in self.all if frame.is_function and not frame.in_parent_arena]

    def concurrent_copies(self, count: Callable[[Nested], float]) -> dict[Frame, float]:
        """How many of each nested frame may be in use at once, given that for one of its parent."""
        copies: dict[Frame, float] = {}
        for frame in reversed(self.all):
            for nested in frame.nested:
                total = copies.get(frame, 1) * max(count(nested), 1)
                copies[nested.frame] = max(copies.get(nested.frame, 1), total)
        return copies

    def shares_caller_frame(self, function: Function) -> bool:
        return self._splice and function.is_internal and len(function.callers) == 1

    def _needs_phases(self, timeline: Timeline, has_storage: bool) -> bool:
        """Whether an argument's bytes could serve another, or the frame, for part of a call."""
        function, uses = timeline.function, timeline.arguments.values()
        if (
            not (self._splice and uses)
            or function.is_recursive
            or self.shares_caller_frame(function)
        ):
            return False
        are_apart = min(end for _, end in uses) <= max(start for start, _ in uses)
        if not are_apart and not (has_storage and function.is_internal):
            return False
        # Threads that share memory may be in different phases.
        program = self.program
        return not (program.has_shared_memory or program.execution.is_run_by_each_thread(function))

    def of_function(self, function: Function) -> Frame:
        return self._of_region[function.body]

    def around(self, op: Operation) -> Frame:
        """The frame of an allocation or a call."""
        return self._of_region[concurrent_region(self.program.table, op)]

    def measure(self) -> Frames:
        """Find the extents of all frames, innermost first, so that none needs recursion."""
        for frame in self.all:
            _ = frame.extents, frame.phases and frame.by_phase
        return self

    def _collect(self, function: Function) -> None:
        timeline = self.timelines[function]
        if self.shares_caller_frame(function):
            self._of_region[function.body] = self.around(function.callers[0])
        else:
            frame = Frame(function.body, function, timeline, in_parent_arena=function.is_internal)
            frame.is_on_gpu = runs_per_thread(function.op) or (
                # One static arena would be the same for all threads.
                self.arena_mode != "alloc"
                and self.program.execution.is_run_by_each_thread(function)
            )
            self._of_region[function.body] = frame
            self.all.append(frame)

        origins = self.program.memory(function).aliases.all_origins
        execution = self.program.execution
        tenants: dict[object, dict[Origin, Lifetime]] = {}
        for origin in origins:
            if isinstance(origin.op, BufferOp):
                owner = origin.op.operands[0].owner
                tenants.setdefault(owner, {})[origin] = timeline.lifetime(origin)
        for origin in origins:
            if isinstance(origin.op, AllocOp):
                own = tenants.get(origin.op, {})
                intervals = (i for each in (timeline.lifetime(origin), *own.values()) for i in each)
                users = [function]
                if self._reached is not None:
                    users = self._reached.of((function, each) for each in (origin, *own))
                candidates = self.pools.candidates(origin.op, users)
                storage = Storage(origin.op, function, candidates, own, unite(intervals))
                if candidates[0].partitions or PARTITION in origin.op.attributes:
                    storage.partitions = _partitions_of(self.program, storage)
                self._frame_around(origin.op, function).storages.append(storage)
            elif origin.kind is OriginKind.GLOBAL:
                if execution.is_workgroup_space(origin.memory_space):
                    name = text(origin.op.get_attr_or_prop("name"))
                    self._frame_around(origin.op, function).per_launch.setdefault(name, origin)
            elif origin.value in private_attributions(origin.op):
                first = block_of(origin.value).first_op or origin.op
                self._frame_around(first, function).per_launch[origin] = origin
            elif is_allocation(self.program, origin):
                place, is_shared = origin.op, space_of(origin) in execution.workgroup_spaces
                if origin.kind is OriginKind.STACK and not is_shared:
                    place = stack_owner(place).regions[0].blocks[0].first_op or place
                frame = self._frame_around(place, function)
                frame.unplanned.append(UnplannedAllocation(origin, timeline))
        for launch in function.launches:
            if launch_operands(launch).dynamic_shared_size is not None:
                frame = self._frame_around(launch, function)
                frame.launches.append((launch, timeline.span(launch)))

    def _frame_around(self, op: Operation, function: Function) -> Frame:
        region = concurrent_region(self.program.table, op)
        if region not in self._of_region:
            owner = parent_of(region)
            parent = self._frame_around(owner, function)
            control = self.program.table.of(owner).control
            copies = 1 if control is Control.PAYLOAD else self.program.ranges.trip_count(owner)
            in_parent_arena = FRAME_OFFSETS in owner.attributes
            frame = Frame(region, function, parent.timeline, in_parent_arena=in_parent_arena)
            frame.is_on_gpu = parent.is_on_gpu or runs_per_thread(owner)
            span = self.timelines[function].span(owner)
            if op_name(owner) == BACKGROUND_TASK:
                span, copies = self._time_in_background(owner, function)
            parent.nested.append(Nested(owner, frame, (span,), copies, in_parent_arena))
            self._of_region[region] = frame
            self.all.append(frame)
        return self._of_region[region]

    def _time_in_background(
        self, task: Operation, function: Function
    ) -> tuple[Interval, int | None]:
        """When the region of `task` may be running, and how many times at once."""
        timeline = self.timelines[function]
        start, end = timeline.span(task)
        waits = self.program.memory(function).aliases.waits_of.get(task)
        if waits is None or any(wait.parent is not task.parent for wait in waits):
            is_once = task.parent is function.body.first_block and not function.callers
            return (start, timeline.span(function.op)[1]), 1 if is_once else None
        spans = [(start, end), *map(timeline.span, waits)]
        return (min(span[0] for span in spans), max(span[1] for span in spans)), 1

    def _nest_callees(self, frame: Frame, caller: Function, call: Operation) -> None:
        for callee in self.program.graph.may_run[call]:
            if not callee.is_external and not self.shares_caller_frame(callee):
                in_parent_arena = callee.is_internal or (
                    self.arena_mode == "argument" and takes_pools(callee)
                )
                span = self.timelines[caller].span(call)
                fixed = () if callee.is_recursive else self.fixed_pools
                inner = self.of_function(callee)
                is_stacked = (
                    bool(fixed)
                    and not (inner.in_parent_arena or inner.is_on_gpu or frame.is_on_gpu)
                    and frame.function in self.calling_out
                )
                frame.nested.append(
                    Nested(call, inner, (span,), 1, in_parent_arena, fixed, is_stacked)
                )


def _partitions_of(program: Program, storage: Storage) -> range:
    spreads = (spread(memref_type(tenant.value), program.target) for tenant in storage.tenants)
    start = integer(storage.op.attributes.get(PARTITION)) or 0
    return range(start, start + max([1, *(each.partitions for each in spreads if each)]))


def _is_all_in_arena(frame: Frame) -> bool:
    """Whether a call takes no bytes but those of its storage and callees, while they are live."""
    is_static = all(each.size is not None and not each.arena for each in frame.storages)
    has_more = frame.unplanned or frame.launches or frame.per_launch or frame.permanent_pools
    return frame.in_parent_arena and is_static and not has_more


def _hold_permanent(frame: Frame) -> None:
    """Make permanent storage live throughout: unseen code may keep it until the next call too."""
    for storage in frame.storages:
        if storage.is_permanent:
            storage.lifetime = frame.lifetime
            frame.permanent_pools.update(pool.name for pool in storage.candidates)
    for nested in frame.nested:
        if pools := set(filter(nested.takes, nested.frame.permanent_pools)):
            nested.lifetime = frame.lifetime
            frame.permanent_pools |= pools


def run_time_arenas(frame: Frame) -> dict[tuple[str, int], list[Storage]]:
    """By pool and arena, the placed storage that `Frame.placed` leaves out, in program order."""
    arenas: dict[tuple[str, int], list[Storage]] = {}
    for storage in frame.storages:
        if storage.pool is not None and (storage.arena or storage.fixed_offset is None):
            arenas.setdefault((storage.pool.name, storage.arena), []).append(storage)
    return arenas


def takes_pools(function: Function) -> bool:
    """Whether `arena=argument` can pass a function its pools as parameters."""
    is_fixed = function.has_fixed_signature or runs_per_thread(function.op)
    return not is_fixed and not function.is_recursive
