"""Which waits end the asynchronous transfers of a function."""

import sys
from collections.abc import Collection, Iterable, Mapping, Sequence

from xdsl.dialects.builtin import IndexType, IntegerType, MemRefType
from xdsl.ir import Block, Operation, Region, SSAValue

from memdialect.analysis.concurrency.in_flight import (
    MAX_STAGES,
    NOTHING,
    CountedLoop,
    InFlight,
    State,
    beyond,
    branch_guards,
    feasible,
    fixed_point,
    has_tag,
    is_other_tag,
    queue_name,
    renamed,
)
from memdialect.analysis.concurrency.tags import Evaluator, Expression, combine, rewritten
from memdialect.analysis.control_flow import SEQUENTIAL
from memdialect.analysis.effects import OpTable
from memdialect.ir.loops import inductions
from memdialect.ir.nvgpu import (
    MBARRIER_INIT,
    MBARRIER_WAIT,
    is_awaited_in_other_branch,
    is_tma_load,
    may_miss_its_phase,
)
from memdialect.ir.ops import block_of, enclosing_ops, op_name
from memdialect.support.ordered_set import OrderedSet
from memdialect.targets.behaviour import Behaviour, Control, pick

_MAX_UNROLLED_TRIPS = 64
_STEPS_FOR_EACH_OP = 200


def concerns_transfers(behaviour: Behaviour) -> bool:
    names = behaviour.tag or behaviour.follows or behaviour.commits
    return bool(behaviour.starts or behaviour.waits or behaviour.drains or names)


class Transfers:
    """
    Abstract interpretation of a function, whose state is the set of transfers in flight. A wait
    counts only if it certainly names the transfer. Short loops are unrolled; in the others, tags
    are kept in terms of the induction variable, and the first and last iterations are peeled.

    `behaviours` has the ops that concern transfers. `freeing_regions` gives, for each start, the
    regions whose end frees some memory that it uses. For the ops in `watched`, it also finds which
    transfers may be running beside them.
    """

    def __init__(
        self,
        body: Region,
        table: OpTable,
        behaviours: Mapping[Operation, Behaviour],
        freeing_regions: Mapping[Operation, Collection[Region | None]],
        watched: Iterable[Operation],
    ) -> None:
        self.waits: dict[Operation, OrderedSet[Operation]] = {}
        """For each op that starts a transfer, the waits that it may last until."""
        self.unfinished: set[Operation] = set()
        """The starts for which some path has no wait."""
        self.perhaps_awaited: set[Operation] = set()
        """The starts that some wait may end, whether or not that is certain."""
        self.repeated: set[Operation] = set()
        """The starts that may run again while their last transfer is still in flight."""
        self.concurrent: dict[Operation, OrderedSet[Operation]] = {}
        """For each start, the later watched ops that are not queued behind its transfer."""
        self._table = table
        self._parities: dict[Expression, int] = {}
        """For each mbarrier, that of the phase that it was last seen to complete."""
        self._watched = set(watched)
        self._around_watched = {outer for op in self._watched for outer in enclosing_ops(op)}
        self._behaviours = behaviours
        self._freeing_regions = freeing_regions
        self._values = Evaluator()
        self._involved = {*behaviours, *(o for op in behaviours for o in enclosing_ops(op))}
        self._involved |= self._watched | self._around_watched
        self._ops: dict[Block, list[Operation]] = {}
        self._steps_left = _STEPS_FOR_EACH_OP * len(self._involved) + 10_000
        self._run_isolated(body)

    def _run_isolated(self, region: Region) -> None:
        """Run each block alone: it must await what it starts, and can await nothing else."""
        for block in region.blocks:
            for argument in block.args:
                self._values.bound.pop(argument, None)
            self.unfinished.update(flight.start for flight in self._block(block, NOTHING))

    def _block(self, block: Block, state: State) -> State:
        if block not in self._ops:
            self._ops[block] = [op for op in block.ops if op in self._involved]
        for op in self._ops[block]:
            self._steps_left -= 1 + len(state) // 16
            if op in self._watched:
                self._note_concurrent(op, state)
            if op.regions:
                state = self._with_regions(op, state)
            if op in self._behaviours:
                state = self._op(op, self._behaviours[op], state)
        freeing = self._freeing_regions
        self.unfinished.update(f.start for f in state if block.parent in freeing[f.start])
        return state

    def _note_concurrent(self, op: Operation, state: State) -> None:
        # Only of a gpu op is it known that it does not begin before its tokens are done.
        behaviour = self._behaviours.get(op) if op_name(op).startswith("gpu.") else None
        tokens = pick(tuple(op.operands), behaviour.follows or behaviour.waits) if behaviour else ()
        behind = set(map(self._values.of, tokens))
        for flight in state:
            if behind.isdisjoint(flight.names):
                self.concurrent.setdefault(flight.start, OrderedSet()).add(op)

    def _op(self, op: Operation, behaviour: Behaviour, state: State) -> State:
        operands = tuple(op.operands)
        if op_name(op) == MBARRIER_INIT:
            self._note_phase(self._values.tag(op, pick(operands, behaviour.tag)), 1)
        for name in self._awaited(op, pick(operands, behaviour.waits)):
            if op_name(op) == MBARRIER_WAIT:
                state = self._wait_for_phase(op, name, state)
            else:
                state = self._wait(op, name, state, 1)
        if behaviour.drains and not behaviour.commits:
            state = self._drain(op, behaviour, state)
        if behaviour.starts or behaviour.follows:
            state = self._start(op, behaviour, state)
        if behaviour.commits:
            queue = queue_name(behaviour.commits)
            state = frozenset(
                f._replace(commits=min(f.commits + 1, MAX_STAGES)) if queue in f.names else f
                for f in state
            )
            state = self._drain(op, behaviour, state) if behaviour.drains else state
        return state

    def _start(self, op: Operation, behaviour: Behaviour, state: State) -> State:
        operands = tuple(op.operands)
        names: set[Expression] = set(op.results)
        if tag := pick(operands, behaviour.tag):
            names = {self._values.tag(op, tag)}
        # An mbarrier has one phase under way, whose end is that of all the loads that it counts.
        earlier = [] if is_tma_load(op) else [f for f in state if not names.isdisjoint(f.names)]
        parity = self._parities.get(next(iter(names))) if is_tma_load(op) else None
        if behaviour.queue:
            names.add(queue_name(behaviour.queue))
        tokens = pick(operands, behaviour.follows)
        followed = set(map(self._values.of, tokens))
        # Without this, each transfer of a long chain would collect all the later tokens.
        spent = {t for t in tokens if t.has_one_use() and block_of(t) is op.parent}
        state = frozenset(
            f if followed.isdisjoint(f.names) else f._replace(names=f.names - spent | names)
            for f in state
        )
        if not behaviour.starts:
            return state
        self.repeated.update(flight.start for flight in state if flight.start is op)
        if is_tma_load(op) and is_awaited_in_other_branch(op):
            self.perhaps_awaited.add(op)
        if is_tma_load(op) and may_miss_its_phase(op):
            self.perhaps_awaited.add(op)
            names.clear()
        for predicate in pick(operands, behaviour.predicate):
            names |= branch_guards(self._values.of(predicate), holds=True)
        waits = 1 + max((flight.waits for flight in earlier), default=0)
        counted = (flight._replace(waits=waits) for flight in earlier)
        started = InFlight(op, frozenset(names), waits, past_parity=parity)
        return state.difference(earlier).union(counted, feasible([started]))

    def _drain(self, op: Operation, behaviour: Behaviour, state: State) -> State:
        leaves, queue = behaviour.leaves, queue_name(behaviour.drains)
        recent = {f for f in state if leaves is not None and f.commits <= leaves}
        return self._wait(op, queue, state - recent, sys.maxsize) | recent

    def _wait_for_phase(self, op: Operation, mbarrier: Expression, state: State) -> State:
        parity = self._values.of(op.operands[1])
        ahead = {flight for flight in state if flight.past_parity == parity}
        self._note_phase(mbarrier, parity)
        return self._wait(op, mbarrier, state - ahead, 1) | ahead

    def _note_phase(self, mbarrier: Expression, parity: Expression) -> None:
        match mbarrier, parity:
            case ("tag", (_, int())), int():
                self._parities[mbarrier] = parity
            case _:
                self._parities = {}

    def _awaited(self, op: Operation, operands: Sequence[SSAValue]) -> list[Expression]:
        if any(isinstance(value.type, MemRefType | IndexType | IntegerType) for value in operands):
            return [self._values.tag(op, operands)]
        return [self._values.of(token) for token in operands]

    def _wait(self, op: Operation, name: Expression, state: State, count: int) -> State:
        named = [flight for flight in state if name in flight.names]
        self.perhaps_awaited.update(f.start for f in state if not is_other_tag(name, f.names))
        for flight in named:
            self.waits.setdefault(flight.start, OrderedSet()).add(op)
        left = (f._replace(waits=f.waits - count) for f in named if f.waits > count)
        return state.difference(named).union(left)

    def _with_regions(self, op: Operation, state: State) -> State:
        control = self._table.of(op).control
        is_plain = all(r.first_block is r.last_block for r in op.regions)
        for result in op.results:
            self._values.bound.pop(result, None)
        if control not in SEQUENTIAL or not is_plain or self._steps_left < 0:
            if op in self._around_watched:
                self._note_concurrent(op, state)
            for region in op.regions:
                self._run_isolated(region)
            return state
        if control is Control.LOOP:
            return self._loop(op, state)
        if control is Control.WHILE:
            return self._while(op, state)

        blocks = [region.first_block for region in op.regions]
        if op_name(op) == "scf.if":
            if not isinstance(taken := self._values.of(op.operands[0]), int):
                return self._if(op, taken, state)
            blocks = [blocks[0 if taken else 1]]
        elif control is Control.BRANCH and not op.results and len(blocks) == 1:
            blocks.append(None)
        ends: list[State] = []
        for block in blocks:
            end = state if block is None else self._block(block, state)
            ends.append(self._forward(op, end, _yielded(block), op.results, len(blocks) == 1))
        return NOTHING.union(*ends)

    def _if(self, op: Operation, condition: Expression, state: State) -> State:
        """Run an `scf.if`. What starts under a condition can be awaited under the same one."""
        ends: list[State] = []
        before, after = self._parities, dict(self._parities)
        for region, holds in zip(op.regions, (True, False), strict=True):
            block, guards = region.first_block, branch_guards(condition, holds)
            opposites = {("unless" if holds else "if", (part,)) for _, (part,) in guards}
            start = frozenset(flight for flight in state if opposites.isdisjoint(flight.names))
            self._parities = dict(before)
            end = start if block is None else self._block(block, start)
            after.update(self._parities.items() - before.items())
            end = self._forward(op, end, _yielded(block), op.results)
            ends.append(end & state | {f._replace(names=f.names | guards) for f in end - state})
        self._parities = after
        return NOTHING.union(*ends)

    def _forward(
        self,
        op: Operation,
        state: State,
        values: Sequence[SSAValue],
        targets: Sequence[SSAValue],
        is_only_edge: bool = False,
        shift: Mapping[Expression, Expression] | None = None,
    ) -> State:
        """Forward the last of `values` to `targets`, and forget what is defined inside `op`."""

        def is_stale(value: SSAValue) -> bool:
            return op.is_ancestor(block_of(value))

        passed = [
            (target, self._values.of(value))
            for value, target in zip(values[::-1], targets[::-1], strict=False)
        ]
        renames: dict[Expression, Expression] = dict(shift or {})
        for target, expression in passed:
            self._values.bound.pop(target, None)
            if is_only_edge and rewritten(expression, {}, is_stale) is not None:
                self._values.bound[target] = expression
            else:
                renames.setdefault(expression, target)
        return renamed(state, ({}, shift or {}, renames), is_stale, shift or {})

    def _loop(self, op: Operation, state: State) -> State:
        body = op.regions[0].blocks[0]
        carried = body.args[len(body.args) - len(op.results) :]
        counting, bound = self._counting(op, carried), self._values.bound
        trips = counting and counting.trips

        def run(state: State, index: "Expression | None", is_exact: bool = False) -> State:
            """One iteration. An exact one follows another, and knows what that has yielded."""
            shift: dict[Expression, Expression] = {}
            if not is_exact:
                for argument in body.args:
                    bound.pop(argument, None)
            if counting is not None and index is not None:
                for phi, ring in counting.rings.items():
                    value = rewritten(ring, {counting.variable: index}, lambda _: False)
                    bound[phi] = ring if value is None else value
                bound[counting.variable] = index
                if index is counting.variable:
                    shift[index] = combine("sub", (index, counting.step))
            state = self._block(body, state)
            state = self._forward(op, state, _yielded(body), carried, is_exact, shift)
            if counting is None:
                return state
            bound.pop(counting.variable, None)
            return counting.without_idle_guards(state) if shift else state

        def repeat(state: State) -> State:
            return run(state, counting and counting.variable)

        if trips is not None and len(trips) <= _MAX_UNROLLED_TRIPS:
            state = self._forward(op, state, op.operands, carried, True)
            for trip in trips:
                state = run(state, trip, is_exact=True)
            return self._forward(op, state, carried, op.results, True)
        state = self._forward(op, state, op.operands, carried)
        if counting is None:
            return self._forward(op, fixed_point(state, repeat), carried, op.results)

        # What a prologue has started under constant tags is waited for in the first iterations.
        early = NOTHING
        if isinstance(counting.lower, int) and any(map(has_tag, state)):
            general, index = fixed_point(NOTHING, repeat), counting.lower
            for _ in range(MAX_STAGES):
                if not beyond(state, counting.at(general, index)):
                    break
                early |= counting.stopping_at(state, index)
                state, index = run(state, index), index + counting.step
            state = general | beyond(state, counting.at(general, index))
        state = fixed_point(state, repeat)
        if trips is None:
            state = early | counting.stopping_at(state, counting.variable)
            return self._forward(op, state, carried, op.results)
        # The last iterations are run on their own too, since they may skip a prefetch.
        state = counting.at(state, trips[-MAX_STAGES])
        for trip in trips[-MAX_STAGES:]:
            state = run(state, trip, is_exact=True)
        return self._forward(op, state, carried, op.results, True)

    def _counting(self, loop: Operation, carried: Sequence[SSAValue]) -> CountedLoop | None:
        if not (found := inductions(loop)):
            return None
        induction, values = found[0], self._values
        variable, step = induction.variable, values.of(induction.step)
        if not isinstance(step, int) or step <= 0:
            return None
        lower, upper = (
            values.of(bounds[0]) if len(bounds) == 1 else (kind, tuple(map(values.of, bounds)))
            for kind, bounds in (("max", induction.lower), ("min", induction.upper))
        )
        iteration = combine("div", (combine("sub", (variable, lower)), step))
        following = _yielded(loop.regions[0].first_block)
        phis = zip(carried[::-1], loop.operands[::-1], following[::-1], strict=False)
        rings = {phi: ring.after(iteration) for phi, ring in values.rings(phis).items()}
        return CountedLoop(variable, lower, upper, step, rings)

    def _while(self, op: Operation, state: State) -> State:
        before, after = (region.blocks[0] for region in op.regions)

        def test(state: State, targets: Sequence[SSAValue]) -> State:
            return self._forward(op, self._block(before, state), _yielded(before), targets)

        def repeat(state: State) -> State:
            state = self._block(after, test(state, after.args))
            return self._forward(op, state, _yielded(after), before.args)

        state = self._forward(op, state, op.operands, before.args)
        return test(fixed_point(state, repeat), op.results)


def _yielded(block: Block | None) -> Sequence[SSAValue]:
    return () if block is None or block.last_op is None else tuple(block.last_op.operands)
