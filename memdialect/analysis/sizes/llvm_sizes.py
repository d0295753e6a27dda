"""The sizes of LLVM's aggregate types, which are kept as text since xDSL cannot read them all."""

import re

from xdsl.dialects.builtin import IndexType, IntegerType, VectorType
from xdsl.ir import Attribute

from memdialect.analysis.sizes.type_sizes import Sizes
from memdialect.support.units import align_up

_TOKEN = re.compile(r'ptr(?:<\d+>)?|array<\d+|vector<\d+x\w+>|packed|b?[if]\d+|"[^"]*"|\w+|[()>]')
_NOISE = ("llvm", "struct", "x")


def llvm_bytes(sizes: Sizes, type_: Attribute | str | None) -> int | None:
    """The size of a scalar, a pointer, or arrays and structs of those."""
    if isinstance(type_, Attribute) and (element := sizes.element(type_)) is not None:
        return element.size
    tokens = [t for t in _TOKEN.findall(str(type_))[::-1] if t not in _NOISE and t[0] != '"']
    layout = _read(sizes, tokens)
    return None if layout is None else layout[0]


def _read(sizes: Sizes, tokens: list[str]) -> tuple[int, int] | None:
    """The size and the alignment of the type at the end of `tokens`, which it consumes."""
    token = tokens.pop() if tokens else ""
    if token.startswith("array<"):
        element = _read(sizes, tokens)
        del tokens[-1:]
        return element and (int(token.removeprefix("array<")) * element[0], element[1])
    if token in ("packed", "("):
        if token == "packed":
            del tokens[-1:]
        size, alignment = 0, 1
        while tokens[-1:] != [")"]:
            if (member := _read(sizes, tokens)) is None:
                return None
            step = 1 if token == "packed" else member[1]
            size, alignment = align_up(size, step) + member[0], max(alignment, step)
        del tokens[-2:]
        return align_up(size, alignment), alignment
    if (found := re.fullmatch(r"ptr.*|index|(?:vector<(\d+)x)?b?[if](\d+)>?", token)) is None:
        return None
    type_: Attribute = IntegerType(int(found[2] or 8 * sizes.layout.pointer_bytes))
    if found[1] or token == "index":
        type_ = VectorType(type_, [int(found[1])]) if found[1] else IndexType()
    element = sizes.element(type_)
    return element and (element.size, element.alignment)
