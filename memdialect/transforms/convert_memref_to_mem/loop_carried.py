"""Coalesces loop-carried buffers, before they are multi-buffered."""

from memdialect.analysis.dependence.movable_storage import future_storage
from memdialect.analysis.liveness.function_memory import FunctionMemory
from memdialect.analysis.program import Program
from memdialect.transforms.common.coalescing.candidates import CoalescingCandidates
from memdialect.transforms.common.coalescing.groups import select_groups
from memdialect.transforms.common.coalescing.rewriting import coalesce
from memdialect.transforms.convert_memref_to_mem.slots import Planned


def coalesce_loop_carried(program: Program, memory: FunctionMemory, planned: Planned) -> bool:
    """
    Coalesce those `planned` allocations that flow into a phi, and tell whether there were any.
    This must precede multi-buffering, whose selects hide that the buffers form one chain.
    """
    candidates = CoalescingCandidates(
        program, memory, lambda each: future_storage(program, each) if each.op in planned else None
    )
    possible = candidates.in_place(candidates.of_copies())
    groups = [
        group
        for group in select_groups(candidates, possible)
        if any(memory.aliases.phis_of(each.target) for each in group.coalescings)
    ]
    coalesce(candidates.views, groups)
    for coalescing in (each for group in groups for each in group.coalescings):
        if coalescing.target.op.parent is None:
            del planned[coalescing.target.op]
    return bool(groups)
