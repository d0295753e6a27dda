"""Multi-buffering: a loop-carried allocation becomes a fixed number of slots."""

from dataclasses import dataclass
from typing import NamedTuple

from xdsl.dialects import arith, memref
from xdsl.dialects.builtin import UnregisteredOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern
from xdsl.rewriter import InsertPoint

from memdialect.analysis.aliasing.origins import Origin
from memdialect.analysis.dependence.guards import Guard
from memdialect.analysis.dependence.loop_carried import MultiBuffering, multi_buffering_of
from memdialect.analysis.liveness.function_memory import FunctionMemory
from memdialect.analysis.program import Program
from memdialect.analysis.sizes.polynomial import Polynomial
from memdialect.dialect.attributes import MAX_SHAPE
from memdialect.ir.builder import dynamic
from memdialect.ir.inherent import stated_alignment
from memdialect.ir.memref import memref_type
from memdialect.transforms.common.bounds import check_shape
from memdialect.transforms.common.builder import StorageBuilder, flat_type
from memdialect.transforms.common.hoisting import Hoisting
from memdialect.transforms.common.rewriting import raise_alignment, rewrite_each
from memdialect.transforms.convert_memref_to_mem.slots import (
    Planned,
    add_slot,
    first_suitable,
    free_slot,
)


class _Slots(NamedTuple):
    multi_buffering: MultiBuffering
    size: Polynomial
    guards: tuple[Guard, ...]
    seed: Origin | None
    """The buffer that the loop starts with, if it can be one of the slots."""


def multi_buffer_carried(program: Program, memory: FunctionMemory, planned: Planned) -> bool:
    """
    Multi-buffer the loop-carried allocations in `planned`, and tell whether there were any. The
    slots join `planned`, with the allocation that they stand for.
    """
    hoisting = Hoisting(program)
    decided: dict[Operation, _Slots] = {}
    seeds: set[Origin] = set()
    for origin in memory.aliases.all_origins:
        multi_buffering = multi_buffering_of(memory, origin) if origin.op in planned else None
        if multi_buffering is None:
            continue
        # `free_slot` could not tell which slot a shifted view is in.
        assert multi_buffering.induction is not None or not origin.summary.shifted
        bound, size = program.storage_bound(origin.value), program.bytes_of(origin.value)
        assert size is not None
        guards: tuple[Guard, ...] = ()
        if bound is None:
            hoist_point = hoisting.earliest(origin.op, size, multi_buffering.before.parent_region())
            assert hoist_point is not None
            guards = hoist_point.guards
        seed = _find_seed(memory, origin, multi_buffering)
        seed = seed if seed is not None and seed.op in planned and seed not in seeds else None
        seeds.update([seed] if seed else [])
        size = size if bound is None else Polynomial.of(bound)
        decided[origin.op] = _Slots(multi_buffering, size, guards, seed)
    return rewrite_each(decided, ChooseSlot(program, decided, planned))


def _find_seed(
    memory: FunctionMemory, origin: Origin, multi_buffering: MultiBuffering
) -> Origin | None:
    if len(multi_buffering.carriers) != 1 or multi_buffering.slots != 2 or origin.op.operands:
        return None
    carrier = multi_buffering.carriers[0]
    block = carrier.value.owner
    if not isinstance(block, Block) or block.parent_op() is not multi_buffering.before:
        return None
    first = carrier.sources[0]
    roots = memory.aliases.alias_roots(first)
    seed = next((r for r in roots if isinstance(r, Origin) and r.value is first), None)
    if (
        seed is None
        or seed is origin
        or first.type != origin.value.type
        or multi_buffering.before.is_ancestor(seed.op)
    ):
        return None
    is_plain = not seed.summary.captured_by and not seed.summary.shifted
    if not is_plain or seed.op.attributes != origin.op.attributes or memory.liveness.carriers(seed):
        return None
    # Taking turns, the slots assume that the carrier holds the seed in the first iteration only.
    comes_back = any(seed in memory.aliases.origins(each) for each in carrier.sources[1:])
    if comes_back and multi_buffering.induction is not None:
        return None
    graph = memory.aliases.phi_graph
    reached = graph.reached_by(seed) | graph.numbering.mask((seed,))
    others = reached & ~graph.numbering.mask((carrier,))
    return None if memory.liveness.needed_after(origin.op) & others else seed


@dataclass
class ChooseSlot(RewritePattern):
    """Replaces a loop-carried allocation by a `select` of the slot that is free."""

    program: Program
    decided: dict[Operation, _Slots]
    planned: Planned

    @op_type_rewrite_pattern
    def match_and_rewrite(
        self, op: memref.AllocOp | UnregisteredOp, rewriter: PatternRewriter, /
    ) -> None:
        if (decided := self.decided.pop(op, None)) is None:
            return
        multi_buffering = decided.multi_buffering
        slots = self._allocate(op, decided, rewriter)
        builder = StorageBuilder.before(op, rewriter)
        check_shape(builder, op.attributes.get(MAX_SHAPE), op.results[0], op.operands)
        if multi_buffering.induction is None:
            chosen = free_slot(builder, slots, [phi.value for phi in multi_buffering.carriers])
        else:
            turn = builder.binary(
                arith.RemUIOp, builder.iteration(multi_buffering.induction), len(slots)
            )
            unsuitable = [builder.compare("ne", turn, number) for number in range(len(slots) - 1)]
            chosen = first_suitable(builder, slots, unsuitable)
        rewriter.replace(op, [], [builder.reshape(chosen, memref_type(op.results[0]), op.operands)])
        del self.planned[op]

    def _allocate(
        self, op: Operation, decided: _Slots, rewriter: PatternRewriter
    ) -> list[SSAValue]:
        builder = StorageBuilder(InsertPoint.before(decided.multi_buffering.before), op, rewriter)
        type_, sizes = memref_type(op.results[0]), list[SSAValue]()
        if op.operands:
            element = self.program.sizes.element(type_.element_type)
            assert element is not None
            count = Polynomial({m: n // element.size for m, n in decided.size.terms.items()})
            length = builder.guarded(count, decided.guards, self.program.symbolic)
            type_ = flat_type(type_.element_type, length, type_.memory_space)
            sizes = dynamic([length])
        alignment = stated_alignment(op)
        slots = [
            add_slot(builder.allocate(type_, sizes, alignment), [op], self.planned)
            for _ in range(decided.multi_buffering.slots - (decided.seed is not None))
        ]
        if decided.seed is None:
            return slots
        raise_alignment(decided.seed.op, alignment or 1, rewriter)
        # The last slot has its first turn once the loop is done with the seed.
        return [*slots, decided.seed.value]
