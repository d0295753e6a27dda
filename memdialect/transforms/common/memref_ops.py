"""Builds the memref ops for which xDSL has no constructor that takes a type."""

from collections.abc import Iterable

from xdsl.dialects import memref
from xdsl.dialects.builtin import ArrayAttr, DenseArrayBase, MemRefType, i64
from xdsl.ir import Operation, SSAValue

from memdialect.ir.interning import i64_attr


def static_alloca(type_: MemRefType, alignment: int) -> Operation:
    properties = {"alignment": i64_attr(alignment)}
    return memref.AllocaOp.build(operands=[[], []], result_types=[type_], properties=properties)


def static_expand_shape(
    source: SSAValue, groups: Iterable[Iterable[int]], type_: MemRefType
) -> Operation:
    """`groups` lists the dimensions of `type_` that each of `source` becomes."""
    properties = {
        "reassociation": ArrayAttr(ArrayAttr(map(i64_attr, group)) for group in groups),
        "static_output_shape": DenseArrayBase.from_list(i64, type_.get_shape()),
    }
    return memref.ExpandShapeOp.build(
        operands=[source, []], result_types=[type_], properties=properties
    )
