"""Which values, and which control flow, are the same for all threads of a team."""

from collections.abc import Iterable

from xdsl.ir import Block, Operation, Region, SSAValue

from memdialect.analysis.concurrency.device_code import TEAM_OF_LEVEL
from memdialect.analysis.concurrency.execution import Execution, Kernel
from memdialect.analysis.control_flow import SEQUENTIAL, incoming
from memdialect.dialect import EXECUTION_SCOPES, ScopeOp
from memdialect.ir.arith import integer_op
from memdialect.ir.cfg import exits
from memdialect.ir.gpu import ThreadAxis, axis_of, mapped_axes
from memdialect.ir.ops import block_of, blocks_in, constant_value, op_name
from memdialect.targets import Control

_WIDTH = {team: width for width, team in enumerate(EXECUTION_SCOPES)}
_THREAD, _EVERYONE = 0, len(EXECUTION_SCOPES)
_LAUNCH_SIZES = frozenset(
    """gpu.block_dim gpu.grid_dim gpu.cluster_dim gpu.cluster_dim_blocks gpu.subgroup_size
    gpu.num_subgroups""".split()
)
_ARBITRARY = frozenset({"ub.poison", "memref.extract_aligned_pointer_as_index"})


class Uniformity:
    """
    Divergence analysis: for each value and block of a kernel, the widest team that agrees on it.
    All start out uniform, and are narrowed to a fixed point. A loaded value may always differ.
    """

    def __init__(self, execution: Execution, kernel: Kernel) -> None:
        self._execution = execution
        self._table = execution.table
        self._target = execution.target
        self._block = (None, None, None) if kernel.may_be_larger else kernel.block
        self._widths: dict[SSAValue | Block | Operation, int] = {}
        self._changed = True
        body = kernel.op.regions[0]
        entry = _THREAD if kernel.is_called else _EVERYONE
        for argument in body.blocks[0].args:
            axis = axis_of(argument)
            given = _THREAD if kernel.is_cluster else entry
            self._narrow(argument, given if axis is None else self._along(axis))
        while self._changed:
            self._changed = False
            self._region(body, entry)

    def is_uniform(self, value: SSAValue, team: str = "cta") -> bool:
        """Whether all threads of a team that compute `value` together get the same."""
        return self._widths.get(value, _EVERYONE) >= _WIDTH[team]

    def is_convergent(self, op: Operation, team: str = "cta") -> bool:
        """Whether all threads of a team reach `op` if one does, and equally often."""
        return self._widths.get(block_of(op), _EVERYONE) >= _WIDTH[team]

    def has_uniform_control(self, op: Operation) -> bool:
        """Whether all threads of a block take the same way through the regions of `op`."""
        return all(self._widths.get(block, _EVERYONE) >= _WIDTH["cta"] for block in blocks_in(op))

    def _narrow(self, subject: SSAValue | Block | Operation, width: int) -> None:
        if width < self._widths.get(subject, _EVERYONE):
            self._widths[subject] = width
            self._changed = True

    def _least(self, values: Iterable[SSAValue]) -> int:
        return min((self._widths.get(value, _EVERYONE) for value in values), default=_EVERYONE)

    def _along(self, axis: ThreadAxis) -> int:
        if axis.level == "thread" and self._block[min(axis.dimension, 2)] == 1:
            return _EVERYONE
        return _WIDTH[TEAM_OF_LEVEL[axis.level]]

    def _branching(self, region: Region) -> int:
        """
        The widest team that branches alike. Threads that diverge are taken never to reconverge.
        """
        width = _EVERYONE
        for block in region.blocks:
            if (end := block.last_op) is not None and len(end.successors) > 1:
                known = self._table.of(end).pure
                width = min(width, self._least(end.operands[:1]) if known else _THREAD)
        return width

    def _region(self, region: Region, width: int) -> None:
        branching = self._branching(region)
        for block in region.blocks:
            if block.prev_block is not None:
                width = min(width, branching)
                for argument in block.args:
                    self._phi(argument, branching)
            self._narrow(block, width)
            for op in block.ops:
                if op.regions:
                    self._with_regions(op, width)
                else:
                    for result in op.results:
                        self._narrow(result, self._result(op))

    def _phi(self, value: SSAValue, choice: int) -> None:
        edges = incoming(self._table, value)
        sources = _THREAD if edges is None else self._least(edge.value for edge in edges)
        self._narrow(value, min(choice, sources))

    def _with_regions(self, op: Operation, width: int) -> None:
        control = self._table.of(op).control
        axes = mapped_axes(op)
        if control is Control.WHILE:
            choice = self._least(end.operands[0] for end in exits(op.regions[0]))
        elif control in SEQUENTIAL:
            carried = len(op.results) if control is Control.LOOP else 0
            choice = self._least(op.operands[: len(op.operands) - carried])
        else:
            choice = min((_WIDTH[TEAM_OF_LEVEL[axis.level]] for axis in axes), default=_THREAD)
        inside = width if axes and self._execution.spans_block(op) else min(width, choice)
        if isinstance(op, ScopeOp) and op.team is not None:
            inside = _WIDTH[op.team.data]
        for region in op.regions:
            if region.first_block is not None:
                self._entry_arguments(region.first_block, control, choice)
            self._region(region, inside)
            choice = min(choice, self._branching(region))
        for result in op.results:
            self._phi(result, choice)

    def _entry_arguments(self, block: Block, control: Control, choice: int) -> None:
        for argument in block.args:
            if control in SEQUENTIAL and incoming(self._table, argument) is not None:
                self._phi(argument, choice)
            else:
                self._narrow(argument, choice)

    def _result(self, op: Operation) -> int:
        name = op_name(op)
        if (axis := axis_of(op.results[0])) is not None:
            return self._along(axis)
        if name in _LAUNCH_SIZES:
            return _EVERYONE
        behaviour = self._table.of(op)
        reads_memory = behaviour.reads and name != "arith.cmpi"
        # An op of the host's may have no effect, and still give the id of the thread.
        if not behaviour.pure or reads_memory or name in _ARBITRARY or self._table.is_declared(op):
            return _THREAD
        width = self._least(op.operands)
        is_division = (decoded := integer_op(op)) and decoded.kind in ("div", "floordiv")
        return max(width, self._team_index(op)) if is_division else width

    def _team_index(self, division: Operation) -> int:
        """The team that agrees on a quotient: a warp does on `threadIdx.x / 32`, in whole rows."""
        divisor = constant_value(division.operands[1])
        if not divisor or axis_of(division.operands[0]) != ThreadAxis("thread", 0):
            return _THREAD
        row, *others = self._block
        warp = self._target.warp_size
        for team, size in (("warpgroup", warp * self._target.warpgroup_size), ("warp", warp)):
            whole_rows = others == [1, 1] or (isinstance(row, int) and row % size == 0)
            if whole_rows and divisor % size == 0:
                return _WIDTH[team]
        return _THREAD
