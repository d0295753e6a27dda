"""Which threads run an op: its kernel, with the sizes of its launch, and its team."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import takewhile
from typing import NamedTuple, TypeAlias, cast

from xdsl.ir import Attribute, Operation, SSAValue

from memdialect.analysis.call_graph import CallGraph, Function
from memdialect.analysis.concurrency.device_code import DeviceCode, team_of_region
from memdialect.analysis.control_flow import SEQUENTIAL
from memdialect.analysis.effects import OpTable
from memdialect.ir.attributes import integers
from memdialect.ir.gpu import (
    LAUNCH,
    LAUNCH_FUNC,
    is_in_launch,
    is_marked_as_kernel,
    launch_operands,
    mapped_axes,
    runs_per_thread,
    starts_kernel,
)
from memdialect.ir.loops import inductions
from memdialect.ir.ops import constant_value, enclosing_ops, nested_ops, op_name
from memdialect.targets import Pool, Target

LaunchExtent: TypeAlias = int | SSAValue | None
"""A number, a value of the host's, or None if it is not known."""
Extents: TypeAlias = tuple[LaunchExtent, ...]
"""Along x, y and z."""


class Kernel(NamedTuple):
    """Code that the threads of a block run together."""

    op: Operation
    """A `gpu.launch`, an `scf.forall` mapped to blocks, or a function. Also an unmapped parallel
    loop, as far as shared memory goes."""
    grid: Extents = (None, None, None)
    block: Extents = (None, None, None)
    cluster: Extents = (1, 1, 1)
    is_called: bool = False
    """It is a function that kernels call, and perhaps not in all of their threads."""
    is_cluster: bool = False
    """It is a function that the cores of a cluster run, each with arguments of its own."""
    may_be_larger: bool = False
    """Nothing gives the size of a block, so `block` is the least that its mapped loops need."""

    @property
    def is_per_thread(self) -> bool:
        return runs_per_thread(self.op)


def may_synchronize(table: OpTable, parallel: Operation) -> bool:
    """Whether the threads that run a parallel region may wait for each other in it."""
    inner = map(table.of, nested_ops(parallel))
    if table.of(parallel).pure and not mapped_axes(parallel):
        return any(behaviour.barrier for behaviour in inner)
    # Real threads can meet in any code that cannot be seen.
    return not all(behaviour.pure for behaviour in inner)


def _extent(value: int | SSAValue) -> int | SSAValue:
    number = constant_value(value)
    return value if number is None else number


def _launch_sizes(op: Operation) -> tuple[Extents, Extents, Extents]:
    """The grid, the block and the cluster of a `gpu.launch` or a `gpu.launch_func`."""
    sizes = launch_operands(op)[:3]
    grid, block, cluster = (tuple(map(_extent, each)) for each in sizes)
    return grid, block, cluster + (1,) * (3 - len(cluster))


def _trip_counts(loop: Operation) -> Iterator[LaunchExtent]:
    for induction in inductions(loop) or ():
        bounds = (induction.lower[0], induction.upper[0], induction.step)
        match [_extent(cast(int | SSAValue, bound)) for bound in bounds]:
            case [int(lower), int(upper), int(step)] if step > 0:
                yield max(0, -((lower - upper) // step))
            case [0, upper, 1]:
                yield upper
            case _:
                yield None


class Execution(DeviceCode):
    """The kernel and the team of threads that run each op."""

    def __init__(
        self, table: OpTable, graph: CallGraph, target: Target, pools: Iterable[Pool]
    ) -> None:
        super().__init__(table, graph, target, pools)
        self._kernels: dict[Operation, Kernel | None] = {}

    def spans_block(self, op: Operation) -> bool:
        """Whether `op` is a loop with an iteration for each thread, as a barrier in it demands."""
        is_mapped = bool(mapped_axes(op)) and not starts_kernel(op)
        return is_mapped and any(map(self.is_barrier, nested_ops(op)))

    def launches_of(self, function: Function) -> list[Operation]:
        """The `gpu.launch_func` ops that launch a kernel function."""
        return self._launches.get(function, [])

    def scope_of(self, op: Operation) -> str | None:
        """The innermost team of `EXECUTION_SCOPES` that is stated to run `op`, if any."""
        return next(filter(None, map(team_of_region, enclosing_ops(op))), None)

    def kernel_of(self, op: Operation) -> Kernel | None:
        """The kernel that `op` is in, or None on the host."""
        around = list(enclosing_ops(op))
        if not around:
            return None
        launches = (outer for outer in around if op_name(outer) == LAUNCH)
        root = next(launches, None) or next(filter(starts_kernel, reversed(around)), around[-1])
        return self.kernel_at(root)

    def sharing_kernel(self, op: Operation, space: Attribute | None) -> Kernel | None:
        """The kernel whose blocks each have one copy of what `op` allocates in `space`."""
        kernel = self.kernel_of(op) if self.is_workgroup_space(space) else None
        if kernel is not None and not kernel.is_per_thread:
            # Around code for a team, a parallel loop that is not mapped may stand for the blocks.
            for outer in takewhile(lambda outer: outer is not kernel.op, enclosing_ops(op)):
                if self.table.of(outer).control not in SEQUENTIAL and not mapped_axes(outer):
                    return Kernel(outer)
        return kernel

    def kernel_at(self, op: Operation) -> Kernel | None:
        """The kernel whose body is the region of `op`, if it can be one."""
        if op not in self._kernels:
            self._kernels[op] = self._describe(op)
        return self._kernels[op]

    def is_launched(self, op: Operation) -> bool:
        """Whether the region of `op` is all of a kernel, and not a part or a callee of one."""
        kernel = self.kernel_at(op)
        if kernel is None or kernel.is_called:
            return False
        return op_name(op) == LAUNCH or not is_in_launch(op)

    def _describe(self, op: Operation) -> Kernel | None:
        if op_name(op) == LAUNCH:
            return Kernel(op, *_launch_sizes(op))
        if starts_kernel(op):
            grid: list[LaunchExtent] = [1, 1, 1]
            for axis, count in zip(mapped_axes(op), _trip_counts(op), strict=False):
                grid[min(axis.dimension, 2)] = count if axis.dimension < 3 else None
            return Kernel(op, tuple(grid), self._block_of_mappings(op), may_be_larger=True)
        function = self._graph.functions.get(op)
        if function is None:
            return None
        if function in self._called_on_device:
            return Kernel(op, is_called=True)
        if not self._is_device_code(function):
            return None
        if runs_per_thread(op) and not is_marked_as_kernel(op):
            return Kernel(op, is_called=True)
        launches = [_launch_sizes(launch) for launch in self.launches_of(function)]
        sizes: list[Extents] = []
        for index, name in enumerate(("grid", "block", "cluster")):
            known = op.get_attr_or_prop(f"known_{name}_size")
            given = integers(known or op.attributes.get(f"gpu.known_{name}_size"))
            agreed = (
                extents[0] if len(set(extents)) == 1 and isinstance(extents[0], int) else None
                for extents in zip(*(launch[index] for launch in launches), strict=True)
            )
            sizes.append(given or tuple(agreed))
        grid_size, block_size, cluster_size = sizes
        return Kernel(
            op,
            grid_size or (None, None, None),
            block_size or self._block_of_mappings(op),
            cluster_size or (1, 1, 1),
            may_be_larger=not block_size,
        )

    def _block_of_mappings(self, root: Operation) -> Extents:
        """The smallest block that holds every loop that is mapped to threads or warps."""
        warp = self.target.warp_size
        threads = {"thread": 1, "warp": warp, "warpgroup": warp * self.target.warpgroup_size}
        block: dict[int, int] = {}
        for op in nested_ops(root):
            for axis, count in zip(mapped_axes(op), _trip_counts(op), strict=False):
                if axis.level in threads:
                    if not isinstance(count, int) or axis.dimension > 2:
                        return (None, None, None)
                    count *= threads[axis.level] if axis.dimension == 0 else 1
                    block[axis.dimension] = max(block.get(axis.dimension, 1), count)
        return tuple(block.get(dimension, 1) if block else None for dimension in range(3))

    @cached_property
    def _launches(self) -> dict[Function, list[Operation]]:
        launches: dict[Function, list[Operation]] = {}
        for op, functions in self._graph.may_run.items():
            if functions and op_name(op) == LAUNCH_FUNC:
                launches.setdefault(functions[0], []).append(op)
        return launches
