"""Describes a module as a `Plan`."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Literal, cast

from xdsl.dialects.builtin import DictionaryAttr, MemRefType

from memdialect.analysis.aliasing.origins import OriginKind
from memdialect.analysis.frames.allocations import size_of, space_of
from memdialect.analysis.frames.entry_io import workspace_io
from memdialect.analysis.frames.frames import Frames, takes_pools
from memdialect.analysis.frames.global_arenas import GlobalArenas
from memdialect.analysis.program import Program
from memdialect.diagnostics import PlanError, Remark, source_position
from memdialect.dialect.attributes import (
    ARENA,
    DISPATCHED,
    LOWERED_CONSTANTS,
    LOWERED_POOL,
    PREFIX,
    UNPLANNED,
)
from memdialect.ir.attributes import elements, integer, text
from memdialect.ir.inherent import is_private, stated_alignment, symbol_name
from memdialect.ir.ops import op_name
from memdialect.reports.plan import (
    Constant,
    ConstantPool,
    Decisions,
    Entry,
    Exchange,
    Message,
    Parameter,
    Plan,
    Unplanned,
)
from memdialect.transforms.report.arenas import describe_arenas
from memdialect.transforms.report.kernels import KernelBytes, describe_kernels
from memdialect.transforms.report.source_names import SourceNames, known
from memdialect.transforms.report.sources import source_lines
from memdialect.transforms.report.totals import Allocated, Totals


def describe(
    frames: Frames,
    limits: Mapping[str, int],
    failure: PlanError | None,
    names: SourceNames,
    imported: Allocated | None,
    imported_kernels: KernelBytes,
) -> Plan:
    """The plan of a module. `imported` is what it allocated before any pass rewrote it."""
    program = frames.program
    attributes = program.module.attributes
    storages = frames.storages
    # People place storage by hand too.
    placed = ARENA in attributes or (bool(storages) and all(s.pool is not None for s in storages))
    global_arenas = GlobalArenas.of(frames)
    arenas = describe_arenas(frames, global_arenas, names)
    entries = tuple(_entries(frames, names))
    totals = Totals(frames, global_arenas, limits, names)
    plan = Plan(
        target=program.target.name,
        arena_mode=frames.arena_mode,
        placed=placed,
        prefix=text(attributes.get(PREFIX)),
        typed_storage=program.has_typed_storage,
        pools=totals.pools(arenas, imported, placed=placed, exported=any(e.io for e in entries)),
        spaces=totals.spaces(),
        arenas=arenas,
        entries=entries,
        unplanned=tuple(_unplanned(frames, names)),
        constant_pools=_constant_pools(frames),
        tiled=_decisions(program, "mem.shrink"),
        dispatched=_decisions(program, DISPATCHED),
        kernels=tuple(describe_kernels(frames, imported_kernels)),
        failure=None if failure is None else message_of(failure),
    )
    return replace(plan, source_lines=source_lines(plan))


def message_of(diagnostic: PlanError | Remark) -> Message:
    notes = tuple(Message(note.message, source_position(note.op)) for note in diagnostic.notes)
    return Message(diagnostic.message, source_position(diagnostic.op), notes)


def _constant_pools(frames: Frames) -> tuple[ConstantPool, ...]:
    pools: list[ConstantPool] = []
    for op in frames.program.module.ops:
        name = text(op.attributes.get(LOWERED_POOL))
        packed = elements(op.attributes.get(LOWERED_CONSTANTS))
        type_ = op.get_attr_or_prop("type")
        if name is None or not packed or not isinstance(type_, MemRefType):
            continue
        constants = tuple(
            Constant(
                text(each.data.get("name")) or "",
                integer(each.data.get("offset")) or 0,
                integer(each.data.get("size")) or 0,
            )
            for each in packed
            if isinstance(each, DictionaryAttr)
        )
        declared = frames.pools.by_name.get(name)
        pools.append(
            ConstantPool(
                name=name,
                symbol=symbol_name(op) or "",
                exported=not is_private(op),
                size=cast(MemRefType, type_).element_count(),
                alignment=stated_alignment(op) or 1,
                constants=constants,
                capacity=declared.capacity or None if declared else None,
                base=declared.base if declared else None,
            )
        )
    return tuple(pools)


def _entries(frames: Frames, names: SourceNames) -> Iterator[Entry]:
    exchanged = workspace_io(frames) if frames.arena_mode != "alloc" else {}
    for function in (f for f in frames.program.graph.functions.values() if f.is_entry):
        extents = frames.of_function(function).extents
        passed: list[str] = []
        if frames.arena_mode == "argument" and takes_pools(function):
            passed = sorted(p for p in extents if frames.pools.by_name[p].lowered_as == "views")
        parameters = (
            Parameter(pool, index, *extents[pool])
            for index, pool in enumerate(passed, len(function.arguments))
        )
        io = (
            Exchange(
                each.name,
                cast(Literal["input", "output", "inout"], each.role),
                names.type(each.value),
                each.pool,
                each.offset,
                each.size,
            )
            for each in exchanged.get(function, ())
        )
        yield Entry(function.name, tuple(parameters), tuple(io))


def _unplanned(frames: Frames, names: SourceNames) -> Iterator[Unplanned]:
    for each in (each for frame in reversed(frames.all) for each in frame.unplanned):
        origin = each.origin
        if origin.kind is not OriginKind.RETURNED:
            reason = text(origin.op.attributes.get(UNPLANNED))
            entry = Unplanned(
                name=names.name(origin.value),
                type=names.type(origin.value),
                function=each.timeline.function.name,
                space=space_of(origin),
                where="stack" if origin.kind is OriginKind.STACK else "heap",
                size=known(size_of(frames.program, origin)),
                position=source_position(origin.op),
                reason=reason or f"it is allocated by '{op_name(origin.op)}'",
            )
            yield names.made_by(origin.op, entry)


def _decisions(program: Program, attribute: str) -> tuple[Decisions, ...]:
    return tuple(
        Decisions(function.name, tuple(text(line) or "" for line in lines))
        for function in program.graph.functions.values()
        if (lines := elements(function.op.attributes.get(attribute)))
    )
