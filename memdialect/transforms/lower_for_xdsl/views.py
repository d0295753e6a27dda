"""Turns views into pointer arithmetic, and answers questions about their metadata."""

from dataclasses import dataclass

from xdsl.dialects import arith, memref
from xdsl.dialects.builtin import IndexType, IntegerType, MemRefType, i64
from xdsl.ir import Operation
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from memdialect.ir.memref import is_memref, memref_type
from memdialect.transforms.common.rewriting import copy_name, derived_from
from memdialect.transforms.lower_for_xdsl.pointers import Locator, is_ranked_view


@dataclass
class AccessThroughPointer(RewritePattern):
    """
    Gives a load or a store its one element. xDSL finds that only by constant, positive strides,
    and knows no size of `index`.
    """

    locator: Locator

    @op_type_rewrite_pattern
    def match_and_rewrite(
        self, op: memref.LoadOp | memref.StoreOp, rewriter: PatternRewriter, /
    ) -> None:
        type_ = memref_type(op.memref)
        strides = type_.get_strides()
        is_index = isinstance(type_.element_type, IndexType)
        if strides is None or (all((stride or 0) > 0 for stride in strides) and not is_index):
            return
        builder, place = self.locator.before(op, rewriter), self.locator.locate(op.memref, rewriter)
        indices = list(map(builder.algebra.number, op.indices))
        pointer = builder.element(place, builder.algebra.position(place.metadata, indices), type_)
        element = type_.element_type
        if is_index:
            element = IntegerType(8 * self.locator.element_size(type_, op))
        cell = builder.memref_at(pointer, MemRefType(element, []))
        if isinstance(op, memref.LoadOp):
            value = builder.result(memref.LoadOp.get(cell, []))
            value = builder.result(arith.IndexCastOp(value, IndexType())) if is_index else value
            rewriter.replace(op, [], [value])
        else:
            value = builder.result(arith.IndexCastOp(op.value, element)) if is_index else op.value
            rewriter.replace(op, derived_from(op, memref.StoreOp.get(value, cell, [])))


@dataclass
class FoldMetadata(RewritePattern):
    """Replaces the sizes, strides, offset and address that are asked of a memref."""

    locator: Locator

    @op_type_rewrite_pattern
    def match_and_rewrite(
        self,
        op: memref.DimOp | memref.ExtractStridedMetaDataOp | memref.ExtractAlignedPointerAsIndexOp,
        rewriter: PatternRewriter,
        /,
    ) -> None:
        if not is_memref(op.operands[0].type):
            return
        builder = self.locator.before(op, rewriter)
        if isinstance(op, memref.ExtractAlignedPointerAsIndexOp):
            place = self.locator.locate(op.source, rewriter)
            address = builder.advanced(place.pointer, place.shift)
            if not self.locator.is_for_riscv:
                from xdsl.dialects import llvm

                pointer = builder.cast(address, llvm.LLVMPointerType())
                bits = builder.result(llvm.PtrToIntOp(pointer, i64))
                address = builder.result(arith.IndexCastOp(bits, IndexType()))
            rewriter.replace(op, [], [address])
            return
        for result in op.results:
            if result.first_use is not None and not is_memref(result.type):
                number = builder.algebra.number(result)
                known = builder.needed(None if number is result else number)
                rewriter.replace_all_uses_with(result, builder.value(known))
        if isinstance(op, memref.DimOp):
            rewriter.erase(op)


@dataclass
class ViewToPointer(RewritePattern):
    """Makes a view from the pointer to its first element."""

    locator: Locator

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        if not is_ranked_view(op):
            return
        result, builder = op.results[0], self.locator.before(op, rewriter)
        place, type_ = self.locator.locate(result, rewriter), memref_type(result)
        view = builder.memref_at(builder.element(place, place.metadata.offset, type_), type_)
        copy_name(result, view)
        self.locator.places[view] = place
        rewriter.replace_all_uses_with(result, view)
        rewriter.erase(op)
