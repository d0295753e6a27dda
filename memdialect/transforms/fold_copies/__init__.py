"""mem-fold-copies."""

from dataclasses import dataclass

from xdsl.ir import Operation
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern
from xdsl.rewriter import InsertPoint

from memdialect.analysis.dependence.views import Views
from memdialect.analysis.frames.frames import Frames
from memdialect.analysis.manager import Preserved
from memdialect.analysis.program import Program
from memdialect.ir.dominance import Dominance
from memdialect.transforms.common.copies.read_only import ReadOnlyCopies, ReadOnlyCopy, ReadSource
from memdialect.transforms.common.copies.substitution import substitute
from memdialect.transforms.common.pass_manager import ManagedPass, PassManager
from memdialect.transforms.common.rebinding import retire
from memdialect.transforms.common.rewriting import move_op, rewrite_each
from memdialect.transforms.fold_copies.parts import Part, PartFinder, late_ops


@dataclass
class ComputeInWhole(RewritePattern):
    """Erases a copy to a part of a buffer, and makes the ops before it work on that part."""

    views: Views
    parts: dict[Operation, Part]

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        if (part := self.parts.pop(op, None)) is None:
            return
        target, buffers = op.operands[1], [each.buffer for each in part.stretches]
        # Earlier parts have moved ops.
        dominance = Dominance()
        first = min((each.op for each in buffers), key=dominance.position)
        late = late_ops(self.views, dominance, target, first)
        assert late is not None
        for each in late:
            move_op(each, InsertPoint.before(first), rewriter)
        rewriter.erase(op)
        for buffer in buffers:
            substitute(buffer.value, target, rewriter)
        for buffer in buffers:
            retire(self.views, buffer.op, rewriter)


@dataclass(frozen=True, kw_only=True)
class FoldCopiesPass(ManagedPass):
    """
    Computes the parts of a concatenation in place, and reads a part in place of its copy.

    Either makes a larger buffer live for longer, so it is done only where the peak of live bytes
    does not rise. Run it after `mem-fold-inplace`, which settles that peak. A part that is updated
    in place moves with all its updates. Parts must be constant boxes, and used only by loads,
    stores, subviews and linalg ops. Storage that is placed, pinned or escapes is left alone.
    """

    name = "mem-fold-copies"

    def run(self, manager: PassManager) -> Preserved:
        # A whole may be a part of another in turn.
        while _fold(manager.analyses.program):
            manager.analyses.invalidate()
        return Preserved.ALL


def _fold(program: Program) -> bool:
    found = [
        (memory, list(PartFinder(program, memory)), list(ReadOnlyCopies(program, memory)))
        for memory in (program.memory(each) for each in program.functions if each.allocates)
    ]
    if not any(parts or copies for _, parts, copies in found):
        return False
    from memdialect.transforms.fold_copies.budget import PeakBudget
    from memdialect.transforms.fold_copies.selection import CopySelector

    budget = PeakBudget(program.get(Frames))
    wholes: dict[Operation, Part] = {}
    sources: dict[Operation, ReadOnlyCopy] = {}
    # What costs nothing comes first, since it may lower the peak that the rest has to keep.
    for is_local in (True, False):
        if wholes or sources:
            break
        for memory, parts, copies in found:
            selector = CopySelector(budget, memory, is_local)
            wholes |= {part.copy: part for part in selector.parts(parts)}
            sources |= {each.copy: each for each in selector.read_only(copies)}
    views = program.get(Views)
    is_changed = rewrite_each(wholes, ComputeInWhole(views, wholes))
    return rewrite_each(sources, ReadSource(views, sources)) or is_changed
