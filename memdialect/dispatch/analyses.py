"""What dispatch needs to know about the program around an op."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial
from typing import TYPE_CHECKING

from xdsl.ir import Operation, Region, SSAValue
from xdsl.traits import IsolatedFromAbove

from memdialect.analysis.aliasing.origins import Origin, OriginKind
from memdialect.analysis.call_graph import Function
from memdialect.analysis.concurrency.execution import Kernel
from memdialect.analysis.concurrency.uniformity import Uniformity
from memdialect.analysis.dependence.inplace import overlap_op
from memdialect.analysis.dependence.shifts import shared_run
from memdialect.analysis.effects import BORROWS, CALL, UNKNOWN
from memdialect.analysis.program import Program
from memdialect.dialect import AllocOp, BufferOp, ScopeOp, space_name
from memdialect.dialect.attributes import ARENA, DATA_LAYOUT
from memdialect.dispatch.overlaps import Overlaps
from memdialect.ir.ops import enclosing_ops, op_name
from memdialect.targets import Control
from memdialect.targets.behaviour import Behaviour

if TYPE_CHECKING:
    from memdialect.dispatch.threads import ActiveThreads

_PRIVATE_SPACES = ("private", "5")


class DispatchAnalyses:
    """Queries on the module as it is before dispatch, for all variants of all ops."""

    def __init__(self, program: Program) -> None:
        self.program = program
        self.overlaps = Overlaps(program)
        self.is_placed = ARENA in program.module.attributes
        self.is_imported = bool(
            self.is_placed
            or program.pools.ops
            or DATA_LAYOUT in program.module.attributes
            or any(function.allocates for function in program.functions)
        )
        self.threads = cache(self._active_threads)
        self._uniformity = cache(partial(Uniformity, program.execution))
        self._inplace_buffers = cache(self._find_inplace_buffers)

    def _active_threads(self, kernel: Kernel) -> ActiveThreads:
        from memdialect.dispatch.threads import ActiveThreads

        return ActiveThreads(kernel, self.program.target)

    def behaviour(self, function: Function, op: Operation) -> Behaviour:
        """The effects of an op that is yet to be put in `function` and in the call graph."""
        program = self.program
        if op_name(op) != CALL:
            return program.table.of(op)
        callee = program.graph.lookup(function, op.get_attr_or_prop("callee"))
        if callee is None:
            return program.table.unseen
        if callee.is_external:
            return replace(program.externals.behaviour(callee, len(op.operands)), results="foreign")
        usages = program.memory(callee).aliases.summary.arguments.values()
        return UNKNOWN if any(usage.captured_by for usage in usages) else BORROWS

    def entry_region(self, op: Operation) -> Region:
        """
        The region at whose start code can be put that runs before `op` and outlasts it: that of its
        kernel or function, or else of an op that is unknown, isolated or asynchronous.
        """
        kernel = self.program.execution.kernel_of(op)
        outer = op
        for outer in enclosing_ops(op):
            behaviour = self.program.table.of(outer)
            if kernel is not None and outer is kernel.op:
                break
            if behaviour.control is Control.UNKNOWN or behaviour.starts:
                break
            if outer.has_trait(IsolatedFromAbove, value_if_unregistered=False):
                break
        return next(region for region in outer.regions if region.is_ancestor(op))

    def is_convergent(self, op: Operation, team: str) -> bool:
        """Whether all threads of a team reach `op` if one does."""
        kernel = self.program.execution.kernel_of(op)
        if kernel is None:
            return True
        uniformity = self._uniformity(kernel)
        # A `mem.scope` only asserts its team, which is false under a divergent condition.
        scopes = [outer for outer in enclosing_ops(op) if isinstance(outer, ScopeOp)]
        nested = [s for s in scopes if s.parent_op() is not kernel.op and kernel.op.is_ancestor(s)]
        return all(uniformity.is_convergent(each, team) for each in (op, *nested))

    def is_common(self, function: Function, op: Operation, value: SSAValue, team: str) -> bool:
        """Whether `value` is the same bytes in all threads of a team."""
        execution = self.program.execution
        kernel = execution.kernel_of(op)
        if kernel is None or team == "thread":
            return True
        if not self._uniformity(kernel).is_uniform(value, team):
            return False
        for origin in self.program.memory(function).aliases.origins(value):
            space = origin.memory_space
            if execution.is_workgroup_space(space):
                if team == "cluster":
                    return False
            elif space_name(space) in _PRIVATE_SPACES:
                return False
            elif origin.kind is OriginKind.ARGUMENT:
                if origin.value not in _parameters(function):
                    return False
            elif origin.kind is not OriginKind.GLOBAL:
                if kernel.op.is_ancestor(origin.op):
                    return False
        return True

    def is_planned(self, function: Function, value: SSAValue) -> bool:
        """Whether the bytes of `value` may be another buffer's while it is not live."""
        for origin in self.program.memory(function).aliases.backing(value):
            if origin.kind is OriginKind.BUFFER:
                storage = origin.op.operands[0]
                if not isinstance(storage.owner, AllocOp) or not storage.has_one_use():
                    return True
                if storage.owner.position is not None:
                    return True
        return False

    def works_in_place(self, function: Function, op: Operation) -> bool:
        """Whether the proof of an `overwrites` rests on the order of the accesses of `op`."""
        if not function.allocates and not self.is_imported:
            return False
        by_op, aliases = self._inplace_buffers(function), self.program.memory(function).aliases
        buffers = {origin for outer in (op, *enclosing_ops(op)) for origin in by_op.get(outer, ())}
        return any(o in buffers for value in op.operands for o in aliases.backing(value))

    def _find_inplace_buffers(self, function: Function) -> dict[Operation, set[Origin]]:
        """For each op that computes in place, its sources and results."""
        memory = self.program.memory(function)
        found: dict[Operation, set[Origin]] = {}
        for result in memory.aliases.all_origins:
            if isinstance(result.op, BufferOp) and result.op.overwrites is not None:
                for source in memory.aliases.origins(result.op.overwrites):
                    if isinstance(op := overlap_op(memory, source, result), Operation):
                        found.setdefault(op, set()).update((source, result))
                    elif isinstance(run := shared_run(memory, source, result), list):
                        for op in run:
                            found.setdefault(op, set()).update((source, result))
        return found


def _parameters(function: Function) -> Sequence[SSAValue]:
    """A function's arguments, without the memory that a `gpu.func` declares after them."""
    inputs = getattr(function.op.get_attr_or_prop("function_type"), "inputs", ())
    return function.arguments[: len(inputs)]
