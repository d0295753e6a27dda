"""Memref types and their layouts."""

import operator
from collections.abc import Callable, Iterable, Sequence
from itertools import accumulate
from typing import Any, TypeGuard, TypeVar, cast

from xdsl.dialects.builtin import AffineMapAttr, MemRefType, NoneAttr, StridedLayoutAttr
from xdsl.ir import Attribute, SSAValue
from xdsl.ir.affine import AffineMap

_Extent = TypeVar("_Extent")


def is_memref(type_: Attribute) -> TypeGuard[MemRefType]:
    return isinstance(type_, MemRefType)


def memref_type(value: SSAValue) -> MemRefType:
    """The type of a value that is known to be a ranked memref."""
    return cast(MemRefType, value.type)


def has_identity_layout(type_: MemRefType) -> bool:
    layout = type_.layout
    if isinstance(layout, AffineMapAttr):
        return layout.data == AffineMap.identity(len(type_.shape))
    return isinstance(layout, NoneAttr)


def static_strides(type_: MemRefType, *, any_offset: bool = False) -> tuple[list[int], int] | None:
    """
    The strides and offset of a strided layout, if they are constants and none is negative. With
    `any_offset` the offset may be, as for a stencil's temporary whose indices start above zero.
    """
    if not isinstance(type_.layout, StridedLayoutAttr):
        return None
    offset = type_.layout.get_offset()
    strides = [
        stride for stride in type_.layout.get_strides() if stride is not None and stride >= 0
    ]
    if offset is None or len(strides) != len(type_.layout.strides):
        return None
    return (strides, offset) if any_offset or offset >= 0 else None


def row_major_strides(
    shape: Sequence[_Extent],
    innermost: _Extent = 1,
    multiply: Callable[[Any, Any], Any] = operator.mul,
) -> tuple[_Extent, ...]:
    """The strides of a dense array. With `multiply`, its extents need not be plain numbers."""
    return tuple(accumulate(shape[:0:-1], multiply, initial=innermost))[::-1] if shape else ()


def is_non_overlapping(strides: Iterable[int], extents: Iterable[int]) -> bool:
    """Whether these strides are sure to take different indices to different elements."""
    span = 0
    for stride, extent in sorted(zip(map(abs, strides), extents, strict=True)):
        if extent > 1:
            if stride <= span:
                return False
            span += stride * (extent - 1)
    return True
