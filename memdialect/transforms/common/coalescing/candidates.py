"""Finds the new buffers that can be replaced by an operand at its last use, even a phi."""

from collections.abc import Callable, Iterable
from functools import cache, cached_property, partial
from itertools import islice
from typing import NamedTuple

from xdsl.dialects.builtin import DYNAMIC_INDEX
from xdsl.ir import Operation, SSAValue

from memdialect.analysis.aliasing.aliases import Aliases
from memdialect.analysis.aliasing.origins import AliasRoot, Origin, Phi
from memdialect.analysis.dependence.footprints import Footprints
from memdialect.analysis.dependence.indexing import is_copy
from memdialect.analysis.dependence.inplace import why_not_in_place
from memdialect.analysis.dependence.movable_storage import UnplacedStorage, are_alike
from memdialect.analysis.dependence.views import Views
from memdialect.analysis.liveness.function_memory import FunctionMemory
from memdialect.analysis.liveness.same_allocation import SameAllocation
from memdialect.analysis.program import Program
from memdialect.ir.memref import has_identity_layout, memref_type
from memdialect.ir.ops import ancestor_in
from memdialect.support.graphs import reachable
from memdialect.support.ordered_set import OrderedSet

MOST_SOURCES = 16
"""How many to try for one result. A nest with very many buffers would take quadratic time."""


class Coalescing(NamedTuple):
    """A replacement of the buffer `target` by `source`, from `op` on."""

    op: Operation
    source: AliasRoot
    target: Origin

    @property
    def copied(self) -> SSAValue | None:
        """The source operand of a copy, if it can replace the target without a cast."""
        op, target = self.op, self.target.value
        is_direct = is_copy(op) and op.operands[1] is target and op.operands[0].type == target.type
        return op.operands[0] if is_direct and has_identity_layout(memref_type(target)) else None


class CoalescingCandidates:
    """
    The legal coalescings of one function. Each reuses an allocation that is dead, so it stays legal
    whichever others are made. `storage_of` gives None for an origin that must stay as it is.
    """

    def __init__(
        self,
        program: Program,
        memory: FunctionMemory,
        storage_of: Callable[[Origin], UnplacedStorage | None],
    ) -> None:
        self.views = program.get(Views)
        self.memory = memory
        self.storage_of = cache(storage_of)
        self._footprints = program.get(Footprints)
        self._aliases = memory.aliases
        self._graph = memory.aliases.phi_graph
        self._dominance = program.dominance
        self._has_inner_phis = cache(partial(_accesses_inner_phis, memory.aliases))
        self._alike: list[tuple[UnplacedStorage, int]] = []

    def of_copies(self) -> list[Coalescing]:
        """The coalescings that remove a copy of one whole buffer to another."""
        found: list[Coalescing] = []
        for op in filter(is_copy, self._aliases.accesses):
            source, target = (self._root_of(self.views.whole(each)) for each in op.operands)
            if source is not None and isinstance(target, Origin):
                found.append(Coalescing(op, source, target))
        return list(filter(self._is_legal, found))

    def in_place(self, copies: Iterable[Coalescing] = ()) -> list[Coalescing]:
        """`copies`, and the in-place ops on a phi, which has no one storage for them to share."""
        found = {coalescing.target: coalescing for coalescing in copies}
        options: dict[Operation, OrderedSet[AliasRoot]] = {}
        for target in self._aliases.all_origins:
            is_open = target in self._aliases.allocations.get(target.op, ()) and target not in found
            if not is_open or (op := self._first_user(target)) is None or is_copy(op):
                continue
            if op not in options:
                options[op] = self._read_in(op)
            carried = (
                root
                for root in options[op]
                if isinstance(root, Phi)
                or root in found
                or self._graph.is_merged_with(target, root)
            )
            for source in islice(carried, MOST_SOURCES):
                coalescing = Coalescing(op, source, target)
                if not self._is_legal(coalescing):
                    continue
                same = self._graph.numbering.members(self._aliases_at(op, source))
                if self._is_in_place(coalescing, set(same)):
                    found[target] = coalescing
                    for root in (*same, target):
                        options[op].discard(root)
                    break
        return list(found.values())

    def _aliases_at(self, op: Operation, source: AliasRoot) -> int:
        """The mask of the alias roots that may be the same allocation as `source` in `op`."""
        own = self._graph.numbering.mask((source,))
        return own | self._same_allocation.as_mask(source) & self.memory.liveness.needed_before(op)

    def _first_user(self, origin: Origin) -> Operation | None:
        region, first = origin.op.parent_region(), self._first_accesses.get((origin,))
        return None if first is None or region is None else ancestor_in(region, first)

    @cached_property
    def _first_accesses(self) -> dict[tuple[AliasRoot, ...], Operation]:
        aliases = self._aliases
        accesses = reversed(aliases.accesses.items())
        return {aliases.alias_roots(a.value): op for op, each in accesses for a in each}

    def _read_in(self, op: Operation) -> OrderedSet[AliasRoot]:
        values = (access.value for _, access in self._aliases.accesses_in(op) if access.reads)
        return OrderedSet(root for value in values for root in self._aliases.alias_roots(value))

    def _is_in_place(self, coalescing: Coalescing, same: set[AliasRoot]) -> bool:
        op, source, target = coalescing
        old, new = self.views.of(source.value), self.views.of(target.value)
        if old is None or new is None or old.size != new.size:
            return False
        if self._has_inner_phis(op):
            return False
        sides = (same, {target})
        return not why_not_in_place(
            self._footprints, self.memory, op, source.value, target.value, sides
        )

    def _root_of(self, value: SSAValue | None) -> AliasRoot | None:
        """The origin or phi that `value` itself is, and not a view of."""
        roots = () if value is None else self._aliases.alias_roots(value)
        return roots[0] if len(roots) == 1 and roots[0].value is value else None

    @cached_property
    def _same_allocation(self) -> SameAllocation:
        return SameAllocation(self.memory.liveness)

    def _is_legal(self, coalescing: Coalescing) -> bool:
        op, source, target = coalescing
        if source is target or not source.origins or (storage := self.storage_of(target)) is None:
            return False
        if not self._has_storage_like(source, storage):
            return False
        is_convertible = coalescing.copied or self._is_convertible(source, target)
        if not is_convertible or self._graph.numbering.has(self._partial_phis, source):
            return False
        liveness = self.memory.liveness
        # In a loop that is one step, liveness cannot tell this op from the others.
        if liveness.flow.steps[liveness.flow.span(op)[0]].op is not op:
            return False
        if not self._dominance.is_visible(source.value, op) or not self._starts_at(target, op):
            return False
        if isinstance(source, Origin) and not self._aliases.phis_of(source):
            return not liveness.is_needed_after(op, source)
        live = liveness.needed_after(op)
        # What `op` itself yields is not known when it starts.
        if op.results and live & self._results_of(op):
            return False
        return not live & self._same_allocation.as_mask(source)

    def _results_of(self, op: Operation) -> int:
        return self._graph.numbering.mask(filter(None, map(self._aliases.phis.get, op.results)))

    def _has_storage_like(self, source: AliasRoot, storage: UnplacedStorage) -> bool:
        """Whether data may move between `storage` and that of each origin of `source`."""

        def is_alike(origin: Origin) -> bool:
            return (own := self.storage_of(origin)) is not None and are_alike(own, storage)

        if isinstance(source, Origin) or len(source.origins) <= MOST_SOURCES:
            return all(map(is_alike, source.origins))
        mask = next((mask for other, mask in self._alike if are_alike(other, storage)), None)
        if mask is None:
            self._alike.append((storage, mask := self._graph.merged_where(is_alike)))
        return not source.origins.mask & ~mask

    def _is_convertible(self, source: AliasRoot, target: Origin) -> bool:
        old, new = memref_type(source.value), memref_type(target.value)
        # With two dynamic extents, buffers of one type and one size may still differ in shape.
        if old == new and new.get_shape().count(DYNAMIC_INDEX) < 2:
            return True
        if self.views.program.is_shaped(new.memory_space):
            return False
        if old.element_type != new.element_type or not has_identity_layout(new):
            return False
        if isinstance(source, Origin) and not has_identity_layout(old):
            return False
        first, second = self.views.of(source.value), self.views.of(target.value)
        if first is None or second is None:
            return False
        return first.shape == second.shape or DYNAMIC_INDEX not in new.get_shape()

    @cached_property
    def _partial_phis(self) -> int:
        """The mask of the phis that may be less than a whole buffer in the identity layout."""
        parts: list[AliasRoot] = []
        users: dict[AliasRoot, list[AliasRoot]] = {}
        for phi in self._aliases.phis.values():
            for value in phi.sources:
                root = self._root_of(self.views.whole(value))
                if isinstance(root, Phi):
                    users.setdefault(root, []).append(phi)
                elif root is None or not has_identity_layout(memref_type(root.value)):
                    parts.append(phi)
        return self._graph.numbering.mask(reachable(parts, lambda phi: users.get(phi, ())))

    def _starts_at(self, target: Origin, op: Operation) -> bool:
        """Whether `op` is the first use of each allocation of `target`, on every path."""
        if op.is_ancestor(target.op):
            return False
        liveness = self.memory.liveness
        if target.op.parent is not op.parent and liveness.is_accessed_before(op, target):
            return False
        return all(
            op.is_ancestor(user) or self._dominance.precedes(op, user)
            for user in self.views.users(target.value)
        )


def _accesses_inner_phis(aliases: Aliases, op: Operation) -> bool:
    phis = (root for root in aliases.accesses_by_root(op) if isinstance(root, Phi))
    return any(op.is_ancestor(phi.value.owner) for phi in phis)
