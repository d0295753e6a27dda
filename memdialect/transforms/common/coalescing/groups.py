"""Groups coalescing candidates, and keeps the legal and profitable groups."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from xdsl.ir import Block

from memdialect.analysis.aliasing.origins import AliasRoot, Origin, OriginKind, Phi
from memdialect.analysis.dependence.movable_storage import UnplacedStorage, fits_argument
from memdialect.support.bitsets import unite_reachable
from memdialect.support.graphs import connected_components
from memdialect.support.ordered_set import OrderedSet
from memdialect.transforms.common.coalescing.candidates import Coalescing, CoalescingCandidates


class CoalescingGroup(NamedTuple):
    """Coalescings that share buffers, and what the storage that survives them must provide."""

    coalescings: list[Coalescing]
    survivors: list[UnplacedStorage]
    alignment: int
    lent: UnplacedStorage | None = None
    """If set, this argument replaces the one survivor, since its buffer is now returned."""


def select_groups(
    candidates: CoalescingCandidates, possible: list[Coalescing]
) -> list[CoalescingGroup]:
    """The groups to coalesce. An illegal one is tried again without its phis, then its results."""
    selection = _GroupSelection(candidates)
    groups: list[CoalescingGroup] = []
    for related in selection.components(possible):
        simple = [each for each in related if not selection.changes_phis(each)]
        attempts = (related, simple, [each for each in simple if not each.target.is_returned])
        for attempt in attempts:
            found = list(map(selection.legal_group, selection.components(attempt)))
            if all(found) or attempt is attempts[-1]:
                groups += (group for group in found if group and group.coalescings)
                break
    return groups


class _GroupSelection:
    def __init__(self, candidates: CoalescingCandidates) -> None:
        self._candidates = candidates
        self._phis_of = candidates.memory.aliases.phis_of
        self._graph = candidates.memory.aliases.phi_graph
        self._memory = candidates.memory

    def changes_phis(self, coalescing: Coalescing) -> bool:
        """Whether a phi is involved. If not, one lifetime only grows within one iteration."""
        return isinstance(coalescing.source, Phi) or bool(self._phis_of(coalescing.target))

    def components(self, coalescings: list[Coalescing]) -> Iterator[list[Coalescing]]:
        """The coalescings that common origins or phis connect, each set in program order."""
        graph = self._graph
        at: dict[AliasRoot, list[Coalescing]] = {}
        for coalescing in coalescings:
            for root in (coalescing.target, coalescing.source):
                at.setdefault(root, []).append(coalescing)

        def neighbours(root: AliasRoot) -> Iterator[AliasRoot]:
            yield from graph.neighbours(root)
            for each in at.get(root, ()):
                yield from (each.target, each.source)

        for component in connected_components(at, neighbours):
            span = self._memory.liveness.flow.span
            group = OrderedSet(each for root in component for each in at.get(root, ()))
            yield self._profitable(sorted(group, key=lambda each: span(each.op)))

    def _profitable(self, group: list[Coalescing]) -> list[Coalescing]:
        """A phi keeps all its incoming buffers live, so coalesce with it only where they are."""
        carried = {each.target for each in group if self._phis_of(each.target)}
        for coalescing in reversed(group):
            if coalescing.target in carried and isinstance(coalescing.source, Origin):
                carried.add(coalescing.source)
        return [
            each
            for each in group
            if len(each.source.origins) == 1
            or (each.target in carried and isinstance(each.source.value.owner, Block))
            or self._graph.is_merged_with(each.target, each.source)
        ]

    def legal_group(self, group: list[Coalescing]) -> CoalescingGroup | None:
        """The group, if the surviving storage can serve every buffer that it replaces."""
        storage_of = self._candidates.storage_of
        source_of = {coalescing.target: coalescing.source for coalescing in group}
        origins = self._graph.as_origins(self._graph.origin_mask(source_of.values()))
        kept = [origin for origin in origins if origin not in source_of]
        replaced = [each for origin in source_of if (each := storage_of(origin))]
        survivors = [each for origin in kept if (each := storage_of(origin))]
        if len(source_of) < len(group):
            return None
        if any(map(self.changes_phis, group)):
            carriers = self._carriers(kept, source_of)
            if not all(self._can_be_carried(survivor, each) for survivor, each in carriers):
                return None
        # Storage of a dynamic size ends with its region.
        dynamic = (each.alloc for each in survivors if not isinstance(each.size, int))
        for region in {alloc.parent_region() for alloc in dynamic if alloc}:
            if not all(region and region.is_ancestor(other.storage.owner) for other in replaced):
                return None
        alignment = max((each.alignment for each in replaced), default=1)
        if any(each.is_lent and each.alignment < alignment for each in survivors):
            return None
        lent = next((each for each in replaced if each.is_lent), None)
        if lent is None or all(each.is_lent for each in survivors):
            return CoalescingGroup(group, survivors, alignment)
        if len(survivors) == 1 and alignment <= lent.alignment:
            fits = fits_argument(self._candidates.views, survivors[0], lent)
            return CoalescingGroup(group, survivors, alignment, lent) if fits else None
        return None

    def _carriers(
        self, survivors: list[Origin], source_of: Mapping[Origin, AliasRoot]
    ) -> Iterator[tuple[Origin, list[AliasRoot]]]:
        """For each survivor, the values that will hold an earlier allocation when it is made."""
        liveness, graph = self._memory.liveness, self._graph
        targets: dict[AliasRoot, list[AliasRoot]] = {}
        for target, source in source_of.items():
            targets.setdefault(source, []).append(target)

        def expand(root: AliasRoot) -> tuple[int, list[AliasRoot]]:
            following = [*graph.users.get(root, ()), *targets.get(root, ())]
            return graph.numbering.mask(following), following

        reached = unite_reachable(survivors, expand, {})
        for survivor in survivors:
            needed = graph.numbering.members(liveness.needed_after(survivor.op) & reached[survivor])
            carriers = [
                root
                for root in needed
                if root is not survivor
                and (isinstance(root, Phi) or liveness.is_accessed_before(survivor.op, root))
            ]
            yield survivor, carriers

    def _can_be_carried(self, survivor: Origin, carriers: list[AliasRoot]) -> bool:
        """Whether a loop may carry it: never a `mem.buffer`, but a multi-buffered allocation."""
        if not carriers or survivor.kind is OriginKind.BUFFER:
            return not carriers
        if len(carriers) <= len(self._memory.liveness.carriers(survivor)):
            return True
        # The buffer that the loop starts with serves as the second slot.
        carrier, *others = carriers
        first = carrier.sources[0] if isinstance(carrier, Phi) else None
        roots = () if first is None else self._memory.aliases.alias_roots(first)
        seeds = [root for root in roots if isinstance(root, Origin) and root.value is first]
        seeds = [seed for seed in seeds if seed.value.type == survivor.value.type]
        return not others and any(map(self._candidates.storage_of, seeds))
