"""Rewrites the signatures of entry points, for `out-params` and `workspace-io`."""

from collections.abc import Sequence

from xdsl.dialects import memref
from xdsl.dialects.builtin import DYNAMIC_INDEX, DictionaryAttr, IntegerAttr, MemRefType, i64
from xdsl.ir import BlockArgument, Operation, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from memdialect.analysis.aliasing.origins import FRESH_KINDS, AccessSummary, Origin, Returned
from memdialect.analysis.call_graph import Function
from memdialect.analysis.dependence.full_overwrites import is_overwritten_first
from memdialect.analysis.liveness.function_memory import FunctionMemory
from memdialect.analysis.program import Program
from memdialect.diagnostics import Note, PlanError
from memdialect.dialect import InputsOp, OutputsOp
from memdialect.dialect.attributes import LOWERED_ALIGNMENT, placement_attributes
from memdialect.ir.attributes import argument_attributes, elements, integer
from memdialect.ir.memref import has_identity_layout, is_memref, memref_type, static_strides
from memdialect.ir.ops import defining_name, fresh_symbol, op_name
from memdialect.ir.values import look_through, owning_op
from memdialect.transforms.common.builder import StorageBuilder
from memdialect.transforms.common.signatures import (
    append_operands,
    drop_operands,
    drop_results,
    erase_parameter,
    insert_parameter,
    result_types,
    set_attribute_list,
    set_parameter_attributes,
    update_signature,
)
from memdialect.transforms.convert_memref_to_mem.layouts import admits_identity, with_identity
from memdialect.transforms.convert_memref_to_mem.state import StateTie, resolve_ties

_RESHAPES = ("memref.cast", "memref.collapse_shape", "memref.expand_shape")


def entry_points(program: Program) -> list[Function]:
    own = (f for f in program.functions if f.op.parent_op() is program.module)
    return [f for f in own if f.is_entry and op_name(f.op) == "func.func"]


def results_to_parameters(program: Program, function: Function) -> list[BlockArgument]:
    """Each memref result of an entry point becomes a last parameter, which the caller allocates."""
    types = result_types(function)
    moved = [index for index, type_ in enumerate(types) if is_memref(type_)]
    if not moved:
        return []
    if function.address_taken_at is not None:
        message = f"@{function.name} cannot get out-parameters, since its address is taken"
        raise PlanError(function.address_taken_at, message)
    memory = program.memory(function)
    parameters: list[BlockArgument] = []
    for index in moved:
        type_ = types[index]
        assert is_memref(type_)
        if function.callers and (obstacle := _why_callers_cannot_allocate(memory, index, type_)):
            raise PlanError(
                function.callers[0],
                f"this call cannot allocate result {index} of @{function.name}: {obstacle}; "
                f"leave @{function.name} out of entry= if only this module calls it",
            )
        parameters.append(insert_parameter(function, with_identity(type_), "result"))
    for end in memory.aliases.returns:
        _store_results(program, memory, end, dict(zip(moved, parameters, strict=True)))

    attributes = elements(function.op.get_attr_or_prop("res_attrs"))
    kept = [
        m.data for i, m in enumerate(attributes) if i not in moved and isinstance(m, DictionaryAttr)
    ]
    set_attribute_list(function.op, "res_attrs", kept)
    update_signature(function, [type_ for index, type_ in enumerate(types) if index not in moved])
    for call in function.callers:
        builder = StorageBuilder.before(call)
        for index, parameter in zip(moved, parameters, strict=True):
            buffer = _allocate_for(builder, function, parameter)
            append_operands(call, [buffer])
            if buffer.type != types[index]:
                buffer = builder.result(memref.CastOp.get(buffer, memref_type(call.results[index])))
            call.results[index].replace_all_uses_with(buffer)
        drop_results(call, moved)
    return parameters


def _why_callers_cannot_allocate(
    memory: FunctionMemory, index: int, type_: MemRefType
) -> str | None:
    """Why a buffer that the caller allocates could not replace this result, if so."""
    results = memory.aliases.summary.results
    result = results.get(index, Returned())
    if DYNAMIC_INDEX in type_.get_shape():
        return "its shape is dynamic"
    if result.arguments or result.is_global or result.is_foreign:
        return "it may be an argument, a global or other memory that the caller sees"
    if any(n != index and not set(result.fresh).isdisjoint(r.fresh) for n, r in results.items()):
        return "it may be the same buffer as another result"
    return None if admits_identity(type_) else "it has a layout of its own"


def _allocate_for(builder: StorageBuilder, function: Function, argument: BlockArgument) -> SSAValue:
    attributes = argument_attributes(function.op, argument.index)
    alignment = integer(attributes.get(LOWERED_ALIGNMENT))
    buffer = builder.allocate(_workspace_type(argument), (), alignment)
    owning_op(buffer).attributes |= placement_attributes(attributes)
    return buffer


def _store_results(
    program: Program, memory: FunctionMemory, end: Operation, parameters: dict[int, BlockArgument]
) -> None:
    aliases = memory.aliases
    ownership = program.ownership(aliases.function)
    values = {index: end.operands[index] for index in parameters}
    drop_operands(end, parameters)
    builder = StorageBuilder.before(end)
    owned: list[SSAValue] = []
    seen: set[Origin] = set()
    for index, value in values.items():
        origins = aliases.origins(value)
        is_sole = all(
            set(origins).isdisjoint(aliases.origins(v)) for i, v in values.items() if i != index
        )
        if is_sole and len(aliases.returns) == 1 and _is_plain_allocation(value, origins):
            alloc = origins[0].op
            sizes = tuple(alloc.operands)
            direct = StorageBuilder.before(alloc).reshape(
                parameters[index], memref_type(alloc.results[0]), sizes
            )
            attributes = placement_attributes(alloc.attributes)
            type_, asked = memref_type(alloc.results[0]), alloc.get_attr_or_prop("alignment")
            alignment = program.alignment_of(type_, origins[0].summary, integer(asked) or 1)
            if asked is not None or alignment > program.alignment_of(type_, AccessSummary()):
                attributes[LOWERED_ALIGNMENT] = IntegerAttr(alignment, i64)
            set_parameter_attributes(aliases.function, parameters[index], attributes)
            Rewriter.replace_op(alloc, [], [direct])
            continue
        keepers = (each.summary.escapes_at for each in origins if each.kind in FRESH_KINDS)
        if keeper := next(filter(None, keepers), None):
            raise PlanError(
                end,
                f"result {index} would have to be copied to its parameter, but a pointer to it may "
                "be kept; return one allocation of its own, or declare what only borrows it",
                [Note(keeper, "it may be kept here")],
            )
        builder.insert(memref.CopyOp(value, parameters[index]))
        if seen.isdisjoint(origins) and ownership.is_fresh(value):
            owned.append(value)
        seen.update(origins)
    for value in owned:
        builder.insert(memref.DeallocOp.get(value))


def _is_plain_allocation(value: SSAValue, origins: tuple[Origin, ...]) -> bool:
    """Whether `value` is all of one allocation, which the caller's buffer can stand in for."""
    value = look_through(value, _RESHAPES)
    if defining_name(value) != "memref.alloc" or not has_identity_layout(memref_type(value)):
        return False
    (origin,) = origins
    block = origin.op.parent
    runs_once = block is not None and block.prev_block is None
    # Code that keeps a pointer must get that of the caller's buffer, and not of a copy's source.
    is_free = not origin.summary.captured_by or origin.summary.escapes_at is not None
    return runs_once and not origin.summary.freed_by and is_free


def arguments_to_workspace(
    program: Program, function: Function, results: list[BlockArgument], ties: Sequence[StateTie]
) -> None:
    """Each memref argument becomes a buffer of the function, which the caller finds in a pool."""
    arguments = [argument for argument in function.arguments if is_memref(argument.type)]
    if not arguments and not ties:
        return
    if user := function.address_taken_at or next(iter(function.callers), None):
        message = (
            f"workspace-io cannot move the arguments of @{function.name}, since it is used here"
        )
        raise PlanError(user, f"{message}; leave it out of entry=")
    memory = program.memory(function)
    ownership = program.ownership(function)
    freed = {
        origin: op
        for op, value in memory.aliases.frees
        if program.really_frees(op)
        for origin in ownership.freed(op, value)
    }
    for argument in arguments:
        (origin,) = memory.aliases.origins(argument)
        _check_can_move(program, function, argument, freed.get(origin))
    inputs, outputs = _named_arguments(program, memory, arguments, results)
    pure_outputs = {name: each for name, each in outputs.items() if name not in inputs}
    tied = resolve_ties(function, ties, inputs, pure_outputs)
    outputs = {name: each for name, each in outputs.items() if each not in tied.values()}

    builder = StorageBuilder(InsertPoint.at_start(function.body.blocks[0]), function.op)
    buffers = {argument: _allocate_for(builder, function, argument) for argument in arguments}
    for name, argument in (inputs | outputs).items():
        buffers[argument].name_hint = name.rstrip("_")
    if inputs:
        builder.insert(InputsOp({name: buffers[each] for name, each in inputs.items()}))
    for argument, buffer in buffers.items():
        if buffer.type != argument.type:
            buffer = builder.result(memref.CastOp.get(buffer, memref_type(argument)))
        argument.replace_all_uses_with(buffer)
    for end in memory.aliases.returns:
        builder = StorageBuilder.before(end)
        # Copy elision removes those that it can prove needless.
        for output, source in tied.items():
            builder.insert(memref.CopyOp(buffers[output], buffers[source]))
        if outputs:
            builder.insert(OutputsOp({n: buffers[tied.get(a, a)] for n, a in outputs.items()}))
        for buffer in buffers.values():
            builder.insert(memref.DeallocOp.get(buffer))
    for argument in arguments:
        erase_parameter(function, argument)


def _named_arguments(
    program: Program,
    memory: FunctionMemory,
    arguments: list[BlockArgument],
    results: list[BlockArgument],
) -> tuple[dict[str, BlockArgument], dict[str, BlockArgument]]:
    """The inputs and the outputs by name. Result `n` is `outputn`, whatever else is written."""
    numbered = {f"output{number}": result for number, result in enumerate(results)}
    inputs: dict[str, BlockArgument] = {}
    outputs: dict[str, BlockArgument] = {}
    for argument in (each for each in arguments if each not in results):
        (origin,) = memory.aliases.origins(argument)
        is_input = not is_overwritten_first(program, memory, origin)
        name, taken = argument.name_hint or "arg", numbered | inputs | outputs
        if name.rstrip("0123456789") in ("arg", "result") or name in taken:
            name = f"input{len(inputs)}" if is_input else f"output{len(taken) - len(inputs)}"
        name = fresh_symbol(name, taken)
        if is_input:
            inputs[name] = argument
        if origin.summary.written:
            outputs[name] = argument
    return inputs, outputs | numbered


def _check_can_move(
    program: Program, function: Function, argument: BlockArgument, dealloc: Operation | None
) -> None:
    needs = f"workspace-io needs argument {argument.index} of @{function.name}"
    if program.sizes.static_bytes(_workspace_type(argument)) is None:
        raise PlanError(function.op, f"{needs} to have a static shape and layout")
    if dealloc is not None:
        raise PlanError(
            function.op, f"{needs} not to be freed", [Note(dealloc, "this may free it")]
        )


def _workspace_type(argument: BlockArgument) -> MemRefType:
    """The caller finds an argument where the plan says, so open strides can be row-major."""
    type_ = memref_type(argument)
    is_open = static_strides(type_) is None and not has_identity_layout(type_)
    return with_identity(type_) if is_open and admits_identity(type_) else type_
