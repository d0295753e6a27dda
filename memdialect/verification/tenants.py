"""Proves that each buffer lies within its storage, and has it to itself while it is live."""

from typing import cast

from memdialect.analysis.aliasing.origins import Origin, OriginKind
from memdialect.analysis.call_graph import Function
from memdialect.analysis.control_flow import concurrent_region, scope_region
from memdialect.analysis.dependence.footprints import Footprints
from memdialect.analysis.dependence.inplace import NotInPlace, prove_overwrite
from memdialect.analysis.dependence.loop_carried import lifetime_block
from memdialect.analysis.dependence.unfinished_transfers import transfer_past_end
from memdialect.analysis.liveness.function_memory import FunctionMemory
from memdialect.analysis.program import Program
from memdialect.diagnostics import Note, PlanError
from memdialect.dialect import AllocOp, BufferOp, LendOp, StorageType
from memdialect.ir.memref import memref_type
from memdialect.ir.ops import block_of, is_terminator, op_name
from memdialect.support.intervals import conflicting_pairs, intersect
from memdialect.support.shifts import Shifts
from memdialect.verification.capacity import check_capacity
from memdialect.verification.passed_storage import check_is_private, check_passed_storage


def check_tenants(program: Program, function: Function) -> None:
    memory = program.memory(function)
    aliases = memory.aliases
    check_passed_storage(program, function)
    planned = [o for o in aliases.all_origins if o.kind in (OriginKind.BUFFER, OriginKind.STORAGE)]
    if not planned:
        return
    _check_frees(program, memory)
    tenants: dict[Origin, list[Origin]] = {}
    for origin in planned:
        if isinstance(origin.op, BufferOp):
            _check_scope(program, memory, origin, origin.op)
            if memory.liveness.lifetime(origin):
                _check_fit(program, origin, origin.op)
            if origin.op.shifts is not None:
                _check_shifts(program, memory, origin, origin.op.shifts)
            for storage in aliases.origins(origin.op.operands[0]):
                tenants.setdefault(storage, []).append(origin)
        elif isinstance(origin.op, AllocOp):
            if origin.is_returned:
                raise PlanError(
                    origin.op, f"this storage ends with @{function.name}, but is returned"
                )
            _check_alignment(origin, origin.summary.alignment, origin.op)
    for op, accesses in aliases.accesses.items():
        if op in program.graph.may_run:
            # A callee makes its own tenants in storage that it is given.
            given = (a.value for a in accesses if isinstance(a.value.type, StorageType))
            whole = (value for value in given if not isinstance(value.owner, LendOp))
            for storage in (origin for value in whole for origin in aliases.origins(value)):
                if storage not in tenants.setdefault(storage, []):
                    tenants[storage].append(storage)
    footprints = program.get(Footprints)
    for sharing in tenants.values():
        if len(sharing) > 1:
            _check_sharing(footprints, memory, sharing)


def _check_frees(program: Program, memory: FunctionMemory) -> None:
    ownership = program.ownership(memory.aliases.function)
    for op, value in memory.aliases.frees:
        for origin in ownership.freed(op, value):
            if origin.kind is OriginKind.BUFFER and program.really_frees(op):
                message = f"'{op_name(op)}' may free {origin.name}, which is not on the heap"
                raise PlanError(op, message, [Note(origin.op, "the buffer is here")])


def _check_scope(program: Program, memory: FunctionMemory, origin: Origin, op: BufferOp) -> None:
    """Check that a buffer's storage lasts as long as it does, and is not shared between threads."""
    storage, name = op.operands[0], origin.name
    owner = storage.owner
    if carriers := memory.liveness.carriers(origin):
        user = block_of(carriers[0].value).parent_op()
        raise PlanError(
            op,
            f"{name} is created while a loop still carries the one from an earlier iteration",
            [Note(user, "it is carried here")],
        )
    if (start := transfer_past_end(program, origin)) is not None:
        raise PlanError(
            op,
            f"a transfer may still be using {name} when its region ends; wait for it there",
            [Note(start, "it starts here")],
        )
    if (block := block_of(storage)) is not op.parent:
        check_is_private(program, op, name, block, origin.memory_space)
    escape = origin.summary.escapes_at
    is_yielded = escape is not None and escape.next_op is None and not escape.successors
    if not isinstance(owner, AllocOp):
        return
    if origin.is_returned:
        raise PlanError(op, f"{name} is returned, but its storage ends with the function")
    # Storage that is allocated where it stands is freed once no path needs it.
    is_local = bool(owner.operands) or owner.arena is not None
    is_unreleased = is_local and origin in memory.liveness.flow.unreleased
    if memory.aliases.phis_of(origin) or is_yielded or is_unreleased:
        block = lifetime_block(memory.aliases, origin)
        lasts = scope_region(program.table, owner).is_ancestor(block)
        if is_local:
            lasts = block.last_op is not None and program.dominance.precedes(owner, block.last_op)
        if escape is not None and is_yielded and is_terminator(escape, if_unknown=True):
            lasts &= not concurrent_region(program.table, escape).is_ancestor(owner)
        if not lasts:
            raise PlanError(op, f"{name} is used after its storage has ended")


def _check_alignment(origin: Origin, needed: int, storage: AllocOp) -> None:
    if storage.alignment.value.data < needed:
        raise PlanError(
            origin.op,
            f"{origin.name} needs an alignment of {needed}, "
            f"but its storage has {storage.alignment.value.data}",
        )


def _check_fit(program: Program, origin: Origin, op: BufferOp) -> None:
    type_ = memref_type(origin.value)
    need, element = program.bytes_of(origin.value), program.sizes.element(type_.element_type)
    if need is None or element is None:
        raise PlanError(op, f"the size of {type_} is not known")
    if isinstance(storage := op.operands[0].owner, AllocOp):
        _check_alignment(origin, max(element.alignment, origin.summary.alignment), storage)
        size, needed = storage.size, need.constant
        if isinstance(size, int) and needed is not None and needed <= size:
            return
    check_capacity(program, origin, need)


def _check_shifts(
    program: Program, memory: FunctionMemory, result: Origin, claimed: Shifts
) -> None:
    """Check that no byte is in use by a result and its source at once, at any shift it allows."""
    from memdialect.analysis.dependence.shifts import safe_shifts

    (source,) = memory.aliases.origins(result.op.operands[-1])
    if not intersect(*map(memory.liveness.lifetime, (source, result))):
        return
    safe = safe_shifts(program.get(Footprints), memory, source, result)
    if isinstance(safe, NotInPlace):
        why = safe.reason
    elif safe.covers(claimed):
        return
    else:
        why = f"its accesses need max_shift {safe.below.high} or min_shift {safe.above.low}"
    raise PlanError(
        result.op,
        f"{result.name} cannot overwrite {source.name} at this shift: {why}",
        [Note(source.op, f"{source.name} is here")],
    )


def _check_sharing(footprints: Footprints, memory: FunctionMemory, tenants: list[Origin]) -> None:
    liveness = memory.liveness
    lifetimes = [liveness.lifetime(tenant) for tenant in tenants]
    for number, conflicts in enumerate(conflicting_pairs(lifetimes)):
        for other in sorted(each for each in conflicts if each < number):
            first, second = tenants[other], tenants[number]
            if _overwrites(first, second):
                first, second = second, first
            common = intersect(lifetimes[other], lifetimes[number])
            reason = ""
            if _overwrites(second, first):
                if (shifts := cast(BufferOp, second.op).shifts) is not None and shifts.allows(0):
                    continue
                proof = prove_overwrite(footprints, memory, first, second)
                if isinstance(proof, NotInPlace):
                    why = proof.reason
                elif intersect(common, (proof,)) == common:
                    continue
                else:
                    why = "both are live outside one op"
                reason = f"; it cannot overwrite it in place: {why}"
            raise PlanError(
                second.op,
                f"{second.name} and {first.name} are live together in one storage{reason}",
                [
                    Note(first.op, f"{first.name} is here"),
                    Note(liveness.flow.steps[common[0][0]].op, "both are live here"),
                ],
            )


def _overwrites(result: Origin, source: Origin) -> bool:
    # Only `overwrites` is a memref, and it comes last.
    return type(result.op) is BufferOp and result.op.operands[-1] is source.value
