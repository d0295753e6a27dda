"""Finds the peak of a whole program, and has each block do only its share of lowering it."""

from collections.abc import Mapping
from typing import NamedTuple

from memdialect.analysis.program import Program
from memdialect.shrinking.block_search import BlockPlan, BlockSearch
from memdialect.shrinking.block_tree import BlockNode, BlockPath, BlockTree
from memdialect.shrinking.capacities import PoolCapacities
from memdialect.shrinking.explanation import Explanation, explain_peak, explain_plan
from memdialect.shrinking.rewriting import apply_plan

_Paths = Mapping[BlockNode, BlockPath]


class TradeOffPoint(NamedTuple):
    """One way to plan a program. Work counts each block once, however often it runs."""

    peak: int
    """Its live bytes, to which placement may add gaps."""
    work: float
    """Its estimated run time, as a multiple of the original's."""
    arithmetic: float
    """What it computes, as a multiple of the original. More than 1 only with recomputation."""


class ShrinkOutcome(NamedTuple):
    """What was done to a program."""

    explanations: list[Explanation]
    point: TradeOffPoint
    greatest_factor: float
    """The multiple of its arithmetic in the block that recomputes most."""


class SpaceShrinker:
    """Lowers the peak of one memory space."""

    def __init__(self, program: Program, space: str, recompute: float = 1.0) -> None:
        self._roots = BlockTree(program, space).roots()
        self._capacities = PoolCapacities.of(program, space)
        self._recompute = recompute
        self._searches: dict[BlockNode, BlockSearch] = {}

    def apply(self, limit: int) -> ShrinkOutcome:
        """Bring the peak down to `limit` bytes, or as near as it will go."""
        plans = self._plans(limit)
        point = self._point(plans)
        explanations = [each for node, plan in plans.items() for each in explain_plan(node, plan)]
        for root, paths in self._roots.items():
            if (before := _peak(paths, {})) > limit or plans.keys() & paths.keys():
                explanations.append(explain_peak(root, paths, plans, before, limit))
        for node, plan in plans.items():
            apply_plan(node.block, plan)
        factor = max((plan.factor for plan in plans.values()), default=1.0)
        return ShrinkOutcome(explanations, point, factor)

    def _point(self, plans: Mapping[BlockNode, BlockPlan]) -> TradeOffPoint:
        nodes = {node for paths in self._roots.values() for node in paths}
        work = max(1, sum(step.work for node in nodes for step in node.schedule.steps))
        recomputed = sum(plan.fusion.slowdown.recomputed for plan in plans.values())
        overhead = sum(plan.fusion.slowdown.overhead for plan in plans.values())
        peak = max((_peak(paths, plans) for paths in self._roots.values()), default=0)
        arithmetic = 1 + recomputed / work
        return TradeOffPoint(peak, arithmetic + overhead / work, arithmetic)

    def _plans(self, limit: int) -> dict[BlockNode, BlockPlan]:
        goals: dict[BlockNode, int] = {}
        for paths in self._roots.values():
            goal = self._goal(paths, limit)
            for node, path in paths.items():
                if path.outer_bytes + node.schedule.peak > goal or self._overflows_a_pool(node):
                    goals[node] = min(goal - path.outer_bytes, goals.get(node, goal))
        plans = {node: self._search(node).plan(goal) for node, goal in goals.items()}
        return {node: plan for node, plan in plans.items() if plan is not None}

    def _goal(self, paths: _Paths, limit: int) -> int:
        """The lowest peak within reach. Blocks that already stay below it are never searched."""
        goal = limit
        for node in sorted(paths, key=lambda node: -paths[node].outer_bytes - node.schedule.peak):
            outer_bytes, lowest = paths[node].outer_bytes, node.schedule.peak
            if outer_bytes + lowest <= goal:
                break
            if node.may_change and (plan := self._search(node).lowest) is not None:
                lowest = min(lowest, plan.fusion.peak)
            goal = max(goal, outer_bytes + lowest)
        return goal

    def _overflows_a_pool(self, node: BlockNode) -> bool:
        capacities = self._capacities
        return node.may_change and capacities is not None and not capacities.hold(node.schedule)

    def _search(self, node: BlockNode) -> BlockSearch:
        if node not in self._searches:
            search = BlockSearch(node.schedule, self._capacities, self._recompute)
            if self._capacities is not None and search.lowest is None:
                # Nothing fits the pools, and the error should say how near it comes.
                search = BlockSearch(node.schedule, None, self._recompute)
            self._searches[node] = search
        return self._searches[node]


def _peak(paths: _Paths, plans: Mapping[BlockNode, BlockPlan]) -> int:
    return max(
        path.outer_bytes + (plans[node].fusion if node in plans else node.schedule).peak
        for node, path in paths.items()
    )
