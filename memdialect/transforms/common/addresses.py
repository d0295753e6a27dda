"""The attributes that tell a back end where memory is."""

from collections.abc import Mapping

from xdsl.dialects.builtin import IntegerAttr, StringAttr, i64
from xdsl.ir import Attribute

from memdialect.dialect.attributes import (
    LOWERED_ADDRESS,
    LOWERED_BANK,
    LOWERED_PARTITION,
    LOWERED_POOL,
)
from memdialect.targets import Pool


def address_attributes(pool: Pool, offset: int, partition: int = 0) -> Mapping[str, Attribute]:
    """With banks, the address counts from the start of its bank."""
    attributes: dict[str, Attribute] = {LOWERED_POOL: StringAttr(pool.name)}
    if partition:
        attributes[LOWERED_PARTITION] = IntegerAttr(partition, i64)
    if pool.bank_size is not None:
        bank, offset = divmod(offset, pool.bank_size)
        attributes[LOWERED_BANK] = IntegerAttr(bank, i64)
    attributes[LOWERED_ADDRESS] = IntegerAttr(((pool.base or 0) + offset) // pool.address_unit, i64)
    return attributes
