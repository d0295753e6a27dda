"""Attributes that the dialect puts on the ops of other dialects. docs/dialect.md defines them."""

from collections.abc import Container, Mapping

from xdsl.dialects.builtin import DictionaryAttr
from xdsl.ir import Attribute, Operation

from memdialect.ir.attributes import integer, text
from memdialect.ir.interning import i64_attr
from memdialect.ir.ops import fresh_symbol

# Written by users, on a `memref.alloc`.
POOLS = "mem.pools"
OFFSET = "mem.offset"
BANK = "mem.bank"
# On a `memref.alloc` or a `mem.alloc`.
PARTITION = "mem.partition"
# On a `memref.alloc` or a function's argument.
MAX_SHAPE = "mem.max_shape"
# On a function's argument.
MAX_VALUE = "mem.max"
# On a function.
PROCESSOR = "mem.target"
# On an external function, or one of its arguments.
BORROWED = "mem.borrows"
# On an argument of an external function.
FREES = "mem.frees"
KEEPS = "mem.keeps"
# On an op that has variants.
VARIANT = "mem.variant"

# Written by passes.
ENTRY = "mem.entry"
UNPLANNED = "mem.unplanned"
FRAME_OFFSETS = "mem.offsets"
PINNED = "mem.pinned"
PERMANENT = "mem.permanent"
SPECULATIVE = "mem.speculative"
INPUT_PEAKS = tuple(f"mem.input_peak{scale}" for scale in ("", "_small", "_medium", "_large"))
ASSUME_BORROWED = "mem.assume_borrowed"
ON_STACK = "mem.stack"
STATIC_SHARED = "mem.static_shared"
ARENA = "mem.arena"
DEVICE_ARENA = "mem.device_arena"
PLANNED_ARENA = "mem.planned_arena"
INPUT_BYTES = "mem.input_bytes"
PREFIX = "mem.prefix"
TYPED_STORAGE = "mem.typed_storage"
SIZE = "mem.size"
ALIGN = "mem.align"
DATA_LAYOUT = "mem.data_layout"
DISPATCHED = "mem.dispatched"
INITIALIZER = "mem.initializer"
WORKSPACE_OF = "mem.workspace_of"
SLICE_WRITES = "mem.slice_writes"

# Left in the lowered program, for its caller.
LOWERED_POOL = "memdialect.pool"
LOWERED_ALIGNMENT = "memdialect.alignment"
LOWERED_ADDRESS = "memdialect.address"
LOWERED_BANK = "memdialect.bank"
LOWERED_PARTITION = "memdialect.partition"
LOWERED_DYNAMIC_SHARED = "memdialect.dynamic_shared_memory_size"
LOWERED_IO = "memdialect.io"
LOWERED_CONSTANTS = "memdialect.constants"


def pool_symbol(module: Operation, pool: str, taken: Container[str | None]) -> str:
    """The name that the global of a pool gets in the lowered program."""
    prefix = text(module.attributes.get(PREFIX)) or "memdialect"
    return fresh_symbol(f"{prefix}_{pool}", taken)


def _read_integers(op: Operation, name: str) -> dict[str, int]:
    found = op.attributes.get(name)
    if not isinstance(found, DictionaryAttr):
        return {}
    return {key: n for key, value in found.data.items() if (n := integer(value)) is not None}


def frame_offsets(op: Operation) -> dict[str, int]:
    """Where, in each pool, the frame of a call, a parallel op or an entry point starts."""
    return _read_integers(op, FRAME_OFFSETS)


def set_frame_offsets(op: Operation, offsets: Mapping[str, int]) -> None:
    op.attributes[FRAME_OFFSETS] = DictionaryAttr({p: i64_attr(n) for p, n in offsets.items()})


def bytes_by_space(op: Operation, name: str) -> dict[str, int]:
    """Read a dictionary of sizes by memory space, in which the default space is written `0`."""
    return {"" if key == "0" else key: size for key, size in _read_integers(op, name).items()}


def set_bytes_by_space(op: Operation, name: str, sizes: Mapping[str, int]) -> None:
    op.attributes[name] = DictionaryAttr(
        {space or "0": i64_attr(min(size, (1 << 63) - 1)) for space, size in sizes.items()}
    )


def placement_attributes(attributes: Mapping[str, Attribute]) -> dict[str, Attribute]:
    """The candidate pools and the pin, which go with a buffer wherever it is allocated."""
    return {name: attributes[name] for name in (POOLS, OFFSET) if name in attributes}
