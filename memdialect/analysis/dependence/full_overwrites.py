"""The accesses of one buffer as a tree of loops and branches, with its full overwrites marked."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import takewhile
from typing import TypeAlias

from xdsl.ir import Block, Operation, Region

from memdialect.analysis.aliasing.origins import Access, OpAccess, Origin
from memdialect.analysis.call_graph import Function
from memdialect.analysis.control_flow import SEQUENTIAL
from memdialect.analysis.dependence.coverage import Coverage
from memdialect.analysis.dependence.footprints import Footprint, Footprints
from memdialect.analysis.liveness.function_memory import FunctionMemory
from memdialect.analysis.program import Program
from memdialect.ir.cfg import always_reaches
from memdialect.ir.memref import is_memref
from memdialect.ir.ops import block_of, enclosing_ops, parent_of, region_of
from memdialect.support.graphs import post_order
from memdialect.targets.behaviour import Control, pick


@dataclass(eq=False)
class Node:
    """
    Either some accesses that count as one, or a choice among sequences of nodes. Every path of the
    program is a path through the tree, which may have more.
    """

    op: Operation | None
    """None for a block, or for a cycle of blocks."""
    accesses: Sequence[OpAccess] = ()
    overwrites: bool = False
    choices: list[list[Node]] = field(default_factory=list["list[Node]"])
    repeats: bool = False
    may_skip: bool = False

    def leaves(self) -> Iterator[Node]:
        if self.accesses:
            yield self
        for child in (child for choice in self.choices for child in choice):
            yield from child.leaves()


def is_overwritten_first(program: Program, memory: FunctionMemory, origin: Origin) -> bool:
    """Whether every path overwrites all of an argument before it reads any, and before it ends."""
    return program.get(Overwrites).is_first(memory, origin)


def _is_needed(sequence: Sequence[Node], afterwards: bool) -> bool:
    """Whether what the buffer holds before `sequence` may be seen."""
    for node in reversed(sequence):
        if node.accesses:
            reads = any(access.reads or not access.writes for _, access in node.accesses)
            afterwards = not node.overwrites and (afterwards or reads)
        else:
            inside = any(_is_needed(choice, afterwards) for choice in node.choices)
            afterwards = inside or (afterwards and node.may_skip)
    return afterwards


class Overwrites:
    """Finds the ops that overwrite a whole buffer, and so kill its earlier contents."""

    def __init__(self, program: Program) -> None:
        self._program = program
        self._footprints = footprints = program.get(Footprints)
        self._views = footprints.views
        self._coverage = Coverage(footprints)
        self._dominance = program.dominance
        self._overwritten: dict[Function, set[int]] = {}

    def is_first(self, memory: FunctionMemory, origin: Origin) -> bool:
        if origin.summary.captured_by is not None or not origin.summary.written:
            return False
        accesses = memory.aliases.accesses_of(origin)
        starts_with_read = bool(accesses) and not accesses[0][1].writes
        return not starts_with_read and not _is_needed(self.tree(origin, accesses), True)

    def tree(self, origin: Origin, accesses: Sequence[OpAccess]) -> list[Node]:
        """The tree of `accesses`, which are all those of `origin`, within its own region."""
        block = block_of(origin.value)
        covering = {
            op for n in range(len(accesses)) if (op := self.covering_op(origin, accesses, n))
        }
        paths = [(_path(op, region_of(block)), (op, access)) for op, access in accesses]
        return self._region([each for each in paths if each[0]], 0, block, covering)

    def covering_op(
        self, origin: Origin, accesses: Sequence[OpAccess], index: int
    ) -> Operation | None:
        """The op in which `accesses[index]` overwrites all of `origin`, and reads none of it."""
        op, access = accesses[index]
        if not access.writes or (access.reads and op not in self._program.graph.callee):
            return None
        view = self._views.of(access.value)
        if view is None or view.root is not origin.value:
            return None
        if self.is_declared(op, access):
            is_alone = all(a is access or not a.reads for _, a in _inside(op, accesses, index))
            return op if is_alone and self._views.whole(access.value) is origin.value else None
        if access.reads or sum(each is access.value for each in op.operands) != 1:
            return None
        top, block = op, block_of(origin.value)
        while top.parent is not block and self._is_unconditional(parent_of(top)):
            top = parent_of(top)
        if not (found := self._footprints.of(op, access.value, top)):
            return None
        footprint = found[0]
        covering = self._coverage.covering_op(footprint)
        if covering is None and top is not op:
            covering = self._covering_with_peers(footprint, top, accesses, index)
            footprint = None
        if covering is None:
            return None
        for other, use in _inside(covering, accesses, index):
            is_exposed = use.reads or not use.writes
            if is_exposed and not (footprint and self._follows(other, use, footprint, top)):
                return None
        return self._with_single_trips(covering, top, accesses, index)

    def _with_single_trips(
        self, op: Operation, top: Operation, accesses: Sequence[OpAccess], index: int
    ) -> Operation:
        """Widen `op` over single-trip loops, which a batch dimension of 1 is lowered to."""
        own = len(_inside(op, accesses, index))
        for loop in enclosing_ops(op, top):
            counts = {count for _, _, count in self._footprints.inductions(loop)}
            if counts != {1} or len(_inside(loop, accesses, index)) != own:
                break
            op = loop
        return op

    def _covering_with_peers(
        self, first: Footprint, top: Operation, accesses: Sequence[OpAccess], index: int
    ) -> Operation | None:
        block = first.op.parent
        if index and accesses[index - 1][0].parent is block:
            return None
        later = (accesses[n] for n in range(index, len(accesses)))
        peers = takewhile(lambda each: each[0].parent is block, later)
        found = [
            self._footprints.of(op, a.value, top) for op, a in peers if a.writes and not a.reads
        ]
        writes = [each[0] for each in found if each and each[0].root is first.root]
        joint = self._coverage.unrolled(writes)
        covering = joint and self._coverage.covering_op(joint)
        return None if covering is first.op else covering

    def _follows(self, op: Operation, read: Access, write: Footprint, top: Operation) -> bool:
        """Whether `op` reads only what `write` has already written in the same iteration."""
        found = self._footprints.of(op, read.value, top)
        if op is write.op or not found or found[0].root is not write.root:
            return False
        around_write = [
            each for each in (write.op, *enclosing_ops(write.op, top)) if not each.is_ancestor(op)
        ]
        return (
            bool(around_write)
            and self._dominance.precedes(around_write[-1], op)
            and all(self._coverage.is_within(each, write) for each in found)
        )

    def _is_unconditional(self, op: Operation) -> bool:
        """Whether `op` runs its one block for every value of its induction variables."""
        if len(op.regions) != 1 or len(op.regions[0].blocks) != 1:
            return False
        is_counted = bool(self._footprints.inductions(op))
        return is_counted or self._program.table.of(op).control is Control.ONCE

    def is_declared(self, op: Operation, access: Access) -> bool:
        """Whether the table, or the body of a callee, says that `op` overwrites this operand."""
        program = self._program
        operands = tuple(op.operands)
        callee = program.graph.callee.get(op)
        if callee is not None and not callee.is_external:
            positions = [i for i, operand in enumerate(operands) if operand is access.value]
            return len(positions) == 1 and positions[0] in self._overwritten_arguments(callee)
        behaviour = (
            program.table.of(op) if callee is None else program.target.functions.get(callee.name)
        )
        return (
            behaviour is not None
            and not access.reads
            and access.value in pick(operands, behaviour.overwrites)
        )

    def _overwritten_arguments(self, function: Function) -> set[int]:
        """The positions of the arguments that a function overwrites before it reads them."""
        known, callees = self._overwritten, self._program.graph.callees
        if function not in known:
            # With callees first, a long chain of calls needs no deep recursion.
            for each in post_order(function, lambda f: () if f in known else callees(f)):
                if each not in known:
                    known[each] = self._find_overwritten(each)
        return known[function]

    def _find_overwritten(self, function: Function) -> set[int]:
        if function.is_recursive or function.is_external:
            return set()
        memory = self._program.memory(function)
        memrefs = (argument for argument in function.arguments if is_memref(argument.type))
        return {a.index for a in memrefs if self.is_first(memory, memory.aliases.origins(a)[0])}

    def _region(
        self, paths: list[_Path], depth: int, entry: Block | None, covering: set[Operation]
    ) -> list[Node]:
        """The nodes of a region. Blocks after `entry` follow in an order that fits every path."""
        if entry is None:
            return []
        by_block: dict[Block, dict[Operation, list[_Path]]] = {}
        for path in paths:
            op = path[0][depth]
            by_block.setdefault(block_of(op), {}).setdefault(op, []).append(path)
        blocks = {
            block: [self._node(op, inner, depth, covering) for op, inner in ops.items()]
            for block, ops in by_block.items()
        }
        sequence = blocks.pop(entry, [])
        later = [
            Node(None, choices=[nodes], may_skip=not always_reaches(entry, {block}))
            for block, nodes in blocks.items()
        ]
        if any(map(self._program.table.blocks.is_on_cycle, blocks)):
            for node in later:
                node.may_skip = True
            later = [Node(None, choices=[later], repeats=True, may_skip=True)]
        return sequence + later

    def _node(
        self, op: Operation, paths: list[_Path], depth: int, covering: set[Operation]
    ) -> Node:
        control = self._program.table.of(op).control if op.regions else None
        is_accessed = any(len(path) == depth + 1 for path, _ in paths)
        if op in covering or is_accessed or control not in SEQUENTIAL:
            return Node(op, [each for _, each in paths], op in covering)
        by_region: dict[Region, list[_Path]] = {region: [] for region in op.regions}
        for each in paths:
            by_region[region_of(each[0][depth + 1])].append(each)
        choices = [
            self._region(inner, depth + 1, region.first_block, covering)
            for region, inner in by_region.items()
        ]
        if control is Control.WHILE:
            halves = [
                Node(None, choices=[half], may_skip=bool(i)) for i, half in enumerate(choices)
            ]
            return Node(op, choices=[halves], repeats=True)
        if control is Control.LOOP:
            counts = [count for _, _, count in self._footprints.inductions(op)] or [None]
            runs = all(map(self._coverage.is_positive, counts))
            return Node(op, choices=choices, repeats=counts != [1], may_skip=not runs)
        # With one region only, a branch may take none.
        may_skip = control is Control.BRANCH and len(op.regions) < 2
        return Node(op, choices=choices, may_skip=may_skip)


_Path: TypeAlias = tuple[list[Operation], OpAccess]


def _inside(op: Operation, accesses: Sequence[OpAccess], index: int) -> Sequence[OpAccess]:
    """The accesses in `op`, given the index of one of them."""
    start, end = index, index + 1
    while start and op.is_ancestor(accesses[start - 1][0]):
        start -= 1
    while end < len(accesses) and op.is_ancestor(accesses[end][0]):
        end += 1
    return accesses[start:end]


def _path(op: Operation, region: Region) -> list[Operation]:
    """From the op that stands in `region` down to `op`. Empty if `op` is outside."""
    path = [op]
    while path[-1].parent_region() is not region:
        if (parent := path[-1].parent_op()) is None:
            return []
        path.append(parent)
    return path[::-1]
