"""mem-elide-copies."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from xdsl.ir import Operation, SSAValue
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern
from xdsl.rewriter import InsertPoint, Rewriter

from memdialect.analysis.dependence.indexing import is_copy
from memdialect.analysis.dependence.views import Views
from memdialect.analysis.manager import Preserved
from memdialect.analysis.program import Program
from memdialect.ir.linalg import assigning_op
from memdialect.ir.values import before_user
from memdialect.transforms.common.coalescing.candidates import CoalescingCandidates
from memdialect.transforms.common.coalescing.rewriting import coalesce_buffers
from memdialect.transforms.common.copies.read_only import ReadOnlyCopies, ReadSource, independent
from memdialect.transforms.common.pass_manager import ManagedPass, PassManager
from memdialect.transforms.common.rebinding import erase_unused_views, retire, retire_all
from memdialect.transforms.common.rewriting import derived_from, rewrite_each
from memdialect.transforms.elide_copies.dead_writes import DeadWrites
from memdialect.transforms.elide_copies.fills import Fill, Fills
from memdialect.transforms.elide_copies.forwarding import Forwarder, Forwarding


@dataclass
class RepeatFill(RewritePattern):
    """Replaces a copy from a filled buffer by a fill of its target."""

    views: Views
    fills: dict[Operation, Fill]

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        if (fill := self.fills.pop(op, None)) is None:
            return
        source, target = op.operands
        if fill.has_fixed_rank:
            from xdsl.dialects.linalg.ops import FillOp

            repeated = assigning_op(FillOp, fill.value, target)
        else:
            repeated = fill.op.clone({fill.memref: target})
        rewriter.replace(op, derived_from(op, repeated))
        erase_unused_views(self.views, [source], rewriter)


@dataclass
class ComputeInTarget(RewritePattern):
    """Erases a copy, and makes the ops that wrote its source write its target instead."""

    views: Views
    forwardings: dict[Operation, Forwarding]

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        if (forwarding := self.forwardings.pop(op, None)) is None:
            return
        _, source, start, late_views = forwarding
        target = op.operands[1]
        earlier: dict[SSAValue, SSAValue] = {}
        for view in late_views:
            rewriter.insert(view.clone(earlier), InsertPoint.before(start))
        rewriter.erase(op)
        rewriter.replace_all_uses_with(source.value, earlier.get(target, target))
        if is_copy(start) and start.operands[0] is start.operands[1]:
            rewriter.erase(start)
        erase_unused_views(self.views, [target], rewriter)
        retire(self.views, source.op, rewriter)


def _fills(program: Program) -> Iterator[Fills]:
    return (Fills(program, memory) for memory in program.memories())


def _repeat_fills(program: Program) -> bool:
    fills = {copy: fill for each in _fills(program) for copy, fill in each.copied().items()}
    return rewrite_each(fills, RepeatFill(program.get(Views), fills))


def _drop_dead_writes(program: Program) -> bool:
    found = [DeadWrites(program, memory) for memory in program.memories()]
    for dead in found:
        for op in dead.ops:
            Rewriter.erase_op(op)
        retire_all(program.get(Views), (buffer.op for buffer in dead.buffers))
    return any(dead.ops for dead in found)


def _coalesce_copies(program: Program) -> bool:
    return coalesce_buffers(program, program.memories(), CoalescingCandidates.of_copies)


def _compute_in_targets(program: Program) -> bool:
    forwardings = {
        each.copy: each
        for memory in program.memories()
        for each in Forwarder(program, memory).forwardings()
    }
    return rewrite_each(forwardings, ComputeInTarget(program.get(Views), forwardings))


def _read_sources(program: Program) -> bool:
    found = (each for memory in program.memories() for each in ReadOnlyCopies(program, memory))
    copies = {each.copy: each for each in independent(each for each in found if each.is_free)}
    return rewrite_each(copies, ReadSource(program.get(Views), copies))


def _sink_fills(program: Program) -> bool:
    users = {fill: user for each in _fills(program) for fill, user in each.sinking().items()}
    for fill, user in users.items():
        fill.detach()
        Rewriter.insert_op(fill, before_user(user))
    return bool(users)


# Fills sink before a temporary moves into its target, so that only a live target takes one.
_STEPS: tuple[Callable[[Program], bool], ...] = (
    _repeat_fills,
    _drop_dead_writes,
    _coalesce_copies,
    _sink_fills,
    _compute_in_targets,
    _read_sources,
)


@dataclass(frozen=True, kw_only=True)
class ElideCopiesPass(ManagedPass):
    """
    Removes copies and writes that only cost memory.

    A copy of a filled buffer becomes a fill, and fills sink to their first use. A buffer that is
    never read is erased, with its writes. A copy at the last use of its source is erased by
    coalescing the two buffers, also across loop iterations; if the target is part of a larger
    buffer, that must be live already. A copy that is only read is replaced by its source, if that
    does not change meanwhile. No data moves to another memory space or pool, and storage that is
    shared, placed, pinned or escapes is left alone.
    """

    name = "mem-elide-copies"

    def run(self, manager: PassManager) -> Preserved:
        analyses = manager.analyses
        for step in _STEPS:
            analyses.invalidate(Preserved.unless(step(analyses.program)))
        return Preserved.ALL
