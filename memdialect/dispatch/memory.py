"""Allocates scratch buffers and shared constants, and checks the buffers bound in their place."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import prod

from xdsl.dialects import memref
from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    IntegerAttr,
    MemRefType,
    NoneAttr,
    StridedLayoutAttr,
    StringAttr,
    i64,
)
from xdsl.ir import Attribute, Operation, Region, SSAValue

from memdialect.analysis.pools import describe_space
from memdialect.analysis.program import Program
from memdialect.dialect import AllocOp, BufferOp, space_name
from memdialect.dispatch.analyses import DispatchAnalyses
from memdialect.dispatch.builder import CodeBuilder
from memdialect.dispatch.decline import Decline
from memdialect.ir.attributes import integer
from memdialect.ir.gpu import gpu_address_space
from memdialect.ir.memref import is_memref, memref_type
from memdialect.support.units import is_power_of_two

Initializer = Callable[[CodeBuilder, SSAValue], object]


@dataclass(eq=False)
class ConstantRequest:
    """One buffer for all the ops of a kernel that ask for the same key, type and space."""

    name: str
    type: MemRefType
    alignment: int
    initialize: Initializer
    region: Region
    """The body of that kernel or function."""
    users: list[Operation]
    value: SSAValue | None = None
    """Set once every op has asked, and its size is known."""

    def grow(self, other: "ConstantRequest") -> None:
        """Merge in the request of another op."""
        shape = map(max, self.type.get_shape(), other.type.get_shape())
        self.type = MemRefType(self.type.element_type, shape, memory_space=self.type.memory_space)
        self.alignment = max(self.alignment, other.alignment)
        self.users += other.users


def _space_named(name: str) -> Attribute:
    if name in ("global", "workgroup", "private"):
        return gpu_address_space(name)
    if name.isdecimal() and int(name):
        return IntegerAttr(int(name), i64)
    return NoneAttr() if name in ("", "0") else StringAttr(name)


def requested_type(
    shape: Sequence[int], element: Attribute, space: Attribute | str, alignment: int
) -> MemRefType:
    """The type of a buffer that an implementation asks for. Raises `ValueError` if it is none."""
    if not all(type(extent) is int and extent >= 0 for extent in shape):
        raise ValueError(f"workspace needs a static shape, not {list(shape)}")
    if not is_power_of_two(alignment):
        raise ValueError(f"the alignment {alignment} is not a power of two")
    attribute = _space_named(space) if isinstance(space, str) else space
    return MemRefType(element, shape, memory_space=attribute)


def leading_view_type(type_: MemRefType) -> MemRefType:
    """The type of `leading_view` on a buffer that may yet grow."""
    rank = len(type_.shape)
    layout = StridedLayoutAttr([None] * (rank - 1) + [1]) if rank > 1 else NoneAttr()
    return MemRefType(type_.element_type, type_.shape, layout, type_.memory_space)


def check_can_exist(program: Program, type_: MemRefType) -> None:
    sizes, pool = program.sizes, program.pool_like(type_.memory_space)
    if sizes.static_bytes(type_) is None or sizes.element(type_.element_type) is None:
        raise Decline(f"the size of {type_} is not known")
    if pool and pool.partitions and next(iter(type_.get_shape()), 1) > pool.partitions:
        raise Decline(f"{type_} does not fit the {pool.partitions} partitions of @{pool.name}")


def allocate(
    analyses: DispatchAnalyses, builder: CodeBuilder, name: str, type_: MemRefType, alignment: int
) -> SSAValue:
    """Allocate a buffer: in the `mem` dialect if the module has been converted to it."""
    sizes = analyses.program.sizes
    size, element = sizes.static_bytes(type_), sizes.element(type_.element_type)
    assert size is not None
    assert element is not None
    if analyses.is_imported:
        storage = AllocOp(size, max(alignment, element.alignment), type_.memory_space)
        buffer = builder.insert(BufferOp(builder.insert(storage).storage, type_)).buffer
    else:
        asked = IntegerAttr(alignment, i64) if alignment > 1 else None
        buffer = builder.insert(memref.AllocOp((), (), type_, asked)).memref
    buffer.name_hint = name if SSAValue.is_valid_name(name) else None
    return buffer


def align_for_unseen_code(analyses: DispatchAnalyses, buffer: SSAValue) -> None:
    """Give a buffer the alignment of malloc, on which code that cannot be seen may rely."""
    if isinstance(buffer.owner, BufferOp) and isinstance(op := buffer.owner.storage.owner, AllocOp):
        least = analyses.program.sizes.layout.malloc_alignment
        op.alignment = IntegerAttr(max(op.alignment.value.data, least), i64)


def mismatch(bound: SSAValue | None, wanted: MemRefType, by_dimension: bool) -> str | None:
    """Why a bound value cannot serve. Unless `by_dimension`, only the number of elements counts."""
    if bound is None or not is_memref(given := bound.type):
        return f"is not a memref, and {wanted} is needed"
    spaces = [space_name(each.memory_space) for each in (given, wanted)]
    if spaces[0] != spaces[1]:
        return f"is in {describe_space(spaces[0])}, and must be in {describe_space(spaces[1])}"
    if given.element_type != wanted.element_type:
        return f"holds {given.element_type}, and must hold {wanted.element_type}"
    have, need = given.get_shape(), wanted.get_shape()
    if DYNAMIC_INDEX in have or not isinstance(given.layout, NoneAttr):
        return "must have a static shape and no layout"
    if not by_dimension:
        is_enough = prod(have) >= prod(need)
        return None if is_enough else f"has {prod(have)} elements, and {prod(need)} are needed"
    if len(have) != len(need) or any(a < b for a, b in zip(have, need, strict=True)):
        return f"has the shape {list(have)}, and at least {list(need)} is needed"
    return None


def misalignment(program: Program, bound: SSAValue, wanted: int) -> str | None:
    """Why a bound value is not aligned enough, by its defining op and its element type."""
    owner = bound.owner.storage.owner if isinstance(bound.owner, BufferOp) else bound.owner
    stated = owner.get_attr_or_prop("alignment") if isinstance(owner, Operation) else None
    element = program.sizes.element(memref_type(bound).element_type)
    known = max(integer(stated) or 1, element.alignment if element else 1)
    return None if known >= wanted else f"is aligned to {known} bytes, and needs {wanted}"


def leading_view(builder: CodeBuilder, whole: SSAValue, shape: Sequence[int]) -> SSAValue:
    """A subview that starts at index 0 of each dimension."""
    return builder.subview(whole, [0] * len(shape), shape)
