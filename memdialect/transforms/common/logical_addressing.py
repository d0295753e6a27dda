"""SPIR-V has no cast between arrays, so a view of a block must vanish into its accesses."""

from xdsl.dialects.builtin import AffineMapAttr
from xdsl.ir import Operation, SSAValue
from xdsl.ir.affine import AffineExpr, AffineMap
from xdsl.pattern_rewriter import PatternRewriter

from memdialect.analysis.program import Program
from memdialect.ir.builder import IndexBuilder, Number
from memdialect.ir.inherent import set_inherent
from memdialect.ir.load_store import load_store
from memdialect.ir.memref import has_identity_layout, memref_type
from memdialect.ir.ops import op_name

_VIEWS = ("memref.subview", "memref.expand_shape", "memref.collapse_shape")
_FOLDED_UPSTREAM = ("memref.dim", "memref.copy", "linalg.")
"""With loads and stores, the ops that `--fold-memref-alias-ops` leaves without a view."""
_FOLDED_HERE = (
    "memref.atomic_rmw",
    "memref.generic_atomic_rmw",
    "affine.load",
    "affine.store",
    "gpu.subgroup_mma_load_matrix",
    "gpu.subgroup_mma_store_matrix",
)


def needs_own_type(program: Program, buffer: SSAValue) -> bool:
    """Whether a buffer must be a whole variable, since some use of it could not take a view."""
    type_ = memref_type(buffer)
    if not (
        program.target.typed_storage and program.execution.is_workgroup_space(type_.memory_space)
    ):
        return False
    users = (use.operation for use in buffer.uses)
    return type_.has_static_shape() and not (
        has_identity_layout(type_)
        and all(op_name(op) in _FOLDED_HERE or _folds_view(op, buffer) for op in users)
    )


def _folds_view(op: Operation, view: SSAValue) -> bool:
    if op_name(op) in _VIEWS:
        return all(_folds_view(use.operation, op.results[0]) for use in op.results[0].uses)
    return op_name(op).startswith(_FOLDED_UPSTREAM) or load_store(op, view) is not None


def access_block_directly(buffer: SSAValue, block: SSAValue, rewriter: PatternRewriter) -> None:
    """Point the accesses that upstream does not fold at the flat block that `buffer` starts."""
    shape = memref_type(buffer).get_shape()
    for use in list(buffer.uses):
        op, position = use.operation, use.index
        is_stored_value = op_name(op) == "affine.store" and position == 0
        if op_name(op) not in _FOLDED_HERE or is_stored_value:
            continue
        indices = op.operands[position + 1 :]
        if isinstance(old := op.get_attr_or_prop("map"), AffineMapAttr):
            flat = AffineExpr.constant(0)
            for extent, result in zip(shape, old.data.results, strict=True):
                flat = flat * extent + result
            new = AffineMap(old.data.num_dims, old.data.num_symbols, (flat,))
            set_inherent(op, "map", AffineMapAttr(new))
        else:
            builder = IndexBuilder.before(op, rewriter)
            index: Number = 0
            for extent, each in zip(shape, indices, strict=True):
                index = builder.add(builder.multiply(index, extent), each)
            indices = [builder.value(index)]
        op.operands = [*op.operands[:position], block, *indices]
        rewriter.notify_op_modified(op)
