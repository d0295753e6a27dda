"""How often an op runs."""

import math
from typing import NamedTuple

from xdsl.ir import Operation

from memdialect.analysis.control_flow import REPEATING
from memdialect.analysis.frames.frames import Frame, Frames, UnplannedAllocation
from memdialect.ir.ops import block_of, parent_of, region_of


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
