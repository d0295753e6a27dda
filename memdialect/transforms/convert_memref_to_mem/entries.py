"""What `entry=` says: which functions are called from outside, and which never run."""

from collections.abc import Sequence

from xdsl.dialects.builtin import StringAttr, UnitAttr
from xdsl.rewriter import Rewriter

from memdialect.analysis.call_graph import Function
from memdialect.analysis.program import Program
from memdialect.diagnostics import PlanError
from memdialect.dialect.attributes import ENTRY
from memdialect.ir.inherent import set_inherent
from memdialect.ir.ops import nested_ops, op_name
from memdialect.support.graphs import reachable
from memdialect.support.suggestions import hint_for

_OWN_MEMORY = ("heap", "stack")


def mark_entries(program: Program, entries: Sequence[str]) -> bool:
    """Make all other functions private, and tell whether any unreachable one was erased."""
    defined = {f.name: f for f in program.functions if f.op.parent_op() is program.module}
    names = [name.removeprefix("@") for name in entries]
    for name in names:
        if name not in defined:
            raise PlanError(None, f"unknown entry '{name}'{hint_for(name, list(defined))}")
    for name, function in defined.items():
        if name in names and not function.is_entry:
            function.op.attributes[ENTRY] = UnitAttr()
        elif name not in names and op_name(function.op) == "func.func":
            set_inherent(function.op, "sym_visibility", StringAttr("private"))
    unreached = [f for f in _unreached(program) if _bears_on_the_plan(program, f)]
    for function in unreached:
        Rewriter.erase_op(function.op)
    return bool(unreached)


def _unreached(program: Program) -> list[Function]:
    roots = (
        function
        for function in program.functions
        if function.is_entry
        or function.address_taken_at is not None
        or function.op.parent_op() is not program.module
    )
    reached = set(reachable(roots, program.graph.callees))
    return [function for function in program.functions if function not in reached]


def _bears_on_the_plan(program: Program, function: Function) -> bool:
    """Whether it allocates, or adds call sites to a function that does run."""
    if any(not callee.is_external for callee in program.graph.callees(function)):
        return True
    ops = nested_ops(function.op)
    return function.allocates or any(program.table.of(op).results in _OWN_MEMORY for op in ops)
