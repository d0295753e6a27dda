"""What `convert-memref-to-ptr` leaves of the memref dialect, on the way to LLVM."""

from dataclasses import dataclass

from xdsl.dialects import arith, llvm, memref
from xdsl.dialects.builtin import UnitAttr, i8, i64
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern
from xdsl.rewriter import InsertPoint

from memdialect.diagnostics import PlanError
from memdialect.ir.attributes import integer
from memdialect.ir.inherent import is_private, stated_alignment
from memdialect.ir.memref import has_identity_layout, is_memref, memref_type
from memdialect.ir.ops import blocks_in, is_function, op_name
from memdialect.transforms.common.rewriting import derived_from
from memdialect.transforms.lower_for_xdsl.heap import allocated_bytes, replace_allocation
from memdialect.transforms.lower_for_xdsl.pointers import Locator, PointerBuilder

_ALIGNMENT = 16
"""Enough for any scalar."""


@dataclass
class AllocaToLlvm(RewritePattern):
    """Allocates the bytes of a `memref.alloca`."""

    locator: Locator

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: memref.AllocaOp, rewriter: PatternRewriter, /) -> None:
        builder = self.locator.before(op, rewriter)
        size, first = allocated_bytes(self.locator, builder, op)
        count = builder.result(arith.IndexCastOp(builder.value(size), i64))
        block = builder.result(llvm.AllocaOp(count, i8, integer(op.alignment) or _ALIGNMENT))
        base = builder.cast(block, self.locator.pointer_type)
        replace_allocation(builder, op, base, first, rewriter)


@dataclass
class GlobalToLlvm(RewritePattern):
    """Makes a global an LLVM array. One with no value is zeroed, and takes no room in the file."""

    locator: Locator

    @op_type_rewrite_pattern
    def match_and_rewrite(
        self, op: memref.GlobalOp | memref.GetGlobalOp, rewriter: PatternRewriter, /
    ) -> None:
        if isinstance(op, memref.GetGlobalOp):
            builder = self.locator.before(op, rewriter)
            address = builder.result(llvm.AddressOfOp(op.name_, llvm.LLVMPointerType()))
            replace_allocation(
                builder, op, builder.cast(address, self.locator.pointer_type), 0, rewriter
            )
            return
        type_, value = op.properties["type"], op.get_attr_or_prop("initial_value")
        if not is_memref(type_) or not has_identity_layout(type_):
            raise PlanError(op, "a global with a layout cannot be lowered")
        array: Attribute = i64 if type_.element_type.name == "index" else type_.element_type
        for extent in reversed(type_.get_shape() or (1,)):
            array = llvm.LLVMArrayType(extent, array)
        body = Region()
        if isinstance(value, UnitAttr):
            zero = llvm.ZeroOp.create(result_types=[array])
            body.add_block(Block([zero, llvm.ReturnOp(zero.res)]))
        lowered = llvm.GlobalOp(
            array,
            op.sym_name,
            "internal" if value is not None and is_private(op) else "external",
            constant=op.get_attr_or_prop("constant") is not None,
            value=None if isinstance(value, UnitAttr) else value,
            alignment=stated_alignment(op),
            body=body,
        )
        rewriter.replace(op, derived_from(op, lowered))


@dataclass
class PassPointers(RewritePattern):
    """Makes branches, loops and selects pass pointers. xDSL does so only for calls."""

    locator: Locator

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        blocks = blocks_in(op)
        if is_function(op):
            blocks = blocks[1:]
        elif op_name(op) == "arith.select" or op_name(op).startswith(("scf.", "cf.")):
            if any(map(is_memref, op.operand_types)):
                pointer_of = self.locator.before(op, rewriter).pointer_of
                op.operands = [pointer_of(v) if is_memref(v.type) else v for v in op.operands]
                rewriter.notify_op_modified(op)
            for result in op.results:
                self._retype(result, InsertPoint.after(op), op, rewriter)
        else:
            return
        for block in blocks:
            for argument in block.args:
                self._retype(argument, InsertPoint.at_start(block), op, rewriter)

    def _retype(
        self, value: SSAValue, point: InsertPoint, source: Operation, rewriter: PatternRewriter
    ) -> None:
        if is_memref(value.type):
            type_ = memref_type(value)
            pointer = rewriter.replace_value_with_new_type(value, self.locator.pointer_type)
            view = PointerBuilder(self.locator, point, source, rewriter).memref_at(pointer, type_)
            rewriter.replace_uses_with_if(
                pointer, view, lambda use: use.operation is not view.owner
            )


def llvm_patterns(locator: Locator) -> list[RewritePattern]:
    return [AllocaToLlvm(locator), GlobalToLlvm(locator), PassPointers(locator)]
