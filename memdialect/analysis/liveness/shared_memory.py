"""The order in which the threads of a block, taken together, access their shared buffers."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property

from xdsl.ir import Block, Operation, Region

from memdialect.analysis.aliasing.aliases import Aliases, may_point
from memdialect.analysis.aliasing.origins import Origin, OriginKind
from memdialect.analysis.concurrency.execution import Execution, Kernel
from memdialect.analysis.concurrency.tags import Evaluator
from memdialect.analysis.concurrency.uniformity import Uniformity
from memdialect.analysis.control_flow import AT_MOST_ONCE, SEQUENTIAL
from memdialect.ir.cfg import block_order, endless_blocks
from memdialect.ir.gpu import mapped_axes, starts_kernel
from memdialect.ir.loops import inductions
from memdialect.ir.nvgpu import reaches_other_blocks, signals, waits_for_signal
from memdialect.ir.ops import enclosing_ops
from memdialect.ir.values import holds_one_op
from memdialect.support.bitsets import bits
from memdialect.support.graphs import reachable
from memdialect.targets import Control


@dataclass(slots=True)
class Point:
    """
    A program point that all threads of the block pass, or none. An op in which they may diverge is
    a single point. The masks have a bit for each buffer.
    """

    op: Operation | None = None
    """A barrier can go before it."""
    depth: int = 0
    """How many loops are around it."""
    accessed: int = 0
    allocated: int = 0
    accessed_late: int = 0
    """Buffers that may be accessed up to its very end, even after its barrier."""
    synchronizes: bool = False
    """All threads have finished what came before it when any goes on."""
    stalls: bool = False
    """Some threads may stay in it, while the others go on, until one of those signals."""
    signals: bool = False
    admits_barrier: bool = True
    """False if some threads may be stalled before it, waiting for a signal that comes after it."""
    successors: list[int] = field(default_factory=list[int])


class SharedAccesses:
    """
    The graph of a kernel's points. A buffer is *pending* from an access until the next barrier,
    since some thread may not have got that far. In a mask of pending buffers, the bits above the
    first `len(buffers)` stand for each buffer's previous allocation.
    """

    def __init__(
        self, execution: Execution, kernel: Kernel, aliases: Aliases, buffers: list[Origin]
    ) -> None:
        self.kernel = kernel
        self.buffers = buffers
        self.points: list[Point] = []
        self._aliases = aliases
        self._execution = execution
        self._uniformity = Uniformity(execution, kernel)
        self._bit = {buffer: 1 << index for index, buffer in enumerate(buffers)}
        self._captured: dict[Region | None, list[Origin]] = {}
        for buffer in buffers:
            if buffer.summary.captured_by is not None:
                self._captured.setdefault(buffer.op.parent_region(), []).append(buffer)
        if self._uniformity.has_uniform_control(kernel.op):
            self._region(kernel.op.regions[0], [], 0)
        else:
            self._add(Point(accessed=self._accessed_in(kernel.op)), [])
        self._close_handshakes()

    def buffers_in(self, mask: int) -> list[Origin]:
        count = len(self.buffers)
        return [self.buffers[bit] for bit in sorted({bit % count for bit in bits(mask)})]

    def pending_after(self, point: Point, pending: int) -> int:
        if point.synchronizes:
            return point.accessed_late
        reallocated = pending & point.allocated
        return (
            (pending ^ reallocated)
            | reallocated << len(self.buffers)
            | point.accessed
            | point.accessed_late
        )

    def pending(self, barriers: Collection[int] = ()) -> list[int]:
        """What is pending at each point, if new barriers stand before those in `barriers`."""
        pending = [0] * len(self.points)
        changed = True
        while changed:
            changed = False
            for number, point in enumerate(self.points):
                if number in barriers:
                    pending[number] = 0
                after = self.pending_after(point, pending[number])
                for successor in point.successors:
                    if after & ~pending[successor] and successor not in barriers:
                        pending[successor] |= after
                        changed |= successor <= number
        return pending

    def interfering(self, new_barriers: bool) -> Iterator[tuple[Operation, list[Origin]]]:
        """Ops during which some buffers all count as live, as no barrier can separate them."""
        admitted = {n for n, point in enumerate(self.points) if point.admits_barrier}
        pending = self.pending(admitted if new_barriers else ())
        if remote := self._reached_by_other_blocks():
            # No barrier of this block says how far those have got.
            yield self.kernel.op, remote
        for point, earlier in zip(self.points, pending, strict=True):
            if point.accessed and len(group := self.buffers_in(point.accessed | earlier)) > 1:
                yield point.op or self.kernel.op, group

    @cached_property
    def predecessors(self) -> list[list[int]]:
        found: list[list[int]] = [[] for _ in self.points]
        for number, point in enumerate(self.points):
            for successor in point.successors:
                found[successor].append(number)
        return found

    def _close_handshakes(self) -> None:
        """A barrier between a producer's branch and its consumer's would stop both for good."""
        points = self.points
        after = reachable(
            (n for point in points if point.stalls for n in point.successors),
            lambda n: () if points[n].synchronizes else points[n].successors,
        )
        before = reachable(
            (n for n, point in enumerate(points) if point.signals and after),
            lambda n: (p for p in self.predecessors[n] if not points[p].synchronizes),
        )
        for number in set(after).intersection(before):
            points[number].admits_barrier = False

    def _reached_by_other_blocks(self) -> list[Origin]:
        may_run = self._execution.may_run
        if not may_run(self.kernel.op, reaches_other_blocks):
            return []
        return [
            buffer
            for buffer in self.buffers
            if buffer.summary.escapes_at
            or any(may_run(op, reaches_other_blocks) for op, _ in self._aliases.accesses_of(buffer))
        ]

    def _stalls(self, op: Operation) -> bool:
        if waits_for_signal(op):
            numbers = (value for value in op.operands if not may_point(value))
            return not all(map(self._uniformity.is_uniform, numbers))
        return self._execution.may_run(op, waits_for_signal)

    def _mask(self, origins: Iterable[Origin]) -> int:
        return sum({self._bit.get(origin, 0) for origin in origins})

    def _accessed_in(self, op: Operation) -> int:
        accesses = self._aliases.accesses_in(op)
        return self._mask(o for _, access in accesses for o in self._aliases.backing(access.value))

    def _add(self, point: Point, predecessors: Iterable[int]) -> list[int]:
        self._jump(predecessors, len(self.points))
        self.points.append(point)
        return [len(self.points) - 1]

    def _jump(self, sources: Iterable[int], target: int) -> None:
        for source in dict.fromkeys(sources):
            self.points[source].successors.append(target)

    def _region(self, region: Region, entering: list[int], depth: int) -> list[int]:
        if region.first_block is None:
            return entering
        heads: dict[Block, int] = {}
        jumps: list[tuple[list[int], Block]] = []
        leaving: list[int] = []
        captured, endless = self._captured.get(region), endless_blocks(region)
        for block in block_order(region):
            last = entering
            if block.prev_block is not None:
                last = self._add(Point(), [])
                heads[block] = last[0]
            for op in block.ops:
                last = self._op(op, last, depth)
            end = block.last_op
            if end is not None and end.successors:
                if captured and block in endless:
                    last = self._add(Point(accessed_late=self._mask(captured)), last)
                jumps += [(last, successor) for successor in end.successors]
            else:
                leaving += last
        for sources, successor in jumps:
            self._jump(sources, heads[successor])
        if captured:
            return self._add(Point(accessed_late=self._mask(captured)), leaving)
        return leaving

    def _op(self, op: Operation, entering: list[int], depth: int) -> list[int]:
        control = self._execution.table.of(op).control
        if (
            op.regions
            and self._execution.spans_block(op)
            and self._uniformity.has_uniform_control(op)
        ):
            inside = self._region(op.regions[0], self._add(Point(op, depth), entering), depth)
            return self._add(Point(synchronizes=_joins_block(op)), inside)
        is_open = op.regions and control in SEQUENTIAL and not holds_one_op(op)
        if not (is_open and self._uniformity.has_uniform_control(op)):
            point = Point(op, depth, self._accessed_in(op))
            point.allocated = self._mask(self._aliases.allocations.get(op, ()))
            if self._execution.is_barrier(op):
                # A callee may go on to access its arguments after its barrier.
                point.synchronizes, point.accessed_late = True, point.accessed
            else:
                point.synchronizes = _joins_block(op)
            point.stalls, point.signals = self._stalls(op), self._execution.may_run(op, signals)
            orders = point.synchronizes or point.stalls or point.signals
            matters = point.accessed or point.allocated or orders or op.next_op is None
            return self._add(point, entering) if matters else entering

        own = self._aliases.accesses.get(op, ())
        used = self._mask(o for access in own for o in self._aliases.backing(access.value))
        before = self._add(Point(op, depth, used), entering)
        if control in AT_MOST_ONCE:
            leaving = [n for region in op.regions for n in self._region(region, before, depth)]
            if control is Control.BRANCH and len(op.regions) == 1:
                leaving += before
        else:
            head = self._add(Point(), before)
            leaving = last = self._region(op.regions[0], head, depth + 1)
            if control is Control.WHILE:
                last = self._region(op.regions[1], leaving, depth + 1)
            elif not _certainly_runs(op):
                leaving = leaving + before
            self._jump(last, head[0])
        return self._add(Point(accessed_late=used), leaving) if used else leaving


def _joins_block(op: Operation) -> bool:
    """Whether the end of an `scf.forall` synchronizes the block, and not only one warp."""
    levels = {axis.level for axis in mapped_axes(op)}
    if not levels or not levels.isdisjoint(("lane", "block")):
        return False
    return all(starts_kernel(outer) or not mapped_axes(outer) for outer in enclosing_ops(op))


def _certainly_runs(loop: Operation) -> bool:
    for induction in inductions(loop) or ():
        match [Evaluator().of(bound) for bound in (*induction.lower, *induction.upper)]:
            case [int(lower), int(upper)]:
                return 0 <= lower < upper
            case _:
                pass
    return False


def shared_accesses(execution: Execution, aliases: Aliases) -> list[SharedAccesses]:
    """The accesses of each kernel in a function that has planned buffers in shared memory."""
    spaces = aliases.function.storage_spaces
    if aliases.cluster is None and not any(map(execution.is_workgroup_space, spaces)):
        return []
    by_kernel: dict[Kernel, list[Origin]] = {}
    for origin in aliases.all_origins:
        if origin.kind is OriginKind.BUFFER:
            kernel = execution.sharing_kernel(origin.op, origin.memory_space)
            if execution.is_scratchpad(origin.memory_space):
                kernel = aliases.cluster
            if kernel is not None:
                by_kernel.setdefault(kernel, []).append(origin)
    return [SharedAccesses(execution, k, aliases, buffers) for k, buffers in by_kernel.items()]
