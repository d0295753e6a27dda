"""Turns buffers into views of the blocks of memory that hold their storage."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

from xdsl.dialects import memref
from xdsl.dialects.builtin import DYNAMIC_INDEX, MemRefType, UnrealizedConversionCastOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from memdialect.analysis.sizes.polynomial import Polynomial
from memdialect.analysis.sizes.type_sizes import shape_over
from memdialect.diagnostics import PlanError
from memdialect.dialect import AllocOp, BufferOp, LendOp
from memdialect.dialect.attributes import LOWERED_PARTITION, MAX_SHAPE
from memdialect.ir.builder import IndexBuilder, dynamic
from memdialect.ir.gpu import is_device_region
from memdialect.ir.memref import has_identity_layout, memref_type, static_strides
from memdialect.ir.ops import enclosing_ops
from memdialect.ir.values import owning_op
from memdialect.transforms.common.bounds import check_shape
from memdialect.transforms.common.builder import StorageBuilder, flat_type
from memdialect.transforms.common.logical_addressing import access_block_directly
from memdialect.transforms.common.memref_ops import static_expand_shape
from memdialect.transforms.common.rewriting import carry_attributes, copy_name, derived_from
from memdialect.transforms.convert_mem_to_memref.blocks import StorageBlocks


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
        program, is_plain = self.blocks.arenas.program, has_identity_layout(type_)
        is_flat = program.is_flat(type_.memory_space)
        is_foreign = is_flat and not is_plain and not static_strides(type_, any_offset=True)
        if is_foreign and (sizes or program.sizes.static_bytes(type_) is None):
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
            span = builder.view(block, offset, flat, dynamic([length]))
            view = builder.reshape(span, type_, sizes)
        if view is not block:
            copy_name(buffer, view)
            carry_attributes(op, owning_op(view))
        rewriter.replace_all_uses_with(buffer, view)
        rewriter.erase(op)

    def _is_static_on_gpu(self, op: Operation, block: SSAValue) -> bool:
        types = (memref_type(block), memref_type(op.results[0]))
        is_static = all(extent > 0 for type_ in types for extent in type_.get_shape())
        return is_static and any(map(is_device_region, enclosing_ops(op)))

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
