"""Readers of builtin attributes. Each gives nothing for an attribute of another kind."""

from collections.abc import Mapping
from typing import cast

from xdsl.dialects.builtin import (
    ArrayAttr,
    DenseArrayBase,
    DenseIntOrFPElementsAttr,
    DictionaryAttr,
    IntegerAttr,
    IntegerType,
    ShapedType,
    StringAttr,
    SymbolRefAttr,
    UnregisteredAttr,
)
from xdsl.ir import Attribute, Operation

from memdialect.ir.foreign_layout import ForeignLayoutAttr


def integer(attribute: Attribute | None) -> int | None:
    # A failing `isinstance` of an abstract base class is slow, and most attributes are absent.
    if attribute is None or not isinstance(attribute, IntegerAttr):
        return None
    return attribute.value.data


def elements(attribute: Attribute | None) -> tuple[Attribute, ...]:
    return cast(ArrayAttr[Attribute], attribute).data if isinstance(attribute, ArrayAttr) else ()


def integers(attribute: Attribute | None) -> tuple[int, ...]:
    """The numbers of an `array<i64: 1, 2>`, a `dense<[1, 2]>` or a `[1, 2]`."""
    if isinstance(attribute, DenseArrayBase | DenseIntOrFPElementsAttr):
        return cast(DenseArrayBase[IntegerType], attribute).get_values()
    return tuple(n for element in elements(attribute) if (n := integer(element)) is not None)


def text(attribute: Attribute | None) -> str | None:
    """The text of a string, or the name in a symbol reference."""
    if isinstance(attribute, SymbolRefAttr):
        return attribute.string_value()
    return attribute.data if isinstance(attribute, StringAttr) else None


def argument_attributes(function: Operation, index: int) -> Mapping[str, Attribute]:
    dictionaries = elements(function.get_attr_or_prop("arg_attrs"))
    found = dictionaries[index] if index < len(dictionaries) else None
    return found.data if isinstance(found, DictionaryAttr) else {}


def shape_of(type_: Attribute) -> tuple[int, ...]:
    return type_.get_shape() if isinstance(type_, ShapedType) else ()


def attribute_name(attribute: Attribute) -> str:
    """The name of an attribute or a type as it is written, whether or not it is registered."""
    if isinstance(attribute, ForeignLayoutAttr):
        return attribute.layout_name.data
    return attribute.attr_name.data if isinstance(attribute, UnregisteredAttr) else attribute.name
