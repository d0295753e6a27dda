"""Allocates the arenas that storage is part of, and passes them down to callees."""

from collections.abc import Iterable
from functools import cached_property

from xdsl.dialects import memref
from xdsl.dialects.builtin import (
    IntegerAttr,
    MemRefType,
    NoneAttr,
    StringAttr,
    UnitAttr,
    UnregisteredOp,
    i8,
    i64,
)
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.rewriter import BlockInsertPoint, InsertPoint, Rewriter

from memdialect.analysis.call_graph import Function
from memdialect.analysis.control_flow import concurrent_region
from memdialect.analysis.effects import DEVICE_SPACE
from memdialect.analysis.frames.frames import (
    Extent,
    Frame,
    Frames,
    Storage,
    run_time_arenas,
    takes_pools,
)
from memdialect.analysis.frames.global_arenas import GlobalArenas
from memdialect.analysis.frames.held_ranges import HeldRange, needs_of
from memdialect.analysis.frames.kernel_memory import KernelMemory, kernel_memories
from memdialect.analysis.frames.peak_usage import PeakUsage
from memdialect.dialect import ScopeOp, space_name
from memdialect.dialect.attributes import (
    LOWERED_ALIGNMENT,
    LOWERED_POOL,
    ON_STACK,
    frame_offsets,
    pool_symbol,
)
from memdialect.ir.builder import Number, dynamic
from memdialect.ir.cfg import successors
from memdialect.ir.gpu import is_in_launch, runs_per_thread, starts_kernel
from memdialect.ir.loops import inductions
from memdialect.ir.memref import memref_type
from memdialect.ir.ops import block_of, is_terminator, parent_of, region_of, symbol_names
from memdialect.transforms.common.builder import StorageBuilder, flat_type
from memdialect.transforms.common.memref_ops import static_alloca
from memdialect.transforms.common.rewriting import derived_from
from memdialect.transforms.common.signatures import append_operands, insert_parameter
from memdialect.transforms.convert_mem_to_memref.addresses import at_base
from memdialect.transforms.convert_mem_to_memref.thread_memory import in_thread, thread_owner

_SHARED = IntegerAttr(3, i64)
"""The number of workgroup memory for NVVM, ROCDL and SPIR-V alike."""


def _end_of(block: Block) -> InsertPoint:
    last = block.last_op
    if (
        last is None
        or isinstance(block.parent_op(), ScopeOp)
        or not is_terminator(last, if_unknown=True)
    ):
        return InsertPoint.at_end(block)
    return InsertPoint.before(last)


def _exits(region: Region) -> list[InsertPoint]:
    return [_end_of(block) for block in region.blocks if not successors(block)]


def _on_edge(branch: Operation, number: int) -> InsertPoint:
    """A point on one CFG edge, which is split if it is critical."""
    from xdsl.dialects import cf

    target = branch.successors[number]
    if target.has_one_use():
        return InsertPoint.at_start(target)
    between = Block(arg_types=target.arg_types)
    between.add_op(derived_from(branch, cf.BranchOp(target, *between.args)))
    Rewriter.insert_block(between, BlockInsertPoint.before(target))
    branch.successors[number] = between
    return InsertPoint.at_start(between)


class Arenas:
    """The arena values of a module. Callees go first, so that a call knows which to pass."""

    def __init__(self, frames: Frames, *, export_globals: bool) -> None:
        self.frames = frames
        self.program = frames.program
        self.places: dict[Operation, tuple[SSAValue, Number]] = {}
        """For each storage that has been given memory, its block and its offset there."""
        self._export_globals = export_globals
        self._values: dict[tuple[Region, str], SSAValue] = {}
        self._parameters: dict[Function, list[str]] = {}
        self._globals: dict[tuple[Operation | None, str], memref.GlobalOp] = {}
        self._symbols: dict[Block, set[str]] = {}
        self._kernel_count = 0
        self._spaces: dict[str, Attribute] = {}
        kernels = (
            kernel_memories(frames, PeakUsage(frames)) if self.program.has_shared_memory else []
        )
        self.dynamic_kernels = {each.frame: each for each in kernels if each.offsets}
        """The kernels whose arenas are in dynamic shared memory."""
        for storage in frames.storages:
            if storage.pool is not None:
                self._spaces.setdefault(storage.pool.name, storage.op.space)

    @cached_property
    def layout(self) -> GlobalArenas:
        return GlobalArenas.of(self.frames)

    def at(self, op: Operation, function: Function, pool: str) -> SSAValue:
        """The bytes of `pool` in the frame of `op`."""
        region = concurrent_region(self.program.table, op)
        if (region, pool) not in self._values:
            value = self._create(region, self.frames.around(op), function, pool)
            value.name_hint = value.name_hint or "arena"
            self._values[region, pool] = value
        return self._values[region, pool]

    def pass_down(self, function: Function) -> None:
        for call in function.calls:
            callee = self.program.graph.callee.get(call)
            if callee is None or callee not in self._parameters:
                continue
            builder = StorageBuilder.before(call)
            # In its caller's frame, a callee's offsets count from the start of that arena.
            offsets = {} if self.frames.shares_caller_frame(callee) else frame_offsets(call)
            pools = self._parameters[callee]
            for pool, parameter in zip(pools, callee.arguments[-len(pools) :], strict=True):
                arena, offset = self.at(call, function, pool), offsets.get(pool, 0)
                if arena.type == parameter.type and not offset:
                    append_operands(call, [arena])
                else:
                    append_operands(call, [builder.view(arena, offset, memref_type(parameter))])

    def lay_out_at_run_time(self, frame: Frame) -> None:
        for (pool, number), members in run_time_arenas(frame).items():
            builder = StorageBuilder(InsertPoint.after(members[-1].op), members[0].op)
            fixed = Extent(0, 1) if number else frame.extents.get(pool, Extent(0, 1))
            starts: list[Number] = []
            ends: dict[SSAValue, Number] = {}
            for member in members:
                op = member.op
                floor = builder.maximum([op.position or 0, *(ends[lower] for lower in op.above)])
                starts.append(builder.align_up(floor, member.alignment) if op.above else floor)
                ends[op.storage] = builder.add(starts[-1], op.size)
            covered = {lower for member in members for lower in member.op.above}
            size = builder.maximum(
                [fixed.height, *(e for s, e in ends.items() if s not in covered)]
            )
            alignment = max(fixed.alignment, *(member.alignment for member in members))
            type_ = flat_type(i8, size, self._spaces[pool])
            frees = self.after_last_use(members, members[-1].op) if number else _exits(frame.region)
            arena = self.on_heap(builder, type_, dynamic([size]), alignment, frees)
            arena.name_hint = "arena"
            if not number:
                self._values[frame.region, pool] = arena
            self.places |= {m.op: (arena, start) for m, start in zip(members, starts, strict=True)}

    def after_last_use(self, members: list[Storage], start: Operation) -> list[InsertPoint]:
        """Where memory for `members` that is allocated at `start` can be freed."""
        memory = self.program.memory(members[0].function)
        held = HeldRange(self.program.dominance, start, needs_of(memory, members))
        points = [
            InsertPoint.after(op) if op.next_op else _end_of(block_of(op))
            for op in held.last_needs()
        ]
        return points + [_on_edge(*edge) for edge in list(held.dead_edges())]

    def on_heap(
        self,
        builder: StorageBuilder,
        type_: MemRefType,
        sizes: list[SSAValue],
        alignment: int,
        frees: Iterable[InsertPoint],
    ) -> SSAValue:
        natural = self.program.sizes.layout.malloc_alignment
        is_natural = alignment <= natural and isinstance(type_.memory_space, NoneAttr)
        block = builder.allocate(type_, sizes, None if is_natural else max(alignment, natural))
        for point in frees:
            free = StorageBuilder(point, builder.source)
            # Upstream cannot lower a dealloc in a numbered space.
            is_numbered = isinstance(type_.memory_space, IntegerAttr)
            free.insert(
                memref.DeallocOp.get(free.in_space(block, NoneAttr()) if is_numbered else block)
            )
        return block

    def on_stack(self, builder: StorageBuilder, type_: MemRefType, alignment: int) -> SSAValue:
        thread = thread_owner(builder, self.program.target)
        if thread is not None and not self.program.execution.is_workgroup_space(type_.memory_space):
            return in_thread(builder, thread, type_, alignment)
        region = region_of(builder.insertion_point.block)
        if parent_of(region) not in self.program.graph.functions:
            # LLVM frees an alloca only on return, and a body with loops cannot be put in a
            # memref.alloca_scope, since that takes one block only.
            from xdsl.dialects.llvm import LLVMPointerType

            save = UnregisteredOp.with_name("llvm.intr.stacksave")
            saved = builder.result(save.create(result_types=[LLVMPointerType()]))
            restore = UnregisteredOp.with_name("llvm.intr.stackrestore")
            for point in _exits(region):
                StorageBuilder(point, builder.source).insert(restore.create(operands=[saved]))
        return builder.result(static_alloca(type_, alignment))

    def in_global(
        self,
        builder: StorageBuilder,
        function: Function,
        name: str,
        type_: MemRefType,
        alignment: int,
        is_external: bool = False,
    ) -> SSAValue:
        space = type_.memory_space
        if space_name(space) == "workgroup" and not runs_per_thread(function.op):
            assert builder.source is not None
            if starts_kernel(builder.source) or is_in_launch(builder.source):
                # Outlining leaves a copy with the host, whose lowering knows only numbered spaces.
                numbered = MemRefType(type_.element_type, type_.shape, memory_space=_SHARED)
                return builder.in_space(
                    self.in_global(builder, function, name, numbered, alignment), space
                )
        key = (function.op.parent_op(), name)
        if key not in self._globals:
            block = block_of(function.op)
            if block not in self._symbols:
                self._symbols[block] = symbol_names(block)
            symbol = pool_symbol(self.program.module, name, self._symbols[block])
            self._symbols[block].add(symbol)
            visibility = StringAttr("public" if self._export_globals or is_external else "private")
            self._globals[key] = memref.GlobalOp.get(
                StringAttr(symbol), type_, UnitAttr(), visibility, alignment=alignment
            )
            if is_external:
                del self._globals[key].properties["initial_value"]
            Rewriter.insert_op(self._globals[key], InsertPoint.at_start(block))
        return builder.result(memref.GetGlobalOp(self._globals[key].sym_name.data, type_))

    def _create(self, region: Region, frame: Frame, function: Function, pool: str) -> SSAValue:
        extent = frame.extents[pool]
        type_ = flat_type(i8, extent.height, self._spaces[pool])
        builder = StorageBuilder(InsertPoint.at_start(region.blocks[0]), parent_of(region))
        mode = self.frames.arena_mode
        described = self.frames.pools.by_name[pool]
        is_given = function.is_internal if region is function.body else frame.in_parent_arena
        if described.lowered_as == "addresses" and not is_given:
            offset = self.layout.base(frame, pool)
            return at_base(builder, described, type_, self.program.sizes.layout, offset)
        is_shared = self.program.execution.is_workgroup_space(type_.memory_space)
        # A loop over blocks becomes a launch when it is mapped.
        if (frame.is_on_gpu or (is_shared and starts_kernel(frame.op))) and not is_given:
            # A stack is one core's own, so it cannot stand for a scratchpad.
            execution = self.program.execution
            is_common = region is function.body and execution.is_scratchpad(type_.memory_space)
            if not is_shared and not (is_common and execution.is_run_by_cores(function)):
                return self.on_stack(builder, type_, extent.alignment)
            if (kernel := self.dynamic_kernels.get(frame)) is not None:
                return self._in_dynamic_shared(builder, kernel, pool, type_)
            # A back end makes this static shared memory. An attribution cannot say its alignment.
            self._kernel_count += 1
            name = f"{pool}_{function.name}_{self._kernel_count}"
            return self.in_global(builder, function, name, type_, extent.alignment)
        if region is not function.body:
            if frame.in_parent_arena:
                return self._slice(builder, frame, function, pool, type_)
            if ON_STACK in frame.op.attributes and described.space != DEVICE_SPACE:
                return self.on_stack(builder, type_, extent.alignment)
        elif function.is_internal or (mode == "argument" and takes_pools(function)):
            return self._parameter(function, pool, type_, extent.alignment)
        elif mode == "global":
            whole = self.layout.extents[pool]
            whole_type = flat_type(i8, whole.height, self._spaces[pool])
            arena = self.in_global(builder, function, pool, whole_type, whole.alignment)
            if whole_type == type_:
                return arena
            return builder.view(arena, self.layout.base(frame, pool), type_)
        return self.on_heap(builder, type_, [], extent.alignment, _exits(region))

    def _in_dynamic_shared(
        self, builder: StorageBuilder, kernel: KernelMemory, pool: str, type_: MemRefType
    ) -> SSAValue:
        """
        An arena in what C calls an `extern __shared__` array. `gpu.dynamic_shared_memory` cannot
        say its alignment, and MLIR 22 lets it overlap static shared memory, such as mbarriers.
        """
        name, empty = f"dynamic_shared_{kernel.alignment}", flat_type(i8, 0, _SHARED)
        function = kernel.frame.function
        start = self.in_global(builder, function, name, empty, kernel.alignment, is_external=True)
        whole = builder.reshape(start, flat_type(i8, int(kernel.dynamic), _SHARED), [])
        if whole.type == flat_type(i8, type_.element_count(), _SHARED):
            return builder.in_space(whole, type_.memory_space)
        return builder.view(whole, kernel.offsets[pool], type_)

    def _parameter(
        self, function: Function, pool: str, type_: MemRefType, alignment: int
    ) -> SSAValue:
        """Pools follow the function's own parameters, sorted by name."""
        pools = self._parameters.setdefault(function, [])
        index = len(function.arguments) - sum(other > pool for other in pools)
        pools.append(pool)
        pools.sort()
        attributes = {
            LOWERED_POOL: StringAttr(pool),
            LOWERED_ALIGNMENT: IntegerAttr(alignment, i64),
        }
        return insert_parameter(
            function, type_, "arena", None if function.is_internal else attributes, index
        )

    def _slice(
        self,
        builder: StorageBuilder,
        frame: Frame,
        function: Function,
        pool: str,
        type_: MemRefType,
    ) -> SSAValue:
        whole = self.at(frame.op, function, pool)
        iteration: Number = 0
        for induction in inductions(frame.op) or ():
            trips = (self.program.ranges.trips(induction) or 0) if iteration else 0
            earlier = builder.multiply(iteration, trips)
            iteration = builder.add(earlier, builder.iteration(induction))
        start = builder.multiply(iteration, frame.extents[pool].stride)
        return builder.view(whole, builder.add(start, frame_offsets(frame.op).get(pool, 0)), type_)
