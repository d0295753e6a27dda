"""Which heap allocations may never be freed, and how often they are made."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from xdsl.dialects.builtin import i1
from xdsl.ir import Operation, SSAValue

from memdialect.analysis.aliasing.origins import AliasRoot, Origin, Phi
from memdialect.analysis.call_graph import Function
from memdialect.analysis.control_flow import REPEATING, incoming, is_always_followed
from memdialect.analysis.frames.frames import Frame, Frames, UnplannedAllocation
from memdialect.analysis.liveness.certain_ends import certain_ends
from memdialect.analysis.program import Program
from memdialect.ir.cfg import as_guarded_block
from memdialect.ir.ops import block_of, blocks_in, nesting_levels, op_name, parent_of, region_of


class Repetition(NamedTuple):
    """How often an op runs."""

    times: float
    """Infinite if there is no bound."""
    since: int | None
    """The step at which the outermost loop starts, if there is a loop."""


def repetition(frames: Frames, frame: Frame, op: Operation) -> Repetition:
    """How often `op` runs in one use of its frame."""
    program = frames.program
    function = program.graph.function_of(op)
    times, since = 1, None
    while True:
        assert function is not None
        timeline, parent = frames.timelines[function], parent_of(op)
        if program.table.blocks.is_on_cycle(block_of(op)):
            times, since = math.inf, timeline.span(parent)[0]
        if region_of(op) is frame.region:
            return Repetition(times, since)
        if parent is function.op:
            parent = function.callers[0]
            function = program.graph.function_of(parent)
        elif program.table.of(parent).control in REPEATING:
            trips = program.ranges.trip_count(parent)
            times *= math.inf if trips is None else max(trips, 1)
            since = timeline.span(parent)[0]
        op = parent


def first_repetition(frames: Frames, unplanned: UnplannedAllocation) -> int | None:
    """The step at which the outermost loop of its function starts around an allocation."""
    timeline = unplanned.timeline
    own = Frame(timeline.function.body, timeline.function, timeline)
    return repetition(frames, own, unplanned.origin.op).since


class Leaks:
    """Finds the heap allocations that some path neither frees nor returns."""

    def __init__(self, program: Program) -> None:
        self._program = program
        self._ends: dict[Function, dict[AliasRoot, list[Operation]]] = {}
        self._ended: dict[Function, set[AliasRoot]] = {}
        for function in program.functions:
            self._add(function)

    def may_leak(self, function: Function, origin: Origin) -> bool:
        table, aliases = self._program.table, self._program.memory(function).aliases
        if self._is_ended_here(function, origin):
            return False
        frees = aliases.frees_by_origin.get(origin, [])
        if not (frees or origin.is_returned) or not aliases.phis_of(origin):
            return True
        # It reaches a phi. Its loop must free one in every iteration, or carry an ownership flag.
        for op, outer in nesting_levels(origin.op):
            if table.blocks.is_on_cycle(block_of(op)):
                blocks = [b for b in outer.regions[0].blocks if table.blocks.is_on_cycle(b)]
            elif table.of(outer).control in REPEATING:
                blocks = blocks_in(outer)
            else:
                continue
            inside = [free for free in frees if any(each.is_ancestor(free) for each in blocks)]
            has_flag = any(argument.type == i1 for each in blocks for argument in each.args)
            return not inside or not (has_flag or is_always_followed(table, op, inside))
        return origin not in self._ended_through_phis(function)

    def _add(self, function: Function) -> None:
        """Callees come first, so it is known which arguments they are sure to free."""
        program = self._program
        aliases, ownership = program.memory(function).aliases, program.ownership(function)
        ends = self._ends[function] = certain_ends(aliases)
        for op, value in aliases.frees:
            root, *others = aliases.alias_roots(value)
            if not others and op_name(op) != "memref.dealloc" and self._surely_frees(op, value):
                ends.setdefault(root, []).append(op)
            elif not others and isinstance(root, Phi):
                is_flagged = ownership.freed(op, value).mask != root.origins.mask
                if is_flagged or any(origin.summary.compared for origin in root.origins):
                    ends.setdefault(root, []).append(_guard_of(op))

    def _surely_frees(self, op: Operation, value: SSAValue) -> bool:
        program = self._program
        callee = program.graph.callee.get(op)
        if callee is None or callee.is_external:
            is_direct = callee is not None or op not in program.graph.may_run
            return is_direct and op_name(op) != "bufferization.dealloc"
        inner = program.memory(callee).aliases
        return callee in self._ends and any(
            self._is_ended_here(callee, origin) and not origin.is_returned
            for operand, argument in zip(op.operands, callee.arguments, strict=True)
            for origin in inner.origins(argument)
            if operand is value
        )

    def _is_ended_here(
        self, function: Function, root: AliasRoot, forwards: Sequence[Operation] = ()
    ) -> bool:
        owner = root.value.owner
        start = owner if isinstance(owner, Operation) else owner.first_op
        ends = [*self._ends[function].get(root, ()), *forwards]
        return start is not None and is_always_followed(self._program.table, start, ends)

    def _ended_through_phis(self, function: Function) -> set[AliasRoot]:
        """The greatest set of roots that each path ends, or forwards to another of the set."""
        if function not in self._ended:
            aliases = self._program.memory(function).aliases
            forwards: dict[AliasRoot, dict[Operation, list[Phi]]] = {}
            for phi in aliases.phis.values():
                for edge in incoming(self._program.table, phi.value) or ():
                    if len(roots := aliases.alias_roots(edge.value)) == 1:
                        forwards.setdefault(roots[0], {}).setdefault(edge.op, []).append(phi)
            ended = self._ended[function] = {*forwards, *aliases.phis.values()}
            pending = list(ended)
            while pending:
                root = pending.pop()
                passing = [
                    op
                    for op, phis in forwards.get(root, {}).items()
                    if ended.issuperset(phis) and len(phis) >= len(op.successors)
                ]
                if root in ended and not self._is_ended_here(function, root, passing):
                    ended.remove(root)
                    pending += aliases.phi_graph.sources[root] if isinstance(root, Phi) else ()
        return self._ended[function]


def _guard_of(dealloc: Operation) -> Operation:
    """The op that tests the ownership flag of a dealloc, which may be the dealloc itself."""
    if (guarded := as_guarded_block(block_of(dealloc))) is not None:
        return guarded.branch
    return parent_of(dealloc) if op_name(parent_of(dealloc)) == "scf.if" else dealloc
