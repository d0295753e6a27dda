"""Destination forwarding: finds temporaries that can be computed in the target of their copy."""

from collections.abc import Iterator
from typing import NamedTuple

from xdsl.dialects.builtin import MemRefType
from xdsl.ir import Operation, SSAValue

from memdialect.analysis.aliasing.origins import Origin
from memdialect.analysis.dependence.footprints import Footprints
from memdialect.analysis.dependence.indexing import accepts_type, element_access, is_copy
from memdialect.analysis.dependence.inplace import why_not_in_place
from memdialect.analysis.dependence.movable_storage import (
    UnplacedStorage,
    are_alike,
    can_change_storage,
    exclusive_storage,
    unplaced_storage,
)
from memdialect.analysis.dependence.views import Views
from memdialect.analysis.liveness.function_memory import FunctionMemory
from memdialect.analysis.program import Program
from memdialect.dialect.attributes import PERMANENT
from memdialect.ir.dominance import ops_to_hoist
from memdialect.ir.memref import has_identity_layout, is_memref, memref_type
from memdialect.ir.ops import ancestor_in, region_of
from memdialect.ir.view_ops import view_op
from memdialect.targets import Control


class Forwarding(NamedTuple):
    """From `start` on, the target of `copy` replaces `source`."""

    copy: Operation
    source: Origin
    start: Operation
    late_views: list[Operation]
    """The view ops that define the target and come after `start`, each before its users."""


class Forwarder:
    """Finds the forwardings of one function."""

    def __init__(self, program: Program, memory: FunctionMemory) -> None:
        self._program = program
        self._footprints = program.get(Footprints)
        self._views = program.get(Views)
        self._memory = memory
        self._aliases = memory.aliases
        self._accesses = memory.aliases.accesses_by_origin
        self._dominance = program.dominance
        self._previous: dict[Origin, dict[Operation, Operation | None]] = {}

    def forwardings(self) -> Iterator[Forwarding]:
        """Forwardings that can all be applied: no buffer is both a source and a target."""
        sources: set[Origin] = set()
        targets: set[Origin] = set()
        for source, uses in self._accesses.items():
            copy = uses[-1][0]
            if len(uses) < 2 or copy.parent is not source.op.parent or not is_copy(copy):
                continue
            origins = self._aliases.backing(copy.operands[1])
            if source in targets or source in origins or not sources.isdisjoint(origins):
                continue
            if (found := self._forwarding(source, copy)) is not None:
                sources.add(source)
                targets.update(origins)
                yield found

    def _forwarding(self, source: Origin, copy: Operation) -> Forwarding | None:
        region, target = region_of(copy), copy.operands[1]
        if copy.operands[0] is not source.value or not is_memref(target.type):
            return None
        start = ancestor_in(region, self._accesses[source][0][0])
        if start is None or start.parent is not copy.parent or self._may_self_overlap(target):
            return None
        users = (use.operation for use in source.value.uses)
        if not self._is_like_output(source, target) and not all(
            self._accepts(user, source.value, memref_type(target)) for user in users
        ):
            return None
        if not self._may_move(source, target) or not self._is_target_free(source, copy, start):
            return None
        late = ops_to_hoist(self._dominance, [target], start, self._views.memref_source)
        return None if late is None else Forwarding(copy, source, start, late[::-1])

    def _is_like_output(self, source: Origin, target: SSAValue) -> bool:
        """Whether `target` is an output in the workspace that can stand for `source` in any op."""
        is_output = any(
            o.value is target and o.summary.exposed for o in self._aliases.origins(target)
        )
        return (
            is_output
            and target.type == source.value.type
            and not self._aliases.phis_of(source)
            and self._dominance.is_visible(target, source.op)
        )

    def _storage_of_target(self, origin: Origin) -> UnplacedStorage | None:
        """The target stays where it is, so it may be an output in the workspace, or state."""
        if not origin.summary.exposed:
            return exclusive_storage(self._program, origin)
        if not can_change_storage(origin) or not origin.op.operands[0].has_one_use():
            return None
        found = unplaced_storage(self._program, origin.op.operands[0])
        return found and found._replace(
            attributes={name: each for name, each in found.attributes.items() if name != PERMANENT}
        )

    def _may_move(self, source: Origin, target: SSAValue) -> bool:
        storage = exclusive_storage(self._program, source)
        others = [self._storage_of_target(origin) for origin in self._aliases.origins(target)]
        if storage is None or storage.is_lent or not others:
            return False
        is_whole = self._views.whole(target) is not None
        needed = source.summary.needed_alignment(storage.alignment)
        return all(
            other is not None
            and are_alike(storage, other)
            and needed <= (other.alignment if is_whole else 1)
            for other in others
        )

    def _is_target_free(self, source: Origin, copy: Operation, start: Operation) -> bool:
        """Whether the target can be written from `start` on, without raising the peak."""
        region, target = region_of(copy), copy.operands[1]
        origins, whole = self._aliases.origins(target), self._views.whole(target)
        is_read_at_start = False
        for origin in origins:
            earlier = self._access_before(origin, copy)
            # A larger buffer that is not live yet would raise the peak.
            if earlier is None and (whole is None or len(origins) > 1):
                return False
            outer = earlier and ancestor_in(region, earlier)
            if outer is start:
                is_read_at_start = True
            elif outer and outer.parent is copy.parent and self._dominance.precedes(start, outer):
                return False
        # The op that makes the temporary from the target may work in place.
        return not is_read_at_start or (
            whole is not None
            and self._dominance.is_visible(whole, start)
            and not why_not_in_place(self._footprints, self._memory, start, whole, source.value)
        )

    def _accepts(self, op: Operation, value: SSAValue, type_: MemRefType) -> bool:
        """Whether `op` only accesses `value`, and is known to take a `type_` in its place."""
        accesses = self._aliases.accesses.get(op, ())
        if not any(access.value is value for access in accesses):
            return False
        is_payload = self._program.table.of(op).control is Control.PAYLOAD
        is_access = is_payload or is_copy(op) or element_access(op, value) is not None
        return is_access and accepts_type(op, value, type_)

    def _may_self_overlap(self, target: SSAValue) -> bool:
        """Whether a cast or a layout could make two elements of `target` share bytes."""

        def is_nonzero(step: int | SSAValue) -> bool:
            low, high = self._program.ranges.of(self._program.symbolic.of(step))
            return low > 0 or high < 0

        while (source := self._views.source(target)) is not None:
            view, op = self._views.of(target), view_op(target.owner)
            is_slice = op is not None and op.kind == "slice" and all(map(is_nonzero, op.strides))
            if view is None or not (view.is_contiguous or is_slice):
                return True
            target = source
        return not (is_memref(target.type) and has_identity_layout(target.type))

    def _access_before(self, origin: Origin, op: Operation) -> Operation | None:
        if origin not in self._previous:
            ops = list(dict.fromkeys(each for each, _ in self._aliases.accesses_of(origin)))
            self._previous[origin] = dict(zip(ops, [None, *ops], strict=False))
        return self._previous[origin][op]
