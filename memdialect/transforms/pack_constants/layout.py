"""Chooses a read-only pool and an offset for each constant, and finds the equal ones."""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from memdialect import packing
from memdialect.analysis.dependence.traffic import estimate_traffic
from memdialect.analysis.pools import Pools, access_cost, describe_space
from memdialect.diagnostics import LimitExceeded, Note, PlanError
from memdialect.dialect import space_name
from memdialect.dialect.attributes import OFFSET, POOLS
from memdialect.ir.attributes import elements, integer, text
from memdialect.packing.resident import pack_resident
from memdialect.support.units import align_up
from memdialect.syntax.resources import blobs_of
from memdialect.targets import Pool
from memdialect.transforms.pack_constants.constants import ConstantGlobal, ConstantGlobals
from memdialect.transforms.pack_constants.initializers import Bytes, UnknownBytes, initial_bytes

# A splat of a few characters can stand for more bytes than fit in memory.
_MOST_BYTES = 1 << 30


@dataclass(eq=False)
class Slot:
    """A range of a pool, with the equal constants that share it."""

    constants: list[ConstantGlobal]
    data: Bytes
    alignment: int
    candidates: list[Pool]
    pin: int | None
    offset: int = 0


@dataclass
class PackedPool:
    """A read-only pool and its slots, by offset."""

    pool: Pool
    slots: list[Slot] = field(default_factory=list[Slot])

    @property
    def alignment(self) -> int:
        return max(self.pool.step, *(slot.alignment for slot in self.slots))

    def image(self) -> bytes:
        """Its contents, with zeros in the gaps."""
        size = align_up(max(s.offset + len(s.data) for s in self.slots), self.pool.padding)
        image = np.zeros(size, np.uint8)
        for slot in self.slots:
            image[slot.offset : slot.offset + len(slot.data)] = slot.data
        return image.tobytes()


class ConstantLayout:
    """Packs the constants into pools. One that cannot be packed gets an `obstacle` instead."""

    def __init__(self, constants: ConstantGlobals, pools: Pools) -> None:
        self._constants, self._pools = constants, pools
        self._program = constants.program
        self._read_only = [pool for pool in pools.by_name.values() if pool.read_only]
        self._has_speeds = len(self._read_only) > 1 and all(map(access_cost, self._read_only))
        if self._has_speeds:
            self._read_only.sort(key=lambda pool: access_cost(pool) or 0)
        slots = [slot for constant in constants.all if (slot := self._slot(constant)) is not None]
        self.packed = self._place(_merge_equal(slots))

    def _slot(self, constant: ConstantGlobal) -> Slot | None:
        op, sizes = constant.op, self._program.sizes
        listed = [self._pools.named(text(n) or "", op) for n in elements(op.attributes.get(POOLS))]
        if POOLS in op.attributes and not listed:
            raise PlanError(op, f"{POOLS} must be a list of one or more pools")
        space = space_name(constant.type.memory_space)
        choice = listed or [pool for pool in self._read_only if pool.space == space]
        if constant.obstacle is None and not constant.uses:
            return None
        if not choice:
            constant.obstacle = f"there is no read-only pool in {describe_space(space)}"
        if constant.obstacle is None:
            candidates = self._usable(constant, choice)
            try:
                if (sizes.static_bytes(constant.type) or 0) > _MOST_BYTES:
                    raise UnknownBytes(f"it is larger than {_MOST_BYTES >> 30} GiB")
                value = op.get_attr_or_prop("initial_value")
                assert value is not None
                data = initial_bytes(value, constant.type, sizes, blobs_of(self._program.module))
                alignment, pin = self._constants.alignment(constant), op.attributes.get(OFFSET)
                return Slot([constant], data, alignment, candidates, integer(pin))
            except UnknownBytes as reason:
                constant.obstacle = str(reason)
        if listed or OFFSET in op.attributes:
            raise PlanError(op, f"@{constant.name} cannot be put in a pool: {constant.obstacle}")
        return None

    def _usable(self, constant: ConstantGlobal, choice: Sequence[Pool]) -> list[Pool]:
        faults = {pool: next(self._faults(constant, pool), None) for pool in choice}
        usable = [pool for pool, fault in faults.items() if fault is None]
        if not usable:
            reasons = "; ".join(f"@{pool.name} {fault}" for pool, fault in faults.items())
            raise PlanError(constant.op, f"no pool can hold @{constant.name}: {reasons}")
        return usable

    def _faults(self, constant: ConstantGlobal, pool: Pool) -> Iterator[str]:
        """The reasons why `pool` cannot hold `constant`."""
        space = space_name(constant.type.memory_space)
        alignment = self._constants.alignment(constant)
        if not pool.read_only:
            yield "is not read-only"
        if pool.space != space:
            yield f"is not in {describe_space(space)}"
        if not pool.flat or pool.partitions is not None:
            yield "is no flat array of bytes"
        if pool.name in self._constants.packed:
            yield "is packed already"
        if (pool.base or 0) % alignment:
            yield f"starts at {pool.base:#x}, which is not a multiple of {alignment}"
        if pool.targets:
            reached = ", ".join(pool.targets)
            for function in self._constants.readers(constant):
                if not self._pools.can_access(function, pool):
                    yield f"is reached only by {reached}, and @{function.name} runs elsewhere"

    def _place(self, slots: list[Slot]) -> list[PackedPool]:
        traffic = estimate_traffic(self._program) if self._has_speeds else {}
        buffers = [
            packing.Buffer(
                str(number),
                # Every offset is a multiple of the padding, so only the end of a pool needs care.
                len(slot.data),
                alignment=slot.alignment,
                offset=slot.pin,
                pools=tuple(pool.name for pool in slot.candidates),
                accesses=sum(traffic.get(o, 0) for c in slot.constants for _, o in c.origins),
            )
            for number, slot in enumerate(slots)
        ]
        try:
            layout = pack_resident(buffers, [_bounds(pool) for pool in self._read_only])
        except packing.InvalidProblem as error:
            raise PlanError(slots[int(error.buffers[0])].constants[0].op, str(error)) from None
        if layout.shortfalls:
            raise _overflow({slots[int(n)]: lack for n, lack in layout.shortfalls.items()})
        packed = {pool.name: PackedPool(pool) for pool in self._read_only}
        for name, placement in sorted(layout.placements.items(), key=lambda each: each[1].offset):
            slots[int(name)].offset = placement.offset
            packed[placement.pool].slots.append(slots[int(name)])
        return [each for each in packed.values() if each.slots]


def _bounds(pool: Pool) -> packing.Pool:
    capacity = pool.capacity - pool.capacity % pool.padding if pool.capacity else None
    return packing.Pool(pool.name, capacity, pool.step, pool.reserved, pool.bank_size)


def _merge_equal(slots: list[Slot]) -> list[Slot]:
    """Merge each slot into one with equal bytes, if all candidate pools of that suit both."""
    by_digest: dict[bytes, list[Slot]] = {}
    merged: list[Slot] = []
    for slot in sorted(slots, key=lambda slot: len(slot.candidates)):
        if slot.pin is not None or slot.constants[0].has_identity:
            merged.append(slot)
            continue
        equal = by_digest.setdefault(hashlib.sha256(slot.data.data).digest(), [])
        for other in equal:
            if set(other.candidates) <= set(slot.candidates):
                other.constants += slot.constants
                other.alignment = max(other.alignment, slot.alignment)
                break
        else:
            equal.append(slot)
            merged.append(slot)
    return merged


def _overflow(left_over: dict[Slot, dict[str, int]]) -> LimitExceeded:
    largest, *others = sorted(left_over, key=lambda slot: -len(slot.data))
    constant, pool = largest.constants[0], largest.candidates[0]
    lacks = ", ".join(f"@{name} is {n} bytes short" for name, n in left_over[largest].items())
    rest = sum(len(slot.data) for slot in others)
    notes = [Note(None, f"nor do {len(others)} more, of {rest} bytes in all")] if others else []
    return LimitExceeded(
        constant.op,
        f"the constant @{constant.name}, of {len(largest.data)} bytes, fits no pool: {lacks}",
        notes,
        space=pool.space,
        needed=(pool.capacity or 0) + left_over[largest][pool.name] + rest,
        allowed=pool.capacity or 0,
    )
