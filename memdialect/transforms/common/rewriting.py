"""Applying rewrite patterns, and the small edits that many passes make."""

from collections.abc import Callable, Iterable
from typing import TypeVar

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern
from xdsl.rewriter import InsertPoint, Rewriter

from memdialect.analysis.aliasing.aliases import may_point
from memdialect.analysis.effects import OpTable
from memdialect.ir.inherent import stated_alignment
from memdialect.ir.interning import i64_attr

_Op = TypeVar("_Op", bound=Operation)


def rewrite_each(ops: Iterable[Operation], pattern: RewritePattern) -> bool:
    """
    Apply `pattern` once to each op that is still in a block, and tell whether the IR changed.
    Unlike `PatternRewriteWalker`, this visits no other op and lets a `PlanError` through as it is.
    """
    rewriter = None
    for op in list(ops):
        if op.parent is not None:
            rewriter = rewriter or PatternRewriter(op)
            rewriter.insertion_point = InsertPoint(op.parent, op)
            pattern.match_and_rewrite(op, rewriter)
    return rewriter is not None and rewriter.has_done_action


def move_op(op: Operation, point: InsertPoint, rewriter: PatternRewriter) -> None:
    if point.insert_before is not op:
        op.detach()
        rewriter.insert(op, point)


def raise_alignment(op: Operation, alignment: int, rewriter: PatternRewriter) -> None:
    """Align an allocation or a global to at least so many bytes."""
    if alignment > (stated_alignment(op) or 1):
        op.attributes.pop("alignment", None)
        op.properties["alignment"] = i64_attr(alignment)
        rewriter.notify_op_modified(op)


def derived_from(source: Operation, op: _Op) -> _Op:
    """Give a new op the location of the one it stands for, so that errors name the user's line."""
    op.location = source.location
    return op


def carry_attributes(source: Operation, view: Operation) -> None:
    """Give a view those discardable attributes of the op that it replaces that it may have."""
    view.attributes |= {
        name: value
        for name, value in source.attributes.items()
        if name not in view.properties and name != "bufferization.manual_deallocation"
    }


def copy_name(source: SSAValue, value: SSAValue) -> None:
    """Keep the number of `%alloc_7`, so that errors name the user's buffer."""
    # The setter strips one numeric suffix.
    value.name_hint = source.name_hint and f"{source.name_hint}_0"


def clone_with_names(op: _Op) -> _Op:
    values: dict[SSAValue, SSAValue] = {}
    clone = op.clone(values, clone_name_hints=False)
    for source, value in values.items():
        if source.name_hint:
            copy_name(source, value)
    return clone


def erase_unused(
    owners: Iterable[Operation | Block],
    is_erasable: Callable[[Operation], bool],
    erase: Callable[[Operation], None] = Rewriter.erase_op,
) -> None:
    """Dead code elimination that starts at the `owners` of some values, and follows operands."""
    pending = list(owners)
    while pending:
        op = pending.pop()
        if not isinstance(op, Operation) or op.parent is None or op.regions:
            continue
        if not any(result.first_use for result in op.results) and is_erasable(op):
            pending += (operand.owner for operand in op.operands)
            erase(op)


def erase_unused_arithmetic(table: OpTable, values: Iterable[SSAValue]) -> None:
    """Erase the ops that computed `values`, as far as nothing else needs them."""
    erase_unused(
        (value.owner for value in values),
        lambda op: table.is_effect_free(op) and not any(map(may_point, op.results)),
    )


def adopt(module: ModuleOp, other: ModuleOp) -> None:
    """Give `module` the contents of `other`."""
    module.detach_region(module.body).erase()
    module.add_region(other.detach_region(other.body))
    module.attributes = other.attributes
