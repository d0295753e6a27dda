"""Removes the deallocs of planned buffers, and the ops that only compute their operands."""

from collections.abc import Collection, Container

from xdsl.ir import Block, BlockArgument, Operation, OpResult
from xdsl.rewriter import InsertPoint, Rewriter

from memdialect.analysis.aliasing.aliases import may_point
from memdialect.analysis.control_flow import incoming
from memdialect.analysis.program import Program
from memdialect.dialect import ReleaseOp
from memdialect.ir.deallocs import DEALLOCS
from memdialect.ir.memref import is_memref
from memdialect.ir.ops import op_name, region_of
from memdialect.support.ordered_set import OrderedSet
from memdialect.transforms.common.rewriting import derived_from
from memdialect.transforms.common.signatures import drop_operands, drop_results
from memdialect.transforms.convert_memref_to_mem.dealloc_slice import (
    DeallocSlice,
    find_dealloc_slice,
)
from memdialect.transforms.convert_memref_to_mem.flags import spell_out_flags
from memdialect.transforms.convert_memref_to_mem.plannability import Verdict, decide


def remove_deallocs(program: Program, too_costly: Container[Operation]) -> tuple[Verdict, Program]:
    """
    Decide what can be planned, and return that with the analyses of what is left.

    A pointer that is taken only to decide a dealloc does not escape if the dealloc goes. So assume
    that all go, and take that back for those that cannot until nothing changes.
    """
    removed = _deallocs(program)
    kept: set[Operation] = set()
    first: tuple[Verdict, DeallocSlice] | None = None
    while True:
        program, dealloc_slice = _slice_after_flags(program, removed)
        kept.update(op for op in dealloc_slice.needed if op in removed)
        verdict = decide(_ignoring(program, dealloc_slice), kept, too_costly)
        kept |= verdict.kept_deallocs
        if kept.isdisjoint(removed):
            break
        first = first or (verdict, dealloc_slice)
        removed = OrderedSet(op for op in removed if op not in kept)
    if first is not None:
        _blame_first_causes(verdict, *first)
    if not removed:
        return verdict, program

    _insert_releases(verdict)
    _erase(program, list(removed), dealloc_slice)
    return verdict, Program(program.module, program.target)


def ignoring_dealloc_slice(program: Program) -> Program:
    """
    The analyses in which an address that only decides deallocs does not escape. This may rewrite
    flags, after which `program` is stale.
    """
    return _ignoring(*_slice_after_flags(program, _deallocs(program)))


def _slice_after_flags(
    program: Program, removed: Collection[Operation]
) -> tuple[Program, DeallocSlice]:
    while spell_out_flags(program, dealloc_slice := find_dealloc_slice(program, removed)):
        program = Program(program.module, program.target)
    return program, dealloc_slice


def _ignoring(program: Program, dealloc_slice: DeallocSlice) -> Program:
    accessing = (op for memory in program.memories() for op in memory.aliases.accesses)
    sliced = filter(dealloc_slice.ops.__contains__, accessing)
    ignored = {op for op in sliced if not any(map(may_point, op.results))}
    return Program(program.module, program.target, ignored) if ignored else program


def _deallocs(program: Program) -> OrderedSet[Operation]:
    frees = (op for memory in program.memories() for op, _ in memory.aliases.frees)
    return OrderedSet(op for op in frees if op_name(op) in DEALLOCS)


def _blame_first_causes(verdict: Verdict, first: Verdict, first_slice: DeallocSlice) -> None:
    """An address that is taken only because some dealloc stays is the effect, not the cause."""
    causes = {op: refusal for op, refusal in first.refused.items() if op in verdict.refused}
    verdict.refused |= causes
    if (culprit := min(causes, key=lambda op: causes[op].root is not None, default=None)) is None:
        return
    for op, refusal in verdict.refused.items():
        if (refusal.root or refusal).cause in first_slice.ops and op not in causes:
            verdict.refused[op] = causes[culprit].spread("its address is compared with", culprit)


def _insert_releases(verdict: Verdict) -> None:
    """A captured buffer lives until where its dealloc stood, which a `mem.release` now says."""
    for op, origins in verdict.releases.items():
        releases = [ReleaseOp(origin.value) for origin in origins if is_memref(origin.value.type)]
        Rewriter.insert_op([derived_from(op, each) for each in releases], InsertPoint.before(op))


def _bypass(block: Block) -> None:
    assert block.first_use is not None
    assert block.last_op is not None
    branch = block.first_use.operation
    Rewriter.replace_op(branch, derived_from(branch, block.last_op.clone()))


def _erase(program: Program, deallocs: list[Operation], dealloc_slice: DeallocSlice) -> None:
    for block in dealloc_slice.guarded_blocks:
        _bypass(block)
    forwarded: dict[Operation, set[int]] = {}
    results: dict[Operation, set[int]] = {}
    for value in dealloc_slice.phis:
        for edge in incoming(program.table, value) or ():
            forwarded.setdefault(edge.op, set()).add(edge.position)
        if isinstance(value, OpResult):
            results.setdefault(value.op, set()).add(value.index)
    for op, positions in forwarded.items():
        drop_operands(op, positions)

    dead = [*deallocs, *dealloc_slice.ops]
    helpers = dict.fromkeys(filter(None, map(program.graph.callee.get, dead)))
    # They use each other in cycles, so no order of erasing them is safe until the uses are gone.
    for op in dead:
        for inner in op.walk():
            inner.operands = ()
    for op in dead:
        if op.parent is not None:
            Rewriter.erase_op(op)
    for block in dealloc_slice.guarded_blocks:
        region_of(block).erase_block(block)
    for value in dealloc_slice.phis:
        if isinstance(value, BlockArgument):
            value.block.erase_arg(value)
    for op, indices in results.items():
        drop_results(op, indices)
    for helper in helpers:
        if helper.is_internal and all(call in dealloc_slice.ops for call in helper.callers):
            Rewriter.erase_op(helper.op)
