"""Finds the copies that can become fills, and the fills that can sink to their first use."""

from collections.abc import Iterator, Mapping
from itertools import islice
from typing import NamedTuple

from xdsl.ir import Operation, SSAValue

from memdialect.analysis.aliasing.origins import OpAccess, Origin
from memdialect.analysis.dependence.full_overwrites import Overwrites
from memdialect.analysis.dependence.indexing import (
    accepts_type,
    element_access,
    is_copy,
    operand_maps,
    yielded,
)
from memdialect.analysis.dependence.movable_storage import exclusive_storage, sharing_scope
from memdialect.analysis.dependence.views import Views
from memdialect.analysis.liveness.function_memory import FunctionMemory
from memdialect.analysis.program import Program
from memdialect.ir.loops import has_room_for_loop
from memdialect.ir.memref import is_memref, memref_type
from memdialect.ir.ops import ancestor_in, nested_ops, region_of
from memdialect.targets import Control


class Fill(NamedTuple):
    """An op that gives every element of `memref` one value, and does nothing else."""

    op: Operation
    memref: SSAValue
    value: SSAValue

    @property
    def has_fixed_rank(self) -> bool:
        """Whether it is a linalg op whose maps are written out."""
        return self.op.get_attr_or_prop("indexing_maps") is not None


class Fills:
    """The fills of one function."""

    def __init__(self, program: Program, memory: FunctionMemory) -> None:
        self._views = program.get(Views)
        self._program = program
        self._overwrites = program.get(Overwrites)
        self._dominance = program.dominance
        self._aliases = memory.aliases
        self._accesses = memory.aliases.accesses_by_origin

    def copied(self) -> dict[Operation, Fill]:
        """The copies whose source holds only the value of a fill, each with that fill."""
        found: dict[Operation, Fill] = {}
        pending = list(self._accesses)
        waiting = set(pending)
        for origin in pending:
            waiting.remove(origin)
            for copy, fill in self._copies_of_fills(origin, found):
                if copy not in found:
                    found[copy] = fill
                    # What it fills may be copied in turn.
                    targets = self._aliases.origins(copy.operands[1])
                    filled = [target for target in targets if target not in waiting]
                    pending += filled
                    waiting.update(filled)
        return found

    def _copies_of_fills(
        self, origin: Origin, known: Mapping[Operation, Fill]
    ) -> Iterator[tuple[Operation, Fill]]:
        uses = self._accesses.get(origin, ())
        copies = {n for n, (op, access) in enumerate(uses) if access.reads and is_copy(op)}
        if not copies or exclusive_storage(self._program, origin) is None:
            return
        writes = [n for n, (_, access) in enumerate(uses) if access.writes]
        for start, end in zip(writes, [*writes[1:], len(uses)], strict=False):
            readers = [uses[n][0] for n in range(start + 1, end) if n in copies]
            writer = self._overwrites.covering_op(origin, uses, start) if readers else None
            fill = writer and (known.get(writer) or self._as_fill(writer, uses[start]))
            if writer is None or fill is None:
                continue
            region = region_of(writer)
            following = ancestor_in(region, uses[end][0]) if end < len(uses) else None
            for copy in readers:
                outer = ancestor_in(region, copy)
                # The next write must not come round a loop, or a cycle of blocks, to the copy.
                is_current = following is None or (
                    outer is not None and outer is not following and outer.parent is writer.parent
                )
                is_current &= len(region.blocks) == 1 or (outer and outer.parent) is writer.parent
                if is_current and self._dominance.precedes(writer, copy):
                    if self._can_repeat(fill, copy, origin):
                        yield copy, fill

    def _as_fill(self, op: Operation, write: OpAccess) -> Fill | None:
        store, access = write
        if operand_maps(store) is not None:
            value = yielded(store)
        else:
            stored = element_access(store, access.value)
            value = stored.value if stored is not None and stored.is_store else None
        if value is None or value.type != memref_type(access.value).element_type:
            return None
        is_uniform = not op.is_ancestor(value.owner) and not op.is_ancestor(access.value.owner)
        return Fill(op, access.value, value) if is_uniform and self._only_writes(op) else None

    def _can_repeat(self, fill: Fill, copy: Operation, origin: Origin) -> bool:
        """Whether the fill can be repeated with the target of `copy` in place of its own."""
        if not has_room_for_loop(copy) or not all(is_memref(each.type) for each in copy.operands):
            return False
        source, target = self._views.of(copy.operands[0]), self._views.of(copy.operands[1])
        filled = self._views.of(fill.memref)
        if source is None or target is None or filled is None or source.root is not origin.value:
            return False
        if memref_type(fill.memref).element_type != memref_type(copy.operands[1]).element_type:
            return False
        if source.base != 0:
            return False  # A shifted view may straddle the elements.
        if operand_maps(fill.op) is not None:
            return True
        # Through a broadcast, a loop may fill every byte without visiting every index.
        if self._views.whole(fill.memref) is None:
            return False
        users = (use.operation for use in fill.memref.uses if fill.op.is_ancestor(use.operation))
        type_ = memref_type(copy.operands[1])
        return target.shape == filled.shape and all(
            accepts_type(user, fill.memref, type_) for user in users
        )

    def _only_writes(self, op: Operation) -> bool:
        """Whether `op` has one access, which reads nothing, and no other effect."""
        accesses = [access for _, access in islice(self._aliases.accesses_in(op), 2)]
        if len(accesses) != 1 or accesses[0].reads or op.results:
            return False
        table, allocations = self._program.table, self._aliases.allocations
        return all(
            table.of(each).pure and each not in allocations for each in (op, *nested_ops(op))
        )

    def sinking(self) -> dict[Operation, Operation]:
        """For each fill that starts a lifetime too early, the op that it can sink to."""
        found: dict[Operation, Operation] = {}
        for origin, uses in self._accesses.items():
            first, access = uses[0]
            if access.reads or len(uses) < 2:
                continue
            second, last = uses[1][0], uses[-1][0]
            fill = self._outermost(first, second, origin.op)
            user = ancestor_in(region_of(fill), second)
            if user is None or user is fill or user.parent is not fill.parent:
                continue
            if origin.op.parent is fill.parent:
                user = self._within_branch(user, second, last)
            if user is fill.next_op or not self._only_writes(fill):
                continue
            storage = exclusive_storage(self._program, origin)
            # Among threads, a barrier may stand between the fill and its use.
            if storage and storage.sharing_scope == sharing_scope(self._program, fill):
                if self._aliases.alias_roots(access.value) == (origin,):
                    found[fill] = user
        return found

    def _outermost(self, write: Operation, following: Operation, alloc: Operation) -> Operation:
        """The outermost op around `write` that holds neither the next access nor the allocation."""
        while write.parent is not alloc.parent and (parent := write.parent_op()) is not None:
            if parent.is_ancestor(following) or parent.is_ancestor(alloc):
                break
            write = parent
        return write

    def _within_branch(self, user: Operation, first: Operation, last: Operation) -> Operation:
        """`user`, or the op to sink to inside it, if one of its branches holds all the uses."""
        while user is not first and user.regions:
            if self._program.table.of(user).control is not Control.BRANCH:
                break
            region = next(r for r in user.regions if r.is_ancestor(first))
            if len(region.blocks) > 1 or not region.is_ancestor(last):
                break
            inner = ancestor_in(region, first)
            assert inner is not None
            user = inner
        return user
