"""Parsing aliases, and the locations that they mostly stand for."""

import re
from collections.abc import Callable
from functools import cached_property
from typing import TypeVar

from typing_extensions import override
from xdsl.context import Context
from xdsl.dialects.builtin import (
    FileLineColLoc,
    FusedLoc,
    IntAttr,
    LocationAttr,
    NoneAttr,
    StringAttr,
)
from xdsl.ir import Attribute
from xdsl.utils.hints import isa
from xdsl.utils.mlir_lexer import MLIRTokenKind as Kind

from memdialect.syntax.lexer import COMMENT, STRING, SUFFIX, escape_bytes
from memdialect.syntax.limits import MAX_INPUT_BYTES, MAX_NESTING
from memdialect.syntax.locations import range_location
from memdialect.syntax.token_reader import TokenReader
from memdialect.syntax.writer import attribute_text

_T = TypeVar("_T")

_ALIAS_USE = re.compile(rf"{STRING}|([#!][\w$-]++)(?![.<])", re.ASCII)
_LOCATION_ALIAS = re.compile(rf"{COMMENT}|{STRING}|(#{SUFFIX})\s*+=\s*+(?=loc\b)", re.ASCII)
_NOT_UTF8 = re.compile("[\udc80-\udcff]+")


class AliasReader(TokenReader):
    """Defines and expands aliases, and limits the nesting and the size of what they stand for."""

    def __init__(self, ctx: Context, text: str, name: str) -> None:
        super().__init__(ctx, text, name)
        self._depth = 0
        # An alias hides nesting and size from its use, so both are recorded for each alias.
        self._deepest = self._expansion = 0
        self._alias_measures: dict[str, tuple[int, int]] = {}
        self._defined_early: dict[int, int] = {}

    def _nested(self, read: Callable[[], _T]) -> _T:
        self._depth += 1
        if self._depth > self._deepest:
            self._check_depth(self._depth)
        try:
            return read()
        finally:
            self._depth -= 1

    def _check_depth(self, depth: int) -> None:
        self._deepest = max(self._deepest, depth)
        if depth > MAX_NESTING:
            self.raise_error(f"attribute or type is nested more than {MAX_NESTING} levels deep")

    def angled_text(self) -> str:
        """The text of the `<...>` that comes next, with the aliases in it expanded."""
        if not self.at("<"):
            self.fail_expecting("'<'")
        return self._angled_text(self.pos)

    def _angled_text(self, start: int) -> str:
        end = self._raw_scan_balanced(start + 1) + 1

        def expand(match: re.Match[str]) -> str:
            if match[1] not in self.attribute_aliases:
                return match[0]
            return attribute_text(self._alias(match[1]))

        text = _ALIAS_USE.sub(expand, self.source[start:end])
        self.jump(end)
        return _NOT_UTF8.sub(escape_bytes, text)

    @override
    def _parse_alias_def(self) -> None:
        if (end := self._defined_early.get(self.pos)) is not None:
            self.jump(end)
            return
        name = self.advance()
        if name.text in self.attribute_aliases or "." in name.text:
            self.raise_error(f"cannot define the alias '{name.text}' here", name.start)
        self.require("=")
        outer = self._deepest, self._expansion
        self._deepest, self._expansion = self._depth, 0
        value = self.parse_type() if name.text[0] == "!" else self.parse_attribute()
        self.attribute_aliases[name.text] = value
        self._alias_measures[name.text] = (
            self._deepest - self._depth - 1,
            self._expansion + self.pos - name.start,
        )
        self._deepest, self._expansion = outer

    @cached_property
    def _location_aliases(self) -> dict[str, int]:
        matches = _LOCATION_ALIAS.finditer(self.source)
        return {match[1]: match.start() for match in matches if match[1]}

    def _alias(self, name: str) -> Attribute:
        if name not in self.attribute_aliases:
            # MLIR defines the aliases of locations at the end of the file.
            if (definition := self._location_aliases.pop(name, None)) is None:
                self.raise_error(f"undefined alias '{name}'")
            resume = self.pos
            self.jump(definition)
            self._parse_alias_def()
            self._defined_early[definition] = self.pos
            self.jump(resume)
        depth, size = self._alias_measures.get(name, (0, 0))
        self._check_depth(self._depth + depth)
        self._expansion += size
        if self._expansion > MAX_INPUT_BYTES:
            self.raise_error(f"aliases expand to more than {MAX_INPUT_BYTES >> 30} GiB")
        return self.attribute_aliases[name]

    @override
    def parse_optional_location(self) -> LocationAttr | None:
        if not self.accept("loc"):
            return None
        self.require("(")
        location = self._read_location()
        self.require(")")
        return location

    @override
    def _parse_location(self) -> LocationAttr:
        return self._nested(self._read_location)

    def _read_location(self) -> LocationAttr:
        start = self.pos
        if self.token.kind is Kind.HASH_IDENT:
            found = self._alias(self.token.text)
            if not isa(found, LocationAttr):
                self.fail_expecting("the alias of a location")
            self.advance()
            return found
        if self.accept("fused"):
            metadata = self.bracketed("<", self.parse_attribute, ">") if self.at("<") else []
            parts = self.bracketed("[", self._parse_location, "]")
            return FusedLoc(tuple(parts), metadata[0] if metadata else NoneAttr())
        file = self.parse_optional_str_literal()
        if file is None or not self.accept(":"):
            self.jump(start)
            return super()._parse_location()
        line = self.integer()
        if not self.accept(":"):
            return range_location(file, line, 1, f":{line}")
        column = self.integer()
        if not self.accept("to"):
            return FileLineColLoc(StringAttr(file), IntAttr(line), IntAttr(column))
        last_line = "" if self.at(":") else self.integer()
        self.require(":")
        written = f":{line}:{column} to {last_line}:{self.integer()}"
        return range_location(file, line, column, written)
