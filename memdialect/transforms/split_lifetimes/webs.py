"""Partitions the accesses of a buffer into def-use webs, as a register allocator does."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from xdsl.ir import Operation
from xdsl.utils.disjoint_set import IntDisjointSet

from memdialect.analysis.aliasing.origins import OpAccess
from memdialect.analysis.dependence.full_overwrites import Node
from memdialect.support.bitsets import bits, union


class Web(NamedTuple):
    """A def-use web: accesses that pass data to each other, and to no others."""

    accesses: list[OpAccess]
    allocate_before: Operation | None
    """The latest op before which its buffer can be allocated. None means where the original is."""
    is_repeated: bool
    """Whether that op is in a loop that the original is not."""
    is_anchored: bool
    """Whether it has to keep the original buffer."""


def find_webs(
    tree: list[Node], is_anchored: Callable[[OpAccess], bool], outlives: bool
) -> list[Web]:
    """
    The webs of a buffer's accesses, in program order. The anchored ones, which must keep the
    buffer, all join one web. So does what the buffer holds last, if it `outlives` the tree.
    """
    return _WebBuilder(tree, is_anchored).webs(outlives)


class _WebBuilder:
    """Builds webs as the sets of a union-find. The set of 0 is the anchored web."""

    def __init__(self, tree: list[Node], is_anchored: Callable[[OpAccess], bool]) -> None:
        self._tree = tree
        self._is_anchored = is_anchored
        self._sets = IntDisjointSet(size=1)
        self._web_of: dict[Node, int] = {}
        self._live_before: dict[Node, int | None] = {}
        self._summaries: dict[Node, tuple[bool, bool]] = {}
        self._inside: dict[Node, int] = {}
        self._allocated_at: dict[Node, int] = {}

    def webs(self, outlives: bool) -> list[Web]:
        self._propagate_liveness(self._tree, 0 if outlives else None)
        while True:
            self._allocated_at.clear()
            for node in self._tree:
                self._gather(node)
            points = dict(self._allocation_points(self._tree, ~1, False))
            for web, (node, _) in points.items():
                if node is not None:
                    self._allocated_at[node] = self._allocated_at.get(node, 0) | 1 << web
            if not self._join_overlapping(outlives):
                break
        webs: dict[int, Web] = {}
        for leaf in (leaf for node in self._tree for leaf in node.leaves()):
            number = self._sets[self._web_of[leaf]]
            if number not in webs:
                node, is_repeated = points.get(number, (None, False))
                webs[number] = Web([], node and node.op, is_repeated, number == 0)
            webs[number].accesses.extend(leaf.accesses)
        return list(webs.values())

    def _join(self, first: int | None, second: int | None) -> int | None:
        if first is None or second is None:
            return second if first is None else first
        low, high = sorted((self._sets[first], self._sets[second]))
        self._sets.union_left(low, high)
        return low

    def _propagate_liveness(self, sequence: Sequence[Node], live: int | None) -> int | None:
        """The web that is live before `sequence`, given the one that is live after it."""
        for node in reversed(sequence):
            if node.accesses:
                web = self._web_of[node] = self._sets.add() if live is None else live
                if any(map(self._is_anchored, node.accesses)):
                    self._join(web, 0)
                live = None if node.overwrites else web
            else:
                at_end, before = live, live if node.may_skip else None
                if node.repeats and self._summary(node)[0]:
                    before = at_end = self._sets.add() if live is None else live
                for choice in node.choices:
                    before = self._join(before, self._propagate_liveness(choice, at_end))
                live = before
            self._live_before[node] = live
        return live

    def _summary(self, node: Node) -> tuple[bool, bool]:
        """Whether `node` may read the earlier contents, and whether it may preserve them."""
        if node.accesses:
            return not node.overwrites, not node.overwrites
        if node not in self._summaries:
            uses, keeps = False, node.may_skip
            for choice in node.choices:
                is_kept = True
                for child_uses, child_keeps in map(self._summary, choice):
                    uses |= is_kept and child_uses
                    is_kept &= child_keeps
                keeps |= is_kept
            self._summaries[node] = (uses, keeps)
        return self._summaries[node]

    def _gather(self, node: Node) -> int:
        """The webs that are accessed in `node`, as bits."""
        mask = 1 << self._sets[self._web_of[node]] if node.accesses else 0
        for child in (child for choice in node.choices for child in choice):
            mask |= self._gather(child)
        self._inside[node] = mask
        return mask

    def _allocation_points(
        self, sequence: Sequence[Node], local: int, in_loop: bool
    ) -> Iterator[tuple[int, tuple[Node | None, bool]]]:
        """Where the webs in `local`, all inside `sequence`, can be allocated. Later is better."""
        seen, again = 0, 0
        for node in sequence:
            again |= seen & self._inside[node]
            seen |= self._inside[node]
        seen = 0
        for node in sequence:
            first_here = self._inside[node] & local & ~seen
            seen |= self._inside[node]
            live = self._live_before[node]
            if live is not None:
                first_here &= ~(1 << self._sets[live])
            if node.op is not None:
                yield from ((web, (node, in_loop)) for web in bits(first_here))
            masks = [union(self._inside[child] for child in each) for each in node.choices]
            for index, choice in enumerate(node.choices):
                elsewhere = again | union(masks[:index] + masks[index + 1 :])
                inner = self._inside[node] & local & ~elsewhere
                yield from self._allocation_points(choice, inner, in_loop or node.repeats)

    def _join_overlapping(self, outlives: bool) -> bool:
        """
        Join the webs whose buffers would be live at once, and say whether there were any. One that
        is overwritten twice is live in between, and another in that gap would double the bytes.
        """
        earlier: dict[Node, int] = {}
        later: dict[Node, int] = {}
        self._sweep(self._tree, 0, earlier, backwards=False)
        self._sweep(self._tree, int(outlives), later, backwards=True)
        overlaps = [
            (self._web_of[leaf], web)
            for leaf, mask in earlier.items()
            for web in bits(mask & later[leaf] & ~self._inside[leaf])
        ]
        for first, second in overlaps:
            self._join(first, second)
        return bool(overlaps)

    def _sweep(
        self, sequence: Sequence[Node], mask: int, at_leaf: dict[Node, int], *, backwards: bool
    ) -> int:
        """The webs that are accessed earlier, or later, with no allocation in between."""
        for node in reversed(sequence) if backwards else sequence:
            allocated = self._allocated_at.get(node, 0)
            if not backwards:
                mask &= ~allocated
            if node.accesses:
                at_leaf[node] = mask
            entering = mask
            if node.repeats:
                entering |= self._inside[node] & ~self._allocated_within(node)
            for choice in node.choices:
                self._sweep(choice, entering, at_leaf, backwards=backwards)
            mask |= self._inside[node] & ~self._allocated_within(node)
            if backwards:
                mask &= ~allocated
        return mask

    def _allocated_within(self, node: Node) -> int:
        mask = 0
        for child in (child for choice in node.choices for child in choice):
            mask |= self._allocated_at.get(child, 0) | self._allocated_within(child)
        return mask
