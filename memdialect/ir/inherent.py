"""Inherent attributes, which an op keeps as properties or, in older IR, among its attributes."""

from xdsl.ir import Attribute, Block, Operation

from memdialect.ir.attributes import integer, text


def set_inherent(op: Operation, name: str, value: Attribute | None) -> None:
    """Set or remove an attribute that belongs to the op, wherever the op keeps it."""
    entries = op.attributes if name in op.attributes else op.properties
    if value is None:
        entries.pop(name, None)
    else:
        entries[name] = value


def stated_alignment(op: Operation) -> int | None:
    return integer(op.get_attr_or_prop("alignment"))


def symbol_name(op: Operation) -> str | None:
    return text(op.get_attr_or_prop("sym_name"))


def is_private(op: Operation) -> bool:
    return text(op.get_attr_or_prop("sym_visibility")) == "private"


def find_symbol(block: Block, name: str) -> Operation | None:
    return next((op for op in block.ops if symbol_name(op) == name), None)
