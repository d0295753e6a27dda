"""
Lets allocations that flow into the same phis share a few slots.

A phi keeps live every buffer that it may be. So after a switch whose cases each yield a new buffer,
or a row of branches and loops that each may replace one, all would be live though one is in use.
"""

from collections.abc import Container, Hashable, Iterator
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

from xdsl.dialects import memref
from xdsl.dialects.builtin import MemRefType, UnregisteredOp
from xdsl.ir import Operation, Region, SSAValue
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from memdialect.analysis.aliasing.origins import AliasRoot, Origin
from memdialect.analysis.control_flow import AT_MOST_ONCE
from memdialect.analysis.dependence.loop_carried import before_carrying_loops, enclosing_block
from memdialect.analysis.dependence.movable_storage import is_shared_by_threads, sharing_scope
from memdialect.analysis.liveness.function_memory import FunctionMemory
from memdialect.analysis.program import Program
from memdialect.dialect import LendOp
from memdialect.dialect.attributes import MAX_SHAPE, OFFSET
from memdialect.ir.inherent import stated_alignment
from memdialect.ir.memref import has_identity_layout, is_memref, memref_type
from memdialect.ir.ops import block_of, nesting_levels, op_name, region_of
from memdialect.support.bitsets import union
from memdialect.support.graphs import connected_components
from memdialect.targets import Control
from memdialect.transforms.common.builder import StorageBuilder, flat_type
from memdialect.transforms.common.rewriting import rewrite_each
from memdialect.transforms.convert_memref_to_mem.slots import Planned, add_slot, free_slot
from memdialect.verification.passed_storage import storage_operands

# An allocation compares each slot with each value that may hold one.
_MOST_SLOTS = 8
# Slots are live throughout, and comparing addresses rules out in-place ops. They must earn that.
_LEAST_GAIN = 3


class Sharing(NamedTuple):
    """Allocations that are to share slots."""

    before: Operation
    """The slots are allocated before this op."""
    slots: int
    live_roots: dict[Origin, list[AliasRoot]]
    """For each allocation, the values that may still need a slot when it takes one."""


def share_slots(program: Program, memory: FunctionMemory, planned: Planned) -> bool:
    """Replace groups of `planned` allocations by slots, and tell whether there were any."""
    pattern = TakeSlot({})
    for sharing in find_sharings(program, memory, planned):
        slots = _allocate(program, sharing, planned)
        # Later ones go first, since they compare the addresses of earlier ones.
        for origin, live_roots in reversed(sharing.live_roots.items()):
            pattern.choices[origin.op] = (slots, [root.value for root in live_roots])
            del planned[origin.op]
    return rewrite_each(pattern.choices, pattern)


def find_sharings(
    program: Program, memory: FunctionMemory, planned: Container[Operation]
) -> list[Sharing]:
    groups = _alike_in_webs(program, memory, planned)
    return list(filter(None, (_sharing(program, memory, group) for group in groups)))


def _alike_in_webs(
    program: Program, memory: FunctionMemory, planned: Container[Operation]
) -> Iterator[list[Origin]]:
    """Allocations that phis connect, and that one slot could serve, each set in program order."""
    graph = memory.aliases.phi_graph
    for web in connected_components(graph.merged_origins, graph.neighbours):
        origins = [root for root in web if isinstance(root, Origin) and root.op in planned]
        groups: dict[Hashable, list[Origin]] = {}
        for origin in sorted(origins, key=graph.numbering.bit.__getitem__):
            if len(origins) > 1 and _can_take_slot(program, origin):
                groups.setdefault(_kind_of_slot(program, origin), []).append(origin)
        yield from (group for group in groups.values() if len(group) > 1)


def _can_take_slot(program: Program, origin: Origin) -> bool:
    summary, attributes = origin.summary, origin.op.attributes
    is_watched = summary.captured_by or summary.synchronized or summary.exposed or summary.shifted
    if is_watched or OFFSET in attributes or MAX_SHAPE in attributes:
        return False
    # The verifier could not tell that two chosen slots, lent to one call, are not the same.
    lends = (use.operation for use in origin.value.uses if isinstance(use.operation, LendOp))
    calls = (use.operation for lend in lends for use in lend.results[0].uses)
    if any(len(storage_operands(call)) > 1 for call in calls):
        return False
    return op_name(origin.op) == "memref.alloc" and not is_shared_by_threads(program, origin.op)


def _kind_of_slot(program: Program, origin: Origin) -> Hashable:
    type_ = memref_type(origin.value)
    is_plain = has_identity_layout(type_) and not program.is_shaped(type_.memory_space)
    shape: Hashable = None
    if origin.op.operands or not is_plain:
        shape = (type_, tuple(program.symbolic.shape(origin.value)))
    attributes = frozenset(item for item in origin.op.attributes.items() if item[0] != "alignment")
    scope = sharing_scope(program, origin.op)
    return type_.element_type, type_.memory_space, shape, attributes, scope


def _sharing(program: Program, memory: FunctionMemory, group: list[Origin]) -> Sharing | None:
    graph, first = memory.aliases.phi_graph, group[0]
    phis = union(map(graph.reached_by, group))
    block = reduce(enclosing_block, (origin.op for origin in group), block_of(first.op))
    start = block.find_ancestor_op_in_block(first.op) or block.last_op
    assert start is not None
    before = before_carrying_loops(memory, start, phis) or start
    if first.op.operands:
        # Only where the first stands is their size known to be valid, and only as far as it goes.
        if before is not first.op or phis & ~(graph.reached_by(first) | graph.defined_in(block)):
            return None
    if sharing_scope(program, before) != sharing_scope(program, first.op):
        return None

    roots = phis | graph.numbering.mask(group)
    masks = {
        origin: memory.liveness.needed_after(origin.op) & roots & ~graph.numbering.mask((origin,))
        for origin in group
    }
    slots = 1 + max(mask.bit_count() for mask in masks.values())
    sizes = [program.sizes.static_bytes(memref_type(origin.value)) or 1 for origin in group]
    is_free = (
        before is start
        and len({origin.value.type for origin in group}) == 1
        and _are_exclusive(program, group, start)
    )
    if slots > _MOST_SLOTS or not (is_free or sum(sizes) > _LEAST_GAIN * slots * max(sizes)):
        return None
    live_roots = {origin: graph.numbering.members(mask) for origin, mask in masks.items()}
    is_comparable = all(
        is_memref(root.value.type) and program.dominance.is_visible(root.value, origin.op)
        for origin, each in live_roots.items()
        for root in each
    )
    if slots > 1 and not (is_comparable and _has_addresses(program, first)):
        return None
    return Sharing(before, slots, live_roots)


def _are_exclusive(program: Program, group: list[Origin], top: Operation) -> bool:
    """Whether one run of `top` makes at most one of these allocations, and that only once."""
    entered_at: dict[Region, Operation] = {}
    for origin in group:
        if origin.op is top or not top.is_ancestor(origin.op):
            return False
        for op, parent in nesting_levels(origin.op, top):
            if program.table.of(parent).control not in AT_MOST_ONCE or block_of(op).prev_block:
                return False
            if entered_at.setdefault(region_of(op), op) is not op:
                return False
            if len(parent.regions) > 1 and program.table.of(parent).control is not Control.BRANCH:
                return False
    return True


def _has_addresses(program: Program, origin: Origin) -> bool:
    """Whether the back end can be relied on to compare the addresses of such buffers."""
    pool = program.pool_like(origin.memory_space)
    is_bytes = pool is None or (pool.flat and not pool.partitions and pool.lowered_as == "views")
    execution = program.execution
    return is_bytes and not (execution.scope_of(origin.op) or execution.kernel_of(origin.op))


def _allocate(program: Program, sharing: Sharing, planned: Planned) -> list[SSAValue]:
    allocs = [origin.op for origin in sharing.live_roots]
    types = [memref_type(op.results[0]) for op in allocs]
    type_: MemRefType = types[0]
    if len(set(types)) > 1:
        length = max(each.element_count() for each in types)
        type_ = flat_type(type_.element_type, length, type_.memory_space)
    asked = [stated_alignment(op) for op in allocs]
    alignment = max(filter(None, asked), default=None)
    builder = StorageBuilder.before(sharing.before)
    builder.source = allocs[0]
    return [
        add_slot(builder.allocate(type_, allocs[0].operands, alignment), allocs, planned)
        for _ in range(sharing.slots)
    ]


@dataclass
class TakeSlot(RewritePattern):
    """Replaces an allocation by the first of some slots that none of some values points to."""

    choices: dict[Operation, tuple[list[SSAValue], list[SSAValue]]]

    @op_type_rewrite_pattern
    def match_and_rewrite(
        self, op: memref.AllocOp | UnregisteredOp, rewriter: PatternRewriter, /
    ) -> None:
        if (choice := self.choices.pop(op, None)) is None:
            return
        builder = StorageBuilder.before(op, rewriter)
        slot, type_ = free_slot(builder, *choice), memref_type(op.results[0])
        rewriter.replace(op, [], [slot if slot.type == type_ else builder.reshape(slot, type_, ())])
