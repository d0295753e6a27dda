"""The layout to allocate for a memref whose type leaves strides or the offset open."""

from xdsl.dialects.builtin import DYNAMIC_INDEX, MemRefType, StridedLayoutAttr

from memdialect.ir.memref import has_identity_layout, is_non_overlapping
from memdialect.ir.strided import STATIC


def with_identity(type_: MemRefType) -> MemRefType:
    return MemRefType(type_.element_type, type_.shape, memory_space=type_.memory_space)


def admits_identity(type_: MemRefType) -> bool:
    """Whether a memref in the identity layout can always be cast to `type_`."""
    if not isinstance(type_.layout, StridedLayoutAttr):
        return has_identity_layout(type_)
    shape = [None if extent == DYNAMIC_INDEX else extent for extent in type_.get_shape()]
    plain = (0, *STATIC.dense(shape).strides)
    given = (type_.layout.get_offset(), *type_.layout.get_strides())
    return all(each in (None, wanted) for each, wanted in zip(given, plain, strict=True))


def allocatable_type(type_: MemRefType) -> MemRefType | None:
    """A type that `memref.alloc` takes with no symbols, and that can be cast to `type_`."""
    if admits_identity(type_):
        return type_ if has_identity_layout(type_) else with_identity(type_)
    layout, shape = type_.layout, type_.get_shape()
    if not isinstance(layout, StridedLayoutAttr) or DYNAMIC_INDEX in shape:
        return None
    given, offset = layout.get_strides(), layout.get_offset() or 0
    span = 1 + sum((stride or 0) * max(n - 1, 0) for stride, n in zip(given, shape, strict=True))
    strides: list[int] = []
    for stride, extent in zip(given[::-1], shape[::-1], strict=True):
        strides.insert(0, span if stride is None else stride)
        span *= max(extent, 1) if stride is None else 1
    if min([offset, *strides]) < 0 or not is_non_overlapping(strides, shape):
        return None
    layout = StridedLayoutAttr(strides, offset)
    return MemRefType(type_.element_type, type_.shape, layout, type_.memory_space)
