"""A program as a tree of blocks, linked by regions and calls, with the live bytes of each."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from xdsl.ir import Block, Operation, Region, SSAValue

from memdialect.analysis.call_graph import Function
from memdialect.analysis.control_flow import SEQUENTIAL
from memdialect.analysis.program import Program
from memdialect.dialect import ScopeOp
from memdialect.ir.ops import op_name
from memdialect.shrinking.buffers import BlockBuffers, FunctionFacts, OuterBuffer
from memdialect.shrinking.model import BlockBuffer, BlockSchedule, ScheduleStep
from memdialect.shrinking.steps import BlockSteps
from memdialect.targets import Control

_OuterBuffers = Mapping[SSAValue | None, OuterBuffer]


@dataclass(eq=False)
class BlockNode:
    """A block of a function's body, or of an op that allocates or has effects."""

    function: Function
    block: Block
    schedule: BlockSchedule
    may_change: bool
    sibling_bytes: int = 0
    """The bytes that the other blocks of its region may hold while it runs."""
    inner: list[tuple[int, BlockNode | Function]] = field(default_factory=lambda: [])
    """The nested blocks and callees, by step. Such steps are barriers, and never move."""


class BlockPath(NamedTuple):
    """Of all paths from a root to a block, the one on which the most bytes are live outside it."""

    outer_bytes: int
    steps: tuple[tuple[BlockNode, int], ...]
    """The blocks around it, each with the step that leads further in."""


class BlockTree:
    """The blocks of a program, counting the bytes of one memory space."""

    def __init__(self, program: Program, space: str) -> None:
        self._program = program
        self._space = space
        self._bodies: dict[Function, list[BlockNode]] = {}
        self._outer_buffers: dict[Function, _OuterBuffers] = {}
        self._facts: dict[Function, FunctionFacts] = {}
        for function in reversed(program.functions):
            aliases = program.memory(function).aliases
            phi_inputs = {origin.value for phi in aliases.phis.values() for origin in phi.origins}
            self._facts[function] = FunctionFacts(program, aliases, phi_inputs)
            # The threads of a GPU kernel may share its buffers.
            may_change = op_name(function.op) == "func.func"
            outer = self._outer_buffers.get(function, {})
            self._bodies[function] = self._read_region(function, function.body, may_change, outer)

    def roots(self) -> dict[Function, dict[BlockNode, BlockPath]]:
        """Each function that has a peak of its own, with the blocks that it reaches."""
        roots = (f for f in self._program.functions if not f.callers or f.is_recursive)
        return {root: self._reached_from(root) for root in roots}

    def _reached_from(self, root: Function) -> dict[BlockNode, BlockPath]:
        paths: dict[BlockNode, BlockPath] = {}
        calls = {root: BlockPath(0, ())}
        # Callers come first. A recursion is counted once round.
        for function in self._bodies:
            if function not in calls:
                continue
            pending = [(node, calls[function]) for node in self._bodies[function]]
            for node, (outside, steps) in pending:
                outside += node.sibling_bytes
                paths[node] = BlockPath(outside, steps)
                for time, inner in node.inner:
                    path = BlockPath(outside + node.schedule.during[time], (*steps, (node, time)))
                    if isinstance(inner, BlockNode):
                        pending.append((inner, path))
                    elif inner not in calls or calls[inner].outer_bytes < path.outer_bytes:
                        calls[inner] = path
        return paths

    def _read_region(
        self, function: Function, region: Region, may_change: bool, outer: _OuterBuffers
    ) -> list[BlockNode]:
        nodes = [self._read_block(function, block, may_change, outer) for block in region.blocks]
        lasting = [
            sum(node.schedule.size(b) for b in node.schedule.first if b.outlives_block)
            for node in nodes
        ]
        total = sum(lasting)
        for node, own in zip(nodes, lasting, strict=True):
            node.sibling_bytes = total - own
        return nodes

    def _read_block(
        self, function: Function, block: Block, may_change: bool, outer: _OuterBuffers
    ) -> BlockNode:
        buffers = BlockBuffers(block, self._facts[function], outer)
        steps = BlockSteps(block, buffers).steps
        names = {step: self._names_inside(step, buffers) for step in steps if step.barrier}
        for step, inner_names in names.items():
            step.passed_inside = list(inner_names)

        schedule = BlockSchedule(steps, self._space)
        first, last = schedule.first, schedule.last
        node = BlockNode(function, block, schedule, may_change)
        for time, step in enumerate(steps):
            if not step.barrier:
                continue
            passed = {
                names[step][b]: OuterBuffer(b.space, b.size, first[b] < time, last[b] > time)
                for b in schedule.counted_inside(time)
            }
            is_private = may_change and self._is_per_thread(step.op)
            for region in step.op.regions:
                inner = self._read_region(function, region, is_private, passed)
                node.inner += [(time, nested) for nested in inner]
            for callee in self._program.graph.may_run.get(step.op, ()):
                if not callee.is_external:
                    node.inner.append((time, callee))
                    self._outer_buffers[callee] = passed
        return node

    def _names_inside(
        self, step: ScheduleStep, buffers: BlockBuffers
    ) -> dict[BlockBuffer, SSAValue | None]:
        """The names of a step's buffers in its region or callee, if that runs at most once."""
        op = step.op
        callee = self._program.graph.callee.get(op)
        if callee is None:
            once = self._program.table.of(op).control in (Control.ONCE, Control.BRANCH)
            if not once or any(len(region.blocks) > 1 for region in op.regions):
                return {}
            return {buffer: buffer.value for buffer in step.buffers if buffer.size}
        if not callee.is_internal or len(callee.callers) > 1 or len(callee.body.blocks) > 1:
            return {}
        passed: dict[BlockBuffer, list[SSAValue | None]] = {}
        for operand, argument in zip(op.operands, callee.arguments, strict=True):
            underlying = buffers.underlying(operand)
            is_unique = len(underlying) == 1 and not buffers.is_shared(operand)
            for buffer in underlying:
                passed.setdefault(buffer, []).append(argument if is_unique else None)
        return {
            buffer: names[0]
            for buffer, names in passed.items()
            if len(names) == 1 and names[0] is not None and buffer.size and buffer in step.buffers
        }

    def _is_per_thread(self, op: Operation) -> bool:
        """Whether what is allocated in the regions of `op` belongs to one thread."""
        if isinstance(op, ScopeOp):
            return op.team is None or op.team.data == "thread"
        behaviour = self._program.table.of(op)
        is_parallel = behaviour.control is Control.PARALLEL and behaviour.pure
        return is_parallel or behaviour.control in SEQUENTIAL
