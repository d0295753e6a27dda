"""The description of a target: its memory pools, data layout, and custom ops and types."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from types import MappingProxyType
from typing import TypeAlias

from xdsl.dialects.builtin import MemRefType
from xdsl.ir import Attribute

from memdialect.diagnostics import PlanError
from memdialect.support.units import is_power_of_two
from memdialect.targets.behaviour import Behaviour, BehaviourRule

TypeRule: TypeAlias = tuple[int, int] | Callable[[Attribute], tuple[int, int]]
"""The size and the alignment of an element type, in bytes."""
LayoutRule: TypeAlias = Callable[[MemRefType], int | None]
"""The elements that a memref of static shape spans, if that is known."""

LOWERINGS = ("views", "addresses", "attributes")
"""What a buffer is lowered to: a view of an arena or of an address, or an annotated alloc."""
WORKGROUP_SPACES = frozenset({"workgroup", "3", "#spirv.storage_class<Workgroup>"})
"""How upstream MLIR spells the memory that the threads of a block share."""
SHARED_MEMORY_SIZES = ("static_capacity", "multiprocessor_capacity", "block_overhead")


@dataclass(frozen=True)
class DataLayout:
    """Sizes and alignments, in bytes."""

    index_bytes: int = 8
    pointer_bytes: int = 8
    malloc_alignment: int = 16
    """The alignment of an allocation that specifies none, which external code may rely on."""
    max_scalar_alignment: int = 16

    def __post_init__(self) -> None:
        for name, number in vars(self).items():
            if not is_power_of_two(number):
                raise PlanError(None, f"data layout: {name} is {number}, not a power of two")


@dataclass(frozen=True)
class Pool:
    """A memory that storage can be placed in."""

    name: str
    space: str = ""
    capacity: int | None = None
    alignment: int = 1
    base: int | None = None
    """Its address, if that is fixed."""
    read_only: bool = False
    targets: tuple[str, ...] = ()
    """The processors that can access it. Empty means all."""
    read_bandwidth: float | None = None
    """Bytes per cycle."""
    write_bandwidth: float | None = None
    read_latency: int = 0
    """Cycles per access."""
    write_latency: int = 0
    partitions: int | None = None
    """If it has any, sizes, offsets and the capacity count the bytes of one partition."""
    bank_size: int | None = None
    """A buffer that fits one bank never straddles two."""
    padding: int = 1
    """Every buffer takes a whole multiple of this, so that SIMD accesses stay inside it."""
    address_unit: int = 1
    """The bytes in one addressable unit."""
    reserved: tuple[tuple[int, int], ...] = ()
    """Ranges of offsets that are never used, each up to but not including its end."""
    flat: bool = True
    """False for a memory without byte offsets, where only buffers of one type share storage."""
    workgroup: bool = False
    """Each block of a kernel has one copy, which its threads share."""
    lowering: str | None = None
    """One of `LOWERINGS`. By default it follows from the rest."""
    private: bool = False
    """Each core that runs a function has a copy of its own, which no other core can access."""
    static_capacity: int | None = None
    """The most shared memory that a kernel may declare. More must be dynamic."""
    multiprocessor_capacity: int | None = None
    """The shared memory that the blocks on one multiprocessor divide between them."""
    block_overhead: int = 0
    """What the system adds to that of each block."""
    block_granularity: int = 1
    """A block takes a whole multiple of this."""
    partition_alignment: int | None = None
    """A buffer may start at a multiple of this, doubled until it spans the buffer's partitions."""

    def __post_init__(self) -> None:
        if (fault := next(self._faults(), None)) is not None:
            raise PlanError(None, f"pool '{self.name}': {fault}")

    @property
    def lowered_as(self) -> str:
        if self.lowering is not None:
            return self.lowering
        if self.partitions is not None:
            return "attributes"
        return "views" if self.base is None else "addresses"

    @property
    def is_fixed(self) -> bool:
        """Whether the whole program has one copy of it, whose addresses are known."""
        return self.lowered_as != "views" and not self.workgroup

    @property
    def step(self) -> int:
        """The granularity of its offsets."""
        return max(self.alignment, self.padding, self.address_unit)

    def _faults(self) -> Iterator[str]:
        for name in ("alignment", "padding", "address_unit", "block_granularity"):
            if not is_power_of_two(getattr(self, name)):
                yield f"the {name} {getattr(self, name)} is not a power of two"
        for name in (
            "partitions",
            "partition_alignment",
            "bank_size",
            "read_bandwidth",
            "write_bandwidth",
        ):
            if getattr(self, name) is not None and not getattr(self, name) > 0:
                yield f"{name} must be more than 0"
        for name in ("capacity", "base", "read_latency", "write_latency", *SHARED_MEMORY_SIZES):
            if (getattr(self, name) or 0) < 0:
                yield f"{name} is negative"
        for name in ("base", "bank_size"):
            if (getattr(self, name) or 0) % self.step:
                yield f"the {name} {getattr(self, name)} is not a multiple of {self.step} bytes"
        for start, end in self.reserved:
            if not 0 <= start < end:
                yield f"the reserved range [{start}, {end}] must start before it ends"
            if self.capacity and end > self.capacity:
                yield f"the reserved range [{start}, {end}] ends past the capacity {self.capacity}"
        if self.lowering is not None and self.lowering not in LOWERINGS:
            yield f"unknown lowering '{self.lowering}'; use one of {', '.join(LOWERINGS)}"
        if self.lowering == "addresses" and self.base is None:
            yield "lowering to addresses needs a base"
        if self.partition_alignment is not None and self.partitions is None:
            yield "partition_alignment needs partitions"
        if self.partitions is not None and self.lowered_as != "attributes":
            yield "a partitioned memory is not an array of bytes, so it lowers to attributes only"
        has_offsets = self.partitions or self.bank_size or self.reserved or self.lowering
        if not self.flat and (has_offsets or self.base is not None):
            yield "flat = false rules out base, partitions, bank_size, reserved and lowering"


@dataclass(frozen=True, eq=False)
class Target:
    """A device's memory pools and data layout, and descriptions of custom ops and types."""

    name: str = "host"
    pools: tuple[Pool, ...] = ()
    data_layout: DataLayout = DataLayout()
    ops: Mapping[str, BehaviourRule] = field(default_factory=dict[str, BehaviourRule])
    """By op name. These override the built-in table."""
    functions: Mapping[str, Behaviour] = field(default_factory=dict[str, Behaviour])
    """By the name of an external function."""
    types: Mapping[str, TypeRule] = field(default_factory=dict[str, TypeRule])
    """By the name of an element type, such as `my.fixed`."""
    layouts: Mapping[str, LayoutRule] = field(default_factory=dict[str, LayoutRule])
    """By the name of a layout attribute: how many elements a memref with that layout spans."""
    partition_extents: Mapping[str, Callable[[MemRefType], int]] = field(
        default_factory=dict[str, Callable[[MemRefType], int]]
    )
    """By the name of a layout attribute: over how many partitions it spreads a memref."""
    kind: str = ""
    """The family that it belongs to, such as `cuda`. By default this is its name."""
    typed_storage: bool = False
    """Only buffers of one element type may share storage."""
    freestanding: bool = False
    """MLIR's run-time library cannot be linked."""
    dma: bool = False
    """The back end makes a copy between memory spaces a transfer, so it always stays a copy."""
    assume_borrowed: bool = False
    """No op or external function keeps a pointer, unless its description says so."""
    dispatch: bool = False
    """`mem-plan` runs `mem-dispatch` without being asked."""
    warp_size: int = 32
    """The threads of a warp."""
    warpgroup_size: int = 4
    """The warps of a warpgroup."""
    barrier_op: str | None = None
    """The op, or `@function`, that `mem-insert-barriers` inserts in place of `gpu.barrier`."""

    @property
    def is_llvm_gpu(self) -> bool:
        """Whether LLVM compiles its kernels, and a `memref.alloc` in one calls `malloc`."""
        return self.kind in ("cuda", "rocm")

    def __post_init__(self) -> None:
        if self.barrier_op is not None:
            self._describe_barrier(self.barrier_op)
        if not self.kind:
            object.__setattr__(self, "kind", self.name)
        names = [pool.name for pool in self.pools]
        for name in names:
            if names.count(name) > 1:
                raise PlanError(None, f"the target has two pools named '{name}'")
        if min(self.warp_size, self.warpgroup_size) < 1:
            raise PlanError(None, "warp_size and warpgroup_size must be more than 0")

    def _describe_barrier(self, spelling: str) -> None:
        table, name = ("functions", spelling[1:]) if spelling[:1] == "@" else ("ops", spelling)
        if not name or (table == "ops" and "." not in name):
            raise PlanError(None, f"barrier_op is 'dialect.op' or '@function', not '{spelling}'")
        described: Mapping[str, BehaviourRule] = getattr(self, table)
        rule = described.get(name, Behaviour(barrier=True))
        if isinstance(rule, Behaviour) and not rule.barrier:
            raise PlanError(None, f"the description of barrier_op '{spelling}' lacks `barrier`")
        object.__setattr__(self, table, MappingProxyType({**described, name: rule}))
