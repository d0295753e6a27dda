"""Expands the copies that a back end cannot lower, or only to a call of `memrefCopy`."""

from dataclasses import dataclass
from typing import Self

from xdsl.dialects import memref
from xdsl.dialects.builtin import DYNAMIC_INDEX, IndexType, MemRefType, StridedLayoutAttr
from xdsl.ir import Block, SSAValue
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern
from xdsl.rewriter import InsertPoint

from memdialect.diagnostics import emit_remark
from memdialect.dialect import space_name
from memdialect.ir.builder import IndexBuilder
from memdialect.ir.loops import has_room_for_loop
from memdialect.ir.memref import has_identity_layout, is_memref, memref_type
from memdialect.ir.ops import defining_name, defining_operands
from memdialect.targets import Target
from memdialect.transforms.common.rewriting import derived_from


def _is_contiguous(type_: MemRefType) -> bool:
    """Whether upstream sees that. A copy between two such memrefs becomes a `memcpy`."""
    if has_identity_layout(type_):
        return True
    shape = type_.get_shape()
    if not isinstance(type_.layout, StridedLayoutAttr) or min(shape, default=1) < 1:
        return False
    extents, strides, run = list(shape), list(type_.layout.get_strides()), 1
    while extents and strides.pop() == run:
        run *= extents.pop()
    return all(extent == 1 for extent in extents)


def _ranked(value: SSAValue) -> SSAValue:
    while not is_memref(value.type) and defining_name(value) == "memref.cast":
        value = defining_operands(value)[0]
    return value


@dataclass
class CopyToLoops(RewritePattern):
    """
    Replaces a `memref.copy` by loops. A `linalg.copy` would not do, since the user's
    pipeline may be past lowering linalg.
    """

    keeps_contiguous: bool = True
    """Leave a copy that upstream makes a `memcpy`."""
    keeps_transfers: bool = True
    """Leave a copy between memory spaces, which the back end makes a transfer."""

    @classmethod
    def for_target(cls, target: Target, *, keeps_contiguous: bool = True) -> Self:
        return cls(keeps_contiguous, target.dma or not target.freestanding)

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: memref.CopyOp, rewriter: PatternRewriter, /) -> None:
        from xdsl.dialects import scf

        types = op.operand_types
        if self.keeps_contiguous and all(
            is_memref(each) and _is_contiguous(each) for each in types
        ):
            return
        spaces = {space_name(getattr(each, "memory_space", None)) for each in types}
        if self.keeps_transfers and len(spaces) > 1:
            return
        if self.keeps_contiguous and not has_room_for_loop(op):
            emit_remark(op, "a strided copy in a memref.alloca_scope needs MLIR's run-time library")
            return
        source, destination = map(_ranked, op.operands)
        if not is_memref(source.type) or not is_memref(destination.type):
            emit_remark(op, "a copy of an unranked memref needs MLIR's run-time library")
            return
        if len(source.type.shape) != len(destination.type.shape):
            return
        outside = builder = IndexBuilder.before(op, rewriter)
        # All bounds come first, so that they precede the outermost loop.
        zero, one = outside.value(0), outside.value(1)
        extents = [
            outside.result(memref.DimOp(source, outside.value(dimension)))
            if extent == DYNAMIC_INDEX
            else outside.value(extent)
            for dimension, extent in enumerate(memref_type(source).get_shape())
        ]
        indices: list[SSAValue] = []
        for extent in extents:
            if extent is one:
                indices.append(zero)
                continue
            end = derived_from(op, scf.YieldOp())
            body = Block([end], arg_types=[IndexType()])
            builder.insert(scf.ForOp(zero, extent, one, [], body))
            indices.append(body.args[0])
            builder = IndexBuilder(InsertPoint.before(end), op, rewriter)
        element = builder.result(memref.LoadOp.get(source, indices))
        builder.insert(memref.StoreOp.get(element, destination, indices))
        rewriter.erase(op)
