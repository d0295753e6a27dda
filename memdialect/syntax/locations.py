"""The locations that xDSL has no class for, held as fused locations with a marker."""

from collections.abc import Callable
from typing import cast

from xdsl.dialects.builtin import (
    ArrayAttr,
    CallSiteLoc,
    FileLineColLoc,
    FusedLoc,
    IntAttr,
    LocationAttr,
    NameLoc,
    NoneAttr,
    StringAttr,
)
from xdsl.ir import Attribute

from memdialect.syntax.lexer import quote

_READ_AT = StringAttr("memdialect.read_at")
_RANGE = "memdialect.range"


class LineCounter:
    """Turns increasing offsets of a text into locations, in linear time overall."""

    def __init__(self, text: str, name: str, first_line: int) -> None:
        self._text = text
        self._name = StringAttr(name)
        self._line = first_line
        self._line_start = self._offset = 0
        self._numbers: dict[int, IntAttr] = {}

    def location(self, offset: int) -> FileLineColLoc:
        if newlines := self._text.count("\n", self._offset, offset):
            self._line += newlines
            self._line_start = self._text.rfind("\n", self._offset, offset) + 1
        self._offset = offset
        column = offset - self._line_start + 1
        if column not in self._numbers:
            self._numbers[column] = IntAttr(column)
        return FileLineColLoc(self._name, IntAttr(self._line), self._numbers[column])


def range_location(file: str, line: int, column: int, written: str) -> LocationAttr:
    """`"file":1:2 to 3:4` or `"file":1`, where `written` is all that follows the file."""
    start = FileLineColLoc(StringAttr(file), IntAttr(line), IntAttr(column))
    return FusedLoc((start,), StringAttr(_RANGE + written))


def with_fallback(written: LocationAttr, read_at: FileLineColLoc) -> LocationAttr:
    """Prints as `written`, but an error can still point at a line if `written` names no file."""
    return (
        written if isinstance(written, FileLineColLoc) else FusedLoc((written, read_at), _READ_AT)
    )


def location_text(location: Attribute, attribute_text: Callable[[Attribute], str]) -> str:
    """What goes inside `loc(...)`."""

    def text(location: Attribute) -> str:
        if isinstance(location, FileLineColLoc):
            return f"{quote(location.filename.data)}:{location.line.data}:{location.column.data}"
        if isinstance(location, NameLoc):
            inner = location.location
            name = quote(location.desc.data)
            return name if isinstance(inner, NoneAttr) else f"{name}({text(inner)})"
        if isinstance(location, CallSiteLoc):
            return f"callsite({text(location.callee)} at {text(location.caller)})"
        if not isinstance(location, FusedLoc):
            return "unknown"
        parts, metadata = cast(ArrayAttr, location.locations).data, location.metadata
        if metadata == _READ_AT and parts:
            return text(parts[0])
        is_range = isinstance(metadata, StringAttr) and metadata.data.startswith(_RANGE)
        if is_range and parts and isinstance(start := parts[0], FileLineColLoc):
            return quote(start.filename.data) + cast(StringAttr, metadata).data[len(_RANGE) :]
        marker = "" if isinstance(metadata, NoneAttr) else f"<{attribute_text(metadata)}>"
        return f"fused{marker}[{', '.join(map(text, parts))}]"

    return text(location)
