"""The vocabulary of alias analysis: origins, phis, accesses and function summaries."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple, TypeAlias

from xdsl.dialects.builtin import NoneAttr
from xdsl.ir import Attribute, Operation, SSAValue

from memdialect.ir.ops import op_name
from memdialect.support.bitsets import BitSet
from memdialect.support.graphs import reachable

_NO_SPACE = NoneAttr()


class OriginKind(Enum):
    """What kind of memory an origin is. A buffer and a storage are those of the mem dialect."""

    BUFFER = auto()
    STORAGE = auto()
    HEAP = auto()
    STACK = auto()
    GLOBAL = auto()
    ARGUMENT = auto()
    RETURNED = auto()
    """Allocated on the heap by a callee."""
    FOREIGN = auto()
    """Loaded from memory, or made by code that cannot be seen."""


OUTSIDE_KINDS = (OriginKind.ARGUMENT, OriginKind.GLOBAL, OriginKind.FOREIGN)
"""Memory that neither the function nor a callee is known to allocate."""
FRESH_KINDS = (OriginKind.HEAP, OriginKind.RETURNED)


@dataclass(eq=False, slots=True)
class AccessSummary:
    """How some memory is used, through any alias. Each op is one example, for messages."""

    read: bool = False
    written: bool = False
    compared: bool = False
    """Its address is compared with another, or passed as a number to a call that borrows it."""
    shifted: bool = False
    """Some view of it may have another base address."""
    exposed: bool = False
    """It is an input or an output that the entry point's caller finds in the arena."""
    synchronized: bool = False
    """Threads that wait for each other all access it, so no access may move."""
    freed_by: Operation | None = None
    kept_by: Operation | None = None
    """An op that may go on using it, until its dealloc or the end of its region."""
    escapes_at: Operation | None = None
    escape_sites: tuple[Operation, ...] = ()
    """Ops at which it escapes, one for each callee or kind of op."""
    shared_at: Operation | None = None
    """An op at which this core may synchronize with others, which access it too."""
    in_flight_since: Operation | None = None
    """A transfer of it that is not surely awaited, and so may outlast its region."""
    never_awaited: bool = False
    """No op can be the wait for that transfer, so it may outlast even the dealloc."""
    alignment: int = 1
    vector_alignment: int = 1
    """That of its widest vector access, which may rely on the allocator's alignment."""

    def include(self, other: AccessSummary) -> None:
        """Join `other` into this summary."""
        self.read |= other.read
        self.written |= other.written
        self.compared |= other.compared
        self.shifted |= other.shifted
        self.exposed |= other.exposed
        self.synchronized |= other.synchronized
        self.freed_by = self.freed_by or other.freed_by
        self.kept_by = self.kept_by or other.kept_by
        self.escapes_at = self.escapes_at or other.escapes_at
        if other.escape_sites:
            self.escape_sites = tuple(
                {_site_kind(op): op for op in other.escape_sites + self.escape_sites}.values()
            )
        self.shared_at = self.shared_at or other.shared_at
        self.in_flight_since = self.in_flight_since or other.in_flight_since
        self.never_awaited |= other.never_awaited
        if other.alignment > 1 or other.vector_alignment > 1:
            self.alignment = max(self.alignment, other.alignment)
            self.vector_alignment = max(self.vector_alignment, other.vector_alignment)

    @property
    def captured_by(self) -> Operation | None:
        """An op after which the memory may be accessed without being named."""
        return self.escapes_at or self.kept_by or self.shared_at

    def without_free(self) -> AccessSummary:
        """A copy for a caller, which sees the call itself as the op that frees."""
        copy = AccessSummary()
        copy.include(self)
        copy.freed_by = None
        return copy

    def needed_alignment(self, available: int) -> int:
        """What its accesses need, where vectors may rely on the `available` one and on no more."""
        return max(self.alignment, min(self.vector_alignment, available))

    def facts(self) -> tuple[int, ...]:
        """Its contents without the example ops, to tell when a fixed point is reached."""
        causes = (self.freed_by, self.kept_by, self.escapes_at, self.in_flight_since)
        flags = (self.read, self.written, self.compared, self.shifted, self.synchronized)
        alignments = (self.alignment, self.vector_alignment)
        return (*flags, self.never_awaited, *alignments, *map(bool, causes))


def buffer_name(value: SSAValue) -> str:
    """How messages refer to a buffer."""
    return f"%{value.name_hint}" if value.name_hint else "a buffer"


def _site_kind(op: Operation) -> tuple[str, Attribute | None]:
    return op_name(op), op.get_attr_or_prop("callee")


@dataclass(eq=False)
class Origin:
    """An allocation site, argument or global. In a loop, one origin stands for many allocations."""

    kind: OriginKind
    value: SSAValue
    op: Operation
    """The op that makes it; for an argument, the function."""
    summary: AccessSummary = field(default_factory=AccessSummary)
    is_returned: bool = False
    within: tuple[AliasRoot, ...] = ()
    """For a buffer, its storage, unless that comes straight from a `mem.alloc`."""
    fresh: tuple[Origin, ...] = ()
    """For the result of a call, the callee's allocations that it may be."""

    @property
    def origins(self) -> tuple[Origin, ...]:
        return (self,)

    def include(self, summary: AccessSummary) -> None:
        """Record a use of this origin, which is one of those that lend it their storage too."""
        for origin in with_lenders((self,)) if self.within else (self,):
            origin.summary.include(summary)

    @property
    def name(self) -> str:
        return buffer_name(self.value)

    @property
    def memory_space(self) -> Attribute:
        return getattr(self.value.type, "memory_space", _NO_SPACE)

    @property
    def is_exposed(self) -> bool:
        """Whether code outside its function may have a pointer to it."""
        return self.kind in OUTSIDE_KINDS or self.summary.captured_by is not None


@dataclass(eq=False)
class Phi:
    """A block argument, a region's result or a select of many, which is one of its `sources`."""

    value: SSAValue
    sources: tuple[SSAValue, ...]
    feasible: tuple[SSAValue, ...]
    """The sources on edges that may be taken."""
    origins: BitSet[Origin] = field(init=False)


AliasRoot: TypeAlias = Origin | Phi
"""What a value points into, once views and selects are looked through."""


def with_lenders(origins: Iterable[Origin]) -> list[Origin]:
    """`origins`, and those that lend them their storage, directly or not."""
    return reachable(origins, lambda origin: (o for root in origin.within for o in root.origins))


class Access(NamedTuple):
    """A read or a write. One that is neither, such as a return, still needs the contents."""

    value: SSAValue
    reads: bool
    writes: bool


OpAccess: TypeAlias = tuple[Operation, Access]


class Returned(NamedTuple):
    """What one result of a function may alias: arguments, new allocations, or other memory."""

    arguments: tuple[int, ...] = ()
    fresh: tuple[Origin, ...] = ()
    is_global: bool = False
    is_foreign: bool = False


@dataclass(frozen=True)
class FunctionSummary:
    """What a function does to its arguments, and what its results alias."""

    arguments: dict[int, AccessSummary] = field(default_factory=dict[int, AccessSummary])
    results: dict[int, Returned] = field(default_factory=dict[int, Returned])

    def facts(self) -> object:
        """Its contents in comparable form, to tell when a recursion has reached a fixed point."""
        return (
            {index: each.facts() for index, each in self.arguments.items()},
            {
                index: (result.arguments, bool(result.fresh), result.is_global, result.is_foreign)
                for index, result in self.results.items()
            },
        )
