"""The ops of planned programs that xDSL lowers to RISC-V wrongly, or not at all."""

from xdsl.dialects import arith, cf, memref, scf
from xdsl.dialects.builtin import (
    DenseIntOrFPElementsAttr,
    FixedBitwidthType,
    IndexType,
    IntegerType,
    MemRefType,
    UnitAttr,
    UnrealizedConversionCastOp,
)
from xdsl.dialects.riscv import ops as riscv
from xdsl.dialects.riscv.registers import Registers
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from memdialect.dialect.riscv import LoadAddressOp, NarrowLoadOp, NarrowStoreOp, TrapOp
from memdialect.ir.arith import integer_op
from memdialect.ir.builder import IndexBuilder
from memdialect.ir.inherent import is_private, stated_alignment
from memdialect.ir.memref import is_memref, memref_type
from memdialect.ir.ops import constant_value

_WORD = 4
_IMMEDIATE_LIMIT = 2048
_REGISTER = Registers.UNALLOCATED_INT


class _RegisterBuilder(IndexBuilder):
    """Builds RISC-V instructions on values of any type that fits an integer register."""

    def cast(self, value: SSAValue, type_: Attribute = _REGISTER) -> SSAValue:
        if value.type == type_:
            return value
        return self.result(UnrealizedConversionCastOp.get([value], [type_]))

    def less(self, left: SSAValue, right: SSAValue, is_unsigned: bool) -> SSAValue:
        op_type = riscv.SltuOp if is_unsigned else riscv.SltOp
        return self.result(op_type(self.cast(left), self.cast(right)))

    def chosen(self, condition: SSAValue, if_true: SSAValue, if_false: SSAValue) -> SSAValue:
        """With no branch. The condition is 0 or 1."""
        difference = self.result(riscv.XorOp(self.cast(if_true), self.cast(if_false)))
        change = self.result(riscv.MulOp(self.cast(condition), difference))
        return self.result(riscv.XorOp(self.cast(if_false), change))

    def in_halves(self, number: int) -> SSAValue:
        """A constant that xDSL does not see through."""
        lower = (number + _IMMEDIATE_LIMIT) % (2 * _IMMEDIATE_LIMIT) - _IMMEDIATE_LIMIT
        upper = self.result(riscv.LuiOp((number - lower) % (1 << 32) >> 12))
        return self.result(riscv.AddiOp(upper, lower)) if lower else upper

    def low_bit(self, condition: SSAValue) -> SSAValue:
        """A comparison gives 1 for true, but a constant -1."""
        return self.result(riscv.AndiOp(self.cast(condition), 1))


class ChoiceToRiscv(RewritePattern):
    """
    Lowers the comparisons, minima, maxima and selects with which sizes are computed and checked.
    xDSL has only the first, and takes `ule` for `uge`.
    """

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        decoded = integer_op(op)
        if decoded is None or decoded.kind not in ("lt", "le", "gt", "ge", "min", "max", "select"):
            return
        type_ = op.results[0].type
        if not (isinstance(type_, IndexType | IntegerType) or is_memref(type_)):
            return
        builder, (left, right) = _RegisterBuilder.before(op, rewriter), decoded.operands[-2:]
        if decoded.kind == "select":
            result = builder.chosen(builder.low_bit(decoded.operands[0]), left, right)
        else:
            order = (right, left) if decoded.kind in ("gt", "le", "max") else (left, right)
            result = builder.less(*order, decoded.is_unsigned)
            if decoded.kind in ("le", "ge"):
                result = builder.result(riscv.XoriOp(result, 1))
            elif decoded.kind in ("min", "max"):
                result = builder.chosen(result, left, right)
        rewriter.replace(op, [], [builder.cast(result, op.results[0].type)])


class LargeOffsetToRiscv(RewritePattern):
    """
    Hides each offset or address that may not fit an immediate. xDSL folds any constant into the
    additions, loads and stores that use it, and fails if it is too large.
    """

    @op_type_rewrite_pattern
    def match_and_rewrite(
        self,
        op: arith.AddiOp | arith.SubiOp | UnrealizedConversionCastOp,
        rewriter: PatternRewriter,
        /,
    ) -> None:
        users = (op, *(use.operation for result in op.results for use in result.uses))
        casts = (each for each in users if isinstance(each, UnrealizedConversionCastOp))
        views = [type_ for each in casts for type_ in each.result_types if is_memref(type_)]
        if isinstance(op, UnrealizedConversionCastOp) and not views:
            return
        reach = max(map(_span, views), default=0)
        for position, operand in enumerate(op.operands):
            number = constant_value(operand)
            if number is not None and abs(number) + reach >= _IMMEDIATE_LIMIT:
                builder = _RegisterBuilder.before(op, rewriter)
                op.operands[position] = builder.cast(builder.in_halves(number), operand.type)
                rewriter.notify_op_modified(op)


def _span(type_: MemRefType) -> int:
    """The bytes that a constant index may add to its pointer, or at least the limit."""
    strides, element = type_.get_strides(), type_.element_type
    if (
        strides is None
        or not type_.has_static_shape()
        or not isinstance(element, FixedBitwidthType)
    ):
        return _IMMEDIATE_LIMIT
    steps = zip(strides, type_.get_shape(), strict=True)
    return element.size * sum(abs(stride or 0) * (extent - 1) for stride, extent in steps)


class AssertToRiscv(RewritePattern):
    """Traps if the condition fails. xDSL lowers no `scf.if`, so a loop runs once or never."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: cf.AssertOp, rewriter: PatternRewriter, /) -> None:
        builder = _RegisterBuilder.before(op, rewriter)
        start, one = builder.cast(builder.low_bit(op.arg), IndexType()), builder.value(1)
        body = Block([TrapOp(), scf.YieldOp()], arg_types=[IndexType()])
        builder.insert(scf.ForOp(start, one, one, [], body))
        rewriter.erase(op)


class NarrowAccessToRiscv(RewritePattern):
    """xDSL loads and stores every integer as a word, which would reach into the next buffer."""

    @op_type_rewrite_pattern
    def match_and_rewrite(
        self, op: memref.LoadOp | memref.StoreOp, rewriter: PatternRewriter, /
    ) -> None:
        type_ = memref_type(op.memref)
        element, strides = type_.element_type, type_.get_strides()
        if not isinstance(element, IntegerType) or element.size > 2 or strides is None:
            return
        builder = _RegisterBuilder.before(op, rewriter)
        address = builder.cast(op.memref, IndexType())
        for index, stride in zip(op.indices, strides, strict=True):
            assert stride is not None
            address = builder.add(address, builder.multiply(index, stride * element.size))
        pointer = builder.cast(builder.value(address))
        width = "b" if element.size == 1 else "h"
        if isinstance(op, memref.StoreOp):
            builder.insert(NarrowStoreOp(f"s{width}", builder.cast(op.value), pointer))
            rewriter.erase(op)
        else:
            loaded = builder.result(NarrowLoadOp(f"l{width}", pointer))
            rewriter.replace(op, [], [builder.cast(loaded, op.res.type)])


class GlobalToRiscv(RewritePattern):
    """Puts a global with no value in `.bss`. xDSL refuses those, and aligns no global."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: memref.GlobalOp, rewriter: PatternRewriter, /) -> None:
        type_, value = op.properties["type"], op.get_attr_or_prop("initial_value")
        if not is_memref(type_) or not isinstance(type_.element_type, FixedBitwidthType):
            return
        size = type_.element_type.size
        if isinstance(value, UnitAttr):
            section = ".bss"
            contents = riscv.DirectiveOp(".zero", str(type_.element_count() * size))
        elif isinstance(value, DenseIntOrFPElementsAttr):
            data = value.data.data
            words = (data[start : start + _WORD] for start in range(0, len(data), _WORD))
            listed = ",".join(hex(int.from_bytes(word, "little", signed=True)) for word in words)
            section, contents = ".data", riscv.DirectiveOp(".word", listed)
        else:
            return
        alignment = max(stated_alignment(op) or 1, size, _WORD)
        # xDSL's interpreter takes a data section to hold only labels and their words.
        before = [
            riscv.DirectiveOp(".section", section),
            riscv.DirectiveOp(".align", str((alignment - 1).bit_length())),
        ]
        if not is_private(op):
            before.append(riscv.DirectiveOp(".globl", op.sym_name.data))
        body = Region(Block([riscv.LabelOp(op.sym_name.data), contents]))
        rewriter.replace(op, [*before, riscv.AssemblySectionOp(section, body)])


class AddressToRiscv(RewritePattern):
    """Loads the address of a global. xDSL's `li` of a symbol is not valid assembly."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: memref.GetGlobalOp, rewriter: PatternRewriter, /) -> None:
        builder, symbol = _RegisterBuilder.before(op, rewriter), op.name_.string_value()
        address = builder.result(LoadAddressOp(symbol))
        rewriter.replace(op, [], [builder.cast(address, op.memref.type)])


def riscv_patterns() -> list[RewritePattern]:
    return [
        ChoiceToRiscv(),
        AssertToRiscv(),
        NarrowAccessToRiscv(),
        GlobalToRiscv(),
        AddressToRiscv(),
        LargeOffsetToRiscv(),
    ]
