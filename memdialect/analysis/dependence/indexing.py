"""Which element of each operand an op accesses, in the operand's own coordinates."""

from collections.abc import Sequence

from xdsl.dialects.builtin import MemRefType
from xdsl.ir import Operation, SSAValue
from xdsl.ir.affine import AffineDimExpr, AffineMap

from memdialect.ir.linalg import loop_structure
from memdialect.ir.load_store import LoadStore, load_store
from memdialect.ir.memref import is_memref, memref_type
from memdialect.ir.ops import op_name


def operand_maps(op: Operation) -> Sequence[AffineMap] | None:
    """
    The map of each operand of a structured linalg op or a ranked `memref.copy`, which take any
    strided layout. To ask what any op accesses, described ones included, use `structured_op`.
    """
    if op_name(op) == "memref.copy":
        target = op.operands[1].type
        return (AffineMap.identity(len(target.shape)),) * 2 if is_memref(target) else None
    found = loop_structure(op)
    return found[0] if found and len(found[0]) == len(op.operands) else None


def loop_dimensions(indexing: AffineMap) -> list[int | None]:
    """For each result of a map, the loop that it is exactly, which then runs over that extent."""
    return [each.position if isinstance(each, AffineDimExpr) else None for each in indexing.results]


def is_copy(op: Operation) -> bool:
    """Whether `op` gives each element of its second operand the value of the first one's."""
    if op_name(op) == "memref.copy":
        return True
    if not op.regions or len(op.operands) != 2 or yielded(op) is not op.operands[0]:
        return False
    if not all(map(is_memref, op.operand_types)):
        return False
    source, target = map(memref_type, op.operands)
    is_aligned = operand_maps(op) == (AffineMap.identity(len(source.shape)),) * 2
    return is_aligned and source.element_type == target.element_type


def yielded(op: Operation) -> SSAValue | None:
    """The operand or outside value that a structured op yields, if its payload does no more."""
    payload = op.regions[0].first_block if len(op.regions) == 1 else None
    end = None if payload is None else payload.first_op
    if payload is None or end is None or end.next_op is not None or len(end.operands) != 1:
        return None
    value = end.operands[0]
    return op.operands[payload.args.index(value)] if value.owner is payload else value


def element_access(op: Operation, memref: SSAValue) -> LoadStore | None:
    """`op` as a load or a store of one element of `memref`, or of consecutive ones."""
    access = load_store(op, memref)
    return access if access is not None and access.lanes is not None else None


def accepts_type(op: Operation, memref: SSAValue, type_: MemRefType) -> bool:
    """Whether `op` is known to be as valid with a strided `type_` of the same elements."""
    if memref.type == type_:
        return True
    if op_name(op) == "memref.dim":
        return len(memref_type(memref).shape) == len(type_.shape)
    if (access := element_access(op, memref)) is not None:
        return not access.is_vector and len(access.indices) == len(type_.shape)
    # Some linalg ops insist on static extents, and a library may count on dense rows.
    has_maps = op_name(op) == "memref.copy" or operand_maps(op) is not None
    has_library_call = op.get_attr_or_prop("library_call") is not None
    return has_maps and not has_library_call and memref_type(memref).shape == type_.shape
