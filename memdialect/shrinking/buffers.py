"""Maps the memrefs of a block to buffers and static views, and finds which buffers may be cut."""

from collections.abc import Container, Iterator, Mapping
from dataclasses import dataclass
from math import prod
from typing import NamedTuple

from xdsl.dialects.builtin import DYNAMIC_INDEX, NoneAttr
from xdsl.ir import Block, Operation, SSAValue

from memdialect.analysis.aliasing.aliases import Aliases
from memdialect.analysis.aliasing.origins import Origin
from memdialect.analysis.dependence.movable_storage import (
    can_change_storage,
    can_rewrite_uses,
    is_shared_by_threads,
    unplaced_storage,
)
from memdialect.analysis.program import Program
from memdialect.dialect import AllocOp, BufferOp, StorageType, space_name
from memdialect.ir.memref import is_memref, memref_type, row_major_strides, static_strides
from memdialect.ir.ops import ancestor_in, op_name, region_of
from memdialect.ir.view_ops import is_layout_only_view
from memdialect.shrinking.model import BlockBuffer, StaticView
from memdialect.support.graphs import reachable
from memdialect.support.units import align_up

ALREADY_PLANNED = "its storage is already shared or placed"


def static_view(value: SSAValue) -> StaticView | None:
    """The layout of a memref, if all of it is constant."""
    type_ = value.type
    if not is_memref(type_) or DYNAMIC_INDEX in (shape := type_.get_shape()):
        return None
    if isinstance(type_.layout, NoneAttr):
        return StaticView(0, shape, row_major_strides(shape))
    strided = static_strides(type_)
    return strided and StaticView(strided[1], shape, tuple(strided[0]))


def dense_shape(value: SSAValue) -> tuple[int, ...] | None:
    """The shape of a memref, if it is static and the layout is row-major."""
    view = static_view(value)
    if view is None or view.offset or view.strides != row_major_strides(view.sizes):
        return None
    return view.sizes


def is_static_view(op: Operation) -> bool:
    """Whether `op` is a view whose result type says which elements it selects."""
    is_constant = is_layout_only_view(op) and len(op.operands) == 1
    return is_constant and static_view(op.results[0]) is not None


def viewed(value: SSAValue) -> SSAValue:
    """The value at the start of a chain of static views."""
    while isinstance(owner := value.owner, Operation) and is_static_view(owner):
        value = owner.operands[0]
    return value


def tenant_of(buffer: BlockBuffer) -> BufferOp:
    """The `mem.buffer` of a buffer that may be cut or replaced."""
    assert buffer.value is not None
    tenant = buffer.value.owner
    assert isinstance(tenant, BufferOp)
    return tenant


def storage_of(buffer: BlockBuffer) -> AllocOp:
    storage = tenant_of(buffer).storage.owner
    assert isinstance(storage, AllocOp)
    return storage


class OuterBuffer(NamedTuple):
    """A buffer from outside a block that is born or dies in it, and so is counted there."""

    space: str
    size: int
    precedes_block: bool
    outlives_block: bool


@dataclass(frozen=True)
class FunctionFacts:
    """The analyses that all blocks of one function share."""

    program: Program
    aliases: Aliases
    phi_inputs: Container[SSAValue]
    """The buffers that reach a block argument or a region's result, perhaps round a loop."""


class BlockBuffers:
    """The buffers that one block accesses."""

    def __init__(
        self,
        block: Block,
        facts: FunctionFacts,
        outer_buffers: Mapping[SSAValue | None, OuterBuffer],
    ) -> None:
        self._outside = BlockBuffer()
        """The alias class of arguments, globals and all else that may overlap them."""
        self._block = block
        self._facts = facts
        self.aliases = facts.aliases
        self.program = facts.program
        self._outer_buffers = outer_buffers
        self._buffers: dict[Origin, BlockBuffer] = {}
        self._unplanned: dict[BufferOp, bool] = {}

    def underlying(self, value: SSAValue) -> list[BlockBuffer]:
        """The buffers that `value` may point into. Constants order nothing and are left out."""
        return [
            self._buffers.get(origin) or self._describe(origin)
            for origin in self.aliases.backing(value)
            if not isinstance(origin.value.type, StorageType)
            and not self.program.is_constant(self.aliases.function, origin)
        ]

    def is_shared(self, value: SSAValue) -> bool:
        """Whether its storage is shared or placed, so that its accesses must not move."""
        return any(
            isinstance(origin.op, BufferOp) and not self._is_unplanned(origin.op)
            for origin in self.aliases.backing(value)
        )

    def reaches_phi(self, value: SSAValue) -> bool:
        return value in self._facts.phi_inputs

    def _is_unplanned(self, tenant: BufferOp) -> bool:
        if tenant not in self._unplanned:
            users = (use.operation for use in tenant.buffer.uses)
            claimed = tenant.overwrites is not None or any(isinstance(u, BufferOp) for u in users)
            self._unplanned[tenant] = (
                tenant.storage.has_one_use()
                and not claimed
                and unplaced_storage(self.program, tenant.storage) is not None
                and not is_shared_by_threads(self.program, tenant)
            )
        return self._unplanned[tenant]

    def _describe(self, origin: Origin) -> BlockBuffer:
        buffer = self._buffers[origin] = BlockBuffer(origin.value, dense_shape(origin.value))
        if origin.is_exposed:
            buffer.aliases = self._outside
        if isinstance(origin.op, BufferOp) and origin.op.parent is self._block:
            self._describe_own(buffer, origin, origin.op)
            if not isinstance(origin.op.storage.owner, AllocOp):
                # Its bytes are the caller's, who may be counting them.
                buffer.size *= origin.op.storage in self._outer_buffers
        elif (outer := self._outer_buffers.get(origin.value)) is not None:
            buffer.space, buffer.size, buffer.precedes_block, buffer.outlives_block = outer
        return buffer

    def _describe_own(self, buffer: BlockBuffer, origin: Origin, tenant: BufferOp) -> None:
        type_ = memref_type(origin.value)
        element = self.program.sizes.element(type_.element_type)
        buffer.space = space_name(type_.memory_space)
        if element is not None:
            buffer.element_bytes, buffer.alignment = element
        if isinstance(storage := tenant.storage.owner, AllocOp):
            buffer.alignment = max(buffer.alignment, storage.alignment.value.data)
            pools = storage.candidates, storage.pool
            buffer.storage_key = (storage.alignment, *pools, type_.element_type)
            buffer.pools = storage.pool_names
        buffer.size = align_up(self.program.most_bytes_of(origin.value) or 0, buffer.alignment)

        region, users = region_of(self._block), self._users(origin)
        buffer.outlives_block = origin.summary.captured_by is not None or any(
            (outer := ancestor_in(region, user)) is None or outer.parent is not self._block
            for user in users
        )
        is_movable = (
            can_change_storage(origin)
            and self._is_unplanned(tenant)
            and _has_static_storage(tenant)
            and not self.reaches_phi(origin.value)
            and not (origin.is_returned or buffer.outlives_block or buffer.shape is None)
        )
        buffer.replaceable = is_movable and can_rewrite_uses(origin)
        if is_movable:
            buffer.overlap_key = buffer.pools, self.program.has_typed_storage and type_.element_type
        buffer.kept_whole = self._reason_to_keep(buffer, origin, tenant, users)

    def _users(self, origin: Origin) -> list[Operation]:
        """The ops that use `origin` or an alias, apart from static views."""

        def derived(value: SSAValue) -> Iterator[SSAValue]:
            results = (result for use in value.uses for result in use.operation.results)
            return (result for result in results if origin in self.aliases.backing(result))

        users = (use.operation for v in reachable([origin.value], derived) for use in v.uses)
        return [user for user in users if not is_static_view(user)]

    def _reason_to_keep(
        self, buffer: BlockBuffer, origin: Origin, tenant: BufferOp, users: list[Operation]
    ) -> str | None:
        if not self._is_unplanned(tenant):
            return ALREADY_PLANNED
        if origin.is_returned or not isinstance(tenant.storage.owner, AllocOp):
            return "it is returned"
        if origin.summary.exposed:
            return "it is an input or an output"
        if origin.summary.captured_by is not None:
            return f"it escapes through {op_name(origin.summary.captured_by)}"
        if origin.summary.compared:
            return "its address is compared"
        if buffer.shape is None or not buffer.element_bytes or not prod(buffer.shape):
            return "its shape or layout is not static and dense"
        if not _has_static_storage(tenant):
            return "the size of its storage is dynamic"
        if buffer.outlives_block:
            return "another block uses it"
        others = (
            op_name(user)
            for user in users
            if user not in self.aliases.accesses
            or any(origin in self.aliases.backing(result) for result in user.results)
        )
        name = min(others, default=None)
        return name and f"{name} uses it as a whole"


def _has_static_storage(tenant: BufferOp) -> bool:
    storage = tenant.storage.owner
    return isinstance(storage, AllocOp) and isinstance(storage.size, int)
