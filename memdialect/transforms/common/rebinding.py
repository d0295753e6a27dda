"""Redirecting uses to another buffer, and erasing the one that is left unused."""

from collections.abc import Iterable

from xdsl.dialects import arith
from xdsl.ir import Operation, SSAValue
from xdsl.pattern_rewriter import PatternRewriter

from memdialect.analysis.dependence.views import Views
from memdialect.analysis.sizes.symbolic import given_extent
from memdialect.ir.interning import index_attr
from memdialect.ir.ops import constant_value, op_name
from memdialect.ir.values import before_user, owning_op
from memdialect.transforms.common.rewriting import derived_from, erase_unused


def rebind(
    views: Views,
    op: Operation,
    old: SSAValue,
    new: SSAValue,
    rewriter: PatternRewriter,
    positions: Iterable[int] = (),
) -> None:
    """
    Make `op` use `new` wherever it uses `old` or a view of it. The views are made again.
    `positions` saves searching its operands for those.
    """
    mapping = {old: new}
    for position in sorted(positions) or range(len(op.operands)):
        operand = op.operands[position]
        chain: list[SSAValue] = []
        value: SSAValue | None = operand
        while value is not None and value not in mapping:
            chain.append(value)
            value = views.source(value)
        if value is None:
            continue
        for view in reversed(chain):
            rewriter.insert(owning_op(view).clone(mapping), before_user(op))
            mapping[view].name_hint = view.name_hint
        op.operands[position] = mapping[operand]
        erase_unused_views(views, [operand], rewriter)
    rewriter.notify_op_modified(op)


def _erase_if_unused(value: SSAValue, rewriter: PatternRewriter) -> bool:
    op = value.owner
    if not isinstance(op, Operation) or any(result.first_use for result in op.results):
        return False
    if op.parent is not None:
        rewriter.erase(op)
    return True


def erase_unused_views(views: Views, values: Iterable[SSAValue], rewriter: PatternRewriter) -> None:
    for value in values:
        while (source := views.source(value)) is not None and _erase_if_unused(value, rewriter):
            value = source


def retire(views: Views, birth: Operation, rewriter: PatternRewriter) -> None:
    """Erase a buffer, or a choice of slots, that is no longer accessed, and all that served it."""
    values: list[SSAValue] = [birth.results[0]]
    for value in values:
        for user in dict.fromkeys(use.operation for use in value.uses):
            if user.results and views.source(user.results[0]) is value:
                values.append(user.results[0])
    for value in reversed(values):
        for user in [use.operation for use in value.uses]:
            if op_name(user) == "memref.dim":
                _answer_extent(user, rewriter)
        if value is not values[0]:
            _erase_if_unused(value, rewriter)
    erase_unused([birth], lambda op: views.program.table.of(op).pure, rewriter.erase)


def retire_all(views: Views, births: Iterable[Operation]) -> None:
    for birth in list(births):
        if birth.parent is not None:
            retire(views, birth, PatternRewriter(birth))


def _answer_extent(query: Operation, rewriter: PatternRewriter) -> None:
    memref, dimension = query.operands[0], constant_value(query.operands[1])
    rank = len(getattr(memref.type, "shape", ()))
    if dimension is None or not 0 <= dimension < rank:
        return
    extent = given_extent(memref, dimension)
    if isinstance(extent, int):
        constant = arith.ConstantOp(index_attr(extent))
        rewriter.replace(query, derived_from(query, constant))
    elif isinstance(extent, SSAValue):
        rewriter.replace(query, [], [extent])
    elif extent is not None:
        query.operands[0] = extent[0]
        rewriter.notify_op_modified(query)
