"""What a call does to memory, as its caller sees it."""

from collections.abc import Collection, Container, Iterable, Mapping
from dataclasses import replace
from typing import NamedTuple

from xdsl.ir import Operation, SSAValue

from memdialect.analysis.aliasing.origins import (
    FRESH_KINDS,
    AccessSummary,
    FunctionSummary,
    Origin,
    OriginKind,
    Returned,
)
from memdialect.analysis.call_graph import CallGraph, Function
from memdialect.analysis.concurrency.cores import Cores
from memdialect.analysis.effects import BORROWS, INDIRECT_CALL, OpTable
from memdialect.analysis.externals import Externals, is_own_function
from memdialect.analysis.sizes.type_sizes import Sizes
from memdialect.ir.gpu import LAUNCH_FUNC
from memdialect.ir.ops import op_name
from memdialect.targets.behaviour import ALL, Behaviour


class AliasContext(NamedTuple):
    """What the analysis of one function needs from the rest of the program."""

    externals: Externals
    cores: Cores
    table: OpTable
    sizes: Sizes
    graph: CallGraph
    summaries: dict[Function, FunctionSummary]
    """A function that has not been scanned yet does nothing."""
    ignored: Container[Operation]


def behaviour_of_indirect_call(
    context: AliasContext, op: Operation
) -> tuple[Behaviour, AccessSummary]:
    """
    The behaviour of a call that may run several functions, and the alignment that they need. What
    any of them does to any argument is assumed for all operands.
    """
    worst, is_indirect = AccessSummary(), op_name(op) == INDIRECT_CALL
    for function in context.graph.may_run[op]:
        if function.is_external:
            declared = context.externals.behaviour(function, len(op.operands) - is_indirect)
            worst.freed_by = worst.freed_by or (op if declared.frees else None)
            worst.alignment = max([worst.alignment, *declared.alignments])
            if declared.keeps or declared.escapes:
                worst.escapes_at = op
        else:
            for argument in context.summaries[function].arguments.values():
                worst.include(argument)
    base = BORROWS if is_indirect and is_own_function(op) else context.table.of(op)
    if op_name(op) == LAUNCH_FUNC and not context.graph.may_run[op]:
        # The kernel is compiled already.
        base = replace(base, escapes=context.table.unseen.escapes)
    behaviour = replace(
        base,
        frees=ALL if worst.freed_by else base.frees,
        keeps=ALL if worst.kept_by else base.keeps,
        escapes=ALL if worst.escapes_at else base.escapes,
    )
    return behaviour, AccessSummary(
        alignment=worst.alignment, vector_alignment=worst.vector_alignment
    )


def group_fresh_results(summary: FunctionSummary) -> list[tuple[list[int], list[Origin]]]:
    """The results that may be the same allocation of the callee, with those allocations."""
    groups: list[tuple[list[int], list[Origin]]] = []
    for index, source in summary.results.items():
        if source.fresh:
            same = [group for group in groups if not set(group[1]).isdisjoint(source.fresh)]
            groups = [group for group in groups if group not in same]
            indices = [*(i for group in same for i in group[0]), index]
            fresh = [*(origin for group in same for origin in group[1]), *source.fresh]
            groups.append((indices, list(dict.fromkeys(fresh))))
    return groups


def summarize(
    function: Function, all_origins: Iterable[Origin], returned: Mapping[int, Collection[Origin]]
) -> FunctionSummary:
    """The summary of a function, given the origins that each result may have."""
    position: dict[SSAValue, int] = {value: value.index for value in function.arguments}
    results = {
        index: Returned(
            tuple(position[o.value] for o in origins if o.kind is OriginKind.ARGUMENT),
            tuple(o for o in origins if o.kind in FRESH_KINDS),
            any(origin.kind is OriginKind.GLOBAL for origin in origins),
            any(origin.kind is OriginKind.FOREIGN for origin in origins),
        )
        for index, origins in returned.items()
    }
    arguments = [origin for origin in all_origins if origin.kind is OriginKind.ARGUMENT]
    return FunctionSummary(
        {position[origin.value]: origin.summary for origin in arguments}, results
    )
