"""The storage type, names of memory spaces, and the syntax that ops share."""

import re
from collections.abc import Sequence

from xdsl.dialects.builtin import IntegerAttr, NoneAttr, StringAttr
from xdsl.ir import Attribute, ParametrizedAttribute, SSAValue, TypeAttribute
from xdsl.irdl import irdl_attr_definition
from xdsl.parser import AttrParser, Parser
from xdsl.printer import Printer


def space_name(space: Attribute | None) -> str:
    """How options, target files and reports spell a memory space. The default one is ""."""
    if space is None or isinstance(space, NoneAttr):
        return ""
    if isinstance(space, IntegerAttr):
        return str(space.value.data or "")
    if isinstance(space, StringAttr):
        return space.data
    text = str(space)
    gpu_space = re.fullmatch(r"#gpu[.<]address_space[< ]\s*(\w+)>", text)
    return gpu_space[1] if gpu_space else text


def print_space(printer: Printer, space: Attribute) -> None:
    """Like a memref type, leave out the `: i64` of a numbered space."""
    printer.print_string(str(space).removesuffix(" : i64"))


def parse_i64(parser: Parser, *, allow_negative: bool = True) -> int:
    start = parser.pos
    number = parser.parse_integer(allow_boolean=False, allow_negative=allow_negative)
    if abs(number) >= 1 << 63:
        parser.raise_error("the number does not fit 63 bits", start)
    return number


def parse_typed_value(parser: Parser) -> SSAValue:
    operand = parser.parse_unresolved_operand()
    parser.parse_punctuation(":")
    return parser.resolve_operand(operand, parser.parse_type())


def print_typed_value(printer: Printer, value: SSAValue) -> None:
    printer.print_ssa_value(value)
    printer.print_string(" : ")
    printer.print_attribute(value.type)


@irdl_attr_definition
class StorageType(ParametrizedAttribute, TypeAttribute):
    """Untyped bytes in a memory space: `!mem.storage`, `!mem.storage<1>`."""

    name = "mem.storage"

    space: Attribute

    def __init__(self, space: Attribute | None = None) -> None:
        # MLIR reads space 0 as no space.
        super().__init__(space if space is not None and space_name(space) else NoneAttr())

    @classmethod
    def parse_parameters(cls, parser: AttrParser) -> Sequence[Attribute]:
        if parser.parse_optional_punctuation("<") is None:
            return (NoneAttr(),)
        space = parser.parse_attribute()
        parser.parse_punctuation(">")
        return (cls(space).space,)

    def print_parameters(self, printer: Printer) -> None:
        if not isinstance(self.space, NoneAttr):
            with printer.in_angle_brackets():
                print_space(printer, self.space)


_DEFAULT_STORAGE = StorageType()


def storage_in(space: Attribute | None) -> StorageType:
    """`StorageType(space)`, but the common one is built once."""
    return StorageType(space) if space_name(space) else _DEFAULT_STORAGE
