"""Which functions run inside a GPU block, whether or not they are marked as kernels."""

import sys
from collections.abc import Callable, Container, Iterable, Iterator, Sized
from functools import cached_property
from itertools import chain

from xdsl.ir import Attribute, Operation

from memdialect.analysis.call_graph import CallGraph, Function
from memdialect.analysis.effects import OpTable
from memdialect.dialect import ScopeOp, space_name
from memdialect.ir.gpu import (
    GPU_FUNCTION,
    LAUNCH,
    LAUNCH_FUNC,
    LEVEL_OF_ID_OP,
    Level,
    is_in_launch,
    mapped_axes,
    ops_outside_kernels,
    runs_per_thread,
)
from memdialect.ir.memref import is_memref
from memdialect.ir.ops import constant_value, nested_ops, op_name
from memdialect.support.graphs import reachable
from memdialect.targets import Pool, Target
from memdialect.targets.target import WORKGROUP_SPACES

_ONLY_ON_DEVICE = frozenset(LEVEL_OF_ID_OP) | frozenset(
    "gpu.global_id gpu.block_dim gpu.grid_dim gpu.shuffle gpu.subgroup_reduce".split()
)
_HOST_DIALECTS = ("arith.", "memref.", "mem.")
"""Most ops are of these, and none of their own is a barrier or a call."""
_DEVICE_DIALECTS = ("nvvm.", "rocdl.", "amdgpu.", "nvgpu.device_")
TEAM_OF_LEVEL: dict[Level, str] = {
    "lane": "thread",
    "thread": "thread",
    "warp": "warp",
    "warpgroup": "warpgroup",
    "block": "cta",
    "cluster": "cluster",
}
"""The widest team in which an index of each level is the same for all."""


def team_of_region(op: Operation) -> str | None:
    """The team that runs the region of `op` together, if `op` says."""
    if isinstance(op, ScopeOp):
        return None if op.team is None else op.team.data
    if op_name(op) in (LAUNCH, GPU_FUNCTION):
        return "thread"
    axes = mapped_axes(op)
    return TEAM_OF_LEVEL[axes[0].level] if axes else None


class DeviceCode:
    """
    Classifies functions by their *device ops*: those that make sense only in a block, such as
    `gpu.thread_id` or a barrier, and the calls of functions that have some.
    """

    def __init__(
        self, table: OpTable, graph: CallGraph, target: Target, pools: Iterable[Pool]
    ) -> None:
        self.table = table
        self.target = target
        self._graph = graph
        pools = tuple(pools)
        self.workgroup_spaces = WORKGROUP_SPACES | {pool.space for pool in pools if pool.workgroup}
        shared = {pool.space for pool in pools if not pool.private} - {"", "private"}
        is_gpu = any(pool.space in self.workgroup_spaces for pool in pools)
        self._scratchpads = set[str]() if is_gpu else shared

    def is_scratchpad(self, space: Attribute | None) -> bool:
        """Whether the space has a pool that the cores of a cluster share, on what is no GPU."""
        return bool(self._scratchpads) and space_name(space) in self._scratchpads

    def is_run_by_cores(self, function: Function) -> bool:
        """Whether nothing but the host's own barriers makes it code for many threads."""
        callees = reachable([function], self._graph.callees)
        return not runs_per_thread(function.op) and all(
            op in self._graph.callee or (self.table.of(op).barrier and self.table.is_declared(op))
            for each in callees
            for op in self._device_ops.get(each, ())
        )

    def allocates_in_cluster(self, function: Function) -> bool:
        """Whether it has storage in a scratchpad, on a target whose cores all run it."""
        is_cluster = self.target.barrier_op is not None
        return is_cluster and any(map(self.is_scratchpad, function.storage_spaces))

    def is_workgroup_space(self, space: Attribute | None) -> bool:
        """Whether, in a kernel, memory in this space is shared by the threads of a block."""
        return space_name(space) in self.workgroup_spaces

    def is_barrier(self, op: Operation) -> bool:
        """Whether `op` is a barrier, or a call that is sure to reach one."""
        callee = self._graph.callee.get(op)
        return self.table.of(op).barrier if callee is None else callee in self._synchronizing

    def may_run(self, op: Operation, test: Callable[[Operation], bool]) -> bool:
        """Whether `test` holds for `op`, for an op inside it, or for one in what they may call."""
        if not op.regions and op not in self._graph.may_run:
            return test(op)
        return any(map(test, self.ops_run_by(op)))

    def ops_run_by(self, op: Operation) -> Iterator[Operation]:
        """An op, those inside it, and those of all the functions that they may call."""

        def within(root: Operation) -> Iterator[Operation]:
            return chain([root], nested_ops(root))

        def callees(root: Operation) -> Iterator[Operation]:
            return (f.op for each in within(root) for f in self._graph.may_run.get(each, ()))

        return (each for root in reachable([op], callees) for each in within(root))

    def is_run_by_each_thread(self, function: Function) -> bool:
        """Whether the function is written for one thread or warp of many, and not for a block."""
        if self.allocates_in_cluster(function):
            return True
        pending = [function]
        for each in pending:
            for op in self._device_ops.get(each, ()):
                callees = [f for f in self._graph.may_run.get(op, ()) if not f.is_external]
                pending += [callee for callee in callees if callee not in pending]
                # A `mem.scope thread` alone may well be a processor's only thread.
                is_part = team_of_region(op) in (None, "warp", "warpgroup")
                if is_part and not callees and not mapped_axes(op):
                    return True
        return False

    def _is_device_code(self, function: Function) -> bool:
        """Whether the function itself runs in a block, and not only some launch inside it."""
        return runs_per_thread(function.op) or function in self._device_ops

    @cached_property
    def _device_ops(self) -> dict[Function, list[Operation]]:
        found: dict[Function, list[Operation]] = {}
        for component in self._graph.components:
            for function in _until_stable(component, found):
                own = ops_outside_kernels(function.op, lambda op: team_of_region(op) is None)
                if ops := [op for op in own if self._is_device_op(op, found)]:
                    found[function] = ops
        return found

    def _is_device_op(self, op: Operation, device_code: Container[Function]) -> bool:
        if op.regions:
            return team_of_region(op) is not None
        name = op_name(op)
        if name.startswith(_HOST_DIALECTS) and not self.table.is_declared(op):
            return False
        if name in _ONLY_ON_DEVICE or name.startswith(_DEVICE_DIALECTS) or self.is_barrier(op):
            return True
        callees = self._graph.may_run.get(op, ()) if name != LAUNCH_FUNC else ()
        return any(callee in device_code for callee in callees)

    def _is_wrapper(self, function: Function) -> bool:
        """Whether a function only forwards to one callee, which may then count as the kernel."""
        match self._device_ops.get(function):
            case [call] if call in self._graph.callee and call.parent is function.body.first_block:
                pass
            case _:
                return False
        # Other shared memory might get the same bytes, and no barrier could be put between them.
        others = reachable(
            [function],
            lambda each: (f for c in each.calls if c is not call for f in self._graph.may_run[c]),
        )
        shared = (
            op
            for other in others
            for op in nested_ops(other.op)
            for result in op.results
            if self.is_workgroup_space(getattr(result.type, "memory_space", None))
        )
        return next(shared, None) is None and all(
            operand in function.arguments
            or constant_value(operand) is not None
            or (is_memref(operand.type) and operand.type.has_static_shape())
            for operand in call.operands
        )

    @cached_property
    def _synchronizing(self) -> set[Function]:
        """The functions that are sure to reach a barrier."""
        found: set[Function] = set()
        for function in (function for each in self._graph.components for function in each):
            if (entry := function.body.first_block) is None:
                if (declared := self.target.functions.get(function.name)) and declared.barrier:
                    found.add(function)
            elif function.callers and any(
                self._graph.callee.get(op) in found or self.table.of(op).barrier for op in entry.ops
            ):
                found.add(function)
        return found

    @cached_property
    def _called_on_device(self) -> set[Function]:
        called: set[Function] = set()
        for component in reversed(self._graph.components):
            for function in _until_stable(component, called):
                calls = [call for call in function.calls if op_name(call) != LAUNCH_FUNC]
                calls = [c for c in calls if not all(f.is_external for f in self._graph.may_run[c])]
                whole = bool(calls) and (
                    function in called or self._runs_callees_in_block(function)
                )
                for call in calls:
                    if whole or is_in_launch(call):
                        called.update(self._graph.may_run[call])
        return called

    def _runs_callees_in_block(self, function: Function) -> bool:
        is_marked = runs_per_thread(function.op)
        return is_marked or (self._is_device_code(function) and not self._is_wrapper(function))


def _until_stable(component: list[Function], found: Sized) -> Iterator[Function]:
    """The functions of a call graph component, repeated while recursion makes `found` grow."""
    count = -1
    while count < len(found):
        count = len(found) if component[0].is_recursive else sys.maxsize
        yield from component
