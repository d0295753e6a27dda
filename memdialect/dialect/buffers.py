"""Buffers, the typed tenants of storage, and the ops that start and end their lifetimes."""

import math
from collections.abc import Mapping, Sequence
from typing import Self

from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    I64,
    ArrayAttr,
    IndexType,
    IntegerAttr,
    MemRefType,
    NoneAttr,
    StringAttr,
)
from xdsl.ir import Attribute, Block, Operation, SSAValue
from xdsl.irdl import (
    AttrSizedOperandSegments,
    IRDLOperation,
    irdl_op_definition,
    operand_def,
    opt_operand_def,
    opt_prop_def,
    prop_def,
    result_def,
    traits_def,
    var_operand_def,
)
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.traits import MemoryFreeEffect, MemoryReadEffect, MemoryWriteEffect, Pure
from xdsl.utils.exceptions import VerifyException
from xdsl.utils.hints import isa

from memdialect.dialect.storage import AllocatesResult
from memdialect.dialect.types import StorageType, parse_i64, parse_typed_value, print_typed_value
from memdialect.ir.attributes import integer
from memdialect.ir.interning import i64_attr, segments_attr
from memdialect.support.shifts import Shifts

_SHIFTS = ("min_shift", "max_shift")


def _parse_source(parser: Parser) -> SSAValue:
    """`%a`, or `(%a : type)` for a value that a later block defines."""
    if parser.parse_optional_punctuation("("):
        source = parse_typed_value(parser)
        parser.parse_punctuation(")")
        return source
    operand = parser.parse_unresolved_operand()
    defined = parser.ssa_values.get(operand.operand_name, ())
    if operand.index >= len(defined):
        parser.raise_error("the overwritten buffer is not defined yet", operand.span)
    return defined[operand.index]


@irdl_op_definition
class BufferOp(IRDLOperation):
    """
    A typed tenant at the start of some storage. Its contents are undefined from here.

        %a = mem.buffer %s(%n) : memref<?xf32>
        %b = mem.buffer %s(%n) overwrites %a : memref<?xi32>
        %c = mem.buffer %t overwrites %d max_shift -96 : memref<8x24xi8>

    `overwrites` marks an in-place update: the op that last reads `%a` is the first to write `%b`.
    With `max_shift` or `min_shift` the two may have a storage each, and yet overlap, if the start
    of `%c` minus that of `%d` is at most, or at least, so many bytes.
    """

    name = "mem.buffer"

    storage = operand_def(StorageType)
    dynamic_sizes = var_operand_def(IndexType)
    overwrites = opt_operand_def(MemRefType)
    buffer = result_def(MemRefType)

    min_shift = opt_prop_def(IntegerAttr[I64])
    max_shift = opt_prop_def(IntegerAttr[I64])

    irdl_options = (AttrSizedOperandSegments(as_property=True),)
    traits = traits_def(AllocatesResult())

    def __init__(
        self,
        storage: SSAValue | Operation,
        buffer_type: Attribute,
        dynamic_sizes: Sequence[SSAValue | Operation] = (),
        overwrites: SSAValue | Operation | None = None,
        attributes: Mapping[str, Attribute] | None = None,
    ) -> None:
        source = () if overwrites is None else (overwrites,)
        # There is one for each allocation, and IRDL's builder takes several times as long.
        Operation.__init__(
            self,
            operands=[SSAValue.get(each) for each in (storage, *dynamic_sizes, *source)],
            result_types=[buffer_type],
            properties={"operandSegmentSizes": segments_attr(1, len(dynamic_sizes), len(source))},
            attributes=attributes or {},
        )

    @property
    def shifts(self) -> Shifts | None:
        """Where it may start, counted from the start of what it overwrites, if it says so."""
        if (high := integer(self.properties.get("max_shift"))) is not None:
            return Shifts(high=high)
        low = integer(self.properties.get("min_shift"))
        return None if low is None else Shifts(low=low)

    def set_overwrites(self, source: SSAValue, shifts: Shifts) -> None:
        """State that it may lie over `source` at any of `shifts`, which are open at one end."""
        self.operands = [self.storage, *self.dynamic_sizes, source]
        self.properties["operandSegmentSizes"] = segments_attr(1, len(self.operands) - 2, 1)
        if math.isinf(shifts.low):
            self.max_shift = i64_attr(int(shifts.high))
        else:
            self.min_shift = i64_attr(int(shifts.low))

    def clear_overwrites(self) -> None:
        self.operands = [self.storage, *self.dynamic_sizes]
        self.properties["operandSegmentSizes"] = segments_attr(1, len(self.operands) - 1, 0)
        self.min_shift = self.max_shift = None

    def verify_(self) -> None:
        buffer_type = self.buffer.type
        if self.storage.type != StorageType(buffer_type.memory_space):
            raise VerifyException("the buffer and its storage are in different memory spaces")
        expected = buffer_type.get_shape().count(DYNAMIC_INDEX)
        if len(self.dynamic_sizes) != expected:
            raise VerifyException(
                f"expected {expected} dynamic sizes, but got {len(self.dynamic_sizes)}"
            )
        if self.overwrites is not None and not isinstance(self.overwrites.owner, BufferOp):
            raise VerifyException("`overwrites` must name the result of a mem.buffer")
        if self.shifts is not None and self.overwrites is None:
            raise VerifyException("a shift needs `overwrites`")
        if self.min_shift is not None and self.max_shift is not None:
            raise VerifyException("a buffer has `min_shift` or `max_shift`, not both")

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        storage = parser.parse_unresolved_operand()
        sizes = parser.parse_optional_comma_separated_list(
            parser.Delimiter.PAREN, parser.parse_unresolved_operand
        )
        overwrites = _parse_source(parser) if parser.parse_optional_keyword("overwrites") else None
        shifts = {
            name: i64_attr(parse_i64(parser))
            for name in _SHIFTS
            if parser.parse_optional_keyword(name)
        }
        attributes = parser.parse_optional_attr_dict()
        parser.parse_punctuation(":")
        start = parser.pos
        buffer_type = parser.parse_type()
        if not isa(buffer_type, MemRefType):
            parser.raise_error("expected a ranked memref type", start)
        op = cls(
            parser.resolve_operand(storage, StorageType(buffer_type.memory_space)),
            buffer_type,
            [parser.resolve_operand(size, IndexType()) for size in sizes or ()],
            overwrites,
            attributes,
        )
        op.properties |= shifts
        return op

    def print(self, printer: Printer) -> None:
        printer.print_string(" ")
        printer.print_ssa_value(self.storage)
        if self.dynamic_sizes:
            with printer.in_parens():
                printer.print_list(self.dynamic_sizes, printer.print_ssa_value)
        if self.overwrites is not None:
            printer.print_string(" overwrites ")
            if self._may_be_printed_later(self.overwrites):
                with printer.in_parens():
                    print_typed_value(printer, self.overwrites)
            else:
                printer.print_ssa_value(self.overwrites)
        for name in _SHIFTS:
            if (shift := integer(self.properties.get(name))) is not None:
                printer.print_string(f" {name} {shift}")
        printer.print_op_attributes(self.attributes)
        printer.print_string(" : ")
        printer.print_attribute(self.buffer.type)

    def _may_be_printed_later(self, value: SSAValue) -> bool:
        """Whether a use of `value` may be a forward reference, which needs its type."""
        block = value.owner if isinstance(value.owner, Block) else value.owner.parent
        return block is not None and block is not self.parent and block.prev_block is not None


@irdl_op_definition
class ReleaseOp(IRDLOperation):
    """Ends the lifetime of a buffer that may be accessed indirectly, as through its address."""

    name = "mem.release"

    buffer = operand_def(MemRefType)

    traits = traits_def(MemoryFreeEffect())
    assembly_format = "$buffer attr-dict `:` type($buffer)"

    def __init__(self, buffer: SSAValue | Operation) -> None:
        super().__init__(operands=[buffer])


@irdl_op_definition
class LendOp(IRDLOperation):
    """Casts a one-dimensional buffer to storage, so that a callee can put its result there."""

    name = "mem.lend"

    buffer = operand_def(MemRefType)
    storage = result_def(StorageType)

    traits = traits_def(Pure())
    assembly_format = "$buffer attr-dict `:` type($buffer) `to` type($storage)"

    def __init__(self, buffer: SSAValue | Operation, space: Attribute) -> None:
        super().__init__(operands=[buffer], result_types=[StorageType(space)])

    def verify_(self) -> None:
        lent = self.buffer.type
        assert isa(lent, MemRefType)
        if len(lent.shape) != 1 or not isinstance(lent.layout, NoneAttr):
            raise VerifyException("only a one-dimensional buffer with no layout can be lent")
        if self.storage.type != StorageType(lent.memory_space):
            raise VerifyException("the buffer and the storage are in different memory spaces")


class _BoundaryOp(IRDLOperation):
    """Names the buffers that the caller of an entry point accesses in a pool."""

    buffers = var_operand_def(MemRefType)
    names = prop_def(ArrayAttr[StringAttr])

    assembly_format = "$names `(` $buffers `:` type($buffers) `)` attr-dict"

    def __init__(self, buffers: Mapping[str, SSAValue | Operation]) -> None:
        super().__init__(
            operands=[list(buffers.values())],
            properties={"names": ArrayAttr(map(StringAttr, buffers))},
        )

    def verify_(self) -> None:
        if len(self.names) != len(self.buffers):
            raise VerifyException("expected one name for each buffer")


@irdl_op_definition
class InputsOp(_BoundaryOp):
    """At the start of an entry point, lists the buffers that the caller has filled."""

    name = "mem.inputs"

    traits = traits_def(MemoryWriteEffect())


@irdl_op_definition
class OutputsOp(_BoundaryOp):
    """Before each return of an entry point, lists the buffers that the caller will read."""

    name = "mem.outputs"

    traits = traits_def(MemoryReadEffect(), MemoryWriteEffect())
