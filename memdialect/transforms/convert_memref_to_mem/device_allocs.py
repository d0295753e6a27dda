"""
Turns each `gpu.alloc` that can be planned into a `memref.alloc` in the memory space `device`.

So it shares bytes with nothing of the host's. The lowering takes that space off again.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

from xdsl.dialects import memref
from xdsl.dialects.builtin import MemRefType, StringAttr, UnitAttr
from xdsl.ir import Operation, SSAValue
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern
from xdsl.rewriter import InsertPoint, Rewriter

from memdialect.analysis.aliasing.origins import Origin
from memdialect.analysis.call_graph import Function
from memdialect.analysis.dependence.loop_carried import lifetime_block
from memdialect.analysis.effects import DEVICE_ALLOC, DEVICE_SPACE
from memdialect.analysis.pools import pool_op
from memdialect.analysis.program import Program
from memdialect.diagnostics import Note, emit_remark
from memdialect.dialect import space_name
from memdialect.dialect.attributes import DEVICE_ARENA, UNPLANNED
from memdialect.ir.cfg import exits
from memdialect.ir.interning import i64_attr
from memdialect.ir.memref import has_identity_layout, memref_type
from memdialect.ir.ops import fresh_symbol, nested_ops, op_name, operand_groups, region_of
from memdialect.ir.values import defined_values
from memdialect.targets import Pool
from memdialect.transforms.common.builder import StorageBuilder
from memdialect.transforms.common.rewriting import copy_name, rewrite_each
from memdialect.transforms.convert_memref_to_mem.refusal import Refusal

_DEALLOC = "gpu.dealloc"
_ALIGNMENT = 256
"""What CUDA's allocator gives, and so what a kernel may rely on."""


def import_device_allocs(program: Program, mode: str, is_typed: bool) -> bool:
    """Convert those that can be planned, and say why the others cannot. Tell whether any was."""
    owners = [
        function
        for function in program.functions
        if DEVICE_ALLOC in map(op_name, program.memory(function).aliases.allocations)
    ]
    if not owners:
        return False
    obstacle = _obstacle(program, mode, is_typed)
    pattern = DeviceAllocToMemref({}, {})
    for function in owners:
        aliases = program.memory(function).aliases
        for origin, refusal in _verdicts(program, function, obstacle).items():
            if refusal is not None:
                _explain(origin.op, refusal)
                continue
            # A dealloc of a phi does not say which buffer it ends.
            is_direct = not aliases.phis_of(origin)
            pattern.freed_at_exits[origin.op] = not is_direct
            for dealloc in aliases.frees_by_origin.get(origin, ()):
                is_alone = is_direct and aliases.origins(dealloc.operands[-1]) == (origin,)
                pattern.deallocs[dealloc] = origin.op if is_alone else None
    if not rewrite_each([*pattern.freed_at_exits, *pattern.deallocs], pattern):
        return False
    program.module.attributes[DEVICE_ARENA] = UnitAttr()
    if not any(pool.space == DEVICE_SPACE for pool in program.pools.by_name.values()):
        name = fresh_symbol(DEVICE_SPACE, program.pools.by_name)
        pool = pool_op(Pool(name, DEVICE_SPACE, private=True))
        Rewriter.insert_op(pool, InsertPoint.at_start(program.module.body.block))
    return True


def _explain(op: Operation, refusal: Refusal) -> None:
    op.attributes[UNPLANNED] = StringAttr(refusal.text)
    notes = [] if refusal.cause is None else [Note(refusal.cause, "because of this")]
    emit_remark(op, f"this allocation stays outside the device's arena: {refusal.text}", notes)


def _obstacle(program: Program, mode: str, is_typed: bool) -> Refusal | None:
    """What rules out an arena on the device for the whole module."""
    if mode != "alloc":
        return Refusal(f"arena={mode} allocates no arena")
    if is_typed:
        return Refusal("typed storage has no offsets")
    pools = program.pools.by_name.values()
    if any(p.space == DEVICE_SPACE and (p.lowered_as != "views" or not p.flat) for p in pools):
        return Refusal(f"a pool of the space '{DEVICE_SPACE}' is not plain memory")
    is_ours = DEVICE_ARENA in program.module.attributes
    for op in nested_ops(program.module):
        if op_name(op) == "gpu.set_default_device":
            return Refusal("the program uses several devices", op)
        spaces = (getattr(value.type, "memory_space", None) for value in defined_values(op))
        if not is_ours and DEVICE_SPACE in map(space_name, spaces):
            return Refusal(f"the program has a memory space '{DEVICE_SPACE}' of its own", op)
    return None


def _verdicts(
    program: Program, function: Function, obstacle: Refusal | None
) -> dict[Origin, Refusal | None]:
    aliases = program.memory(function).aliases
    verdicts = {
        origin: obstacle or _refusal(program, function, origin)
        for origin in aliases.all_origins
        if op_name(origin.op) == DEVICE_ALLOC and origin.value is origin.op.results[0]
    }
    frees = [(op, aliases.origins(value)) for op, value in aliases.frees]
    changed = True
    while changed:
        changed = False
        for op, origins in frees:
            planned = [each for each in origins if each in verdicts and verdicts[each] is None]
            if planned and (op_name(op) != _DEALLOC or len(planned) < len(origins)):
                how = "it shares a dealloc with other memory"
                reason = how if op_name(op) == _DEALLOC else f"'{op_name(op)}' may free it"
                verdicts |= dict.fromkeys(planned, Refusal(reason, op))
                changed = True
    return verdicts


def _refusal(program: Program, function: Function, origin: Origin) -> Refusal | None:
    op, summary, memory = origin.op, origin.summary, program.memory(function)
    if op.get_attr_or_prop("hostShared") is not None:
        return Refusal("the host shares it")
    if program.execution.kernel_of(op) is not None:
        return Refusal("it is allocated in a kernel")
    if not has_identity_layout(memref_type(origin.value)) or program.bytes_of(origin.value) is None:
        return Refusal("its size is not known")
    if origin.is_returned:
        return Refusal(f"@{function.name} returns it")
    if (start := summary.in_flight_since) is not None:
        advice = "wait for its token before the region of the allocation ends"
        return Refusal(f"no wait is certain to end '{op_name(start)}'", start, advice)
    if (keeper := summary.escapes_at or summary.kept_by) is not None:
        name = program.externals.undeclared_name(keeper) or f"'{op_name(keeper)}'"
        return Refusal(f"{name} may keep it", keeper)
    if memory.aliases.phis_of(origin):
        is_local = op.parent is region_of(op).first_block is lifetime_block(memory.aliases, origin)
        if not is_local or memory.liveness.carriers(origin):
            return Refusal("it is passed out of the block that allocates it")
    return None


@dataclass
class DeviceAllocToMemref(RewritePattern):
    """Replaces the given `gpu.alloc`s, and then their deallocs. Their tokens stay in order."""

    freed_at_exits: dict[Operation, bool]
    """For each allocation, whether it is now freed at the end of its region instead."""
    deallocs: dict[Operation, Operation | None]
    """For each dealloc, the allocation that it still ends, if any."""
    _buffers: dict[Operation, SSAValue] = field(default_factory=lambda: {})

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        builder = StorageBuilder.before(op, rewriter)
        if op in self.deallocs:
            token = _in_order(builder, op.operands[:-1], is_async=bool(op.results))
            if (alloc := self.deallocs[op]) is not None:
                builder.insert(memref.DeallocOp.get(self._buffers[alloc]))
            rewriter.replace(op, [], token)
            return
        if op not in self.freed_at_exits:
            return
        after, sizes, _ = operand_groups(op)
        token = _in_order(builder, after, is_async=len(op.results) > 1)
        old = memref_type(op.results[0])
        type_ = MemRefType(old.element_type, old.shape, old.layout, StringAttr(DEVICE_SPACE))
        alloc = builder.insert(memref.AllocOp(sizes, (), type_, i64_attr(_ALIGNMENT)))
        alloc.attributes = dict(op.attributes)
        self._buffers[op] = buffer = alloc.memref
        copy_name(op.results[0], buffer)
        if self.freed_at_exits[op]:
            for end in exits(region_of(op)):
                StorageBuilder.before(end, rewriter).insert(memref.DeallocOp.get(buffer))
        cast = builder.in_space(buffer, old.memory_space)
        op.results[0].name_hint = None
        rewriter.replace(op, [], [cast, *token])


def _in_order(builder: StorageBuilder, after: Sequence[SSAValue], is_async: bool) -> list[SSAValue]:
    """Keep the part that an op had in its stream, and give the token that stands for its own."""
    if is_async and len(after) == 1:
        return list(after)
    if not is_async and not after:
        return []
    from xdsl.dialects import gpu

    wait = gpu.WaitOp.create(operands=after, result_types=[gpu.AsyncTokenType()] * is_async)
    return list(builder.insert(wait).results)
