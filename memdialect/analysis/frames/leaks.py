"""Which heap allocations may never be freed, and how often they are made."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from xdsl.dialects.builtin import i1
from xdsl.ir import Operation

from memdialect.analysis.control_flow import REPEATING, is_always_followed
from memdialect.analysis.frames.frames import Frame, Frames, UnplannedAllocation
from memdialect.ir.ops import block_of, blocks_in, nesting_levels, parent_of, region_of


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


def may_leak(frames: Frames, unplanned: UnplannedAllocation, frees: Sequence[Operation]) -> bool:
    """Whether some path neither frees a heap allocation nor returns it."""
    program, origin, function = frames.program, unplanned.origin, unplanned.timeline.function
    aliases = program.memory(function).aliases
    ends = [*frees, *(aliases.returns if origin.is_returned else ())]
    if is_always_followed(program.table, origin.op, ends):
        return False
    if not ends or not aliases.phis_of(origin):
        return not origin.is_returned or first_repetition(frames, unplanned) is not None
    # It reaches a phi. Its loop must free one in every iteration, or carry an ownership flag.
    for op, outer in nesting_levels(origin.op):
        if program.table.blocks.is_on_cycle(block_of(op)):
            blocks = [b for b in outer.regions[0].blocks if program.table.blocks.is_on_cycle(b)]
        elif program.table.of(outer).control in REPEATING:
            blocks = blocks_in(outer)
        else:
            continue
        inside = [free for free in frees if any(each.is_ancestor(free) for each in blocks)]
        has_flag = any(argument.type == i1 for each in blocks for argument in each.args)
        return not inside or not (has_flag or is_always_followed(program.table, op, inside))
    return False
