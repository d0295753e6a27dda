"""Where the allocations that are not planned take their bytes from, and how many."""

import math
import re
from collections.abc import Iterator
from typing import NamedTuple

from xdsl.ir import Operation

from memdialect.analysis.aliasing.aliases import may_point
from memdialect.analysis.aliasing.origins import Origin, OriginKind
from memdialect.analysis.call_graph import Function
from memdialect.analysis.control_flow import AT_MOST_ONCE, SEQUENTIAL
from memdialect.analysis.effects import DEVICE_ALLOC, DEVICE_SPACE, INDIRECT_CALL
from memdialect.analysis.externals import DEALLOCATORS, DIRECT_CALLS, OTHER_ALLOCATORS
from memdialect.analysis.program import Program
from memdialect.analysis.sizes.llvm_sizes import llvm_bytes
from memdialect.dialect import AllocOp, space_name
from memdialect.ir.gpu import runs_per_thread, starts_kernel
from memdialect.ir.inherent import symbol_name
from memdialect.ir.memref import is_memref
from memdialect.ir.ops import (
    block_of,
    enclosing_ops,
    is_function,
    nested_ops,
    nesting_levels,
    op_name,
)
from memdialect.support.graphs import reachable

UNBOUNDED = math.inf
"""The size of what has no bound. It is never taken for zero."""

_NO_ALLOCATION = ("builtin.unrealized_conversion_cast", "bufferization.to_buffer")
_OTHER_GLOBALS = ("emitc.global", "ml_program.global")


def is_allocation(program: Program, origin: Origin) -> bool:
    """
    Whether `origin` is an unplanned allocation. Memory from unseen code is one if the program frees
    it, if an allocator or an indirect call gives it, or if an unknown op makes it from no other.
    """
    if origin.kind is not OriginKind.FOREIGN:
        return origin.kind in (OriginKind.HEAP, OriginKind.STACK, OriginKind.RETURNED)
    op = origin.op
    if origin.value.owner is not op or op.regions:
        return False
    is_freed = origin.summary.freed_by is not None
    if (callees := program.graph.may_run.get(op)) is not None:
        return is_freed or any(_returns_allocation(program, each, origin) for each in callees)
    is_unknown = program.table.is_unknown(op) and op_name(op) not in _NO_ALLOCATION
    is_array = is_memref(origin.value.type) or str(origin.value.type).startswith("!emitc.array")
    is_new = is_freed or not any(map(may_point, op.operands))
    return is_unknown and is_new and is_array and op_name(op) != "emitc.get_global"


def _returns_allocation(program: Program, callee: Function, result: Origin) -> bool:
    """Whether a call that is indirect or external gives heap memory, if it runs `callee`."""
    if op_name(result.op) not in (*DIRECT_CALLS, INDIRECT_CALL):
        return False
    if callee.is_external:
        users = (program.externals.callee(use.operation) for use in result.value.uses)
        is_freed = any(user and DEALLOCATORS.fullmatch(user.name) for user in users)
        return is_freed or OTHER_ALLOCATORS.fullmatch(callee.name) is not None
    returned = program.memory(callee).aliases.summary.results.get(
        result.op.results.index(result.value)
    )
    return result.op not in program.graph.callee and returned is not None and bool(returned.fresh)


def space_of(origin: Origin) -> str:
    """The name of the memory space that an origin's bytes count against."""
    origin = next(iter(allocations_behind(origin)), origin) if origin.fresh else origin
    if isinstance(origin.op, AllocOp):
        return space_name(origin.op.space)
    if op_name(origin.op) == DEVICE_ALLOC:
        return DEVICE_SPACE
    return space_name(origin.memory_space)


def size_of(program: Program, origin: Origin) -> float:
    """The most bytes that one allocation of `origin` takes."""
    largest: float = 0
    for each in allocations_behind(origin):
        if isinstance(each.op, AllocOp):
            size = program.ranges.greatest(each.op.size)
        elif op_name(each.op) == "llvm.alloca":
            count = program.ranges.greatest(each.op.operands[0])
            element = llvm_bytes(program.sizes, each.op.get_attr_or_prop("elem_type"))
            size = None if count is None or element is None else count * element
        else:
            size = program.most_bytes_of(each.value) if is_memref(each.value.type) else None
        largest = max(largest, UNBOUNDED if size is None else size)
    return largest


def allocations_behind(origin: Origin) -> list[Origin]:
    """The allocations that `origin` may be: itself, or for a call's result, its callees'."""
    found = reachable([origin], lambda each: each.fresh)
    return [each for each in found if each.kind is not OriginKind.RETURNED]


def consumed_allocations(program: Program) -> set[Operation]:
    """The allocations, and the calls that return one, whose buffer a callee frees."""
    return {
        origin.op
        for memory in program.memories()
        for op, value in memory.aliases.frees
        if op in program.graph.callee and program.really_frees(op)
        for origin in memory.aliases.origins(value)
    }


def stack_owner(alloca: Operation) -> Operation:
    """The function or the kernel whose stack frame holds `alloca`."""
    return next(op for op in enclosing_ops(alloca) if is_function(op) or starts_kernel(op))


def stack_copies(program: Program, alloca: Operation) -> float:
    """
    How many copies of an alloca may exist at once. LLVM frees one only on return, or at the end of
    a `memref.alloca_scope`.
    """
    owner = stack_owner(alloca)
    copies: float = 1
    is_scoped = False
    for op, outer in nesting_levels(alloca, owner):
        if program.table.blocks.is_on_cycle(block_of(op)) and not is_scoped:
            return UNBOUNDED
        is_scoped |= op_name(outer) == "memref.alloca_scope"
        control = program.table.of(outer).control
        runs_once = outer is owner or control in AT_MOST_ONCE
        if not runs_once and not (is_scoped and control in SEQUENTIAL):
            trips = program.ranges.trip_count(outer)
            copies *= UNBOUNDED if trips is None else max(trips, 1)
    return copies


class StaticData(NamedTuple):
    """A global, or an allocation outside any function. It is there for the whole run."""

    op: Operation
    name: str
    space: str
    size: float


def static_data(program: Program) -> Iterator[StaticData]:
    """
    The module's static data. Constants of the default space lie with the code, and are left out.
    """
    read_only = {pool.space for pool in program.pools.by_name.values() if pool.read_only}
    for top in program.graph.outside_functions:
        if op_name(top) in ("memref.global", "llvm.mlir.global"):
            data = global_data(program, top)
            is_constant = top.get_attr_or_prop("constant") is not None
            is_elsewhere = (
                top.get_attr_or_prop("initial_value") is None and op_name(top) == "memref.global"
            )
            if data.space in program.execution.workgroup_spaces:
                continue  # Each block of a kernel that uses it has its own.
            if not data.space and (is_constant or is_elsewhere):
                continue
            if not (is_constant and data.space in read_only):
                in_gpu_module = not data.space and runs_per_thread(top)
                yield data._replace(space=DEVICE_SPACE) if in_gpu_module else data
            continue
        if op_name(top) in _OTHER_GLOBALS and (data := _other_global(program, top)):
            yield data
        for op in (top, *nested_ops(top)):
            if op.results and program.table.of(op).results in ("heap", "stack"):
                type_ = op.results[0].type
                size = program.sizes.static_bytes(type_) if is_memref(type_) and op is top else None
                space = space_of(Origin(OriginKind.HEAP, op.results[0], op))
                name = f"what '{op_name(op)}' allocates outside any function"
                yield StaticData(op, name, space, UNBOUNDED if size is None else size)


def global_data(program: Program, op: Operation) -> StaticData:
    """A `memref.global` or an `llvm.mlir.global`."""
    type_ = op.get_attr_or_prop("type")
    if type_ is not None and is_memref(type_):
        space, size = space_name(type_.memory_space), program.sizes.static_bytes(type_)
    else:
        space = space_name(op.get_attr_or_prop("addr_space"))
        size = llvm_bytes(program.sizes, op.get_attr_or_prop("global_type"))
    name = f"the global @{symbol_name(op)}"
    return StaticData(op, name, space, UNBOUNDED if size is None else size)


def _other_global(program: Program, op: Operation) -> StaticData | None:
    """A mutable global of EmitC or `ml_program`."""
    mutable, constant = map(op.get_attr_or_prop, ("is_mutable", "const_specifier"))
    if constant is not None or (op_name(op) == "ml_program.global" and mutable is None):
        return None
    shape = re.fullmatch(r"(?:[!\w.]+<)?((?:\d+x)*)(\w+)>?", str(op.get_attr_or_prop("type")))
    element = shape and llvm_bytes(program.sizes, shape[2])
    count = math.prod(map(int, shape[1].split("x")[:-1])) if shape else 0
    name = f"the global @{symbol_name(op)}"
    return StaticData(op, name, "", count * element if element else UNBOUNDED)
