"""The `state` option: outputs that end up where an input lies, ready for the next call."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from xdsl.dialects.builtin import UnitAttr
from xdsl.ir import BlockArgument

from memdialect.analysis.call_graph import Function
from memdialect.analysis.program import Program
from memdialect.diagnostics import PlanError
from memdialect.dialect import AllocOp, BufferOp, InputsOp, OutputsOp, space_name
from memdialect.dialect.attributes import PERMANENT
from memdialect.ir.memref import memref_type
from memdialect.transforms.convert_memref_to_mem.layouts import with_identity


class StateTie(NamedTuple):
    """One entry of the option. Each side is a name, or the number of a result or an argument."""

    output: str
    input: str


def parse_ties(entries: Sequence[str], functions: Sequence[str]) -> dict[str, list[StateTie]]:
    """The ties of each entry point."""
    ties: dict[str, list[StateTie]] = {name: [] for name in functions}
    for entry in entries:
        output, _, source = (side.strip() for side in str(entry).partition("="))
        if not output or not source:
            raise PlanError(None, f"the state '{entry}' is not of the form [FUNCTION.]OUTPUT=INPUT")
        named = [name for name in functions if output.startswith(f"{name}.")]
        if named:
            function = max(named, key=len)
            output = output.removeprefix(f"{function}.")
        elif len(functions) == 1:
            (function,) = functions
        else:
            choices = ", ".join(f"'{name}.'" for name in functions) or "a public function"
            raise PlanError(None, f"the state '{entry}' must start with one of {choices}")
        ties[function].append(StateTie(output, source))
    return ties


def resolve_ties(
    function: Function,
    ties: Sequence[StateTie],
    inputs: Mapping[str, BlockArgument],
    outputs: Mapping[str, BlockArgument],
) -> dict[BlockArgument, BlockArgument]:
    """For each tied output, its input."""
    by_position = {str(each.index): each for each in inputs.values()}
    tied: dict[BlockArgument, BlockArgument] = {}
    for tie in ties:
        output = outputs.get(tie.output) or outputs.get(f"output{tie.output}")
        source = inputs.get(tie.input) or by_position.get(tie.input)
        if output is None or source is None:
            role, name, known = (
                ("input", tie.input, inputs) if output else ("output", tie.output, outputs)
            )
            message = f"@{function.name} has no {role} '{name}' to keep as state"
            raise PlanError(function.op, f"{message}; it has {', '.join(known) or 'none'}")
        what = f"the state {tie.output}={tie.input}"
        if output in tied or source in tied.values():
            raise PlanError(function.op, f"{what} ties a buffer a second time")
        old, new = memref_type(source), memref_type(output)
        if with_identity(old) != with_identity(new):
            raise PlanError(function.op, f"{what} needs one type, not {new} and {old}")
        tied[output] = source
    return tied


def protect_state(program: Program, mode: str) -> bool:
    """Keep other entry points out of the bytes of state, where they have one arena."""
    if sum(not function.is_internal for function in program.functions) < 2:
        return False
    storages: list[AllocOp] = []
    for function in program.functions:
        accessing = program.memory(function).aliases.accesses
        ops = [op for op in accessing if isinstance(op, InputsOp | OutputsOp)]
        names = {
            buffer: name
            for op in ops
            if isinstance(op, InputsOp)
            for name, buffer in zip(op.names, op.buffers, strict=True)
        }
        for op in ops:
            for name, buffer in zip(op.names, op.buffers, strict=True):
                if names.get(buffer, name) != name and isinstance(buffer.owner, BufferOp):
                    storage = buffer.owner.storage.owner
                    assert isinstance(storage, AllocOp)
                    pools = program.pools.in_space(space_name(storage.space))
                    if mode == "global" or any(pool.is_fixed for pool in pools):
                        storages.append(storage)
    for storage in storages:
        storage.attributes[PERMANENT] = UnitAttr()
    return bool(storages)
