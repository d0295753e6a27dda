"""From a file to a module, or to one short error."""

import codecs
import os
import sys
from contextlib import nullcontext

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.utils.exceptions import ParseError

from memdialect.diagnostics import PlanError, SourcePosition
from memdialect.syntax.limits import MAX_INPUT_BYTES, one_line, room_for_nesting
from memdialect.syntax.module_reader import ModuleReader

_BYTECODE_MAGIC = ("ML\udcefR", "ML\xefR", "ML\ufffdR")
_BLOCK_BYTES = 1 << 24


class ReadError(Exception):
    """The input is not MLIR text that can be read."""

    def __init__(self, position: SourcePosition | None, message: str) -> None:
        super().__init__(f"{position}: error: {message}" if position else message)
        self.position = position
        self.message = message


def read_input(path: str | None, name: str) -> bytes:
    """The bytes of a file, or with no path of standard input. Raises `PlanError`."""
    too_large = PlanError(None, f"'{name}' is over the limit of {MAX_INPUT_BYTES >> 30} GiB")
    if path is None and not sys.stdin:
        raise PlanError(None, "cannot read standard input: it is closed")
    blocks: list[bytes] = []
    try:
        expected = 0 if path is None else os.path.getsize(path)
        if expected > MAX_INPUT_BYTES:
            raise too_large
        with nullcontext(sys.stdin.buffer) if path is None else open(path, "rb") as stream:
            if stream.isatty():
                sys.stderr.write("(reading the terminal: Ctrl-D ends the input, Ctrl-C quits)\n")
                return stream.read()
            # A pipe does not say how long it is.
            while block := stream.read(_BLOCK_BYTES if blocks else expected or _BLOCK_BYTES):
                blocks.append(block)
                if sum(map(len, blocks)) > MAX_INPUT_BYTES:
                    raise too_large
    except OSError as error:
        raise PlanError(None, f"cannot read '{name}': {error.strerror or error}") from error
    return b"".join(blocks)


def decode(data: bytes, name: str) -> str:
    """UTF-8 without its byte order mark. Other bytes become surrogate escapes."""
    # Without a mark, UTF-16 shows in the zero half of each ASCII character.
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) or data[:4].count(0) == 2:
        raise ReadError(None, f"{name} is in UTF-16; save it as UTF-8")
    return data.decode("utf-8-sig", "surrogateescape")


def parse_module(
    ctx: Context, text: str | bytes, name: str = "<input>", *, first_line: int = 1
) -> ModuleOp:
    """
    Read a module without verifying it. `name` and `first_line` go into the locations of its ops.
    Raises `ReadError`.
    """
    if len(text) > MAX_INPUT_BYTES:
        raise ReadError(None, f"{name} is larger than the limit of {MAX_INPUT_BYTES >> 30} GiB")
    source = text.removeprefix("\ufeff") if isinstance(text, str) else decode(text, name)
    if source.startswith(_BYTECODE_MAGIC):
        raise ReadError(None, f"{name} is MLIR bytecode; turn it into text with mlir-opt first")

    def error_at(offset: int, message: str) -> ReadError:
        message = one_line(message.encode("utf-8", "backslashreplace").decode())
        if offset >= len(source):
            offset, message = len(source.rstrip()), f"unexpected end of file: {message}"
        line = first_line + source.count("\n", 0, offset)
        return ReadError(
            SourcePosition(name, line, offset - source.rfind("\n", 0, offset)), message
        )

    reader = None
    try:
        with room_for_nesting():
            reader = ModuleReader(ctx, source, name, first_line)
            return reader.read_file()
    except ParseError as error:
        raise error_at(error.span.start, error.msg) from None
    except MemoryError:
        raise ReadError(None, f"there is not enough memory to read {name}") from None
    except Exception as error:
        # xDSL's attributes and plug-ins' ops refuse bad input with exceptions of any kind.
        message = str(error) or f"cannot read this ({type(error).__name__})"
        raise error_at(reader.pos if reader else 0, message) from error
