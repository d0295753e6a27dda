"""Slots: buffers that are allocated once, and that stand for several allocations in turn."""

from collections.abc import Sequence
from functools import reduce
from typing import TypeAlias, cast

from xdsl.dialects import arith, memref
from xdsl.ir import Operation, SSAValue

from memdialect.dialect.attributes import MAX_SHAPE
from memdialect.transforms.common.builder import StorageBuilder

Planned: TypeAlias = dict[Operation, tuple[Operation, ...]]
"""The allocations to convert. A new one comes with those of the input that it stands for."""


def add_slot(slot: SSAValue, allocs: Sequence[Operation], planned: Planned) -> SSAValue:
    """Plan a new allocation, with the name and the attributes of those that it stands for."""
    slot.name_hint = allocs[0].results[0].name_hint
    alloc = cast(Operation, slot.owner)
    alloc.attributes |= {
        name: value
        for name, value in allocs[0].attributes.items()
        if name not in (MAX_SHAPE, "alignment")
    }
    planned[alloc] = tuple(each for op in allocs for each in planned[op] or (op,))
    return slot


def first_suitable(
    builder: StorageBuilder, slots: Sequence[SSAValue], unsuitable: Sequence[SSAValue]
) -> SSAValue:
    """The first slot whose flag is false, or else the one after those that have flags."""
    chosen = slots[len(unsuitable)]
    for slot, is_unsuitable in reversed(list(zip(slots, unsuitable, strict=False))):
        chosen = builder.select(is_unsuitable, chosen, slot)
    return chosen


def free_slot(
    builder: StorageBuilder, slots: Sequence[SSAValue], live: Sequence[SSAValue]
) -> SSAValue:
    """The first slot that none of `live` points to. There must be more slots than those."""

    def address(buffer: SSAValue) -> SSAValue:
        return builder.result(memref.ExtractAlignedPointerAsIndexOp.get(buffer))

    held = list(map(address, live))
    in_use: list[SSAValue] = []
    for slot in map(address, slots[: len(live)]):
        tests = [builder.compare("eq", slot, each) for each in held]
        in_use.append(reduce(lambda left, right: builder.result(arith.OrIOp(left, right)), tests))
    return first_suitable(builder, slots, in_use)
