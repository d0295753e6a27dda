"""Rearranges constant tensors while building, so that no call does it in RAM."""

import numpy as np
from numpy.typing import NDArray
from xdsl.dialects.builtin import (
    AnyDenseElement,
    BytesAttr,
    DenseIntOrFPElementsAttr,
    MemRefType,
    TensorType,
)
from xdsl.ir import Operation, SSAValue
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern
from xdsl.utils.hints import isa

from memdialect.analysis.sizes.type_sizes import Sizes
from memdialect.ir.attributes import integer, integers, shape_of
from memdialect.ir.ops import nested_ops, op_name
from memdialect.targets import DataLayout, Target
from memdialect.transforms.common.rewriting import rewrite_each
from memdialect.transforms.pack_constants.initializers import UnknownBytes, initial_bytes

_SIZES = Sizes(Target(), DataLayout(), specified={}, partitioned=(), index_room=8)


def fold_constants(module: Operation) -> None:
    rewrite_each(nested_ops(module), FoldRearrangedConstant())


def constant_elements(value: SSAValue) -> NDArray[np.integer] | None:
    """The elements of a TOSA constant, each as the signed integer with its bits."""
    owner = value.owner
    if not isinstance(owner, Operation) or op_name(owner) not in ("tosa.const", "tosa.const_shape"):
        return None
    values = owner.properties["values"]
    if not isa(type_ := value.type, TensorType):
        return np.array(integers(values))
    if (bits := getattr(type_.element_type, "bitwidth", None)) not in (8, 16, 32, 64):
        return None
    try:
        data = initial_bytes(values, MemRefType(type_.element_type, type_.shape), _SIZES, {})
    except UnknownBytes:
        return None
    return data.view(f"<i{bits // 8}").reshape(type_.get_shape())


class FoldRearrangedConstant(RewritePattern):
    """
    Folds a reshape, transpose, reverse or pad of a constant. The decomposition of a transposed
    convolution does all four to its filter, and MLIR folds only some.
    """

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        name = op_name(op)
        if name not in ("tosa.reshape", "tosa.transpose", "tosa.reverse", "tosa.pad"):
            return
        found = map(constant_elements, op.operands)
        operands, type_ = [each for each in found if each is not None], op.results[0].type
        if len(operands) < len(op.operands) or not isa(type_, TensorType[AnyDenseElement]):
            return
        if name == "tosa.transpose":
            data = operands[0].transpose(integers(op.properties["perms"]))
        elif name == "tosa.reverse":
            data = np.flip(operands[0], integer(op.properties["axis"]))
        elif name == "tosa.pad":
            source, padding, fill = operands
            data = np.pad(source, padding.reshape(-1, 2), constant_values=fill.item())
        else:
            data = operands[0]
        if min(shape_of(type_), default=1) > 0:
            constant = op.operands[0].owner
            assert isinstance(constant, Operation)
            values = DenseIntOrFPElementsAttr(type_, BytesAttr(data.tobytes()))
            rewriter.replace(
                op,
                constant.create(
                    result_types=[type_],
                    properties={"values": values},
                    attributes=constant.attributes,
                ),
            )
