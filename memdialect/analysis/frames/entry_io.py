"""Where the caller of an entry point finds its inputs and outputs."""

from typing import NamedTuple

from xdsl.ir import SSAValue

from memdialect.analysis.call_graph import Function
from memdialect.analysis.frames.frames import Frames
from memdialect.analysis.frames.global_arenas import GlobalArenas
from memdialect.diagnostics import PlanError
from memdialect.dialect import InputsOp, OutputsOp


class EntryBuffer(NamedTuple):
    """An input or an output of an entry point, and its place in an arena."""

    name: str
    role: str
    """`input`, `output` or `inout`."""
    value: SSAValue
    pool: str
    offset: int
    """From the start of the pool's global or parameter."""
    size: int


def workspace_io(frames: Frames) -> dict[Function, list[EntryBuffer]]:
    """For each entry point, the buffers that its `mem.inputs` and `mem.outputs` name."""
    program = frames.program
    found: dict[Function, dict[str, EntryBuffer]] = {}
    shared = GlobalArenas.of(frames)
    for function in program.functions:
        aliases = program.memory(function).aliases
        frame = frames.of_function(function)
        for op in (op for op in aliases.accesses if isinstance(op, InputsOp | OutputsOp)):
            if frames.arena_mode == "alloc" or function.is_internal:
                message = "inputs and outputs in the workspace need an entry point"
                raise PlanError(op, f"{message}, and arena=global or arena=argument")
            if frame.is_on_gpu:
                raise PlanError(op, "a kernel has no workspace that its caller could reach")
            storage_of = {
                tenant.value: storage for storage in frame.storages for tenant in storage.tenants
            }
            named = found.setdefault(function, {})
            for name, value in zip((name.data for name in op.names), op.buffers, strict=True):
                storage = storage_of.get(value)
                if storage is None or storage.pool is None or storage.fixed_offset is None:
                    raise PlanError(op, f"'{name}' has no fixed place in a pool")
                role = "input" if isinstance(op, InputsOp) else "output"
                pool = storage.pool.name
                offset = storage.fixed_offset + shared.base(frame, pool)
                if (known := named.get(name)) is not None:
                    if (known.pool, known.offset) != (pool, offset):
                        raise PlanError(op, f"'{name}' is in two places")
                    role = role if known.role == role else "inout"
                named[name] = EntryBuffer(
                    name, role, value, pool, offset, program.most_bytes_of(value) or 0
                )
    return {function: list(named.values()) for function, named in found.items()}
