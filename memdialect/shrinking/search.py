"""Chooses the loops of one schedule, and the loops inside those, by dynamic programming."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from memdialect.shrinking.capacities import PoolCapacities
from memdialect.shrinking.fusion import FusionGroup
from memdialect.shrinking.loops import FusedLoop
from memdialect.shrinking.model import BlockBuffer, BlockSchedule, ScheduleStep
from memdialect.shrinking.recomputation import Recomputations
from memdialect.shrinking.segments import Segment, segments_of
from memdialect.shrinking.slowdown import Slowdown

_MAX_DEPTH = 3
"""Loops inside loops: rows, pixels and channels."""

_MAX_TILE_SIZE = 16
"""More slices at once than a vector holds gain no speed."""

_ROWS_PER_CALL = (8, 6, 4, 3, 2)

_TRIES = 3
"""How many loops that fit are compared, of those that end with the same slices."""

_RECOMPUTING_TRIES = 4

_MOST_NARROWING = 16
"""Recomputation is not expected to divide the windows of a loop by more than this."""

_Buffers = frozenset[BlockBuffer]


@dataclass(frozen=True)
class FusionPlan:
    """The steps of a schedule, some of them gathered into loops."""

    schedule: BlockSchedule
    stages: Sequence[int | LoopPlan]
    """A step that is not fused is given by its position in the schedule."""
    peak: int
    slowdown: Slowdown

    def loops(self) -> Iterator[LoopPlan]:
        """The outermost loops, in order."""
        for stage in self.stages:
            if isinstance(stage, LoopPlan):
                yield from stage.hoisted.loops() if stage.hoisted else ()
                yield stage


@dataclass(frozen=True)
class LoopPlan:
    """A loop, with a plan for the steps that it hoists and one for each segment of its body."""

    loop: FusedLoop
    hoisted: FusionPlan | None
    body: Sequence[tuple[Segment, FusionPlan]]
    room: int
    """The bytes that the body may use."""
    peak_before: int
    peak_inside: int
    slowdown: Slowdown

    @property
    def peak(self) -> int:
        return max(self.peak_before, self.peak_inside)


@dataclass(frozen=True)
class SearchRules:
    """What the outermost loops of a block must and may do, besides fitting."""

    allows: Callable[[FusedLoop], bool] = lambda _: True
    capacities: PoolCapacities | None = None
    allowance: float = 0
    """The scalar ops that may be repeated."""


@dataclass
class SearchCache:
    """The searches of the parts of loops, which many loops share."""

    parts: dict[Hashable, ScheduleSearch] = field(default_factory=lambda: {})
    bodies: dict[FusedLoop, list[tuple[Segment, int, ScheduleSearch]]] = field(
        default_factory=lambda: {}
    )


class _Prefix(NamedTuple):
    """The best plan for the steps before some position, by its last stage."""

    slowdown: Slowdown
    peak: int
    stage: int | LoopPlan
    previous: _Prefix | None


class ScheduleSearch:
    """The plan of least slowdown that fits a goal, for one order of some steps."""

    def __init__(
        self,
        schedule: BlockSchedule,
        cache: SearchCache,
        rules: SearchRules | None = None,
        depth: int = 0,
    ) -> None:
        self.schedule = schedule
        self._cache = cache
        self._rules = rules or SearchRules()
        self._depth = depth
        self._groups: dict[Hashable, FusionGroup] = {}
        self._recomputations = Recomputations()
        self._out_of_reach = -1
        self._plans: list[tuple[int, FusionPlan]] = []
        """Each is the answer for all goals from its peak up to the one that it was found for."""

    def cheapest(self, goal: int) -> FusionPlan | None:
        for most, plan in self._plans:
            if plan.peak <= goal and (goal <= most or not any(plan.slowdown)):
                return plan
        if goal <= self._out_of_reach:
            return None
        prefixes: list[_Prefix | None] = [start := _Prefix(Slowdown(), 0, -1, None)]
        for end in range(len(self.schedule.steps)):
            prefixes.append(self._extend(prefixes, end, goal))
        if (last := prefixes[-1]) is None:
            self._out_of_reach = goal
            return None
        stages: list[int | LoopPlan] = []
        prefix = last
        while prefix is not None and prefix is not start:
            stages.append(prefix.stage)
            prefix = prefix.previous
        plan = FusionPlan(self.schedule, stages[::-1], last.peak, last.slowdown)
        self._plans.append((goal, plan))
        return plan

    def _extend(self, prefixes: Sequence[_Prefix | None], end: int, goal: int) -> _Prefix | None:
        """The best plan up to and including step `end`."""
        schedule, best = self.schedule, None
        if (prior := prefixes[end]) is not None and self._fits_unfused(end, goal):
            best = _Prefix(prior.slowdown, max(prior.peak, schedule.during[end]), end, prior)
            if isinstance(prior.stage, int) and not any(prior.slowdown.compromises):
                return best
        room = goal - schedule.before[end + 1]
        if room < 0 or self._depth >= _MAX_DEPTH:
            return best
        for dimension in _loop_dimensions(schedule.steps[end]):
            tries = _TRIES
            for loop in self._group(end, dimension):
                if loop.rolling_bytes > room * (_MOST_NARROWING if self._rules.allowance else 1):
                    break
                if best is not None and tries <= 0 and not any(best.slowdown.compromises):
                    break
                if (prior := prefixes[loop.start]) is None:
                    continue
                if best is not None and (
                    prior.slowdown.plus(loop.slowdown) >= best.slowdown
                    or (tries <= 0 and prior.slowdown.compromises >= best.slowdown.compromises)
                ):
                    continue
                plan = self._plan_loop(loop, goal)
                tries -= plan is not None
                if plan is None and self._rules.allowance:
                    most = self._rules.allowance if best is None else best.slowdown.recomputed
                    plan = self._recomputing(loop, goal, most - prior.slowdown.recomputed)
                if plan is not None:
                    slowdown = prior.slowdown.plus(plan.slowdown)
                    if best is None or slowdown < best.slowdown:
                        best = _Prefix(slowdown, max(prior.peak, plan.peak), plan, prior)
        return best

    def _fits_unfused(self, time: int, goal: int) -> bool:
        if self.schedule.during[time] > goal:
            return False
        capacities = self._rules.capacities
        return capacities is None or capacities.hold_step(self.schedule, time)

    def _group(
        self, end: int, dimension: int, recomputed: _Buffers = frozenset(), tile_size: int = 1
    ) -> FusionGroup:
        if (key := (end, dimension, recomputed, tile_size)) not in self._groups:
            self._groups[key] = FusionGroup(self.schedule, *key)
        return self._groups[key]

    def _variant(
        self, loop: FusedLoop, recomputed: _Buffers = frozenset(), tile_size: int = 1
    ) -> FusedLoop | None:
        """The loop over the same steps that is sliced in another way."""
        group = self._group(loop.end, loop.members[-1].slicing.dimension, recomputed, tile_size)
        variant = next((each for each in group if each.start <= loop.start), None)
        return variant if variant and variant.start == loop.start else None

    def _recomputing(self, loop: FusedLoop, goal: int, most_work: float) -> LoopPlan | None:
        """The plan for a loop that does not fit, with the least recomputation that makes it."""
        if loop.lower_bound - loop.rolling_bytes > goal or most_work <= 0:
            return None
        choices = [
            choice
            for choice in self._recomputations.of(loop)
            if loop.lower_bound - choice.saved <= goal and choice.work <= most_work
        ]
        resident = (loop.overlapped or loop).resident if choices else 0
        choices = [choice for choice in choices if resident - choice.saved <= goal]
        for choice in choices[: _RECOMPUTING_TRIES - 1] + choices[_RECOMPUTING_TRIES - 1 :][-1:]:
            variant = self._variant(loop, choice.buffers)
            if variant and variant.slowdown.recomputed <= most_work and variant.is_legal:
                if (plan := self._plan_loop(variant, goal)) is not None:
                    return plan
        return None

    def _plan_loop(self, loop: FusedLoop, goal: int) -> LoopPlan | None:
        if loop.lower_bound > goal or not self._rules.allows(loop):
            return None
        plan = self._plan_parts(loop, goal)
        if plan is None and loop.overlapped is not None:
            return self._plan_parts(loop.overlapped, goal)
        return plan

    def _plan_parts(self, loop: FusedLoop, goal: int) -> LoopPlan | None:
        if loop.resident > goal or not (loop.windows or loop.merged or loop.overlap):
            return None
        room = goal - loop.resident
        if self._rules.capacities is not None:
            room = min(room, self._rules.capacities.room_beside(loop.resident_buffers()))

        slowdown, peak = loop.slowdown, 0
        body: list[tuple[Segment, FusionPlan]] = []
        for segment, shared, search in self._body(loop):
            if (plan := search.cheapest(room - shared)) is None:
                return None
            body.append((segment, plan))
            slowdown = slowdown.plus(plan.slowdown, segment.members[0].slicing.slices)
            peak = max(peak, shared + plan.peak)

        hoisted, peak_before = None, 0
        if loop.hoisted:
            search = self._hoisted(loop)
            others = self.schedule.before[loop.start] - search.schedule.before[0]
            if (hoisted := search.cheapest(goal - others)) is None:
                return None
            slowdown, peak_before = slowdown.plus(hoisted.slowdown), others + hoisted.peak
        return LoopPlan(loop, hoisted, body, room, peak_before, loop.resident + peak, slowdown)

    def _body(self, loop: FusedLoop) -> list[tuple[Segment, int, ScheduleSearch]]:
        cache, depth = self._cache, self._depth + 1
        if loop not in cache.bodies:
            body = cache.bodies[loop] = []
            for segment in segments_of(loop):
                if (key := segment.key) not in cache.parts:
                    cache.parts[key] = ScheduleSearch(segment.schedule(), cache, depth=depth)
                body.append((segment, segment.shared_bytes, cache.parts[key]))
        return cache.bodies[loop]

    def _hoisted(self, loop: FusedLoop) -> ScheduleSearch:
        schedule, steps = self.schedule, loop.hoisted
        used = {buffer for step in steps for buffer in step.buffers}
        live_in = frozenset(b for b in used if schedule.first[b] < loop.start)
        live_out = frozenset(b for b in used if schedule.last[b] > loop.end or b in loop.accesses)
        if (key := (*steps, live_in, live_out)) not in self._cache.parts:
            part = BlockSchedule(steps, schedule.space, live_in, live_out)
            self._cache.parts[key] = ScheduleSearch(part, self._cache, depth=self._depth)
        return self._cache.parts[key]

    def widened(self, plan: FusionPlan, goal: int) -> FusionPlan:
        """Where slices are calls or cut an innermost loop, run several at once if they fit."""
        stages = [s if isinstance(s, int) else self._widened_loop(s, goal) for s in plan.stages]
        peak, slowdown = 0, Slowdown()
        for stage in stages:
            if isinstance(stage, int):
                peak = max(peak, self.schedule.during[stage])
            else:
                peak, slowdown = max(peak, stage.peak), slowdown.plus(stage.slowdown)
        return FusionPlan(self.schedule, stages, peak, slowdown)

    def _widened_loop(self, plan: LoopPlan, goal: int) -> LoopPlan:
        tiled = (self._variant(plan.loop, tile_size=size) for size in _tile_sizes(plan.loop))
        # A slice is cut short only at the ends of its op, not at those of the slice around it.
        plans = [
            self._plan_loop(loop, goal)
            for loop in filter(None, tiled)
            if not self._depth or all(member.is_exact for member in loop.members)
        ]
        plan = min(filter(None, [plan, *plans]), key=lambda each: each.slowdown)
        slowdown, peak = plan.slowdown, 0
        body: list[tuple[Segment, FusionPlan]] = []
        for (segment, shared, search), (_, old) in zip(
            self._body(plan.loop), plan.body, strict=True
        ):
            body.append((segment, new := search.widened(old, plan.room - shared)))
            slices = segment.members[0].slicing.slices
            slowdown = slowdown.plus(new.slowdown, slices).plus(old.slowdown, -slices)
            peak = max(peak, shared + new.peak)
        return replace(plan, body=body, peak_inside=plan.loop.resident + peak, slowdown=slowdown)


def _loop_dimensions(step: ScheduleStep) -> list[int]:
    """The dimensions that a loop which ends with `step` may run over."""
    if (nest := step.nest) is None or step.barrier:
        return []
    return [dimension for dimension in nest.sliceable if nest.extents[dimension] > 1]


def _tile_sizes(loop: FusedLoop) -> list[int]:
    """How many slices of a loop it may be worth running as one, the most first."""
    members = loop.members
    if any(member.recomputes for member in members):
        return []
    if any(member.is_call for member in members):
        return [size for size in _ROWS_PER_CALL if size < members[-1].slicing.slices]
    if loop.rolling_bytes or loop.overlap or len({member.cadence for member in members}) > 1:
        return []
    # A short loop around a reduction gains nothing, and back ends unroll it into much code.
    main = max(members, key=lambda member: member.step.work)
    inside = main.step.loop_nest.extents[main.slicing.dimension + 1 :]
    if max(inside, default=1) > 1:
        return []
    slices = members[0].slicing.slices
    return [size for size in range(min(_MAX_TILE_SIZE, slices // 2), 1, -1) if slices % size == 0]
