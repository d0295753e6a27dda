"""How values and control pass between blocks and regions."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from xdsl.ir import BlockArgument, Operation, OpResult, Region, SSAValue

from memdialect.analysis.effects import OpTable
from memdialect.dialect import ScopeOp
from memdialect.ir.cfg import always_reaches, exits, passed_to
from memdialect.ir.ops import (
    ancestor_in,
    block_of,
    constant_value,
    op_name,
    region_of,
    select_choices,
)
from memdialect.targets import Control

SEQUENTIAL = (Control.ONCE, Control.BRANCH, Control.LOOP, Control.WHILE)
"""The regions that one thread runs in a known order."""
AT_MOST_ONCE = (Control.ONCE, Control.BRANCH)
REPEATING = (Control.LOOP, Control.WHILE)


class Edge(NamedTuple):
    """An operand that is forwarded to a block argument or to the result of an op with regions."""

    op: Operation
    position: int

    @property
    def value(self) -> SSAValue:
        return self.op.operands[self.position]


def incoming(table: OpTable, value: SSAValue) -> list[Edge] | None:
    """
    The operands that are forwarded to a block argument or a region's result, if all are known.
    """
    if isinstance(value, OpResult):
        op = value.op
        if not op.regions:
            return None
        control = table.of(op).control
        if control not in SEQUENTIAL:
            return None
        regions = op.regions[:1] if control is Control.WHILE else op.regions
        senders = [terminator for region in regions for terminator in exits(region)]
        if control is Control.LOOP:
            senders.insert(0, op)
        return _from_the_end(senders, len(op.results) - value.index)

    assert isinstance(value, BlockArgument)
    block = value.block
    if block.prev_block is not None:
        branches = list(block.uses)
        if len(branches) > 1:
            # The edge into a cycle comes before its back edge.
            rank = table.blocks.rank
            branches.sort(key=lambda use: (rank(block_of(use.operation)), use.index))
        if not all(table.of(use.operation).pure for use in branches):
            return None
        return [
            Edge(use.operation, passed_to(use.operation, use.index) + value.index)
            for use in branches
        ]

    op = block.parent_op()
    # Only a loop with results, or a while loop, forwards any.
    if op is None or not (op.results or len(op.regions) == 2):
        return None
    control = table.of(op).control
    distance = len(block.args) - value.index
    if control is Control.LOOP and distance <= len(op.results):
        return _from_the_end([op, *exits(op.regions[0])], distance)
    if control is Control.WHILE:
        before, after = op.regions
        senders = [op, *exits(after)] if block.parent is before else exits(before)
        return _from_the_end(senders, distance)
    return None


def _from_the_end(senders: Sequence[Operation], distance: int) -> list[Edge] | None:
    """The operand of each sender at `distance` from its last: bounds and conditions come first."""
    if any(len(sender.operands) < distance for sender in senders):
        return None
    return [Edge(sender, len(sender.operands) - distance) for sender in senders]


def possible_values(table: OpTable, value: SSAValue) -> Sequence[SSAValue] | None:
    """The values that a block argument, a region's result or a select is always one of."""
    if (edges := incoming(table, value)) is not None:
        return [edge.value for edge in edges]
    return select_choices(value) or None


def concurrent_region(table: OpTable, op: Operation, *, or_scope: bool = False) -> Region:
    """The innermost region around `op` that may run twice at once, or else its function's body."""
    region = region_of(op)
    while (parent := region.parent) is not None and table.of(parent).control in SEQUENTIAL:
        if parent.parent is None or (or_scope and isinstance(parent, ScopeOp)):
            break
        region = region_of(parent)
    return region


def scope_region(table: OpTable, op: Operation) -> Region:
    """The innermost function body, concurrent region or `mem.scope` around `op`."""
    return concurrent_region(table, op, or_scope=True)


def is_always_followed(table: OpTable, op: Operation, goals: Collection[Operation]) -> bool:
    """Whether every path from `op` meets one of `goals` before it leaves or comes back."""
    block, region = block_of(op), region_of(op)
    if any(goal.parent is block for goal in goals):
        return True
    tops = {top for goal in goals if (top := ancestor_in(region, goal)) is not None}
    blocks = {top.parent for top in tops if top.parent and _always_runs(table, top, goals)}
    return block in blocks or (bool(blocks) and always_reaches(block, blocks))


def _always_runs(table: OpTable, op: Operation, goals: Collection[Operation]) -> bool:
    control = table.of(op).control if op.regions else None
    if control not in AT_MOST_ONCE:
        return op in goals
    is_taken = op_name(op) == "scf.if" and constant_value(op.operands[0])
    if control is Control.BRANCH and len(op.regions) == 1:
        return False
    regions = op.regions[:1] if is_taken else op.regions
    return all(
        region.first_block is not None
        and any(_always_runs(table, inner, goals) for inner in region.first_block.ops)
        for region in regions
    )
