"""What partitions, banks, reserved bytes and fixed addresses demand of a plan."""

from collections.abc import Iterator

from xdsl.ir import Operation

from memdialect.analysis.aliasing.origins import Origin, OriginKind
from memdialect.analysis.frames.frames import Frame, Frames, Placed, Storage
from memdialect.analysis.frames.partition_ties import partition_ties
from memdialect.analysis.pools import needs_static_sizes
from memdialect.analysis.program import Program
from memdialect.analysis.sizes.partitions import spread, start_partitions
from memdialect.diagnostics import Note, PlanError
from memdialect.dialect import space_name
from memdialect.dialect.attributes import BANK, OFFSET, PARTITION, UNPLANNED
from memdialect.ir.attributes import integer, text
from memdialect.ir.memref import memref_type
from memdialect.support.graphs import reachable
from memdialect.targets import Pool
from memdialect.verification.heapless import concurrently_called


def check_shape_fits(program: Program, op: Operation) -> None:
    """Check that the memref which `op` makes has a shape that a partitioned memory can hold."""
    type_ = memref_type(op.results[0])
    pool = program.pool_like(type_.memory_space)
    if pool is None or pool.partitions is None:
        return
    found = spread(type_, program.target)
    if found is None:
        reason = "needs a static shape" if not type_.has_static_shape() else "has no such layout"
        raise PlanError(op, f"pool @{pool.name} is partitioned, so a buffer in it {reason}")
    if found.partitions > pool.partitions:
        raise PlanError(
            op,
            f"this buffer spans {found.partitions} partitions, but pool @{pool.name} has "
            f"{pool.partitions}; dimension 0 goes across them, unless a layout folds it",
        )


def pinned_offset(op: Operation, pool: Pool) -> int:
    """Where in `pool` a `memref.alloc` asks to be, by its offset, its bank or both."""
    offset = integer(op.attributes.get(OFFSET)) or 0
    if not pool.flat:
        raise PlanError(op, f"pool @{pool.name} is not flat, so it has no offsets")
    if BANK not in op.attributes:
        return offset
    bank = integer(op.attributes[BANK])
    if pool.bank_size is None:
        raise PlanError(op, f"pool @{pool.name} has no banks")
    if bank is None or not 0 <= bank * pool.bank_size < (pool.capacity or 1 << 62):
        raise PlanError(op, f"{BANK} is not the number of a bank of pool @{pool.name}")
    if offset >= pool.bank_size:
        raise PlanError(op, f"the offset {offset} is outside a bank of {pool.bank_size} bytes")
    return bank * pool.bank_size + offset


def check_can_be_placed(frames: Frames, is_typed: bool) -> None:
    """Refuse the allocations that no placement could fit into their kind of pool."""
    for frame in frames.all:
        for unplanned in frame.unplanned:
            origin = unplanned.origin
            space = space_name(origin.memory_space)
            if origin.kind is OriginKind.HEAP and space and UNPLANNED in origin.op.attributes:
                pools = frames.pools.in_space(space)
                if all(pool.lowered_as != "views" for pool in pools):
                    raise PlanError(
                        origin.op,
                        f"pool @{pools[0].name} has no heap, but this allocation cannot be "
                        f"planned: {text(origin.op.attributes[UNPLANNED])}",
                    )
        for storage in frame.storages:
            name = storage.candidates[0].name
            if storage.size is None and all(map(needs_static_sizes, storage.candidates)):
                raise PlanError(
                    storage.op,
                    f"a buffer in pool @{name} needs a bound on its size; give it mem.max_shape",
                )
            if is_typed and storage.candidates[0].lowered_as != "views":
                raise PlanError(storage.op, f"typed storage cannot have an address in pool @{name}")


def unaddressed(frames: Frames) -> Iterator[tuple[Origin, Pool]]:
    """The origins that the plan does not place, in a named space whose addresses it assigns."""
    if not frames.fixed_pools:
        return
    used = {pool.space: pool for storage in frames.storages for pool in storage.candidates}
    fixed = {
        space: pool
        for space, pool in used.items()
        if space
        and all(each.is_fixed and not each.reserved for each in frames.pools.in_space(space))
    }
    if not fixed:
        return
    for function in frames.program.functions:
        for origin in frames.program.memory(function).aliases.all_origins:
            is_given = origin.kind is OriginKind.ARGUMENT and function.is_entry
            pool = fixed.get(space_name(origin.memory_space))
            if pool and (is_given or origin.kind in (OriginKind.STACK, OriginKind.GLOBAL)):
                yield origin, pool


def pool_for_dynamic_size(storage: Storage) -> Pool:
    """The best candidate pool that can hold storage of dynamic size."""
    usable = [pool for pool in storage.candidates if not needs_static_sizes(pool)]
    return next((pool for pool in usable if not pool.capacity), usable[0])


def may_use_fixed_pool(frame: Frame) -> bool:
    """Whether a frame, or one nested in it, may take memory at a fixed address."""
    frames = reachable([frame], lambda each: (nested.frame for nested in each.nested))
    return any(pool.is_fixed for f in frames for each in f.storages for pool in each.candidates)


def check_memory_kinds(frames: Frames) -> None:
    """The part of proving a plan that depends on the kinds of its pools."""
    pools = frames.pools.by_name
    _check_start_partitions(frames)
    if not any(map(needs_static_sizes, pools.values())):
        return
    check_can_be_placed(frames, False)
    concurrent = concurrently_called(frames)
    at_start: set[tuple[Frame, str]] = set()
    for frame in reversed(frames.measure().all):
        for storage in frame.storages:
            _check_storage(frames.program, storage)
        for placed in frame.placed:
            pool = pools[placed.pool]
            if pool.is_fixed:
                _check_one_copy(frame, placed, concurrent.get(frame.function))
            if not frame.in_parent_arena or (frame, pool.name) in at_start:
                if not isinstance(placed.owner, Storage) and _starts_pool(placed):
                    at_start.add((placed.owner.frame, pool.name))
                else:
                    _check_reserve(placed, pool)
            _check_address(placed, pool)


def _check_start_partitions(frames: Frames) -> None:
    if not (moved := [each for each in frames.storages if PARTITION in each.op.attributes]):
        return
    for storage in moved:
        _check_start_partition(storage.op, storage.candidates[0], len(storage.partitions))
    for tie in partition_ties(frames):
        last = max(tie.storages, key=lambda storage: storage.partitions.start)
        first = min(tie.storages, key=lambda storage: storage.partitions.start)
        if last.partitions.start > (0 if tie.is_at_zero else first.partitions.start):
            other = "memory that starts at 0"
            if not tie.is_at_zero:
                other = f"{first.name}, which starts at {first.partitions.start}"
            raise PlanError(
                last.op,
                f"{last.name} starts at partition {last.partitions.start}, "
                f"but is used with {other}",
            )


def _check_start_partition(op: Operation, pool: Pool, count: int) -> None:
    """Check the `mem.partition` of an op that allocates `count` partitions."""
    allowed = start_partitions(pool, count)
    if pool.partitions is None:
        raise PlanError(op, f"pool @{pool.name} has no partitions")
    if integer(op.attributes[PARTITION]) not in allowed:
        raise PlanError(
            op,
            f"in pool @{pool.name}, a buffer of {count} partitions starts at partition "
            + " or ".join(map(str, allowed[:8] or [0])),
        )


def _starts_pool(placed: Placed) -> bool:
    owner = placed.owner
    return not isinstance(owner, Storage) and owner.copies == 1 and placed.offset == 0


def _check_storage(program: Program, storage: Storage) -> None:
    pool = storage.candidates[0]
    for tenant in storage.tenants:
        check_shape_fits(program, tenant.op)
    if storage.pool is not None and storage.fixed_offset is None and needs_static_sizes(pool):
        raise PlanError(storage.op, f"sizes and offsets in pool @{pool.name} must be constants")
    if not pool.flat:
        if storage.op.position is not None:
            raise PlanError(storage.op, f"pool @{pool.name} is not flat, so it has no offsets")
        if len({tenant.value.type for tenant in storage.tenants}) > 1:
            raise PlanError(storage.op, f"pool @{pool.name} is not flat, so only equal types share")
    if not pool.flat or pool.lowered_as == "attributes":
        for use in storage.op.storage.uses:
            if not any(use.operation is tenant.op for tenant in storage.tenants):
                raise PlanError(use.operation, f"storage in pool @{pool.name} cannot be passed on")


def _name(placed: Placed) -> str:
    return placed.owner.name if isinstance(placed.owner, Storage) else "what this op allocates"


def _check_one_copy(frame: Frame, placed: Placed, concurrent_call: Operation | None) -> None:
    """Check that memory at a fixed address is never needed twice at once."""
    function, owner = frame.function, placed.owner
    prefix = f"{_name(placed)} has one address in pool @{placed.pool}, but"
    if function.is_recursive:
        raise PlanError(owner.op, f"{prefix} @{function.name} is recursive")
    if not frame.in_parent_arena and (concurrent_call or not frame.is_function):
        cause = concurrent_call if frame.is_function else frame.op
        notes = [Note(cause, "because of this")]
        raise PlanError(owner.op, f"{prefix} may be in use several times at once", notes)


def _check_reserve(placed: Placed, pool: Pool) -> None:
    for start, end in pool.reserved:
        if max(start, placed.offset) < min(end, placed.offset + placed.size):
            raise PlanError(
                placed.owner.op,
                f"{_name(placed)} overlaps bytes {start} to {end} of pool @{pool.name}, "
                "which are reserved",
            )


def _check_address(placed: Placed, pool: Pool) -> None:
    op, offset, size = placed.owner.op, placed.offset, placed.size
    if pool.lowered_as == "attributes" and not isinstance(placed.owner, Storage):
        if not _starts_pool(placed) and size:
            raise PlanError(
                op,
                f"an attribute gives each buffer in pool @{pool.name} one address, "
                "but what this op allocates would need several",
            )
    elif pool.lowered_as != "views" and (pool.base or 0) % placed.alignment:
        raise PlanError(
            op,
            f"{_name(placed)} needs an alignment of {placed.alignment}, "
            f"which the base of pool @{pool.name} does not have",
        )
    bank = pool.bank_size
    if bank and offset % bank and offset % bank + size > bank:
        raise PlanError(op, f"{_name(placed)} straddles two banks of pool @{pool.name}")
