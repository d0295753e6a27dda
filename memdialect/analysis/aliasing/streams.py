"""
Which buffers in device memory are in use at once, by the order of the streams.

What is queued behind a transfer can have its bytes long before the host waits for it.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence

from xdsl.ir import Operation, SSAValue

from memdialect.analysis.aliasing.origins import Access, Origin
from memdialect.analysis.concurrency.transfers import Transfers
from memdialect.analysis.effects import DEVICE_SPACE
from memdialect.dialect import space_name
from memdialect.ir.gpu import LAUNCH_FUNC, is_in_launch, starts_kernel
from memdialect.ir.ops import enclosing_ops, op_name
from memdialect.support.ordered_set import OrderedSet


class Streams:
    """The device memory of one function, and the ops that access it."""

    def __init__(
        self,
        origins: Iterable[Origin],
        accesses: Mapping[Operation, Sequence[Access]],
        backing: Callable[[SSAValue], Sequence[Origin]],
    ) -> None:
        self.on_device = {o for o in origins if space_name(o.memory_space) == DEVICE_SPACE}
        self.users: dict[Operation, OrderedSet[Origin]] = {}
        """The buffers of each op. A launch stands for all that is inside it."""
        self.conflicts: dict[tuple[Origin, ...], Operation] = {}
        """Buffers that may be in use at once though their lifetimes are apart, and at which op."""
        self.awaited_at: dict[Origin, list[Operation]] = {}
        """The waits until which the bytes of a dead buffer must stay allocated."""
        if not self.on_device:
            return
        for op, own in accesses.items():
            if used := [o for each in own for o in backing(each.value) if o in self.on_device]:
                user = next(filter(starts_kernel, enclosing_ops(op)), op)
                self.users.setdefault(user, OrderedSet()).extend(used)

    def watched(self, calls: Iterable[Operation]) -> list[Operation]:
        """The ops that may touch the device's arena. A callee may have buffers of its own there."""
        if not self.users:
            return []
        on_host = (op for op in calls if not is_in_launch(op))
        return [*self.users, *(op for op in on_host if op_name(op) != LAUNCH_FUNC)]

    def follow(self, start: Operation, transfers: Transfers) -> bool:
        """Note what runs beside a transfer. Tell whether its buffers need avoid nothing else."""
        beside = transfers.concurrent.get(start, ())
        is_queued = all(op in self.users and op_name(op).startswith("gpu.") for op in beside)
        if start not in self.users or not is_queued:
            return False
        own = self.users[start]
        for op in beside:
            self.conflicts.setdefault((*own, *self.users[op]), op)
        for origin in own:
            self.awaited_at.setdefault(origin, []).extend(transfers.waits.get(start, ()))
        return True
