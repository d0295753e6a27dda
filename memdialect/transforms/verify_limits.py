"""mem-verify-limits."""

from dataclasses import dataclass

from memdialect.analysis.frames.frames import Frames
from memdialect.analysis.manager import Preserved
from memdialect.transforms.common.options import LimitedPass
from memdialect.transforms.common.pass_manager import PassManager
from memdialect.verification.limits import check_limits


@dataclass(frozen=True, kw_only=True)
class VerifyLimitsPass(LimitedPass):
    """
    Checks every pool against its capacity, and every memory space against its `limit`.

    It counts padding, callees, the copies that parallel iterations need, the stack, and what stayed
    on the heap. An unbounded size fails. Before placement, storage counts only while it is live.
    """

    name = "mem-verify-limits"

    def run(self, manager: PassManager) -> Preserved:
        program = manager.analyses.program
        pools = program.pools.by_name.values()
        if self.limits or any(pool.capacity or pool.static_capacity for pool in pools):
            check_limits(program.get(Frames), self.limits)
        return Preserved.ALL
