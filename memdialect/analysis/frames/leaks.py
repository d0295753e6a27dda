"""Which heap allocations some path neither frees nor returns."""

from collections.abc import Mapping, Sequence

from xdsl.dialects.builtin import i1
from xdsl.ir import Block, Operation, OpResult, SSAValue

from memdialect.analysis.aliasing.addresses import ADDRESS_OF
from memdialect.analysis.aliasing.origins import Origin
from memdialect.analysis.call_graph import Function
from memdialect.analysis.control_flow import REPEATING, incoming, is_always_followed
from memdialect.analysis.program import Program
from memdialect.ir.arith import integer_op
from memdialect.ir.deallocs import CONDITIONAL_DEALLOC, free_conditions
from memdialect.ir.ops import (
    block_of,
    blocks_in,
    constant_value,
    defining_name,
    defining_operands,
    nesting_levels,
    op_name,
    parent_of,
)
from memdialect.support.bitsets import union
from memdialect.support.graphs import reachable

_LOGIC = ("arith.andi", "arith.ori", "arith.xori", "arith.select")


def find_leaks(program: Program) -> "dict[Function, FunctionLeaks]":
    """The leaks of each function. Callees go first, since they may free their arguments."""
    found: dict[Function, FunctionLeaks] = {}
    for function in program.functions:
        found[function] = FunctionLeaks(program, function, found)
    return found


class FunctionLeaks:
    """
    Finds the greatest set of *ended* values: each path from one frees it, returns it, or forwards
    it to an ended phi. A dealloc under an ownership flag is trusted to run when it has to.
    """

    def __init__(
        self, program: Program, function: Function, callees: "dict[Function, FunctionLeaks]"
    ) -> None:
        self._program, self._table, self._callees = program, program.table, callees
        self._aliases = aliases = program.memory(function).aliases
        self._ownership = program.ownership(function)
        self._ends: dict[SSAValue, list[Operation]] = {}
        self._freed = union(self._ownership.freed(op, value).mask for op, value in aliases.frees)
        for op, value in aliases.frees:
            if (end := self._end_at(op, value)) is not None:
                self._ends.setdefault(self._base(value), []).append(end)
        for op in aliases.returns:
            for value in op.operands:
                self._ends.setdefault(self._base(value), []).append(op)
        self._unended = self._find_unended()

    def leaks_at(self, origin: Origin) -> Operation | None:
        """The op of which each run may leak `origin`: its own, or the loop that carries it."""
        aliases = self._aliases
        values = [each for each in origin.op.results if origin in aliases.alias_roots(each)]
        has_end = origin.is_returned or self._freed & aliases.phi_graph.origin_mask((origin,))
        if has_end and self._unended.isdisjoint(values):
            return None
        is_merged = has_end and aliases.phis_of(origin)
        return (self._freeing_loop(origin) if is_merged else None) or origin.op

    def _freeing_loop(self, origin: Origin) -> Operation | None:
        """A loop that frees one in each iteration, or has an ownership flag, leaks its last."""
        table, frees = self._table, self._aliases.frees_by_origin.get(origin, [])
        for op, outer in nesting_levels(origin.op):
            if table.blocks.is_on_cycle(block_of(op)):
                blocks = [b for b in outer.regions[0].blocks if table.blocks.is_on_cycle(b)]
                loop = outer.regions[0].blocks[0].last_op
            elif table.of(outer).control in REPEATING:
                blocks, loop = blocks_in(outer), outer
            else:
                continue
            inside = [free for free in frees if any(each.is_ancestor(free) for each in blocks)]
            has_flag = any(argument.type == i1 for each in blocks for argument in each.args)
            return loop if inside and (has_flag or is_always_followed(table, op, inside)) else None
        return None

    def _base(self, value: SSAValue) -> SSAValue:
        """The value that `value` is a view of, or that a callee is sure to have given back."""
        while isinstance(value, OpResult) and self._table.is_view(value.op):
            value = value.op.operands[0]
        roots = self._aliases.alias_roots(value)
        # Several results of one call may share an origin, and each has to be ended.
        return (
            roots[0].value if len(roots) == 1 and roots[0].value.owner is not value.owner else value
        )

    def _end_at(self, op: Operation, value: SSAValue) -> Operation | None:
        """The op from which on `value` is surely freed: `op`, or the test of its flag."""
        if op_name(op) == CONDITIONAL_DEALLOC:
            condition = free_conditions(op, value)[0]
            return op if constant_value(condition) or self._is_flag(condition, op, value) else None
        if op in self._program.graph.may_run:
            return op if self._callee_frees(op, value) else None
        parent, use = parent_of(op), block_of(op).first_use
        guard = use.operation if use is not None and block_of(op).has_one_use() else parent
        if op_name(guard) == "cf.cond_br" and use and constant_value(guard.operands[0]):
            return op if use.index else guard
        is_guarded = op_name(guard) in ("scf.if", "cf.cond_br")
        is_visible = self._program.dominance.is_visible(self._base(value), guard)
        if is_guarded and is_visible and self._is_flag(guard.operands[0], op, value):
            return guard
        return op

    def _callee_frees(self, call: Operation, value: SSAValue) -> bool:
        callee = self._program.graph.callee.get(call)
        if callee is None or callee.is_external:
            return callee is not None
        if (inner := self._callees.get(callee)) is None:
            return False
        passed = zip(call.operands, callee.arguments, strict=True)
        return any(inner._frees(argument) for operand, argument in passed if operand is value)

    def _frees(self, argument: SSAValue) -> bool:
        is_returned = any(origin.is_returned for origin in self._aliases.origins(argument))
        return argument not in self._unended and not is_returned

    def _is_flag(self, condition: SSAValue, dealloc: Operation, value: SSAValue) -> bool:
        """Whether a condition is of the kind that MLIR's deallocation pipeline computes."""
        if self._ownership.freed(dealloc, value).mask != self._aliases.origin_set(value).mask:
            return True

        def inputs(each: SSAValue) -> Sequence[SSAValue]:
            return defining_operands(each) if defining_name(each) in _LOGIC else ()

        for each in reachable([condition], inputs):
            name, test = defining_name(each), integer_op(each.owner)
            is_sibling = each.owner is self._base(value).owner and each.type == i1
            if name == CONDITIONAL_DEALLOC or (is_sibling and self._is_merge(each)):
                return True
            if name == "memref.load" and self._ownership.helpers.using(defining_operands(each)[0]):
                return True
            if test and all(defining_name(side) == ADDRESS_OF for side in test.operands):
                return True
        return False

    def _is_merge(self, flag: SSAValue) -> bool:
        return isinstance(flag, OpResult) or incoming(self._table, flag) is not None

    def _find_unended(self) -> set[SSAValue]:
        aliases = self._aliases
        forwards: dict[SSAValue, dict[Operation, list[SSAValue]]] = {}
        for phi in aliases.phis:
            for edge in incoming(self._table, phi) or ():
                forwards.setdefault(self._base(edge.value), {}).setdefault(edge.op, []).append(phi)
        pending = [*aliases.phis, *(origin.value for origin in aliases.all_origins)]
        pending += (result for op in aliases.allocations for result in op.results[1:])
        unended: set[SSAValue] = set()
        while pending:
            if (value := pending.pop()) in unended:
                continue
            passing = {
                op: {block_of(phi) for phi in phis}
                for op, phis in forwards.get(value, {}).items()
                if unended.isdisjoint(phis)
            }
            if not self._is_ended(value, passing):
                unended.add(value)
                pending += map(
                    self._base, aliases.phis[value].sources if value in aliases.phis else ()
                )
        return unended

    def _is_ended(self, value: SSAValue, passing: Mapping[Operation, set[Block]]) -> bool:
        """`passing` has the ops that forward `value` to ended phis, with the blocks of those."""

        def is_followed(start: Operation | Block) -> bool:
            first = start if isinstance(start, Operation) else start.first_op
            return first is not None and is_always_followed(self._table, first, ends)

        ends = [*self._ends.get(value, ())]
        # A branch may forward it on one edge only, so those with the most edges go last.
        for op in sorted(passing, key=lambda each: len(each.successors)):
            if all(block in passing[op] or is_followed(block) for block in op.successors):
                ends.append(op)
        return is_followed(value.owner)
