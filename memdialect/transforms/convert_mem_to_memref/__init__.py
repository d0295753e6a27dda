"""convert-mem-to-memref."""

from collections.abc import Mapping
from dataclasses import dataclass

from xdsl.dialects.builtin import (
    ArrayAttr,
    DictionaryAttr,
    FunctionType,
    IntegerAttr,
    ModuleOp,
    StringAttr,
    i8,
    i64,
)
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from memdialect.analysis.call_graph import Function
from memdialect.analysis.frames.entry_io import workspace_io
from memdialect.analysis.frames.frames import Frames, Storage
from memdialect.analysis.manager import Preserved
from memdialect.analysis.program import Program
from memdialect.diagnostics import PlanError, emit_remark
from memdialect.dialect import AllocOp, BufferOp, LendOp, ScopeOp, StorageType, WorkspaceOp, YieldOp
from memdialect.dialect.attributes import DEVICE_ARENA, LOWERED_IO, MAX_SHAPE, MAX_VALUE
from memdialect.ir.attributes import argument_attributes, elements, integer
from memdialect.ir.memref import memref_type
from memdialect.ir.ops import nested_ops, op_name
from memdialect.ir.values import defined_values
from memdialect.transforms.common.bounds import check_at_most, check_shape
from memdialect.transforms.common.builder import StorageBuilder
from memdialect.transforms.common.copy_loops import CopyToLoops
from memdialect.transforms.common.llvm_attributes import (
    drop_distinct_objects,
    drop_invalid_attributes,
)
from memdialect.transforms.common.options import ArenaPass
from memdialect.transforms.common.pass_manager import PassManager
from memdialect.transforms.common.rewriting import rewrite_each
from memdialect.transforms.common.signatures import set_attribute_list, update_signature
from memdialect.transforms.convert_mem_to_memref.addresses import read_constants_at_base
from memdialect.transforms.convert_mem_to_memref.arenas import Arenas
from memdialect.transforms.convert_mem_to_memref.blocks import StorageBlocks
from memdialect.transforms.convert_mem_to_memref.fences import insert_proxy_fences, unfenced_loads
from memdialect.transforms.convert_mem_to_memref.launches import request_dynamic_shared
from memdialect.transforms.convert_mem_to_memref.slice_pointers import pass_pointers_to_slices
from memdialect.transforms.convert_mem_to_memref.storage_types import passed_types
from memdialect.transforms.convert_mem_to_memref.symbols import prefix_symbols
from memdialect.transforms.convert_mem_to_memref.views import BufferToView, LendToCast
from memdialect.verification.heapless import check_needs_no_heap
from memdialect.verification.plan import check_plan


@dataclass(frozen=True, kw_only=True)
class ConvertMemToMemrefPass(ArenaPass):
    """
    Verifies the plan as `mem-verify-plan` does, then lowers it to arenas and `memref.view`s.

    Internal functions get their pools as parameters. Storage with no address becomes an allocation
    of its own. Declared bounds become run-time checks. Nothing of the `mem` dialect is left.
    With no heap, or on a freestanding target, a strided `memref.copy` becomes loops, so that it
    needs no run-time library. One between memory spaces stays a copy, which the back end makes a
    transfer, unless the target is freestanding and has no `dma`.
    """

    name = "convert-mem-to-memref"

    def run(self, manager: PassManager) -> Preserved:
        analyses = manager.analyses
        self.record_arena(analyses.module)
        # What earlier passes have cached is not evidence.
        analyses.invalidate()
        analyses.invalidate(Preserved.unless(drop_distinct_objects(analyses.program)))
        program = analyses.program
        frames = program.get(Frames)
        check_plan(frames)
        if frames.arena_mode != "alloc" and DEVICE_ARENA in program.module.attributes:
            raise PlanError(None, f"a device arena needs arena=alloc, not {frames.arena_mode}")
        if frames.arena_mode != "alloc":
            check_needs_no_heap(frames, placed=True)
        drop_invalid_attributes(frames)
        unfenced = unfenced_loads(program)
        exchanges = _record_workspace_io(frames)
        blocks = StorageBlocks(Arenas(frames, export_globals=exchanges), self.is_typed(program))
        storages: dict[Function, list[Storage]] = {}
        for frame in frames.all:
            blocks.arenas.lay_out_at_run_time(frame)
            for storage in frame.storages:
                storages.setdefault(storage.function, []).append(storage)
        for function in program.functions:
            for storage in storages.get(function, ()):
                blocks.locate(storage)
            blocks.arenas.pass_down(function)
        for kernel in blocks.arenas.dynamic_kernels.values():
            request_dynamic_shared(kernel)
        insert_proxy_fences(unfenced)
        _lower_ops(program, blocks)
        for function in program.functions:
            _check_arguments(function)
        if DEVICE_ARENA in program.module.attributes:
            from memdialect.transforms.convert_mem_to_memref import device_arenas

            device_arenas.lower_device_arenas(program)
        if program.target.kind == "rocm":
            from memdialect.transforms.convert_mem_to_memref.traps import CheckToTrap

            rewrite_each(nested_ops(program.module), CheckToTrap())
        pass_pointers_to_slices(program)
        read_constants_at_base(frames)
        if frames.arena_mode != "alloc" or program.target.freestanding:
            rewrite_each(nested_ops(program.module), CopyToLoops.for_target(program.target))
        prefix_symbols(program.module)
        _strip_attributes(program.module)
        return Preserved.NOTHING


def _record_workspace_io(frames: Frames) -> bool:
    exchanged = workspace_io(frames)
    for function, buffers in exchanged.items():
        function.op.attributes[LOWERED_IO] = ArrayAttr(
            DictionaryAttr(
                {
                    "name": StringAttr(buffer.name),
                    "role": StringAttr(buffer.role),
                    "pool": StringAttr(buffer.pool),
                    "offset": IntegerAttr(buffer.offset, i64),
                    "size": IntegerAttr(buffer.size, i64),
                    "type": buffer.value.type,
                }
            )
            for buffer in buffers
        )
    return bool(exchanged)


def _lower_ops(program: Program, blocks: StorageBlocks) -> None:
    ours: list[Operation] = []
    passed: list[SSAValue] = []
    for op in nested_ops(program.module):
        if op.name.startswith("mem."):
            ours.append(op)
        else:
            passed += [value for value in defined_values(op) if type(value.type) is StorageType]
    for op in ours:
        if isinstance(op, AllocOp | BufferOp) and program.graph.function_of(op) is None:
            raise PlanError(op, f"'{op.name}' is not inside a function")
        if isinstance(op, LendOp) and not blocks.is_typed:
            if memref_type(op.buffer).element_type != i8:
                raise PlanError(op, "only bytes can be lent, unless storage is typed")

    for value, type_ in passed_types(program, passed, blocks.is_typed).items():
        Rewriter.replace_value_with_new_type(value, type_)
    storages = [op for op in ours if isinstance(op, AllocOp)]
    for storage in storages:
        for use in list(storage.storage.uses):
            if not isinstance(use.operation, AllocOp | BufferOp):
                builder = StorageBuilder.before(use.operation)
                use.operation.operands[use.index] = blocks.as_value(builder, storage)
    rewrite_each(ours, LendToCast())
    rewrite_each(ours, BufferToView(blocks))
    for op in reversed(ours):
        if isinstance(op, ScopeOp):
            Rewriter.inline_block(op.body.block, InsertPoint.before(op))
        if isinstance(op, WorkspaceOp):
            emit_remark(op, "this workspace goes unused: its op was never dispatched")
            op.unwrap()
        elif op.parent is not None and not isinstance(op, YieldOp):
            Rewriter.erase_op(op)
    for function in program.functions:
        if passed and op_name(function.op) == "func.func":
            returns = program.memory(function).aliases.returns
            update_signature(function, returns[0].operand_types if returns else None)
    for function in program.graph.functions.values():
        signature = function.op.get_attr_or_prop("function_type")
        if function.is_external and isinstance(signature, FunctionType):
            if StorageType in map(type, (*signature.inputs, *signature.outputs)):
                raise PlanError(function.op, "an external function cannot take or return storage")


def _check_arguments(function: Function) -> None:
    builder = StorageBuilder(InsertPoint.at_start(function.body.blocks[0]), function.op)
    for argument in function.arguments:
        attributes = argument_attributes(function.op, argument.index)
        check_shape(builder, attributes.get(MAX_SHAPE), argument)
        if (bound := integer(attributes.get(MAX_VALUE))) is not None:
            check_at_most(builder, argument, bound, MAX_VALUE)


def _without_ours(attributes: Mapping[str, Attribute]) -> dict[str, Attribute]:
    return {name: value for name, value in attributes.items() if not name.startswith("mem.")}


def _strip_attributes(module: ModuleOp) -> None:
    for op in (module, *nested_ops(module)):
        if op.attributes:
            op.attributes = _without_ours(op.attributes)
        if op.regions and (attributes := elements(op.get_attr_or_prop("arg_attrs"))):
            dictionaries = [mark.data for mark in attributes if isinstance(mark, DictionaryAttr)]
            set_attribute_list(op, "arg_attrs", [_without_ours(each) for each in dictionaries])
