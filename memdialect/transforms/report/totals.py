"""The figures of each pool and space, and what is live at their peaks."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import TypeAlias

from memdialect.analysis.aliasing.origins import OriginKind
from memdialect.analysis.call_graph import Function
from memdialect.analysis.frames.allocations import UNBOUNDED, size_of, space_of
from memdialect.analysis.frames.frames import Extent, Frame, Frames, Nested
from memdialect.analysis.frames.global_arenas import GlobalArenas
from memdialect.analysis.frames.live_sets import LiveItem, LiveSet, Memory
from memdialect.analysis.frames.peak_usage import PeakUsage, is_per_launch
from memdialect.analysis.program import Program
from memdialect.diagnostics import source_position
from memdialect.dialect import AllocOp, space_name
from memdialect.dialect.attributes import INPUT_BYTES, bytes_by_space, pool_symbol
from memdialect.ir.ops import nested_ops, op_name, symbol_names
from memdialect.reports.plan import Arena, Load, Peak, Pool, Space
from memdialect.support.graphs import reachable
from memdialect.transforms.report.source_names import SourceNames, known

Allocated: TypeAlias = Mapping[tuple[str, str], float]
"""Bytes by the names of a function and a memory space."""


def allocated_bytes(program: Program) -> Allocated:
    """The bytes that each function allocates: those of the input, if the import recorded them."""
    totals: dict[tuple[str, str], float] = {}
    for function in (function for function in program.functions if function.allocates):
        for op in (op for op in nested_ops(function.op) if isinstance(op, AllocOp)):
            size = op.size if isinstance(op.size, int) else program.ranges.greatest(op.size)
            key = (function.name, space_name(op.space))
            totals[key] = totals.get(key, 0) + (UNBOUNDED if size is None else size)
    for function in program.functions:
        recorded = bytes_by_space(function.op, INPUT_BYTES)
        totals |= {(function.name, space): size for space, size in recorded.items()}
    return totals


class Totals:
    """Describes the pools and the memory spaces of a plan."""

    def __init__(
        self,
        frames: Frames,
        global_arenas: GlobalArenas,
        limits: Mapping[str, int],
        names: SourceNames,
    ) -> None:
        self._frames = frames
        self._global_arenas = global_arenas
        self._limits = limits
        self._names = names
        self._usage = PeakUsage(frames)
        self._roots = frames.roots[::-1]

    def spaces(self) -> tuple[Space, ...]:
        spaces: list[Space] = []
        for name in sorted(self._usage.spaces):
            limit = self._limits.get(name)
            if not self._roots:
                size = known(self._usage.static(Memory(name)).size)
                spaces.append(Space(name, limit, size, size, None))
                continue
            root = self._largest_root(Memory(name))
            live = self._usage.live(root, Memory(name))
            needed = known(self._usage.planned(root, Memory(name)).size)
            spaces.append(Space(name, limit, needed, known(live.size), self._peak(root, live)))
        return tuple(spaces)

    def pools(
        self, arenas: Sequence[Arena], imported: Allocated | None, *, placed: bool, exported: bool
    ) -> tuple[Pool, ...]:
        """The pools in use. `imported` is what the module allocated before any pass rewrote it."""
        if not self._roots:
            return ()
        used = {arena.pool for arena in arenas}
        declared = [pool for pool in self._frames.pools.by_name.values() if pool.name in used]
        pools: list[Pool] = []
        for pool in declared:
            is_alone = sum(other.space == pool.space for other in declared) == 1
            memory = Memory(pool.space, pool.name)
            root = self._largest_root(memory)
            live = self._usage.live(root, memory)
            functions = self._reached_from(root)
            if imported is not None and is_alone:
                called = {function.name for function in functions}
                before = sum(imported.get((name, pool.space), 0) for name in called)
            else:
                before = sum(self._tenant_bytes(f, pool.name, functions) for f in self._frames.all)
            if self._usage.is_all_of_space(memory):
                # There is no heap or stack beside it, so `after` counts these.
                before += self._unplanned_bytes(pool.space, functions)
                before += self._usage.static(memory).size
            parallel = self._frames.concurrent_copies(partial(self._parallel_copies, pool.space))
            for frame, copies in parallel.items():
                if copies > 1 and (each := self._tenant_bytes(frame, pool.name, functions)):
                    before += (copies - 1) * each
            own = [arena for arena in arenas if arena.pool == pool.name]
            extent = Extent(max(a.size for a in own), max(a.alignment for a in own))
            symbol = None
            if pool.name in self._global_arenas.extents:
                extent = self._global_arenas.extents[pool.name]
                if pool.lowered_as == "views":
                    taken = symbol_names(self._frames.program.module.body.block)
                    symbol = pool_symbol(self._frames.program.module, pool.name, taken)
            capacities = filter(None, (pool.capacity, self._limits.get(pool.space)))
            pools.append(
                Pool(
                    name=pool.name,
                    space=pool.space,
                    capacity=min(capacities, default=None),
                    before=known(before),
                    after=known(self._usage.planned(root, memory).size) if placed else None,
                    bound=known(live.size),
                    size=extent.height,
                    alignment=extent.alignment,
                    peak=self._peak(root, live),
                    symbol=symbol,
                    exported=exported and symbol is not None,
                    base=pool.base,
                    partitions=pool.partitions,
                )
            )
        return tuple(pools)

    def _largest_root(self, memory: Memory) -> Frame:
        def need(root: Frame) -> tuple[float, float]:
            return self._usage.planned(root, memory).size, self._usage.live(root, memory).size

        return max(self._roots, key=need)

    def _reached_from(self, root: Frame) -> set[Function]:
        """The functions that use the arena of `root`: all, if it is one global."""
        program = self._frames.program
        if self._frames.arena_mode == "global":
            return set(program.functions)
        return set(reachable([root.function], program.graph.callees))

    def _parallel_copies(self, space: str, nested: Nested) -> float:
        """How many of a frame may exist at once. `after` counts them all, so `before` must."""
        count = 1 if is_per_launch(self._frames.program, nested, space) else nested.copies
        return UNBOUNDED if count is None else count

    def _tenant_bytes(self, frame: Frame, pool: str, functions: set[Function]) -> float:
        return sum(
            size_of(self._frames.program, tenant)
            for storage in frame.storages
            if storage.candidates[0].name == pool and storage.function in functions
            for tenant in storage.tenants
        )

    def _unplanned_bytes(self, space: str, functions: set[Function]) -> float:
        return sum(
            size_of(self._frames.program, origin)
            for frame in self._frames.all
            if frame.function in functions
            for origin in (
                *(each.origin for each in frame.unplanned),
                *frame.per_launch.values(),
            )
            if space_of(origin) == space and origin.kind is not OriginKind.RETURNED
        )

    def _peak(self, root: Frame, peak: LiveSet) -> Peak | None:
        if peak.op is None:
            return None
        loads: list[Load] = []
        op, pending = peak.op, _smallest_first(peak, 0)
        while pending:
            load, whole, depth = pending.pop()
            loads.append(self._load(load, whole, depth))
            if load.inner is not None:
                op = load.inner.op or op
                pending += _smallest_first(load.inner, depth + 1)
        return Peak(root.function.name, op_name(op), source_position(op), tuple(loads))

    def _load(self, load: LiveItem, peak: LiveSet, depth: int) -> Load:
        name, type_, op = load.name, None, load.op
        if live := peak.tenants(load):
            name = " over ".join(self._names.name(tenant.value) for tenant in live[::-1])
            type_, op = self._names.type(live[-1].value), live[-1].op
            if load.overwritten is not None:
                name += f", past the bytes of {self._names.name(load.overwritten)}"
        elif load.storage is None and load.inner is None and len(op.results) == 1:
            type_ = self._names.type(op.results[0])
        return Load(name, type_, known(load.size), source_position(op), depth)


def _smallest_first(peak: LiveSet, depth: int) -> list[tuple[LiveItem, LiveSet, int]]:
    largest_first = sorted(peak.items, key=lambda load: -load.size)
    return [(load, peak, depth) for load in reversed(largest_first)]
