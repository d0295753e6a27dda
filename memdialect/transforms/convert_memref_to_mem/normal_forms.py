"""Puts a few upstream ops in the one form that the import deals with."""

from collections.abc import Sequence

from xdsl.dialects import memref
from xdsl.dialects.bufferization import CloneOp
from xdsl.dialects.builtin import DYNAMIC_INDEX, i1
from xdsl.ir import Operation
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from memdialect.ir.builder import IndexBuilder
from memdialect.ir.deallocs import CONDITIONAL_DEALLOC, DeallocOperands
from memdialect.ir.memref import is_memref, memref_type
from memdialect.ir.ops import constant_value, is_function, op_name
from memdialect.ir.values import look_through
from memdialect.ir.view_ops import dynamic_shape
from memdialect.transforms.common.builder import StorageBuilder
from memdialect.transforms.common.rewriting import rewrite_each
from memdialect.transforms.convert_memref_to_mem.layouts import allocatable_type


def normalize(ops: Sequence[Operation]) -> bool:
    # Extents go first, so that those of what was a clone stay as they are.
    patterns = (FoldExtent(), DropEmptyDealloc(), ExpandClone())
    changes = [rewrite_each(ops, pattern) for pattern in patterns]
    return any(changes)


class FoldExtent(RewritePattern):
    """
    Folds a `memref.dim` of an allocation in a nested region. That is a valid affine symbol
    anywhere, which the extent of the view that replaces the allocation is not.
    """

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: memref.DimOp, rewriter: PatternRewriter, /) -> None:
        alloc, parent = look_through(op.source, ("memref.cast",)).owner, op.parent_op()
        if not isinstance(alloc, memref.AllocOp) or parent is None or is_function(parent):
            return
        shape, dimension = alloc.memref.type.get_shape(), constant_value(op.index)
        if dimension is None or not 0 <= dimension < len(shape):
            return
        extent = dynamic_shape(alloc.memref.type, alloc.operands)[dimension]
        rewriter.replace(op, [], [IndexBuilder.before(op, rewriter).value(extent)])


class DropEmptyDealloc(RewritePattern):
    """Folds a `bufferization.dealloc` that frees nothing: it owns none of what it retains."""

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        # xDSL has no class for this op.
        if op_name(op) != CONDITIONAL_DEALLOC or DeallocOperands.of(op).memrefs:
            return
        builder = IndexBuilder.before(op, rewriter)
        rewriter.replace(op, [], [builder.value(0, i1) for _ in op.results])


class ExpandClone(RewritePattern):
    """Replaces a `bufferization.clone` by an allocation and a copy."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: CloneOp, rewriter: PatternRewriter, /) -> None:
        source, result = op.operands[0], op.results[0]
        if not is_memref(result.type) or (type_ := allocatable_type(result.type)) is None:
            return
        builder = StorageBuilder.before(op, rewriter)
        sizes = [
            builder.result(memref.DimOp(source, builder.value(dimension)))
            for dimension, extent in enumerate(memref_type(result).get_shape())
            if extent == DYNAMIC_INDEX
        ]
        copy = builder.allocate(type_, sizes, None)
        builder.insert(memref.CopyOp(source, copy))
        if type_ != result.type:
            copy = builder.result(memref.CastOp.get(copy, result.type))
        rewriter.replace(op, [], [copy])
