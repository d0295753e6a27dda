"""Which functions may run code from outside the module, which may call the module back."""

from collections.abc import Container, Iterator, Sequence
from functools import cache

from xdsl.ir import Operation, SSAValue, Use

from memdialect.analysis.call_graph import Function
from memdialect.analysis.effects import CALL, INDIRECT_CALL
from memdialect.analysis.externals import is_own_function
from memdialect.analysis.program import Program
from memdialect.ir.cfg import endless_blocks, exits
from memdialect.ir.ops import (
    constant_value,
    nested_ops,
    nesting_levels,
    op_name,
    parent_of,
    region_of,
)
from memdialect.ir.values import defined_values
from memdialect.support.graphs import reachable

_CLOSED_DIALECTS = frozenset(
    """affine arith bufferization builtin cf complex gpu index linalg llvm math memref nvgpu nvvm
    rocdl scf tensor ub vector""".split()
)
"""Of their ops, even one that the table lacks runs no other code, unless it is listed below."""
_LLVM_CALLS = ("llvm.call", "llvm.invoke", "llvm.call_intrinsic", "llvm.inline_asm")


def calling_out(program: Program, keeping: Container[Function]) -> set[Function]:
    """
    The functions during which any entry point, or any whose address is taken, may run. That holds
    for ever of those in `keeping`, whose buffers outlive them.
    """
    return program.graph.reaching(
        lambda function: (
            function.is_external
            or function in keeping
            or any(_runs_unseen_code(program, op) for op in nested_ops(function.op))
        )
    )


def callbacks(program: Program) -> tuple[list[Function], set[Function]]:
    """The functions whose address outside code may have, and those that are `calling_out`."""
    if not any(function.address_taken_at for function in program.functions):
        return [], set()
    given: set[Function | None] = set()
    for function in program.functions:
        if (at := function.address_taken_at) and program.graph.function_of(at) is None:
            given.add(function)
        for op in nested_ops(function.op):
            if op_name(op) in ("func.constant", "llvm.mlir.addressof") and _escapes(program, op):
                name = op.get_attr_or_prop("value") or op.get_attr_or_prop("global_name")
                given.add(program.graph.lookup(function, name))
    return [each for each in program.functions if each in given], calling_out(program, ())


def _escapes(program: Program, address: Operation) -> bool:
    """Whether a function pointer goes anywhere but through branches and calls of the module."""
    (pointer,) = address.results

    def receivers(value: SSAValue) -> Iterator[SSAValue]:
        found = (each for use in value.uses for each in _receivers(program, use) or ())
        return (each for each in found if each.type == pointer.type)

    uses = (use for value in reachable([pointer], receivers) for use in value.uses)
    return any(_receivers(program, use) is None for use in uses)


def _receivers(program: Program, use: Use) -> Sequence[SSAValue] | None:
    """The values to which a use may forward a function pointer, or None if it may go anywhere."""
    op = use.operation
    if (callee := program.graph.callee.get(op)) is not None and not callee.is_external:
        return [callee.arguments[use.index]]
    if op_name(op).startswith(("scf.", "cf.", "arith.select")):
        arguments = (each for block in op.successors for each in block.args)
        return (*defined_values(op), *defined_values(parent_of(op)), *arguments)
    return () if op_name(op) == INDIRECT_CALL and use.index == 0 else None


def _runs_unseen_code(program: Program, op: Operation) -> bool:
    name = op_name(op)
    if name == CALL:
        return op not in program.graph.callee
    if name == INDIRECT_CALL:
        return not is_own_function(op)
    if name.partition(".")[0] in _CLOSED_DIALECTS and name not in _LLVM_CALLS:
        return False
    return program.table.is_unknown(op)


def unbounded_calls(program: Program) -> set[Operation]:
    """
    The calls across which no unused heap block may stay allocated. A recursion would hold one at
    each level, and a call that exits from an endless loop would leak it.
    """
    graph = program.graph
    found: set[Operation] = set()
    endless = cache(endless_blocks)
    never_returning: set[Function] = set()

    def is_in_endless_loop(op: Operation) -> bool:
        return any(
            inner.parent in endless(region_of(inner)) or _is_while_true(inner)
            for inner, _ in nesting_levels(op)
        )

    for component in graph.components:
        members = set(component) if component[0].is_recursive else ()
        for function in component:
            for call in function.calls:
                callees = graph.may_run[call]
                if not never_returning.isdisjoint(callees) or is_in_endless_loop(call):
                    never_returning.add(function)
                    found.add(call)
                if any(callee in members for callee in callees):
                    found.add(call)
    return found


def _is_while_true(op: Operation) -> bool:
    ends = exits(op.regions[0]) if op_name(op) == "scf.while" else ()
    return any(constant_value(end.operands[0]) for end in ends)
