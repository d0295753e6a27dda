"""
Makes the shared tiles of device functions, and those that are globals, allocations of the kernel.

Only there can they share its arena, since only there can a barrier be put between their uses.
"""

from collections.abc import Container, Iterator
from dataclasses import dataclass

from xdsl.dialects import memref
from xdsl.dialects.builtin import StringAttr, SymbolRefAttr, UnitAttr
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern
from xdsl.rewriter import InsertPoint, Rewriter

from memdialect.analysis.call_graph import Function
from memdialect.analysis.control_flow import is_always_followed
from memdialect.analysis.program import Program
from memdialect.dialect.attributes import ENTRY, STATIC_SHARED
from memdialect.ir.attributes import text
from memdialect.ir.gpu import is_device_region
from memdialect.ir.inherent import is_private, set_inherent, stated_alignment, symbol_name
from memdialect.ir.memref import is_memref, memref_type
from memdialect.ir.ops import block_of, fresh_symbol, is_module, nested_ops, op_name, symbol_names
from memdialect.transforms.common.builder import StorageBuilder
from memdialect.transforms.common.rewriting import clone_with_names, copy_name, rewrite_each
from memdialect.transforms.common.signatures import append_operands, insert_parameter

_GET_GLOBAL = "memref.get_global"
# Each becomes a parameter, and a diamond of calls doubles them at every level.
_MAX_TILES = 64


def gather_shared_tiles(program: Program) -> bool:
    """Move what can be moved, and tell whether anything was."""
    tiles = _Tiles(program)
    if not tiles.globals and not tiles.allocs:
        return False
    lifted = [_lift(tiles, function) for function in program.functions]
    kernels = [
        op
        for function in program.functions
        for op in (function.op, *nested_ops(function.op))
        if op.regions and is_device_region(op) and program.execution.is_launched(op)
    ]
    is_changed = rewrite_each(kernels, GlobalsToAllocs(tiles, set(kernels))) or any(lifted)
    used = {tiles.global_of(op) for op in nested_ops(program.module)}
    for op in tiles.localized - used:
        if is_private(op):
            Rewriter.erase_op(op)
    return is_changed


class _Tiles:
    """The shared globals of a module, and the shared allocations of its device functions."""

    def __init__(self, program: Program) -> None:
        self.program = program
        self.globals = {
            (op.parent, symbol_name(op)): op
            for op in program.graph.outside_functions
            if op_name(op) == "memref.global" and self._is_tile_global(op)
        }
        self.allocs: dict[Operation, bool] = {}
        """Those that a caller could make instead, and whether each is surely freed."""
        self.localized: set[Operation] = set()
        """The globals that some kernel has replaced."""
        for function in program.functions:
            self.allocs.update(self._own_allocs(function))

    def can_take_parameters(self, function: Function) -> bool:
        if not function.callers or function.has_fixed_signature or function.is_recursive:
            return False
        kernel = self.program.execution.kernel_at(function.op)
        return kernel is not None and kernel.is_called

    def global_of(self, op: Operation) -> Operation | None:
        """The tile that `op` gets, if it is a `memref.get_global` of one."""
        if op_name(op) != _GET_GLOBAL:
            return None
        top = op
        while (parent := top.parent_op()) and not is_module(parent):
            top = parent
        return self.globals.get((top.parent, text(op.get_attr_or_prop("name"))))

    def _is_tile(self, type_: Attribute | None) -> bool:
        """An array of no size is not one: it stands for dynamic shared memory."""
        program = self.program
        if type_ is None or not is_memref(type_):
            return False
        is_shared = program.execution.is_workgroup_space(type_.memory_space)
        return is_shared and bool(program.sizes.static_bytes(type_))

    def _is_tile_global(self, op: Operation) -> bool:
        has_contents = op.get_attr_or_prop("initial_value") not in (None, UnitAttr())
        return not has_contents and self._is_tile(op.get_attr_or_prop("type"))

    def _own_allocs(self, function: Function) -> Iterator[tuple[Operation, bool]]:
        memory = self.program.memory(function)
        for origin in memory.aliases.all_origins:
            if op_name(op := origin.op) != "memref.alloc" or op.operands:
                continue
            if self._is_tile(origin.value.type) and self.can_take_parameters(function):
                frees = memory.aliases.frees_by_origin.get(origin, [])
                is_carried = bool(memory.liveness.carriers(origin))
                if not (origin.is_returned or is_carried) and set(frees) == set(_deallocs(op)):
                    yield op, is_always_followed(self.program.table, op, frees)


def _deallocs(alloc: Operation) -> list[Operation]:
    users = (use.operation for use in alloc.results[0].uses)
    return [op for op in users if op_name(op) == "memref.dealloc"]


def _lift(tiles: _Tiles, function: Function) -> bool:
    """Make each tile of a device function a parameter, and have its callers supply it."""
    if not tiles.can_take_parameters(function):
        return False
    groups: dict[Operation, list[Operation]] = {}
    for op in nested_ops(function.op):
        if (tile := op if op in tiles.allocs else tiles.global_of(op)) is not None:
            groups.setdefault(tile, []).append(op)
    if not 0 < len(groups) <= _MAX_TILES:
        return False
    if function.is_entry:
        _make_private(function)
    for first, *others in groups.values():
        for call in function.callers:
            supplied = StorageBuilder.before(call).insert(first.clone())
            copy_name(first.results[0], supplied.results[0])
            append_operands(call, supplied.results)
            if first in tiles.allocs:
                tiles.allocs[supplied] = tiles.allocs[first]
                if tiles.allocs[first]:
                    after = StorageBuilder(InsertPoint.after(call), call)
                    after.insert(memref.DeallocOp.get(supplied))
        parameter = insert_parameter(function, first.results[0].type, first.results[0].name_hint)
        for dealloc in _deallocs(first):
            Rewriter.erase_op(dealloc)
        for op in (first, *others):
            Rewriter.replace_op(op, [], [parameter])
    return True


def _make_private(function: Function) -> None:
    """Leave a copy for the callers outside the module, and rename it for those inside."""
    op = function.op
    name = fresh_symbol(f"{function.name}_with_tiles", symbol_names(block_of(op)))
    Rewriter.insert_op(clone_with_names(op), InsertPoint.before(op))
    set_inherent(op, "sym_name", StringAttr(name))
    set_inherent(op, "sym_visibility", StringAttr("private"))
    op.attributes.pop(ENTRY, None)
    for call in function.callers:
        set_inherent(call, "callee", SymbolRefAttr(name))


@dataclass
class GlobalsToAllocs(RewritePattern):
    """Gives a kernel an allocation for each shared global that none of its callees names."""

    tiles: _Tiles
    ops: Container[Operation]
    """The kernels."""

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        if op not in self.ops:
            return
        tiles, program = self.tiles, self.tiles.program
        uses: dict[Operation, list[Operation]] = {}
        calls_out = False
        for each in program.execution.ops_run_by(op):
            calls_out |= any(f.is_external for f in program.graph.may_run.get(each, ()))
            if (tile := tiles.global_of(each)) is not None:
                uses.setdefault(tile, []).append(each)
        builder = StorageBuilder(InsertPoint.at_start(op.regions[0].blocks[0]), op, rewriter)
        buffers: dict[Operation, SSAValue] = {}
        for tile, getters in uses.items():
            if all(map(op.is_ancestor, getters)) and (is_private(tile) or not calls_out):
                builder.source, named = getters[0], getters[0].results[0]
                buffer = builder.allocate(memref_type(named), [], stated_alignment(tile))
                copy_name(named, buffer)
                buffers |= dict.fromkeys(getters, buffer)
                tiles.localized.add(tile)
        for getter, buffer in buffers.items():
            rewriter.replace(getter, [], [buffer])
        if buffers and not program.target.typed_storage:
            op.attributes[STATIC_SHARED] = UnitAttr()
            rewriter.notify_op_modified(op)
