"""Applies the coalescings that have been selected."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial

from xdsl.dialects import memref
from xdsl.ir import Operation, SSAValue
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern
from xdsl.rewriter import InsertPoint

from memdialect.analysis.dependence.indexing import is_copy
from memdialect.analysis.dependence.movable_storage import exclusive_storage
from memdialect.analysis.dependence.views import Views
from memdialect.analysis.liveness.function_memory import FunctionMemory
from memdialect.analysis.program import Program
from memdialect.ir.memref import memref_type
from memdialect.transforms.common.coalescing.candidates import Coalescing, CoalescingCandidates
from memdialect.transforms.common.coalescing.groups import CoalescingGroup, select_groups
from memdialect.transforms.common.rebinding import erase_unused_views, rebind, retire
from memdialect.transforms.common.rewriting import derived_from, raise_alignment, rewrite_each


@dataclass
class ReplaceTarget(RewritePattern):
    """Replaces a new buffer by the value that dies where it is first written."""

    views: Views
    coalescings: dict[Operation, Coalescing]
    replaced: dict[SSAValue, SSAValue] = field(default_factory=dict[SSAValue, SSAValue])

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        if (coalescing := self.coalescings.pop(op, None)) is None:
            return
        maker, source, target = coalescing
        value = coalescing.copied or self.replaced.get(source.value, source.value)
        if value.type != target.value.type:
            cast = derived_from(op, self._cast(value, source.value, target.value))
            value = rewriter.insert(cast, InsertPoint.before(maker)).results[0]
        self.replaced[target.value] = value
        copied = tuple(maker.operands) if is_copy(maker) else ()
        if copied:
            rewriter.erase(maker)
        for user, positions in self.views.users(target.value).items():
            rebind(self.views, user, target.value, value, rewriter, positions)
        erase_unused_views(self.views, (each for each in copied if each is not value), rewriter)
        retire(self.views, op, rewriter)

    def _cast(self, value: SSAValue, source: SSAValue, target: SSAValue) -> Operation:
        old, new = self.views.of(source), self.views.of(target)
        assert old is not None
        assert new is not None
        if old.shape == new.shape:
            return memref.CastOp.get(value, memref_type(target))
        shape = memref_type(target).get_shape()
        strides = [stride // new.width for stride in new.strides if isinstance(stride, int)]
        return memref.ReinterpretCastOp.from_dynamic(value, [0], shape, strides, target.type)


@dataclass
class WidenSurvivor(RewritePattern):
    """Gives storage that remains the alignment, or the place, of the buffers that it replaces."""

    groups: dict[Operation, CoalescingGroup]

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        if (group := self.groups.pop(op, None)) is None:
            return
        if group.lent is not None:
            rewriter.replace(op, [], [group.lent.storage])
        else:
            raise_alignment(op, group.alignment, rewriter)


def coalesce(views: Views, groups: Sequence[CoalescingGroup]) -> None:
    coalescings = {each.target.op: each for group in groups for each in group.coalescings}
    rewrite_each(coalescings, ReplaceTarget(views, coalescings))
    of_storage = {
        survivor.storage.owner: group
        for group in groups
        for survivor in group.survivors
        if isinstance(survivor.storage.owner, Operation)
    }
    rewrite_each(of_storage, WidenSurvivor(of_storage))


def coalesce_buffers(
    program: Program,
    memories: Iterable[FunctionMemory],
    find: Callable[[CoalescingCandidates], list[Coalescing]],
) -> bool:
    """Coalesce the `mem.buffer`s that `find` proposes, and tell whether any could be."""
    groups: list[CoalescingGroup] = []
    for memory in memories:
        candidates = CoalescingCandidates(program, memory, partial(exclusive_storage, program))
        groups += select_groups(candidates, find(candidates))
    coalesce(program.get(Views), groups)
    return bool(groups)
