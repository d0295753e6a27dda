"""Formatting errors, remarks and notes, with the source line and a caret."""

import os
import re
from array import array
from codecs import BOM_UTF8
from collections.abc import Iterable
from typing import Literal, NamedTuple

from xdsl.ir import Operation

from memdialect.diagnostics import Note, SourcePosition, source_position

PROGRAM = "memdialect-opt"

_EXCERPT_WIDTH = 160
_MESSAGE_WIDTH = 2000
_LARGEST_OTHER_SOURCE = 1 << 28
_CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")

Severity = Literal["error", "remark", "note"]


class Diagnostic(NamedTuple):
    """One error, remark or note, with its source position resolved."""

    severity: Severity
    position: SourcePosition | None
    text: str


def messages_at(
    severity: Severity, op: Operation | None, text: str, notes: Iterable[Note] = ()
) -> list[Diagnostic]:
    return [
        Diagnostic(severity, source_position(op), text),
        *(Diagnostic("note", source_position(note.op), note.message) for note in notes),
    ]


def excerpt(line: str, offset: int) -> str:
    """`line` and a caret under `offset`. A long line, such as one of weights, is cut to fit."""
    offset = min(max(offset, 0), len(line))
    start = 0 if offset < _EXCERPT_WIDTH * 3 // 4 else offset - _EXCERPT_WIDTH // 2
    end = start + _EXCERPT_WIDTH
    before = ("..." if start else "") + line[start:offset]
    after = line[offset:end] + ("..." if end < len(line) else "")
    indent = re.sub(r"[^\t]", " ", before)
    return f"{_printable(before + after)}\n{indent}^\n"


def _printable(text: str) -> str:
    return _CONTROL_CHARACTERS.sub("\ufffd", text)


def _shorten(line: str) -> str:
    if len(line) <= _MESSAGE_WIDTH:
        return line
    return f"{line[: _MESSAGE_WIDTH // 2]} ... {line[-_MESSAGE_WIDTH // 4 :]}"


class Sources:
    """The source files that diagnostics quote: the input, and those named by its `loc(...)`s."""

    def __init__(self, files: dict[str, bytes] | None = None, program: str = PROGRAM) -> None:
        self._program = program
        self._files = dict(files or {})
        self._line_starts: dict[str, array[int]] = {}

    def format(self, message: Diagnostic) -> str:
        text = "\n".join(_printable(_shorten(line)) for line in message.text.split("\n"))
        position = message.position
        heading = f"{_printable(str(position or self._program))}: {message.severity}: {text}\n"
        if position is None or not (line := self._line(position)):
            return heading
        return heading + excerpt(line, position.column - 1)

    def _line(self, position: SourcePosition) -> str | None:
        if position.file not in self._files:
            self._files[position.file] = _read_other_source(position.file)
        data = self._files[position.file]
        if position.file not in self._line_starts:
            starts = array("q", [len(BOM_UTF8) if data.startswith(BOM_UTF8) else 0])
            starts.extend(newline.end() for newline in re.finditer(b"\n", data))
            starts.append(len(data))
            self._line_starts[position.file] = starts
        starts = self._line_starts[position.file]
        if not 0 < position.line < len(starts):
            return None
        start, end = starts[position.line - 1], starts[position.line]
        # A character is at most four bytes, so this much holds all that the excerpt shows.
        end = min(end, start + 4 * (max(position.column, 0) + _EXCERPT_WIDTH + 1))
        return data[start:end].decode("utf-8", "replace").rstrip("\r\n")


def _read_other_source(name: str) -> bytes:
    try:
        if os.path.isfile(name) and 0 < os.path.getsize(name) <= _LARGEST_OTHER_SOURCE:
            with open(name, "rb") as file:
                return file.read()
    except OSError:
        pass
    return b""
