"""Attributes kept as source text, where xDSL's classes would be lossy or slow."""

import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import cast

from typing_extensions import override
from xdsl.dialects.builtin import (
    AnyFloat,
    ComplexType,
    DenseIntOrFPElementsAttr,
    IndexType,
    IntegerType,
    NoneAttr,
    ShapedType,
)
from xdsl.ir import Attribute, BuiltinAttribute, Data, TypeAttribute
from xdsl.irdl import irdl_attr_definition
from xdsl.parser import AttrParser
from xdsl.printer import Printer

from memdialect.ir.attributes import attribute_name

RESOURCES = "memdialect.resources"
"""The attribute of the top module that holds the file's `{-# ... #-}` section."""

_CHUNK = 1 << 20


@dataclass(frozen=True, eq=False, repr=False)
class Excerpt:
    """A span of the input, which is not copied, and the type written after it."""

    source: str
    start: int
    end: int
    type: Attribute

    @staticmethod
    def of(text: str, type: Attribute | None = None) -> "Excerpt":
        return Excerpt(text, 0, len(text), type or NoneAttr())

    @property
    def length(self) -> int:
        return self.end - self.start

    @property
    def head(self) -> str:
        return self.source[self.start : min(self.end, self.start + 256)]

    def chunks(self) -> Iterator[str]:
        for start in range(self.start, self.end, _CHUNK):
            yield self.source[start : min(start + _CHUNK, self.end)]

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Excerpt)
            and (self.length, self.type) == (other.length, other.type)
            and all(a == b for a, b in zip(self.chunks(), other.chunks(), strict=True))
        )

    def __hash__(self) -> int:
        return hash((self.length, self.head))

    def __repr__(self) -> str:
        return f"Excerpt({self.head!r})"


class Verbatim(Data[Excerpt], BuiltinAttribute):
    """An attribute or type that prints exactly as it was written."""

    @classmethod
    @override
    def parse_parameter(cls, parser: AttrParser) -> Excerpt:
        parser.raise_error(f"'{cls.name}' has no syntax of its own")

    @override
    def print_parameter(self, printer: Printer) -> None:
        self.print_builtin(printer)

    @override
    def print_builtin(self, printer: Printer) -> None:
        for chunk in self.data.chunks():
            printer.print_string(chunk)
        if not isinstance(self.data.type, NoneAttr):
            printer.print_string(" : ")
            printer.print_attribute(self.data.type)


@irdl_attr_definition
class VerbatimAttr(Verbatim):
    """An unparsed attribute, such as the dense elements of weights."""

    name = "memdialect.verbatim"


@irdl_attr_definition
class VerbatimType(Verbatim, TypeAttribute):
    """An unparsed type of a dialect that xDSL lacks or reads lossily."""

    name = "memdialect.verbatim_type"


def type_of(attr: Attribute) -> Attribute | None:
    """The type of a number, a string of elements or any other attribute that has one."""
    found = attr.data.type if isinstance(attr, Verbatim) else getattr(attr, "type", None)
    return found if isinstance(found, TypeAttribute) else None


def name_of(attr: Attribute) -> str:
    """`gpu.dim` for `#gpu<dim x>`, whichever class holds it."""
    if isinstance(attr, Verbatim) and (match := re.match(r"[#!](\w+)[.<]([\w.]+)", attr.data.head)):
        return f"{match[1]}.{match[2]}"
    return attribute_name(attr)


_HEX_STRING = re.compile(r'"0x[0-9A-Fa-f]*+"')
_LISTED_VALUE = re.compile(r'\([^)]*+\)|"[^"]*+"|[^][, ]++')
_INTEGER = re.compile(r"-?(?:0x[0-9A-Fa-f]++|[0-9]++)|true|false")
_FLOAT = re.compile(r"0x[0-9A-Fa-f]++|-?[0-9]++\.[0-9]*+(?:[eE][+-]?[0-9]++)?")


def elements_problem(
    source: str, start: int, end: int, shape: Sequence[int], element: Attribute
) -> str | None:
    """Why `source[start:end]` cannot be the inside of a `dense<...>` of this shape."""
    is_complex = element.name == ComplexType.name
    scalar = cast(ComplexType, element).element_type if is_complex else element
    if not isinstance(scalar, IntegerType | IndexType | AnyFloat):
        return None
    count = math.prod(shape)
    if source.startswith('"', start):
        if not _HEX_STRING.fullmatch(source, start, end):
            return 'expected a string of hex digits that starts with "0x'
        bits = 64 if isinstance(scalar, IndexType) else scalar.bitwidth
        size = (bits + 7) // 8 * (2 if is_complex else 1)
        sizes = {size, size * count, (count + 7) // 8} if bits == 1 else {size, size * count}
        if end - start - len('"0x"') not in {2 * size for size in sizes}:
            return f"the hex string does not hold {count} elements of type {element}"
        return None

    number = _FLOAT if isinstance(scalar, AnyFloat) else _INTEGER
    outline = number.sub("\0", source[start:end]).replace(" ", "")
    expected = "(\0,\0)" if is_complex else "\0"
    if outline == expected or (count == 0 and not outline.strip("[],")):
        return None
    if count and outline.count(expected) == count:
        for size in reversed(shape):
            expected = f"[{','.join([expected] * size)}]"
        if outline == expected:
            return None
    return f"expected elements of type {element} in the shape {list(shape)}"


def has_more_values(attr: Attribute, limit: int) -> bool:
    """Whether `attr` lists more than `limit` elements, and is not a splat."""
    kind = type_of(attr)
    if not isinstance(kind, ShapedType) or math.prod(kind.get_shape()) <= limit:
        return False
    if isinstance(attr, DenseIntOrFPElementsAttr):
        return not attr.is_splat()
    if not isinstance(attr, Verbatim):
        return False
    data = attr.data
    if hexadecimal := _HEX_STRING.match(data.source, data.start + len("dense<"), data.end):
        scalar = getattr(element := getattr(kind, "element_type", None), "element_type", element)
        width = 2 * ((getattr(scalar, "bitwidth", 64) + 7) // 8) * (1 if scalar is element else 2)
        digits = hexadecimal[0][3:-1]
        return digits != digits[:width] * (len(digits) // width)
    values = _LISTED_VALUE.findall(data.source, data.start + len("dense<"), data.end - 1)
    return data.head.startswith("sparse") or len(set(values)) > 1
