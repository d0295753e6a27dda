"""Which memrefs are accessed only as whole, aligned vectors."""

from collections.abc import Iterable
from functools import partial
from typing import NamedTuple, cast

from xdsl.dialects.builtin import DYNAMIC_INDEX, VectorType
from xdsl.ir import Block, Operation, SSAValue
from xdsl.ir.affine import AffineBinaryOpKind

from memdialect.analysis.dependence.indexing import element_access
from memdialect.analysis.sizes.type_sizes import Sizes
from memdialect.ir.affine import MAP_OPS, Applied, Index, applied_map
from memdialect.ir.arith import IntegerOp, integer_op
from memdialect.ir.load_store import LoadStore
from memdialect.ir.loops import inductions
from memdialect.ir.memref import has_identity_layout, is_memref
from memdialect.ir.ops import constant_value, op_name, parent_of

_MAX_DEPTH = 12


class NotVectors(NamedTuple):
    """Why a memref that has vector accesses cannot be given a vector element type."""

    reason: str


def _vector_access(op: Operation, memref: SSAValue) -> LoadStore | None:
    """`op` as an unmasked load or store of consecutive elements of `memref`, if it is one."""
    access = element_access(op, memref)
    return access if access is not None and access.is_vector and not access.is_masked else None


def whole_vectors(memref: SSAValue, sizes: Sizes) -> list[LoadStore] | NotVectors:
    """The accesses of `memref`, if all are whole, aligned vectors. Empty if none is a vector."""
    type_ = memref.type
    if not is_memref(type_) or not type_.shape or isinstance(type_.element_type, VectorType):
        return []
    users = list(dict.fromkeys(use.operation for use in memref.uses))[::-1]
    found = [_vector_access(op, memref) for op in users]
    accesses = [access for access in found if access is not None]
    if not accesses:
        return []
    for op, access in zip(users, found, strict=True):
        if access is None and op_name(op) != "memref.dealloc":
            return NotVectors(f"{op_name(op)} uses it, which is no plain vector access")
    vector = cast(VectorType, accesses[0].value.type)
    if any(access.value.type != vector for access in accesses):
        return NotVectors("it is accessed as vectors of several types")
    element, whole = sizes.element(type_.element_type), sizes.element(vector)
    if len(vector.shape) != 1 or element is None or whole is None:
        return NotVectors(f"{vector} is not one row of a known size")
    lanes = vector.get_shape()[0]
    if whole.size != lanes * element.size:
        return NotVectors(f"{vector} is not laid out like {lanes} elements")
    if not has_identity_layout(type_):
        return NotVectors("it has a layout")
    row = type_.get_shape()[-1]
    if row == DYNAMIC_INDEX or row % lanes:
        return NotVectors(f"its last dimension is not known to be a multiple of {lanes}")
    if any(known_factor(access.indices[-1], lanes) != lanes for access in accesses):
        return NotVectors(f"an index is not known to be a multiple of {lanes}")
    return accesses


def known_factor(index: Index, most: int, depth: int = _MAX_DEPTH) -> int:
    """A power of two, at most `most`, that divides `index`. Such a factor survives overflow."""
    if isinstance(index, Applied):
        return index.fold(lambda leaf: known_factor(leaf, most, depth), partial(_of_affine, most))
    if (number := constant_value(index)) is not None:
        return min(number & -number or most, most)
    assert isinstance(index, SSAValue)

    def least(indices: Iterable[Index]) -> int:
        return min(known_factor(each, most, depth - 1) for each in indices)

    if not depth:
        return 1
    if isinstance(owner := index.owner, Block):
        own = [each for each in inductions(parent_of(owner)) or () if each.variable is index]
        return least([*own[0].lower, own[0].step]) if own else 1
    if op_name(owner) in MAP_OPS:
        return least(applied_map(owner))
    match integer_op(owner):
        case IntegerOp("add" | "sub" | "rem" | "min" | "max" | "cast" | "select", _, operands):
            return least(operands[-2:])
        case IntegerOp("and", _, (left, right)):
            return max(least([left]), least([right]))
        case IntegerOp("mul", _, (left, right)):
            return min(least([left]) * least([right]), most)
        case IntegerOp("shl", _, (left, right)) if 0 <= (shift := constant_value(right) or 0) < 64:
            return min(least([left]) << shift, most)
        case _:
            return 1


def _of_affine(most: int, kind: AffineBinaryOpKind, left: int, right: int) -> int:
    if kind is AffineBinaryOpKind.Mul:
        return min(left * right, most)
    return min(left, right) if kind in (AffineBinaryOpKind.Add, AffineBinaryOpKind.Mod) else 1
