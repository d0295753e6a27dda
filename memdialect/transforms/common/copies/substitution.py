"""Replaces a buffer by a view of other memory, which has its shape but perhaps other strides."""

from xdsl.dialects.builtin import MemRefType, StridedLayoutAttr
from xdsl.ir import Operation, SSAValue
from xdsl.pattern_rewriter import PatternRewriter

from memdialect.analysis.aliasing.aliases import Aliases
from memdialect.analysis.aliasing.origins import Origin
from memdialect.analysis.dependence.indexing import accepts_type
from memdialect.analysis.dependence.movable_storage import other_tenants
from memdialect.analysis.liveness.function_memory import FunctionMemory
from memdialect.dialect import BufferOp
from memdialect.ir.memref import has_identity_layout, memref_type
from memdialect.ir.ops import op_name
from memdialect.ir.strided import STATIC, StridedMetadata
from memdialect.ir.view_ops import view_op
from memdialect.support.intervals import intersect


def is_only_live_tenant(
    memory: FunctionMemory, buffer: Origin, first: Operation, last: Operation
) -> bool:
    """Whether no other tenant of the storage of a `mem.buffer` is live from `first` to `last`."""
    liveness = memory.liveness
    steps = ((liveness.flow.span(first)[0], liveness.flow.span(last)[1] + 1),)
    others = other_tenants(memory.aliases, buffer)
    return not any(intersect(liveness.lifetime(other), steps) for other in others)


def can_substitute(aliases: Aliases, buffer: SSAValue, type_: MemRefType) -> bool:
    """Whether all that uses `buffer`, directly or through subviews, is as valid with a `type_`."""
    pending = [(buffer, type_)]
    for value, new in pending:
        if value.type == new:
            continue
        for user in (use.operation for use in value.uses):
            if op_name(user) == "memref.subview":
                if (sliced := _subview_type(user, new)) is None:
                    return False
                pending.append((user.results[0], sliced))
            elif not isinstance(user, BufferOp):
                is_access = user in aliases.accesses or op_name(user) == "memref.dim"
                if not (is_access and accepts_type(user, value, new)):
                    return False
    return True


def substitute(buffer: SSAValue, view: SSAValue, rewriter: PatternRewriter) -> None:
    """Replace `buffer` by `view`. A buffer that was to overwrite it no longer does."""
    users = [use.operation for use in buffer.uses]
    for user in users:
        if isinstance(user, BufferOp):
            user.clear_overwrites()
            rewriter.notify_op_modified(user)
    pending = [] if view.type == buffer.type else users
    rewriter.replace_all_uses_with(buffer, view)
    for user in pending:
        if op_name(user) == "memref.subview":
            type_ = _subview_type(user, memref_type(user.operands[0]))
            assert type_ is not None
            if type_ != user.results[0].type:
                result = rewriter.replace_value_with_new_type(user.results[0], type_)
                pending += (use.operation for use in result.uses)


def _subview_type(op: Operation, source: MemRefType) -> MemRefType | None:
    """The result type of a `memref.subview`, were its source of another layout."""
    view, old = view_op(op), memref_type(op.results[0])
    is_strided = has_identity_layout(source) or isinstance(source.layout, StridedLayoutAttr)
    strides = source.get_strides() if is_strided else None
    if view is None or strides is None:
        return None
    offset = source.layout.get_offset() if isinstance(source.layout, StridedLayoutAttr) else 0
    part = STATIC.of_view(view, StridedMetadata(offset, (), strides), len(old.shape))
    layout = part and StridedLayoutAttr(part.strides, part.offset)
    return layout and MemRefType(old.element_type, old.shape, layout, old.memory_space)
