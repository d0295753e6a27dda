"""Decodes the ops that make a view of a memref. A new one needs only a row of `VIEW_OPS`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, cast

from xdsl.dialects.builtin import DYNAMIC_INDEX, AffineMapAttr, MemRefType
from xdsl.ir import Block, Operation, SSAValue
from xdsl.ir.affine import AffineDimExpr

from memdialect.ir.attributes import elements, integers
from memdialect.ir.memref import memref_type
from memdialect.ir.ops import constant_value, mixed, op_name, operand_groups


class ViewOp(NamedTuple):
    """How the first result of an op selects elements of its first operand, the source."""

    kind: Literal["cast", "slice", "expand", "collapse", "strided", "bytes", "base", "opaque"]
    """
    cast: the same element at each index.
    slice: source dimension `d` starts at `offsets[d]` and advances by `strides[d]`. Without
        `sizes` it is taken whole.
    expand, collapse: a reshape.
    strided: `offsets[0]` and `strides`, in elements, replace the source's own.
    bytes: dense, and `offsets[0]` bytes after the source's base.
    base: the source's base alone.
    opaque: somewhere in the source, with the same base.
    """
    sizes: Sequence[int | SSAValue] = ()
    """The extents of the result, if the op states them."""
    offsets: Sequence[int | SSAValue] = ()
    strides: Sequence[int | SSAValue] = ()
    groups: Sequence[tuple[int, ...]] = ()
    """The source dimensions of each result dimension. For an expand, the other way round."""


def dynamic_shape(type_: MemRefType, extents: Sequence[SSAValue]) -> list[int | SSAValue]:
    """The shape of a memref, with `extents` for its dynamic dimensions."""
    operands = iter(extents)
    return [next(operands) if n == DYNAMIC_INDEX else n for n in type_.get_shape()]


def _offsets_sizes_strides(op: Operation) -> list[list[int | SSAValue]]:
    names = ("static_offsets", "static_sizes", "static_strides")
    groups = zip(names, operand_groups(op)[1:], strict=True)
    return [mixed(op.get_attr_or_prop(name), operands) for name, operands in groups]


def _subview(op: Operation) -> ViewOp:
    offsets, sizes, strides = _offsets_sizes_strides(op)
    shape = memref_type(op.results[0]).get_shape()
    kept: list[int] = []
    for dimension, size in enumerate(integers(op.get_attr_or_prop("static_sizes"))):
        # Which of several unit dimensions is the dropped one changes no address.
        if len(kept) < len(shape) and size == shape[len(kept)]:
            kept.append(dimension)
    if len(kept) != len(shape):
        return ViewOp("opaque")
    return ViewOp("slice", [sizes[d] for d in kept], offsets, strides, [(d,) for d in kept])


def _transpose(op: Operation) -> ViewOp:
    order = cast(AffineMapAttr, op.get_attr_or_prop("permutation")).data.results
    groups = [(cast(AffineDimExpr, each).position,) for each in order]
    return ViewOp("slice", (), [0] * len(order), [1] * len(order), groups)


def _reassociation(op: Operation) -> list[tuple[int, ...]]:
    return [integers(group) for group in elements(op.get_attr_or_prop("reassociation"))]


def _expand_shape(op: Operation) -> ViewOp:
    sizes = mixed(op.get_attr_or_prop("static_output_shape"), op.operands[1:])
    return ViewOp("expand", sizes, groups=_reassociation(op))


def _reinterpret_cast(op: Operation) -> ViewOp:
    offsets, sizes, strides = _offsets_sizes_strides(op)
    return ViewOp("strided", sizes, offsets, strides)


def _view(op: Operation) -> ViewOp:
    sizes = dynamic_shape(memref_type(op.results[0]), op.operands[2:])
    return ViewOp("bytes", sizes, op.operands[1:2])


@dataclass(frozen=True)
class _Row:
    decode: Callable[[Operation], ViewOp]
    is_layout_only: bool = False
    may_move_base: bool = False


VIEW_OPS = {
    "memref.assume_alignment": _Row(lambda _: ViewOp("cast")),
    "memref.cast": _Row(lambda _: ViewOp("cast"), True),
    "memref.collapse_shape": _Row(lambda op: ViewOp("collapse", groups=_reassociation(op)), True),
    "memref.expand_shape": _Row(_expand_shape, True),
    "memref.extract_strided_metadata": _Row(lambda _: ViewOp("base")),
    "memref.memory_space_cast": _Row(lambda _: ViewOp("cast")),
    "memref.reinterpret_cast": _Row(_reinterpret_cast, True),
    "memref.subview": _Row(_subview, True),
    "memref.transpose": _Row(_transpose),
    "memref.view": _Row(_view, may_move_base=True),
    "vector.type_cast": _Row(lambda _: ViewOp("opaque")),
}


def view_op(op: Operation | Block) -> ViewOp | None:
    """Decode an op, or the `owner` of a value."""
    if isinstance(op, Block) or (row := VIEW_OPS.get(op_name(op))) is None:
        return None
    return row.decode(op)


def is_layout_only_view(op: Operation) -> bool:
    """Whether `op` is a view that its result type, where that is static, describes in full."""
    row = VIEW_OPS.get(op_name(op))
    return row is not None and row.is_layout_only


def moves_base(op: Operation) -> bool:
    """Whether `op` is a view whose base pointer may differ from its source's."""
    row = VIEW_OPS.get(op_name(op))
    return row is not None and row.may_move_base and constant_value(row.decode(op).offsets[0]) != 0
