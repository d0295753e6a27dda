"""Gives each storage a block of memory: a part of an arena, or an allocation of its own."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

from xdsl.dialects import memref
from xdsl.dialects.builtin import DYNAMIC_INDEX, MemRefType
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.rewriter import InsertPoint

from memdialect.analysis.call_graph import Function
from memdialect.analysis.control_flow import concurrent_region, scope_region
from memdialect.analysis.dependence.loop_carried import lifetime_block
from memdialect.analysis.frames.frames import Storage
from memdialect.diagnostics import PlanError
from memdialect.dialect import AllocOp, BufferOp
from memdialect.dialect.attributes import STATIC_SHARED
from memdialect.ir.builder import dynamic
from memdialect.ir.gpu import runs_per_thread, starts_kernel
from memdialect.ir.memref import memref_type
from memdialect.ir.ops import block_of, enclosing_ops
from memdialect.transforms.common.addresses import address_attributes
from memdialect.transforms.common.builder import StorageBuilder, flat_type
from memdialect.transforms.common.logical_addressing import needs_own_type
from memdialect.transforms.convert_mem_to_memref.arenas import Arenas
from memdialect.transforms.convert_mem_to_memref.storage_types import element_of
from memdialect.verification.heapless import concurrently_called


@dataclass
class StorageBlocks:
    """For each storage, the block of memory that holds it and its offset there."""

    arenas: Arenas
    is_typed: bool
    _count: int = 0
    attributes: dict[Operation, Mapping[str, Attribute]] = field(default_factory=lambda: {})
    """For storage whose buffers stay allocations, the attributes that say where they are."""

    def locate(self, storage: Storage) -> None:
        op = storage.op
        if storage.pool is not None and self.is_typed:
            raise PlanError(op, "typed storage cannot be placed at an offset")
        if storage.candidates[0].lowered_as == "attributes":
            if storage.pool is None:
                raise PlanError(op, "this storage needs an address; run mem-assign-addresses")
            base = self.arenas.layout.base(self.arenas.frames.around(op), storage.pool.name)
            self.attributes[op] = address_attributes(
                storage.pool, base + (storage.fixed_offset or 0), storage.partitions.start
            )
        elif op in self.arenas.places:
            return  # It is laid out at run time.
        elif storage.pool is not None:
            arena = self.arenas.at(op, storage.function, storage.pool.name)
            self.arenas.places[op] = arena, storage.fixed_offset or 0
        else:
            self.arenas.places[op] = self._own_block(storage), 0

    @cached_property
    def _concurrent(self) -> dict[Function, Operation]:
        return concurrently_called(self.arenas.frames)

    def _own_block(self, storage: Storage) -> SSAValue:
        arenas, op, function = self.arenas, storage.op, storage.function
        program = arenas.program
        element = element_of(op.storage, self.is_typed)
        layout = program.sizes.element(element)
        assert layout is not None
        builder = StorageBuilder.before(op)
        # A recursion would hold it at each level, so there it stays where it was put.
        if isinstance(op.size, int) and not (
            function.is_recursive and self._dominates_uses(storage)
        ):
            # It is the same bytes in every iteration, and may be used after its region.
            entry = scope_region(program.table, op).blocks[0]
            if op.parent is not entry:
                builder = StorageBuilder(InsertPoint.at_start(entry), op)
        size = op.size if storage.size is None else storage.size
        length = builder.divide(
            builder.add(size, layout.size - 1) if isinstance(size, int) else size, layout.size
        )
        type_ = flat_type(element, length, op.space)
        if not program.is_flat(op.space) and storage.tenants:
            type_ = memref_type(next(iter(storage.tenants)).value)
        frame, is_shared = arenas.frames.around(op), program.execution.is_workgroup_space(op.space)
        is_in_kernel = frame.is_on_gpu or (is_shared and starts_kernel(frame.op))
        if not is_shared and arenas.frames.arena_mode == "alloc":
            # A function that the host compiles too cannot name the stack of a GPU.
            is_in_kernel &= any(map(runs_per_thread, enclosing_ops(op)))
        if is_in_kernel and isinstance(length, int):
            if not is_shared:
                block = arenas.on_stack(builder, type_, storage.alignment)
            elif program.target.is_llvm_gpu or any(
                STATIC_SHARED in outer.attributes for outer in enclosing_ops(op)
            ):
                block = self._in_global(builder, storage, type_)
            else:
                # This is how SPIR-V lowering expects to find shared memory.
                block = builder.allocate(self._own_type(storage) or type_, [], storage.alignment)
        elif arenas.frames.arena_mode == "alloc":
            following = builder.insertion_point.insert_before
            assert following is not None
            frees = arenas.after_last_use([storage], following)
            block = arenas.on_heap(builder, type_, dynamic([length]), storage.alignment, frees)
        elif (
            function in self._concurrent
            or concurrent_region(program.table, op) is not function.body
        ):
            block = arenas.on_stack(builder, type_, storage.alignment)
        else:
            block = self._in_global(builder, storage, type_)
        block.name_hint = "block"
        return block

    def _own_type(self, storage: Storage) -> MemRefType | None:
        """The one type of all that is in it, if some tenant cannot be a view."""
        buffers = [tenant.value for tenant in storage.tenants]
        is_passed = any(type(use.operation) is not BufferOp for use in storage.op.storage.uses)
        if is_passed or len({buffer.type for buffer in buffers}) != 1:
            return None
        is_needed = any(needs_own_type(self.arenas.program, buffer) for buffer in buffers)
        return memref_type(buffers[0]) if is_needed else None

    def _dominates_uses(self, storage: Storage) -> bool:
        """Whether no buffer in it is yielded or captured beyond the block of its `mem.alloc`."""
        memory = self.arenas.program.memory(storage.function)
        block = block_of(storage.op)
        origins = (*storage.tenants, *memory.aliases.origins(storage.op.storage))
        lasting = (
            o for o in origins if memory.aliases.phis_of(o) or o in memory.liveness.flow.unreleased
        )
        return all(block.is_ancestor(lifetime_block(memory.aliases, origin)) for origin in lasting)

    def _in_global(self, builder: StorageBuilder, storage: Storage, type_: MemRefType) -> SSAValue:
        self._count += 1
        name = f"block{self._count}"
        return self.arenas.in_global(builder, storage.function, name, type_, storage.alignment)

    def as_value(self, builder: StorageBuilder, op: AllocOp) -> SSAValue:
        """The storage as a memref of its own, to be passed on."""
        block, offset = self.arenas.places[op]
        element = memref_type(block).element_type
        type_ = MemRefType(element, [DYNAMIC_INDEX], memory_space=op.space)
        if self.is_typed:
            return block if block.type == type_ else builder.result(memref.CastOp.get(block, type_))
        return builder.view(block, offset, type_, [builder.value(op.size)])
