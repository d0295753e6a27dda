"""Parsing attributes and types: xDSL's parser, with fixes and a cache."""

import math
import re
from typing import cast

from typing_extensions import override
from xdsl.context import Context
from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    AffineMapAttr,
    AnyFloat,
    DenseResourceAttr,
    FloatAttr,
    IndexType,
    IntegerAttr,
    MemRefLayoutAttr,
    MemRefType,
    NoneAttr,
    ShapedType,
    StridedLayoutAttr,
    StringAttr,
    UnitAttr,
    UnrankedMemRefType,
    UnregisteredAttr,
    bf16,
    f16,
    f32,
    f64,
    i1,
    i8,
    i16,
    i32,
    i64,
)
from xdsl.ir import Attribute, TypeAttribute
from xdsl.ir.affine import AffineMap, AffineSet
from xdsl.utils.exceptions import ParseError
from xdsl.utils.mlir_lexer import MLIRTokenKind as Kind

from memdialect.ir.foreign_layout import ForeignLayoutAttr
from memdialect.syntax.affine_text import read_map, read_set
from memdialect.syntax.alias_reader import AliasReader
from memdialect.syntax.dialects import UPSTREAM_DIALECTS
from memdialect.syntax.lexer import COMMENT, STRING, quote_if_needed
from memdialect.syntax.nvgpu_types import normalized_nvgpu_type
from memdialect.syntax.token_reader import TokenReader
from memdialect.syntax.verbatim import (
    Excerpt,
    VerbatimAttr,
    VerbatimType,
    elements_problem,
    name_of,
)
from memdialect.syntax.writer import attribute_text

# Text that is likely to be one whole type or dictionary, to look up before reading it.
_TYPE_TEXT = re.compile(r"\w++(?:<(?:->|[^<>\n]|<(?:->|[^<>\n]){0,200}+>){0,200}+>)?", re.ASCII)
_DICTIONARY_TEXT = re.compile(r"\{[^{}\n]{0,600}+\}")

_DENSE = re.compile(rf'dense\s*+<\s*+(?:({STRING})\s*+|((?:[^>/"]++|{COMMENT}|{STRING})*+))>')
_SPACE = re.compile(rf"(?:\s++|{COMMENT})++")
_SPACE_OUTSIDE_STRINGS = re.compile(rf"({STRING})|\s+")

_LLVM_TYPES = ("!llvm.ptr<", "!llvm.array<", "!llvm.struct<", "!llvm.func<")
_EXACT_ELEMENTS = (i1, i8, i16, i32, i64, IndexType(), f32, f64)
_MOST_DECODED_ELEMENTS = 100
_SCALAR_TEXT = re.compile(r"-?\d[\w.+-]* : (?:index|[if]\d+)(?![\w$.])")


class AttributeReader(AliasReader):
    """Parses attributes and types without loss."""

    def __init__(self, ctx: Context, text: str, name: str) -> None:
        super().__init__(ctx, text, name)
        self._types: dict[str, TypeAttribute] = {}
        self._dictionaries: dict[str, dict[str, Attribute]] = {}
        self._attributes: dict[str, Attribute] = {}

    def _ended_at(self, end: int) -> bool:
        """Whether the last token read ended at `end`."""
        gap = _SPACE.match(self.source, end)
        return self.pos == (gap.end() if gap else end)

    @override
    def parse_optional_type(self) -> TypeAttribute | None:
        token = self.token
        if token.kind is Kind.EXCLAMATION_IDENT:
            return cast(TypeAttribute, self._nested(self._read_dialect_attribute))
        # A type that uses an alias counts towards the limits each time, so it is not cached.
        match = _TYPE_TEXT.match(self.source, token.start)
        if match is None or match.end() < token.end or "#" in match[0] or "!" in match[0]:
            return self._nested(super().parse_optional_type)
        if (known := self._types.get(match[0])) is not None:
            self.jump(match.end())
            return known
        found = self._nested(super().parse_optional_type)
        if found is not None and self._ended_at(match.end()):
            self._types[match[0]] = found
        return found

    @override
    def parse_type(self) -> TypeAttribute:
        found = self.parse_optional_type()
        if found is None:
            self.fail_expecting("a type")
        return found

    @override
    def _parse_memref_attrs(self) -> MemRefType | UnrankedMemRefType:
        start, (shape, element) = self.pos, self.parse_shape()
        last = self.parse_attribute() if self.accept(",") else NoneAttr()
        if shape is None:
            return UnrankedMemRefType.from_type(element, last)
        if self.accept(","):
            layout, space = last, self.parse_attribute()
            if isinstance(layout, UnregisteredAttr | VerbatimAttr):
                layout = ForeignLayoutAttr(StringAttr(name_of(layout)), layout)
            if not isinstance(layout, MemRefLayoutAttr):
                self.raise_error("expected a layout before the memory space", start)
        elif isinstance(last, MemRefLayoutAttr):
            layout, space = last, NoneAttr()
        else:
            layout, space = NoneAttr(), last
        if (isinstance(layout, StridedLayoutAttr) and len(layout.strides) != len(shape)) or (
            isinstance(layout, AffineMapAttr) and layout.data.num_dims != len(shape)
        ):
            self.raise_error(f"the layout does not fit a memref of rank {len(shape)}", start)
        return MemRefType(element, shape, layout, space)

    @override
    def parse_optional_attribute(self) -> Attribute | None:
        return self._nested(self._read_attribute)

    def _read_attribute(self) -> Attribute | None:
        token = self.token
        if token.kind is Kind.HASH_IDENT:
            return self._read_dialect_attribute()
        if token.text == "dense":
            return self._read_dense()
        if token.text in ("sparse", "distinct"):
            return self._read_unparsed()
        if token.text == "array" and re.match(r"<\s*b?f", self.source[token.end : token.end + 9]):
            return self._read_unparsed()
        if (scalar := _SCALAR_TEXT.match(self.source, token.start)) is None:
            return super().parse_optional_attribute()
        if (known := self._attributes.get(scalar[0])) is not None:
            self.jump(scalar.end())
            return known
        found = super().parse_optional_attribute()
        if found is not None and self._ended_at(scalar.end()):
            self._attributes[scalar[0]] = found
        return found

    def attribute_from(self, text: str) -> Attribute:
        """The attribute that `text` spells, where a custom form abbreviates or implies it."""
        if text not in self._attributes:
            reader = AttributeReader(self.ctx, text, "")
            reader.attribute_aliases = self.attribute_aliases
            try:
                self._attributes[text] = reader.parse_attribute()
            except ParseError as error:
                self.raise_error(error.msg)
        return self._attributes[text]

    def attribute_dictionary(self) -> dict[str, Attribute]:
        if not self.at("{"):
            return {}
        match = _DICTIONARY_TEXT.match(self.source, self.pos)
        if match and not self._depth and (known := self._dictionaries.get(match[0])) is not None:
            self.jump(match.end())
            return dict(known)
        found = self.parse_optional_dictionary_attr_dict()
        if match and self._ended_at(match.end()):
            self._dictionaries[match[0]] = dict(found)
        return found

    @override
    def _parse_attribute_entry(self) -> tuple[str, Attribute]:
        name = self.parse_optional_identifier_or_str_literal()
        if not name:
            self.fail_expecting("the name of an attribute")
        if not self.accept("="):
            return name, UnitAttr()
        value = self.parse_attribute()
        if isinstance(value, StringAttr) and self.accept(":"):
            value = VerbatimAttr(Excerpt.of(attribute_text(value), self.parse_type()))
        return name, value

    @override
    def parse_affine_map(self) -> AffineMap:
        return read_map(self)

    @override
    def parse_affine_set(self) -> AffineSet:
        return read_set(self)

    @override
    def parse_optional_builtin_int_or_float_attr(self) -> IntegerAttr | FloatAttr | None:
        start = self.pos
        sign = "-" if self.accept("-") else ""
        token = self.token
        is_hex = token.text.startswith("0x")
        if token.kind is Kind.FLOAT_LIT or is_hex:
            self.advance()
            kind = self.parse_type() if self.accept(":") else i64 if is_hex else f64
            if isinstance(kind, AnyFloat):
                if is_hex and (sign or int(token.text, 16) >> kind.bitwidth):
                    self.raise_error(f"these are not the bits of a number of type {kind}", start)
                return cast(FloatAttr, _float(sign + token.text, kind))
        if self.pos != start:
            self.jump(start)
        return super().parse_optional_builtin_int_or_float_attr()

    def _read_dense(self, known_type: Attribute | None = None) -> Attribute:
        start = self.pos
        match = _DENSE.match(self.source, start)
        if match is None:
            self.raise_error("these dense elements are malformed or cut short")
        self.jump(match.end())
        if known_type is None:
            self.require(":")
        kind = known_type or self.parse_type()
        if not isinstance(kind, ShapedType) or DYNAMIC_INDEX in kind.get_shape():
            self.raise_error("dense elements need a type with a static shape", start)
        shape, element = kind.get_shape(), cast(Attribute, kind.element_type)  # pyright: ignore
        if match[2] is None:
            excerpt = Excerpt(self.source, start, match.end(), kind)
            problem = elements_problem(self.source, *match.span(1), shape, element)
        else:
            body = match[2] if '"' in match[2] else _SPACE.sub(" ", match[2]).strip()
            excerpt = Excerpt.of(f"dense<{body}>", kind)
            problem = elements_problem(body, 0, len(body), shape, element)
            is_small = 0 < math.prod(shape) <= _MOST_DECODED_ELEMENTS
            # xDSL takes the bits of a float, written in hex, for an integer to convert.
            if not problem and is_small and element in _EXACT_ELEMENTS and "0x" not in body:
                return self._decode_dense(excerpt, start)
        if problem:
            self.raise_error(problem, start)
        return VerbatimAttr(excerpt)

    def _decode_dense(self, excerpt: Excerpt, start: int) -> Attribute:
        reader = TokenReader(self.ctx, excerpt.source.removeprefix("dense"), "")
        try:
            return reader.parse_dense_int_or_fp_elements_attr(excerpt.type)  # pyright: ignore
        except OverflowError:
            return VerbatimAttr(excerpt)
        except ParseError as error:
            self.raise_error(error.msg, start)

    def elements_of_type(self, kind: Attribute) -> Attribute:
        """`dense<...>` or the like, where the op's syntax gives the type."""
        if self.at("dense"):
            return self._read_dense(kind)
        if self.at("sparse"):
            return self._read_unparsed(kind)
        self.require("dense_resource")
        return self._read_resource_use(kind)

    @override
    def _parse_builtin_dense_resource_attr(self) -> DenseResourceAttr:
        return self._read_resource_use(None)

    def _read_resource_use(self, kind: Attribute | None) -> DenseResourceAttr:
        self.require("<")
        key = quote_if_needed(self.parse_identifier_or_str_literal())
        self.require(">")
        if kind is None:
            self.require(":")
            kind = self.parse_type()
        if not isinstance(kind, ShapedType):
            self.raise_error("a dense_resource needs a shaped type")
        return DenseResourceAttr.from_params(key, kind)

    def _read_unparsed(self, kind: Attribute | None = None) -> Attribute:
        text = self.advance().text
        if text == "distinct":
            self.require("[")
            text += f"[{self.integer()}]"
            self.require("]")
        text += self.angled_text()
        if kind is None and text.startswith("sparse"):
            self.require(":")
            kind = self.parse_type()
        return VerbatimAttr(Excerpt.of(text, kind))

    def _read_dialect_attribute(self) -> Attribute:
        token = self.token
        has_body = self.source.startswith("<", token.end)
        if "." not in token.text and not has_body:
            found = self._alias(token.text)
            self.advance()
            return found
        dialect, is_type = token.text[1:].partition(".")[0], token.text[0] == "!"
        if dialect not in UPSTREAM_DIALECTS and dialect in self.ctx.registered_dialect_names:
            return self._parse_extended_type_or_attribute(self.advance().text[1:], is_type)
        text = token.text + self._angled_text(token.end) if has_body else self.advance().text
        if is_type and has_body and dialect == "nvgpu":
            text = normalized_nvgpu_type(text, self.attribute_from)
        if not is_type and self.accept(":"):
            return VerbatimAttr(Excerpt.of(text, self.parse_type()))
        if text not in self._attributes:
            self._attributes[text] = self._decoded(text, is_type)
        return self._attributes[text]

    def _decoded(self, text: str, is_type: bool) -> Attribute:
        """Parse a dialect attribute with xDSL if that round-trips, and otherwise keep its text."""
        try:
            if text.startswith(_LLVM_TYPES):
                from memdialect.syntax.llvm_types import read_llvm_type

                reader = AttributeReader(self.ctx, text, "")
                reader._depth = self._depth
                found = read_llvm_type(reader)
                reader.require("")
                return found
            found = TokenReader(self.ctx, text, "").parse_attribute()
            printed, written = (
                _SPACE_OUTSIDE_STRINGS.sub(r"\1", each) for each in (attribute_text(found), text)
            )
            if printed == written or found.name.startswith(("arith.", "llvm.linkage")):
                return found
        except Exception:
            # xDSL knows all of arith's flags, so there the mistake is the input's.
            if text.startswith("#arith."):
                self.raise_error(f"invalid flags in {text[:80]}")
        return (VerbatimType if is_type else VerbatimAttr)(Excerpt.of(text))


def _float(text: str, kind: AnyFloat) -> Attribute:
    """A `FloatAttr`, unless Python's floats cannot carry the bits: NaN, and the rarer types."""
    if kind in (f32, f64, f16, bf16):
        try:
            if text.startswith("0x"):
                value = next(kind.iter_unpack(int(text, 16).to_bytes(kind.size, "little")))
            else:
                value = float(text)
            if not math.isnan(value):
                return FloatAttr(value, kind)
        except OverflowError:
            pass
    return VerbatimAttr(Excerpt.of(text, kind))
