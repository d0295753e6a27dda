"""Heap allocations as calls of the C library."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import cast

from xdsl.dialects import func, memref
from xdsl.dialects.builtin import FixedBitwidthType, ModuleOp
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern
from xdsl.rewriter import InsertPoint

from memdialect.diagnostics import PlanError
from memdialect.ir.attributes import integer
from memdialect.ir.builder import Number
from memdialect.ir.inherent import find_symbol
from memdialect.ir.memref import has_identity_layout, is_memref, memref_type
from memdialect.transforms.common.rewriting import copy_name
from memdialect.transforms.lower_for_xdsl.pointers import Locator, PointerBuilder


def allocated_bytes(
    locator: Locator, builder: PointerBuilder, op: Operation
) -> tuple[Number, Number]:
    """The size of an allocation, and the byte at which its first element is."""
    algebra, type_ = builder.algebra, memref_type(op.results[0])
    metadata = builder.stated_metadata(op.results[0], op.operands)
    size = locator.element_size(type_, op)
    if type_.has_static_shape():
        last = [max(extent - 1, 0) for extent in type_.get_shape()]
        count = algebra.add(algebra.position(metadata, last), 1)
    else:
        # An extent may be zero, so this must not subtract.
        outer = metadata.sizes[:1] if has_identity_layout(type_) else metadata.sizes
        count = algebra.position(metadata, outer)
    return (
        builder.needed(algebra.multiply(count, size)),
        builder.needed(algebra.multiply(metadata.offset, size)),
    )


def replace_allocation(
    builder: PointerBuilder, op: Operation, base: SSAValue, first: Number, rewriter: PatternRewriter
) -> None:
    allocated = builder.memref_at(builder.advanced(base, first), memref_type(op.results[0]))
    copy_name(op.results[0], allocated)
    rewriter.replace_all_uses_with(op.results[0], allocated)
    rewriter.erase(op)


@dataclass
class CLibrary:
    """Builds calls of external functions, and declares each once."""

    _declared: set[tuple[Operation, str]] = field(default_factory=lambda: set(), init=False)

    def call(
        self,
        builder: PointerBuilder,
        name: str,
        operands: Sequence[SSAValue],
        results: Sequence[Attribute],
    ) -> Operation:
        call = builder.insert(func.CallOp(name, operands, results))
        module = call.parent_op()
        while not isinstance(module, ModuleOp):
            module = cast(Operation, module).parent_op()
        if (module, name) not in self._declared:
            ours = func.FuncOp.external(name, call.operand_types, results)
            self._declared.add((module, name))
            if (known := find_symbol(module.body.block, name)) is None:
                builder.insert(ours, InsertPoint.at_end(module.body.block))
            elif known.get_attr_or_prop("function_type") != ours.function_type:
                raise PlanError(known, f"@{name} is needed with the type {ours.function_type}")
        return call


@dataclass
class AllocToCall(RewritePattern):
    """xDSL has no such lowering to `ptr`, and that to RISC-V ignores dynamic sizes and layouts."""

    locator: Locator
    library: CLibrary

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: memref.AllocOp, rewriter: PatternRewriter, /) -> None:
        type_, is_for_riscv = op.memref.type, self.locator.is_for_riscv
        is_plain = type_.has_static_shape() and has_identity_layout(type_)
        if is_for_riscv and is_plain and isinstance(type_.element_type, FixedBitwidthType):
            return
        builder = self.locator.before(op, rewriter)
        size, first = allocated_bytes(self.locator, builder, op)
        name, numbers = "malloc", [size]
        # xDSL's RISC-V emulators have no `aligned_alloc`.
        if not is_for_riscv and (alignment := integer(op.alignment)):
            name, numbers = "aligned_alloc", [alignment, builder.align_up(size, alignment)]
        operands = list(map(builder.value, numbers))
        call = self.library.call(builder, name, operands, [self.locator.pointer_type])
        replace_allocation(builder, op, call.results[0], first, rewriter)


@dataclass
class DeallocToCall(RewritePattern):
    """Frees the base of a memref. xDSL's lowering to RISC-V frees its first element."""

    locator: Locator
    library: CLibrary

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: memref.DeallocOp, rewriter: PatternRewriter, /) -> None:
        type_ = op.memref.type
        if is_memref(type_) and not (self.locator.is_for_riscv and has_identity_layout(type_)):
            builder = self.locator.before(op, rewriter)
            place = self.locator.locate(op.memref, rewriter)
            self.library.call(builder, "free", [builder.advanced(place.pointer, place.shift)], [])
            rewriter.erase(op)
