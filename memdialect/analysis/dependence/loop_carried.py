"""The block that a buffer's lifetime is confined to, and the slots it needs if loops carry it."""

from typing import NamedTuple

from xdsl.ir import Block, Operation, Region

from memdialect.analysis.aliasing.aliases import Aliases
from memdialect.analysis.aliasing.origins import AliasRoot, Origin, Phi
from memdialect.analysis.aliasing.phi_graph import PhiGraph
from memdialect.analysis.control_flow import REPEATING
from memdialect.analysis.liveness.function_memory import FunctionMemory
from memdialect.ir.loops import Induction, inductions
from memdialect.ir.ops import ancestor_in, block_of, nesting_levels, parent_of, region_of
from memdialect.support.graphs import strongly_connected_components
from memdialect.targets import Control


class MultiBuffering(NamedTuple):
    """How to rotate the allocations of a loop-carried origin through a fixed number of slots."""

    carriers: list[Phi]
    before: Operation
    """An op outside every loop that carries it. The slots are allocated before this op."""
    slots: int
    induction: Induction | None
    """If set, iteration `n` takes slot `n % slots`. Otherwise addresses are compared."""


def lifetime_block(aliases: Aliases, origin: Origin) -> Block:
    """
    The innermost block that holds the allocation and every use of `origin`. For uses in several
    blocks of one region, that region's entry block.
    """
    block = block_of(origin.op)
    graph = aliases.phi_graph
    if phis := graph.reached_by(origin):
        while phis & ~graph.defined_in(region_of(block)):
            block = block_of(parent_of(block))
        if phis & ~graph.defined_in(block):
            block = region_of(block).blocks[0]
    if block.prev_block is not None:
        if origin.summary.captured_by is not None:
            return region_of(block).blocks[0]
        for user, _ in aliases.accesses_of(origin):
            block = enclosing_block(block, user)
    return block


def multi_buffering_of(memory: FunctionMemory, origin: Origin) -> MultiBuffering | None:
    """The slots that `origin` needs, if a loop carries an allocation of it past the next one."""
    if not memory.aliases.phis_of(origin) or not (carriers := memory.liveness.carriers(origin)):
        return None
    graph, table = memory.aliases.phi_graph, memory.table
    before = before_carrying_loops(memory, origin.op, graph.reached_by(origin))
    assert before is not None
    is_innermost = before.is_ancestor(origin.op) and all(
        not table.blocks.is_on_cycle(block_of(op))
        and (parent is before or table.of(parent).control not in REPEATING)
        for op, parent in nesting_levels(origin.op, before)
    )
    if table.of(before).control is Control.LOOP and is_innermost:
        counted = inductions(before)
        age = _greatest_age(graph, origin, carriers, before.regions[0])
        if counted and len(counted[0].lower) == 1 and age:
            return MultiBuffering(carriers, before, age + 1, counted[0])
    return MultiBuffering(carriers, before, len(carriers) + 1, None)


def before_carrying_loops(memory: FunctionMemory, op: Operation, phis: int) -> Operation | None:
    """An op outside every loop around `op` that carries one of a mask of phis, if any does."""
    graph, table = memory.aliases.phi_graph, memory.table
    before: Operation | None = None
    for inner, parent in nesting_levels(op):
        region = region_of(inner)
        if table.blocks.is_on_cycle(block_of(inner)) and graph.arguments_in(region) & phis:
            before = region.blocks[0].last_op
        if table.of(parent).control in REPEATING:
            if any(graph.arguments_in(each) & phis for each in parent.regions):
                before = parent
    return before


def enclosing_block(block: Block, op: Operation) -> Block:
    """`block`, or the innermost block around it that also holds `op`."""
    while (inside := ancestor_in(region_of(block), op)) is None:
        block = block_of(parent_of(block))
    return block if inside.parent is block else region_of(block).blocks[0]


def _greatest_age(graph: PhiGraph, origin: Origin, carriers: list[Phi], body: Region) -> int | None:
    """The most iterations that an allocation survives in a carrier, if there is a bound."""
    inside = graph.as_phis(graph.arguments_in(body) | graph.defined_in(body))

    def users(root: AliasRoot) -> list[AliasRoot]:
        return [phi for phi in graph.users.get(root, ()) if phi in inside]

    ages: dict[AliasRoot, int] = {}
    for component in reversed(strongly_connected_components([origin], users)):
        is_argument = any(root.value.owner is body.first_block for root in component)
        if is_argument and (len(component) > 1 or component[0] in users(component[0])):
            return None
        age = max(ages.get(root, 0) for root in component) + is_argument
        ages |= dict.fromkeys(component, age)
        for phi in (phi for root in component for phi in users(root)):
            ages[phi] = max(ages.get(phi, 0), age)
    return max(ages[carrier] for carrier in carriers)
