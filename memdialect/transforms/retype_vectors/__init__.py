"""mem-retype-vectors."""

from dataclasses import dataclass
from typing import cast

from xdsl.context import Context
from xdsl.dialects import affine, memref
from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    AffineMapAttr,
    IntegerAttr,
    MemRefType,
    VectorType,
    i64,
)
from xdsl.ir import Operation, SSAValue
from xdsl.ir.affine import AffineMap
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern
from xdsl.rewriter import Rewriter

from memdialect.analysis.manager import Preserved
from memdialect.analysis.program import Program
from memdialect.diagnostics import emit_remark
from memdialect.dialect import AllocOp, BufferOp
from memdialect.ir.attributes import integer
from memdialect.ir.builder import IndexBuilder
from memdialect.ir.load_store import LoadStore
from memdialect.ir.memref import memref_type
from memdialect.ir.ops import constant_value, nested_ops, op_name
from memdialect.ir.values import after_definition, defined_values, owning_op
from memdialect.transforms.common.memref_ops import static_expand_shape
from memdialect.transforms.common.pass_manager import ManagedPass, PassManager
from memdialect.transforms.common.rewriting import derived_from, rewrite_each
from memdialect.transforms.retype_vectors.vector_accesses import NotVectors, whole_vectors


@dataclass
class AccessWholeElement(RewritePattern):
    """Turns a vector access into a load or a store of one element of `vectors`."""

    accesses: dict[Operation, LoadStore]
    vectors: SSAValue
    alignment: int | None
    """Given if it may be less than a vector's own."""

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        if (access := self.accesses.pop(op, None)) is None:
            return
        lanes = cast(VectorType, access.value.type).get_shape()[0]
        builder = IndexBuilder.before(op, rewriter)
        # Read from the op, since an earlier rewrite may have replaced an operand.
        first = 1 + access.is_store
        indices = list(op.operands[first : first + len(access.index_operands)])
        if access.map is not None:
            whole = access.map.data
            results = [*whole.results[:-1], whole.results[-1] // lanes]
            maps = (AffineMap(whole.num_dims, whole.num_symbols, (each,)) for each in results)
            indices = [
                builder.result(affine.ApplyOp(indices, AffineMapAttr(each))) for each in maps
            ]
        else:
            known = constant_value(indices[-1])
            indices[-1] = builder.value(
                builder.divide(indices[-1] if known is None else known, lanes)
            )

        if access.is_store:
            new = memref.StoreOp.get(op.operands[0], self.vectors, indices)
        else:
            new = memref.LoadOp.get(self.vectors, indices)
        if self.alignment is not None:
            new.attributes["alignment"] = IntegerAttr(self.alignment, i64)
        if (hint := op.get_attr_or_prop("nontemporal")) is not None:
            new.properties["nontemporal"] = hint
        rewriter.replace(op, derived_from(op, new))


@dataclass(frozen=True, kw_only=True)
class RetypeVectorsPass(ManagedPass):
    """
    Gives a vector element type to a buffer that is accessed only as whole vectors.

    `memref<64xf32>`, loaded and stored as `vector<4xf32>` at multiples of 4, becomes
    `memref<16xvector<4xf32>>`, and its indices are divided by 4. Memory that the function does not
    own, or whose place is settled, gets a view of that type. Signatures stay as they are.
    """

    name = "mem-retype-vectors"

    def run(self, manager: PassManager) -> Preserved:
        program = manager.analyses.program
        ops = list(nested_ops(program.module))
        values = (value for op in ops for value in defined_values(op))
        found = [(value, whole_vectors(value, program.sizes)) for value in values]
        has_storage = any(isinstance(op, AllocOp) for op in ops)
        for value, accesses in found:
            if isinstance(accesses, NotVectors):
                emit_remark(owning_op(value), f"not retyped to vectors: {accesses.reason}")
            elif accesses:
                _retype(manager.ctx, program, value, accesses, has_storage)
        return Preserved.NOTHING


def _retype(
    ctx: Context, program: Program, value: SSAValue, accesses: list[LoadStore], has_storage: bool
) -> None:
    old, vector = memref_type(value), cast(VectorType, accesses[0].value.type)
    *outer, row = old.get_shape()
    new = MemRefType(vector, [*outer, row // vector.get_shape()[0]], memory_space=old.memory_space)
    element, whole = program.sizes.element(old.element_type), program.sizes.element(vector)
    assert element is not None
    assert whole is not None
    if program.is_shaped(old.memory_space):
        emit_remark(
            owning_op(value), "not retyped to vectors: its shape decides where it is stored"
        )
        return

    alignment = None
    if (alloc := _allocating_op(value)) is not None:
        asked = integer(alloc.properties.get("alignment")) or 1
        alloc.properties["alignment"] = IntegerAttr(max(asked, whole.alignment), i64)
        vectors = Rewriter.replace_value_with_new_type(value, new)
    elif DYNAMIC_INDEX in outer:
        emit_remark(owning_op(value), "not retyped to vectors: a view of it needs a static shape")
        return
    elif has_storage and whole.alignment > program.sizes.layout.malloc_alignment:
        # The import has aligned the storage behind it for vector accesses only that far.
        emit_remark(owning_op(value), "not retyped to vectors: a view of it needs more alignment")
        return
    else:
        vectors, alignment = _view(ctx, value, new), element.alignment
    by_op = {access.op: access for access in accesses}
    rewrite_each(by_op, AccessWholeElement(by_op, vectors, alignment))


def _allocating_op(value: SSAValue) -> Operation | None:
    """The op that allocates `value`, if its type and alignment are still free to change."""
    op = value.owner
    if isinstance(op, BufferOp):
        storage = op.storage.owner
        is_free = isinstance(storage, AllocOp) and storage.position is None
        return cast(AllocOp, storage) if is_free and op.overwrites is None else None
    if isinstance(op, Operation) and op_name(op) in ("memref.alloc", "memref.alloca"):
        return None if any(name.startswith("mem") for name in op.attributes) else op
    return None


def _view(ctx: Context, value: SSAValue, vectors: MemRefType) -> SSAValue:
    old = memref_type(value)
    shape = [*vectors.get_shape(), *cast(VectorType, vectors.element_type).get_shape()]
    groups = [[dimension] for dimension in range(len(old.shape))]
    groups[-1].append(len(old.shape))
    type_ = MemRefType(old.element_type, shape, memory_space=old.memory_space)
    split = static_expand_shape(value, groups, type_)
    view = ctx.get_op("vector.type_cast").create(operands=split.results, result_types=[vectors])
    made = [derived_from(owning_op(value), op) for op in (split, view)]
    Rewriter.insert_op(made, after_definition(value))
    return view.results[0]
