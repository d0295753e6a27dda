"""The alignment that ops and signatures demand. docs/accelerators.md cites the hardware's."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence

from xdsl.dialects.builtin import DictionaryAttr, VectorType
from xdsl.ir import Operation, SSAValue

from memdialect.analysis.sizes.type_sizes import Sizes
from memdialect.dialect.attributes import ALIGN
from memdialect.ir.attributes import argument_attributes, elements, integer
from memdialect.ir.memref import is_memref
from memdialect.ir.ops import op_name
from memdialect.targets.behaviour import Behaviour

_LLVM_ALIGN = "llvm.align"
_WIDEST_VECTOR = 256
_WMMA = 32
_MATRIX_ROW = 16
_ASYNC_COPY = 16
_TMA_SHARED = 128
_SWIZZLED_ROWS = 8
"""A swizzle permutes by address, in a pattern that repeats after this many rows of its width."""


def _swizzle_period(descriptor: SSAValue) -> int:
    width = re.search(r"swizzle_(\d+)b", str(descriptor.type))
    return _SWIZZLED_ROWS * int(width[1]) if width else 1


def _tile(least: int) -> Callable[[Operation], Mapping[int, int]]:
    """The rule for an op that takes a tile in shared memory, and somewhere its tensor map."""
    return lambda op: {0: max(least, *map(_swizzle_period, op.operands))}


def _tensor_map(op: Operation) -> Mapping[int, int]:
    is_interleaved = any("interleave_32b" in str(type_) for type_ in op.result_types)
    return {0: 32 if is_interleaved else 16}


_BY_HARDWARE: dict[str, Callable[[Operation], Mapping[int, int]]] = {
    "gpu.subgroup_mma_load_matrix": lambda _: {0: _WMMA},
    "gpu.subgroup_mma_store_matrix": lambda _: {1: _WMMA},
    "nvgpu.ldmatrix": lambda _: {0: _MATRIX_ROW},
    "nvgpu.device_async_copy": lambda op: dict.fromkeys(range(len(op.operands)), _ASYNC_COPY),
    "nvgpu.tma.async.load": _tile(_TMA_SHARED),
    "nvgpu.tma.async.store": _tile(_TMA_SHARED),
    "nvgpu.tma.create.descriptor": _tensor_map,
    "nvgpu.warpgroup.generate.descriptor": _tile(_MATRIX_ROW),
}


def operand_alignments(op: Operation, behaviour: Behaviour) -> list[tuple[SSAValue, int]]:
    """What the hardware demands of `op`, and what its description adds, in bytes."""
    rule, stated = _BY_HARDWARE.get(op_name(op)), behaviour.alignment
    if rule is None and stated == 1:
        return []
    count = len(op.operands)
    by_position = dict.fromkeys(range(count), stated) if isinstance(stated, int) else stated
    return [
        (op.operands[position], alignment)
        for position, alignment in (*by_position.items(), *(rule(op).items() if rule else ()))
        if -count <= position < count
    ]


def access_alignments(sizes: Sizes, op: Operation, operands: Sequence[SSAValue]) -> tuple[int, int]:
    """The alignment that `op` states, and the one that its widest vector may rely on."""
    stated = op.get_attr_or_prop("alignment")
    widest = 1
    for value in (*operands, *op.results):
        if type(value.type) is VectorType:
            # A scalable vector has no size, and may be as wide as any.
            vector = sizes.element(value.type)
            widest = max(widest, vector.alignment if vector else _WIDEST_VECTOR)
    return 1 if stated is None else integer(stated) or 1, widest


def element_alignment(sizes: Sizes, value: SSAValue) -> int:
    element = sizes.element(value.type.element_type) if is_memref(value.type) else None
    return element.alignment if element else 1


def argument_alignment(function: Operation, index: int) -> int:
    """What a function states that one of its arguments has."""
    attributes = argument_attributes(function, index)
    return max(integer(attributes.get(name)) or 1 for name in (ALIGN, _LLVM_ALIGN))


def promised_alignments(
    op: Operation, name: str, values: Sequence[SSAValue]
) -> Iterator[tuple[SSAValue, int]]:
    """What the `arg_attrs` or `res_attrs` of `op` promise to LLVM about `values`."""
    for attributes, value in zip(elements(op.get_attr_or_prop(name)), values, strict=False):
        if isinstance(attributes, DictionaryAttr):
            yield value, integer(attributes.data.get(_LLVM_ALIGN)) or 1
