"""New arrays, and the elements of constants."""

import re
from collections.abc import Sequence
from typing import Any, cast

from xdsl.context import Context
from xdsl.dialects.builtin import AnyFloat, BytesAttr, DenseIntOrFPElementsAttr, DenseResourceAttr
from xdsl.ir import Attribute, SSAValue
from xdsl.parser import Parser

from memdialect.interpreter.arrays import StridedArray, TrackedPtr
from memdialect.interpreter.encodings import ComplexEncoding, Encoding
from memdialect.interpreter.machine import INTEGERS, Machine
from memdialect.interpreter.memory import BufferInstance, TrackedBytes
from memdialect.syntax.resources import blobs_of
from memdialect.syntax.verbatim import VerbatimAttr

_BLOB_HEADER = 4
"""A resource starts with its own alignment."""

_HAS_BIT_PATTERN = re.compile(r'dense\s*<[^">]*0x')
_NUMBER = re.compile(r"[^\s,()\[\]]+")


def dense_array(
    machine: Machine, value: SSAValue, shape: Sequence[int], elements: Sequence[Any]
) -> StridedArray:
    """A new row-major array for `value`."""
    encoding = machine.element_encoding(value)
    data = bytearray().join(map(encoding.encode, elements))
    buffer = BufferInstance(machine.running, value, TrackedBytes(data), 0, len(data))
    return StridedArray(TrackedPtr(buffer, 0, encoding), INTEGERS.dense(shape))


def parsed(value: Attribute) -> Attribute:
    """Our reader keeps weights, and floats that xDSL would print otherwise, as text."""
    is_text = isinstance(value, VerbatimAttr)
    return Parser(Context(), str(value)).parse_attribute() if is_text else value


def constant_elements(machine: Machine, value: Attribute) -> Sequence[Any]:
    if isinstance(value, DenseResourceAttr):
        name = value.resource_handle.data
        if (blob := blobs_of(machine.interpreter.module).get(name)) is None:
            machine.fail(f"the resource {name} is not in the file")
        data = bytes.fromhex(str(blob).strip('"')[2:])[_BLOB_HEADER:]
        value = DenseIntOrFPElementsAttr(cast(Any, value.type), BytesAttr(data))
    if isinstance(value, VerbatimAttr) and _HAS_BIT_PATTERN.match(text := str(value)):
        type_ = cast(Any, value.data.type)
        if isinstance(getattr(type_.element_type, "element_type", type_.element_type), AnyFloat):
            return _listed_floats(machine.encoding(type_.element_type), text, type_.element_count())
    value = parsed(value)
    if not isinstance(value, DenseIntOrFPElementsAttr):
        machine.fail("only dense constants can be read")
    values = cast(DenseIntOrFPElementsAttr, value).get_values()
    return [complex(*each) if isinstance(each, tuple) else each for each in values]


def _listed_floats(encoding: Encoding, text: str, count: int) -> list[Any]:
    """xDSL takes the `0xFF800000` of `dense<0xFF800000>` for an integer, and not for -inf."""
    part = encoding.part if isinstance(encoding, ComplexEncoding) else encoding
    data = b"".join(
        int(each, 16).to_bytes(part.size, "little") if "x" in each else part.encode(float(each))
        for each in _NUMBER.findall(text, text.index("<") + 1, text.index(">"))
    )
    size = encoding.size
    values = [encoding.decode(data[at : at + size]) for at in range(0, len(data), size)]
    return values * count if len(values) == 1 else values
