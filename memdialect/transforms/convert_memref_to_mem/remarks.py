"""Remarks on what the import could not plan, and on lifetimes that it had to extend."""

from xdsl.dialects.builtin import StringAttr
from xdsl.ir import Operation

from memdialect.analysis.aliasing.origins import Origin, OriginKind
from memdialect.analysis.call_graph import Function
from memdialect.analysis.control_flow import concurrent_region
from memdialect.analysis.effects import DEVICE_ALLOC
from memdialect.analysis.externals import how_to_declare
from memdialect.analysis.frames.allocations import UNBOUNDED, size_of
from memdialect.analysis.program import Program
from memdialect.diagnostics import Note, emit_remark
from memdialect.dialect import ReleaseOp
from memdialect.dialect.attributes import UNPLANNED
from memdialect.ir.ops import op_name
from memdialect.targets import Control
from memdialect.transforms.convert_memref_to_mem.plannability import Verdict

_MAX_NOTES = 4


def explain_verdict(program: Program, verdict: Verdict) -> None:
    for op, refusal in verdict.refused.items():
        if op.parent is None:
            continue
        op.attributes[UNPLANNED] = StringAttr(refusal.text)
        notes = [Note(refusal.cause, "because of this")] if refusal.cause not in (None, op) else []
        if not refusal.is_explained:
            emit_remark(op, f"this allocation stays on the heap: {refusal.text}", notes)
    kept: dict[str, tuple[Operation, list[Origin]]] = {}
    for function in program.functions:
        for origin in program.memory(function).aliases.all_origins:
            is_moot = origin.op in verdict.refused and not verdict.refused[origin.op].is_explained
            if origin.kind is not OriginKind.HEAP or is_moot or op_name(origin.op) == DEVICE_ALLOC:
                continue
            names = {
                program.externals.undeclared_name(op): op for op in origin.summary.escape_sites
            }
            for name, keeper in names.items():
                if name is not None:
                    kept.setdefault(name, (keeper, []))[1].append(origin)
            if origin.op in verdict.planned:
                if not any(names):
                    _explain_lifetime(origin, origin.op in verdict.permanent)
                _explain_region(program, function, origin)
    for name, (keeper, origins) in kept.items():
        _explain_keeper(program, verdict, name, keeper, origins)


def _explain_keeper(
    program: Program, verdict: Verdict, name: str, keeper: Operation, origins: list[Origin]
) -> None:
    size = sum(size_of(program, origin) for origin in origins)
    amount = "an unknown number of" if size == UNBOUNDED else f"up to {int(size)}"
    buffers = "1 buffer lives" if len(origins) == 1 else f"{len(origins)} buffers live"
    endless = [o for o in origins if o.op in verdict.refused or o.op in verdict.permanent]
    where = {True: "stays on the heap", False: "has bytes of its own"}
    emit_remark(
        keeper,
        f"{name} may keep the pointers that it is given, which costs {amount} bytes: {buffers} "
        f"until freed; {how_to_declare(name)}, or set assume-borrowed=true",
        [Note(o.op, f"this one {where[o.op in verdict.refused]}") for o in endless[:_MAX_NOTES]],
    )


def _explain_lifetime(origin: Origin, is_permanent: bool) -> None:
    summary = origin.summary
    if (user := summary.in_flight_since or summary.captured_by) is None:
        return
    end = "for good" if is_permanent else "to the end of its region"
    if any(isinstance(use.operation, ReleaseOp) for use in origin.value.uses):
        end = "until its dealloc"
    if summary.in_flight_since is not None:
        why, note = "no wait is certain to end its transfer", "it starts here"
    elif user is summary.escapes_at or user is summary.kept_by:
        does = "takes its address" if summary.escapes_at else "may go on using it"
        why, note = f"'{op_name(user)}' {does}", "here"
    else:
        why = f"other cores may use it, and meet this one at '{op_name(user)}'"
        why, note = f"{why}; if none can, call its pool private in the target", "here"
    emit_remark(origin.op, f"this buffer stays live {end}: {why}", [Note(user, note)])


def _explain_region(program: Program, function: Function, origin: Origin) -> None:
    owner = concurrent_region(program.table, origin.op).parent
    if owner and owner is not function.op and program.table.of(owner).control is Control.UNKNOWN:
        emit_remark(
            origin.op,
            f"this buffer shares no bytes with those outside '{op_name(owner)}', "
            "whose regions may repeat and run concurrently",
        )
