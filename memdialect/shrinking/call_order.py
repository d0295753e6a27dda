"""Reorders the calls of a block, given what their callees access and how many bytes they take."""

from collections.abc import Sequence
from dataclasses import replace

from xdsl.ir import Block, Operation

from memdialect.analysis.aliasing.origins import OriginKind
from memdialect.analysis.dependence.movable_storage import is_shared_by_threads, unplaced_storage
from memdialect.analysis.dependence.side_effects import SideEffects
from memdialect.analysis.frames.frames import Frames
from memdialect.analysis.frames.live_sets import Memory
from memdialect.analysis.frames.peak_usage import PeakUsage
from memdialect.analysis.manager import AnalysisManager
from memdialect.analysis.program import Program
from memdialect.shrinking.block_tree import BlockNode, BlockTree
from memdialect.shrinking.explanation import Explanation
from memdialect.shrinking.model import BlockSchedule, ScheduleStep
from memdialect.shrinking.orders import dependences_of, orders
from memdialect.shrinking.rewriting import reorder


def reorder_calls(analyses: AnalysisManager, space: str, limit: int) -> list[Explanation]:
    """Give each block that needs more than `limit` bytes the order of calls that needs fewest."""
    program = analyses.program
    if not any(program.get(SideEffects).is_confined(call) for call in program.graph.callee):
        return []
    search = _CallOrders(program, space)
    explanations: list[Explanation] = []
    reordered: dict[Block, list[Operation]] = {}
    for paths in BlockTree(program, space).roots().values():
        for node, path in paths.items():
            if node.block in reordered or not (steps := search.steps(node)):
                continue
            old = search.peak(steps)
            best = min([*orders(steps), _freeing_first(steps, space)], key=search.peak)
            if path.outer_bytes + old > limit and (new := search.peak(best)) < old:
                reordered[node.block] = [step.op for step in best]
                moved = next(b.op for a, b in zip(steps, best, strict=True) if a is not b)
                message = (
                    f"reordered calls: their block went from {old:.0f} to {new:.0f} live bytes"
                )
                explanations.append(Explanation(node.function.op, moved, message))
    if not reordered:
        return []
    before = _peaks(program)
    originals = {block: list(block.ops) for block in reordered}
    _arrange(analyses, reordered)
    # The search counts an argument for its whole call, and sees one memory space.
    if any(peak > before[key] for key, peak in _peaks(analyses.program).items()):
        _arrange(analyses, originals)
        return []
    return explanations


class _CallOrders:
    """The steps of blocks, with the calls that may move set free, and the peaks of their orders."""

    def __init__(self, program: Program, space: str) -> None:
        self._program = program
        self._space = space
        self._effects = program.get(SideEffects)
        self._frames = Frames(program, splice=False)
        self._usage = PeakUsage(self._frames)

    def steps(self, node: BlockNode) -> list[ScheduleStep]:
        """Its steps, or none if no call among them may move."""
        steps, callees = node.schedule.steps, self._program.graph.callee
        calls = {step.op for step in steps if step.op in callees and self._may_move(node, step.op)}
        if not node.may_change or not calls:
            return []
        # A call knows nothing of the order of assertions, so none may pass one.
        return [
            replace(step, barrier=False, passed_inside=())
            if step.op in calls
            else replace(step, barrier=step.barrier or not self._effects.is_confined(step.op))
            for step in steps
        ]

    def _may_move(self, node: BlockNode, call: Operation) -> bool:
        program = self._program
        aliases = program.memory(node.function).aliases
        return self._effects.is_confined(call) and all(
            origin.op.operands[0].has_one_use()
            and unplaced_storage(program, origin.op.operands[0]) is not None
            and not is_shared_by_threads(program, origin.op)
            for operand in call.operands
            for origin in aliases.backing(operand)
            if origin.kind is OriginKind.BUFFER
        )

    def peak(self, steps: Sequence[ScheduleStep]) -> float:
        live = BlockSchedule(steps, self._space).during
        return max(size + self._inside(step.op) for step, size in zip(steps, live, strict=True))

    def _inside(self, op: Operation) -> float:
        """The bytes that a call takes beyond its arguments."""
        callee = self._program.graph.callee.get(op)
        if callee is None or callee.is_external or not self._effects.is_confined(op):
            return 0
        return self._usage.live(self._frames.of_function(callee), Memory(self._space)).size


def _freeing_first(steps: Sequence[ScheduleStep], space: str) -> list[ScheduleStep]:
    """The order given, but a step that frees more than it takes runs as soon as it can."""
    live = BlockSchedule(steps, space).before
    # Each step sorts after the latest one that it has to follow.
    keys: list[tuple[int, ...]] = []
    barrier: tuple[int, ...] = (-1,)
    for time, earlier in enumerate(dependences_of(steps)):
        if steps[time].barrier or live[time + 1] >= live[time]:
            keys.append((time,))
        else:
            keys.append((*max([barrier, *(keys[each] for each in earlier)]), time))
        barrier = keys[-1] if steps[time].barrier else barrier
    return [steps[time] for time in sorted(range(len(steps)), key=keys.__getitem__)]


def _arrange(analyses: AnalysisManager, blocks: dict[Block, list[Operation]]) -> None:
    for block, ops in blocks.items():
        reorder(block, ops)
    analyses.invalidate()


def _peaks(program: Program) -> dict[tuple[Operation, str], float]:
    """For each entry point and memory space."""
    frames = program.get(Frames)
    usage = PeakUsage(frames)
    return {
        (frame.op, space): usage.live(frame, Memory(space)).size
        for frame in frames.roots
        for space in usage.spaces
    }
