"""Dominance between blocks, ops and values."""

import math
from collections.abc import Callable, Iterable
from functools import reduce

from xdsl.ir import Block, Operation, OpResult, Region, SSAValue

from memdialect.ir.cfg import predecessors, reverse_post_order
from memdialect.ir.ops import ancestor_in, block_of, region_of
from memdialect.support.ordered_set import OrderedSet


class Dominance:
    """MLIR's `DominanceInfo`. It numbers a block's ops when first asked, so they must not move."""

    def __init__(self) -> None:
        self._positions: dict[Operation, int] = {}
        self._regions: dict[Region, dict[Block, range]] = {}

    def position(self, op: Operation) -> int:
        """The index of an op in its block."""
        if op not in self._positions:
            self._positions.update((each, n) for n, each in enumerate(block_of(op).ops))
        return self._positions[op]

    def precedes(self, first: Operation, second: Operation) -> bool:
        """Whether `first` properly dominates `second`, and does not contain it."""
        return self._dominates_op(block_of(first), first, second)

    def is_visible(self, value: SSAValue, op: Operation) -> bool:
        """Whether `op` may use `value`: its definition dominates `op` and is not erased."""
        owner = value.owner
        if isinstance(owner, Block):
            return self._dominates_op(owner, None, op)
        return owner.parent is not None and self.precedes(owner, op)

    def _dominates_op(self, block: Block, after: Operation | None, op: Operation) -> bool:
        outer = op if op.parent is block else ancestor_in(region_of(block), op)
        if outer is None or outer.parent is None:
            return False
        if outer.parent is block:
            return after is None or self.position(after) < self.position(outer)
        return self.dominates(block, outer.parent)

    def dominates(self, first: Block, second: Block) -> bool:
        """Dominance of blocks of one region. Only itself and the entry dominate a dead block."""
        if first.prev_block is None:
            return True
        if (region := region_of(first)) not in self._regions:
            self._regions[region] = _subtrees(region)
        spans = self._regions[region]
        return spans[second].start in spans.get(first, ()) if second in spans else first is second


def _subtrees(region: Region) -> dict[Block, range]:
    """Numbers the dominator tree in pre-order, and gives each block the numbers under it."""
    children = dominator_tree(region)
    order: list[Block] = []
    pending = [region.blocks[0]]
    while pending:
        order.append(block := pending.pop())
        pending += children[block]
    spans: dict[Block, range] = {}
    for number, block in reversed(list(enumerate(order))):
        end = max((spans[child].stop for child in children[block]), default=number + 1)
        spans[block] = range(number, end)
    return spans


def dominator_tree(region: Region) -> dict[Block, list[Block]]:
    """
    The blocks that each reachable block immediately dominates. By the iteration of Cooper, Harvey
    and Kennedy; xDSL's `DominanceInfo` keeps a set for each block, which is quadratic.
    """
    blocks = reverse_post_order(region)[::-1]
    number = {block: index for index, block in enumerate(blocks)}
    sources = [[number[b] for b in predecessors(block) if b in number] for block in blocks]
    entry = len(blocks) - 1
    parent = {entry: entry}

    def common(a: int, b: int) -> int:
        while a != b:
            a, b = (parent[a], b) if a < b else (a, parent[b])
        return a

    changed = True
    while changed:
        changed = False
        for index in reversed(range(entry)):
            found = reduce(common, (each for each in sources[index] if each in parent))
            changed |= parent.get(index) != found
            parent[index] = found

    children: dict[Block, list[Block]] = {block: [] for block in blocks}
    for index in range(entry):
        children[blocks[parent[index]]].append(blocks[index])
    return children


def ops_to_hoist(
    dominance: Dominance,
    values: Iterable[SSAValue],
    point: Operation,
    can_hoist: Callable[[OpResult], object],
    most: float = math.inf,
) -> list[Operation] | None:
    """
    The ops that have to stand before `point` for `values` to be defined there, nearest first.
    None if they are more than `most`, or if `can_hoist` refuses one of their results.
    """
    late, pending = OrderedSet[Operation](), list(values)
    for value in pending:
        if value.owner not in late and not dominance.is_visible(value, point):
            if not isinstance(value, OpResult) or len(late) == most or not can_hoist(value):
                return None
            late.add(value.op)
            pending += value.op.operands
    return list(late)
