"""A trial run of some passes."""

from collections.abc import Sequence
from functools import cached_property

from xdsl.passes import ModulePass

from memdialect.analysis.frames.frames import Frames
from memdialect.analysis.frames.live_sets import Memory
from memdialect.analysis.frames.peak_usage import PeakUsage
from memdialect.diagnostics import Remark, collect_remarks, emit_remarks
from memdialect.transforms.common.pass_manager import PassManager
from memdialect.transforms.common.rewriting import adopt, clone_with_names


class Attempt(PassManager):
    """Runs passes on a copy of another manager's module, which it may then replace."""

    def __init__(self, parent: PassManager) -> None:
        module = clone_with_names(parent.analyses.module)
        super().__init__(parent.ctx, module, parent.instrumentations)
        self.analyses.configure_like(parent.analyses)
        self.remarks: list[Remark] = []
        self._parent = parent

    @staticmethod
    def of(parent: PassManager, passes: Sequence[ModulePass]) -> "Attempt":
        attempt = Attempt(parent)
        with collect_remarks() as attempt.remarks:
            attempt.run_past_limits(passes)
        return attempt

    @property
    def frames(self) -> Frames:
        return self.analyses.program.get(Frames)

    @cached_property
    def sizes(self) -> dict[str, float]:
        """By memory space, the most that any entry point needs."""
        usage, roots = PeakUsage(self.frames), self.frames.roots
        return {
            space: max(usage.planned(root, Memory(space)).size for root in roots)
            for space in usage.spaces
        }

    def improves_on(self, other: "Attempt") -> bool:
        """Whether it alone fits, or else is smaller in some space and larger in none."""
        if (self.failure is None) != (other.failure is None):
            return self.failure is None
        ours, theirs = self.sizes, other.sizes
        return ours != theirs and all(size <= theirs.get(space, 0) for space, size in ours.items())

    def commit(self) -> None:
        parent = self._parent
        adopt(parent.analyses.module, self.analyses.module)
        parent.analyses.invalidate()
        parent.history += self.history
        parent.failure = self.failure
        emit_remarks(self.remarks)
