"""Live range splitting: chooses the def-use webs of a buffer that get a buffer of their own."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from xdsl.ir import Operation

from memdialect.analysis.aliasing.aliases import may_point
from memdialect.analysis.aliasing.origins import OpAccess, Origin
from memdialect.analysis.call_graph import Function
from memdialect.analysis.concurrency.transfers import concerns_transfers
from memdialect.analysis.dependence.full_overwrites import Overwrites
from memdialect.analysis.dependence.movable_storage import UnplacedStorage, exclusive_storage
from memdialect.analysis.dependence.views import Views
from memdialect.analysis.program import Program
from memdialect.dialect import BufferOp
from memdialect.ir.memref import has_identity_layout
from memdialect.ir.ops import ancestor_in, region_of
from memdialect.transforms.split_lifetimes.webs import Web, find_webs


class Split(NamedTuple):
    """How one buffer is to be split."""

    buffer: BufferOp
    storage: UnplacedStorage
    webs: list[Web]
    """Those that get a buffer of their own."""
    is_vacated: bool
    """Whether no access stays with the buffer."""


class Splitter:
    """Finds the buffers that hold several unrelated values in turn."""

    def __init__(self, program: Program) -> None:
        self._program = program
        self.views = program.get(Views)
        self._overwrites = program.get(Overwrites)

    def splits(self, function: Function) -> Iterator[Split]:
        for origin, uses in self._program.memory(function).aliases.accesses_by_origin.items():
            if type(origin.op) is not BufferOp or not self._may_be_reused(origin, uses):
                continue
            storage = exclusive_storage(self._program, origin)
            if storage is None:
                continue
            # With several callers, lent storage is live for the whole call, so using it is free.
            may_leave = len(function.callers) == 1 and has_identity_layout(origin.op.buffer.type)
            if storage.alloc is None and not may_leave:
                continue
            if webs := self._moving_webs(function, origin, uses):
                is_vacated = sum(len(web.accesses) for web in webs) == len(uses)
                yield Split(origin.op, storage, webs, is_vacated)

    def _may_be_reused(self, origin: Origin, uses: Sequence[OpAccess]) -> bool:
        """A quick filter before webs are built, since most buffers are written once, then read."""
        callee, overwrites = self._program.graph.callee, self._overwrites.is_declared
        for op, access in uses[1:]:
            if access.writes and (not access.reads or (op in callee and overwrites(op, access))):
                return True
        region, first, last = region_of(origin.op), uses[0][0], uses[-1][0]
        return first is not last and ancestor_in(region, first) is ancestor_in(region, last)

    def _moving_webs(
        self, function: Function, origin: Origin, uses: Sequence[OpAccess]
    ) -> list[Web]:
        def is_anchored(use: OpAccess) -> bool:
            """Whether the access has to stay with the original buffer."""
            op, access = use
            if not (access.reads or access.writes) or _may_forward_pointer(op):
                return True
            if concerns_transfers(self._program.table.of(op)) or access.value not in op.operands:
                return True
            return not self.views.is_view_of(access.value, origin.value)

        # Through a region's result or a block's argument, it may be used once its region has ended.
        is_nested = origin.op.parent is not function.body.first_block
        outlives = is_nested and any(map(is_anchored, uses))
        webs = find_webs(self._overwrites.tree(origin, uses), is_anchored, outlives)
        if outlives or any(web.is_anchored for web in webs):
            return [web for web in webs if not web.is_anchored]
        staying = next((web for web in webs if not web.is_repeated), None)
        return [web for web in webs if web is not staying]


def _may_forward_pointer(op: Operation) -> bool:
    return bool(op.successors) or any(map(may_point, op.results))
