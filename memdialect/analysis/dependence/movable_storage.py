"""Which buffers a rewrite may move to other storage, and what binds them where they are."""

from collections.abc import Mapping
from typing import NamedTuple

from xdsl.ir import Attribute, BlockArgument, Operation, Region, SSAValue

from memdialect.analysis.aliasing.aliases import Aliases
from memdialect.analysis.aliasing.origins import AccessSummary, Origin, OriginKind
from memdialect.analysis.control_flow import concurrent_region
from memdialect.analysis.dependence.views import Views
from memdialect.analysis.program import Program
from memdialect.dialect import AllocOp, BufferOp, ScopeOp, StorageType, space_name
from memdialect.dialect.attributes import ALIGN, OFFSET, SIZE
from memdialect.ir.attributes import argument_attributes, integer
from memdialect.ir.inherent import stated_alignment
from memdialect.ir.memref import memref_type
from memdialect.ir.ops import enclosing_ops, parent_of


class UnplacedStorage(NamedTuple):
    """Storage that has no address yet: a `mem.alloc`, or an argument that is lent from such."""

    storage: SSAValue
    size: int | SSAValue | None
    alignment: int
    pools: tuple[str, ...]
    sharing_scope: tuple[Region, Operation | None]
    """The concurrent region and the `mem.scope` that it is in, which say who shares it."""
    attributes: Mapping[str, Attribute]

    @property
    def is_lent(self) -> bool:
        return isinstance(self.storage, BlockArgument)

    @property
    def alloc(self) -> AllocOp | None:
        owner = self.storage.owner
        return owner if isinstance(owner, AllocOp) else None


def are_alike(first: UnplacedStorage, second: UnplacedStorage) -> bool:
    """Whether data may move from one to the other: the same pools, for the same threads."""
    places = [(_space(s), s.pools, s.sharing_scope, s.attributes) for s in (first, second)]
    return places[0] == places[1]


def _space(unplaced: UnplacedStorage) -> str:
    type_ = unplaced.storage.type
    is_storage = isinstance(type_, StorageType)
    return space_name(type_.space if is_storage else memref_type(unplaced.storage).memory_space)


def tenant_types(storage: SSAValue) -> list[Attribute]:
    """The element types of the buffers in `storage`, each once."""
    tenants = (use.operation for use in storage.uses if isinstance(use.operation, BufferOp))
    return list(dict.fromkeys(memref_type(tenant.buffer).element_type for tenant in tenants))


def other_tenants(aliases: Aliases, buffer: Origin) -> list[Origin]:
    """The other buffers in the storage of a `mem.buffer`."""
    users = (use.operation for use in buffer.op.operands[0].uses)
    tenants = (
        user.buffer for user in users if isinstance(user, BufferOp) and user is not buffer.op
    )
    return [origin for tenant in tenants for origin in aliases.origins(tenant)]


def fits_argument(views: Views, local: UnplacedStorage, lent: UnplacedStorage) -> bool:
    """Whether the tenants of a `mem.alloc` can move into the storage that callers lend."""
    if local.alloc is None or local.attributes or local.alignment > lent.alignment:
        return False
    is_typed = views.program.has_typed_storage
    if is_typed and tenant_types(local.storage) != tenant_types(lent.storage):
        return False
    if isinstance(lent.size, int):
        return isinstance(local.size, int) and local.size <= lent.size
    # Callers lend what the tenants need, but only those of the entry block are sure to exist.
    tenants = (use.operation for use in lent.storage.uses)
    needs = (views.of(op.results[0]) for op in tenants if op.parent is lent.storage.owner)
    return views.index(local.alloc.size) in [view.size for view in needs if view]


def future_storage(program: Program, origin: Origin) -> UnplacedStorage | None:
    """The storage that a `memref.alloc` is about to get, if it will be static and private."""
    op = origin.op
    size = program.sizes.static_bytes(memref_type(origin.value))
    if size is None or OFFSET in op.attributes or origin.summary.shifted:
        return None
    if not address_is_unobserved(origin) or is_shared_by_threads(program, op):
        return None
    alignment = stated_alignment(op) or 1
    attributes = {name: value for name, value in op.attributes.items() if name != "alignment"}
    return UnplacedStorage(
        origin.value, size, alignment, (), sharing_scope(program, op), attributes
    )


def _has_only_known_uses(summary: AccessSummary) -> bool:
    """Whether its address means nothing to the program, and its uses are all known."""
    return not (summary.compared or summary.synchronized or summary.captured_by or summary.freed_by)


def address_is_unobserved(origin: Origin) -> bool:
    return _has_only_known_uses(origin.summary) and not origin.summary.exposed


def can_change_storage(origin: Origin) -> bool:
    """Whether a buffer may move to other storage. An input or output may: the plan says where."""
    return origin.kind is OriginKind.BUFFER and _has_only_known_uses(origin.summary)


def can_rewrite_uses(origin: Origin) -> bool:
    """Whether a buffer may move to other storage, and its accesses may change too."""
    return can_change_storage(origin) and not origin.summary.exposed


def is_shared_by_threads(program: Program, buffer: Operation) -> bool:
    """Whether other threads of a kernel may run the same ops on it, at another pace."""
    execution = program.execution
    if execution.scope_of(buffer) not in (None, "thread"):
        return True
    is_workgroup = execution.is_workgroup_space(memref_type(buffer.results[0]).memory_space)
    return is_workgroup and execution.kernel_of(buffer) is not None


def exclusive_storage(program: Program, origin: Origin) -> UnplacedStorage | None:
    """The unplaced storage of a buffer that is its only tenant, and whose uses may change."""
    if not can_rewrite_uses(origin) or not (storage := origin.op.operands[0]).has_one_use():
        return None
    return None if is_shared_by_threads(program, origin.op) else unplaced_storage(program, storage)


def sharing_scope(program: Program, op: Operation) -> tuple[Region, Operation | None]:
    """The concurrent region and the innermost `mem.scope` around `op`."""
    scope = next((outer for outer in enclosing_ops(op) if type(outer) is ScopeOp), None)
    return concurrent_region(program.table, op), scope


def _has_shift(buffer: Operation) -> bool:
    """Whether it may overlap another at a shift, which rests on the order of their accesses."""
    ops = (buffer, *(use.operation for use in buffer.results[0].uses))
    return any(type(op) is BufferOp and op.shifts is not None for op in ops)


def unplaced_storage(program: Program, storage: SSAValue) -> UnplacedStorage | None:
    """Describe some storage, if it has no address and is used only to hold buffers."""
    if any(type(op := use.operation) is not BufferOp or _has_shift(op) for use in storage.uses):
        return None
    owner = storage.owner
    if isinstance(owner, AllocOp):
        if owner.position is not None:
            return None
        alignment = owner.alignment.value.data
        team = sharing_scope(program, owner)
        return UnplacedStorage(
            storage, owner.size, alignment, owner.pool_names, team, owner.attributes
        )
    if (pools := program.storage_argument_pools.pools(storage)) is None:
        return None
    assert isinstance(storage, BlockArgument)
    function = program.graph.functions[parent_of(storage.block)]
    attributes = argument_attributes(function.op, storage.index)
    size, alignment = integer(attributes.get(SIZE)), integer(attributes.get(ALIGN)) or 1
    return UnplacedStorage(storage, size, alignment, pools, (function.body, None), {})
