"""Turns storage into blocks of memory, and buffers into views of them."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from xdsl.dialects import memref
from xdsl.dialects.builtin import DYNAMIC_INDEX, MemRefType, UnrealizedConversionCastOp
from xdsl.ir import Attribute, Block, Operation, SSAValue
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern
from xdsl.rewriter import InsertPoint

from memdialect.analysis.call_graph import Function
from memdialect.analysis.control_flow import concurrent_region, scope_region
from memdialect.analysis.dependence.loop_carried import lifetime_block
from memdialect.analysis.frames.frames import Storage
from memdialect.analysis.sizes.polynomial import Polynomial
from memdialect.analysis.sizes.type_sizes import shape_over
from memdialect.diagnostics import PlanError
from memdialect.dialect import AllocOp, BufferOp, LendOp
from memdialect.dialect.attributes import LOWERED_PARTITION, MAX_SHAPE, STATIC_SHARED
from memdialect.ir.builder import IndexBuilder, dynamic
from memdialect.ir.gpu import runs_per_thread, starts_kernel
from memdialect.ir.memref import has_identity_layout, memref_type, static_strides
from memdialect.ir.ops import block_of, enclosing_ops
from memdialect.transforms.common.addresses import address_attributes
from memdialect.transforms.common.bounds import check_shape
from memdialect.transforms.common.builder import StorageBuilder, flat_type
from memdialect.transforms.common.logical_addressing import access_block_directly, needs_own_type
from memdialect.transforms.common.memref_ops import static_expand_shape
from memdialect.transforms.common.rewriting import carry_attributes, copy_name, derived_from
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


@dataclass
class BufferToView(RewritePattern):
    """
    Lowers a `mem.buffer` to a view of its block of memory. It must meet the buffers in program
    order, since it reuses the constants of earlier ones.
    """

    blocks: StorageBlocks
    _builders: dict[Block | None, StorageBuilder] = field(default_factory=lambda: {})

    def _builder_before(self, op: Operation, rewriter: PatternRewriter) -> StorageBuilder:
        earlier = self._builders.get(op.parent)
        builder = earlier.moved_on(op) if earlier else StorageBuilder.before(op)
        builder.rewriter, self._builders[op.parent] = rewriter, builder
        return builder

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: BufferOp, rewriter: PatternRewriter, /) -> None:
        storage, buffer = op.storage, op.buffer
        type_ = memref_type(buffer)
        sizes = op.operands[1 : 1 + type_.get_shape().count(DYNAMIC_INDEX)]
        owner = storage.owner
        if isinstance(owner, AllocOp) and owner in self.blocks.attributes:
            alloc = memref.AllocOp(sizes, (), type_, owner.alignment)
            # An earlier plan may have left a partition, which this one states only if it is not 0.
            kept = {name: a for name, a in op.attributes.items() if name != LOWERED_PARTITION}
            alloc.attributes = {**kept, **self.blocks.attributes[owner]}
            rewriter.replace(op, derived_from(op, alloc))
            return
        block, offset = (
            self.blocks.arenas.places[owner] if isinstance(owner, AllocOp) else (storage, 0)
        )
        builder = self._builder_before(op, rewriter)
        check_shape(builder, op.attributes.get(MAX_SHAPE), buffer, sizes)
        is_plain = has_identity_layout(type_)
        is_flat = self.blocks.arenas.program.is_flat(type_.memory_space)
        is_foreign = is_flat and not is_plain and not static_strides(type_, any_offset=True)
        if is_foreign and (sizes or self.blocks.arenas.program.sizes.static_bytes(type_) is None):
            raise PlanError(op, f"no upstream op can make a view with the layout {type_.layout}")
        if not is_flat or (self.blocks.is_typed and block.type == type_ and not sizes):
            view = block
        elif is_foreign:
            # Only the host that declared this layout can lower it, and it then resolves the cast.
            length = builder.polynomial(self._span(type_, sizes))
            plain = flat_type(type_.element_type, length, type_.memory_space)
            if isinstance(length, int) and type_.element_count() <= length:
                # A host that lowers its layout by erasing it is then left with a cast that folds.
                plain = MemRefType(type_.element_type, type_.shape, memory_space=type_.memory_space)
            span = block if self.blocks.is_typed else builder.view(block, offset, plain)
            view = builder.result(UnrealizedConversionCastOp.get([span], [type_]))
        elif self.blocks.is_typed and is_plain and self._is_static_on_gpu(op, block):
            access_block_directly(buffer, block, rewriter)
            view = _leading_part(builder, block, type_) if buffer.first_use else block
        elif self.blocks.is_typed:
            view = builder.reshape(block, type_, sizes)
        elif is_plain:
            view = builder.view(block, offset, type_, sizes)
        else:
            # A subview's offset would be lost to a later reinterpret_cast; a view's is not.
            length = builder.polynomial(self._span(type_, sizes))
            flat = flat_type(type_.element_type, length, type_.memory_space)
            view = builder.reshape(
                builder.view(block, offset, flat, dynamic([length])), type_, sizes
            )
        if view is not block:
            copy_name(buffer, view)
            assert isinstance(view.owner, Operation)
            carry_attributes(op, view.owner)
        rewriter.replace_all_uses_with(buffer, view)
        rewriter.erase(op)

    def _is_static_on_gpu(self, op: Operation, block: SSAValue) -> bool:
        types = (memref_type(block), memref_type(op.results[0]))
        is_static = all(extent > 0 for type_ in types for extent in type_.get_shape())
        return is_static and any(runs_per_thread(o) or starts_kernel(o) for o in enclosing_ops(op))

    def _span(self, type_: MemRefType, sizes: Sequence[SSAValue]) -> Polynomial:
        span = self.blocks.arenas.program.sizes.span(type_, shape_over(type_, sizes))
        assert span is not None
        return span


def _leading_part(builder: StorageBuilder, block: SSAValue, type_: MemRefType) -> SSAValue:
    """SPIR-V has no cast between arrays, but upstream folds these views into their accesses."""
    shape = type_.get_shape()
    count = math.prod(shape)
    part = flat_type(type_.element_type, count, type_.memory_space) if shape else type_
    if block.type != part:
        block = builder.result(memref.SubviewOp.get(block, [0], [count], [1], part))
    if len(shape) < 2:
        return block
    return builder.result(static_expand_shape(block, [range(len(shape))], type_))


class LendToCast(RewritePattern):
    """Lowers a `mem.lend` to a cast to the type that storage is passed as."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: LendOp, rewriter: PatternRewriter, /) -> None:
        buffer = op.operands[0]
        lent = memref_type(buffer)
        type_ = MemRefType(lent.element_type, [DYNAMIC_INDEX], memory_space=lent.memory_space)
        if lent != type_:
            buffer = IndexBuilder.before(op, rewriter).result(memref.CastOp.get(buffer, type_))
        rewriter.replace_all_uses_with(op.results[0], buffer)
        rewriter.erase(op)
