"""The static shared memory that a back end gives a kernel beside its arena."""

import math
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from xdsl.ir import Operation

from memdialect.analysis.aliasing.origins import buffer_name
from memdialect.analysis.frames.allocations import UNBOUNDED, global_data
from memdialect.analysis.program import Program
from memdialect.ir.attributes import elements, integer, text
from memdialect.ir.gpu import workgroup_attributions
from memdialect.ir.inherent import stated_alignment, symbol_name
from memdialect.ir.memref import memref_type
from memdialect.ir.ops import enclosing_ops, nested_ops, op_name
from memdialect.support.graphs import reachable
from memdialect.support.ordered_set import OrderedSet
from memdialect.targets import Target

PADDING = "the padding between shared variables"
_MBARRIERS = "mbarriers"
_MBARRIER_BYTES = 8
_PARTIAL_RESULTS = 32
"""Upstream lowers `gpu.all_reduce` through an array with an element for each warp."""
_AMDGPU_ALIGNMENT = 16
"""LLVM raises the alignment of a shared variable to this, for the sake of wide accesses."""


class SharedVariable(NamedTuple):
    """Shared memory that has bytes of its own for the whole launch."""

    op: Operation
    name: str
    size: float
    alignment: int


def shared_variables(program: Program) -> dict[Operation, list[SharedVariable]]:
    """By the op whose region is the kernel, with those of the functions that it calls."""
    found: dict[Operation, OrderedSet[SharedVariable]] = {}
    for function in program.functions:
        for op in (function.op, *nested_ops(function.op)):
            if op.regions and (attributions := list(_attributions(program, op))):
                found.setdefault(op, OrderedSet()).extend(attributions)
            if (variable := _taken_by(program, op)) is not None:
                for kernel in _kernels_that_run(program, op):
                    found.setdefault(kernel, OrderedSet()).add(variable)
    return {kernel: _with_mbarriers_joined(kernel, list(each)) for kernel, each in found.items()}


def _with_mbarriers_joined(
    kernel: Operation, variables: list[SharedVariable]
) -> list[SharedVariable]:
    """Upstream declares the kernel's own groups side by side, so no padding comes between them."""
    groups = [each for each in variables if each.name == _MBARRIERS and kernel.is_ancestor(each.op)]
    joined = [first._replace(size=sum(each.size for each in groups)) for first in groups[:1]]
    return joined + [each for each in variables if each not in groups]


def most_padding(variables: Sequence[tuple[float, int]], target: Target) -> int:
    """A bound on the gaps between variables of these sizes and alignments, in whatever order."""
    least = _AMDGPU_ALIGNMENT if target.kind == "rocm" else 1
    sized = ((int(n), max(alignment, least)) for n, alignment in variables if 0 < n < UNBOUNDED)
    ordered = sorted(sized, key=lambda variable: variable[1])
    if len(ordered) < 2:
        return 0
    step = math.gcd(*(size for size, _ in ordered))
    *others, last = (max(0, alignment - (step & -step)) for _, alignment in ordered)
    sizes, strictest = [size for size, _ in ordered[:-1]], ordered[-1][1]
    if sum(sizes) + sum(others) <= strictest:
        # Whatever comes before the strictest ends within its first unit of alignment.
        last = strictest - min(sizes)
    return sum(others) + last


def _kernels_that_run(program: Program, op: Operation) -> Iterator[Operation]:
    def root(inner: Operation) -> Operation:
        kernel = program.execution.kernel_of(inner)
        return kernel.op if kernel else list(enclosing_ops(inner))[-1]

    def callers(outer: Operation) -> list[Operation]:
        function = program.graph.functions.get(outer)
        return [root(call) for call in function.callers] if function else []

    return (outer for outer in reachable([root(op)], callers) if not callers(outer))


def _attributions(program: Program, kernel: Operation) -> Iterator[SharedVariable]:
    """Those that the import left, since they have attributes that only a back end understands."""
    attributes = elements(kernel.get_attr_or_prop("workgroup_attrib_attrs"))
    for number, argument in enumerate(workgroup_attributions(kernel)):
        type_ = memref_type(argument)
        size, element = program.sizes.static_bytes(type_), program.sizes.element(type_.element_type)
        given = getattr(attributes[number], "data", {}) if number < len(attributes) else {}
        alignment = integer(given.get("llvm.align")) or (element.alignment if element else 1)
        name = f"{buffer_name(argument)}, attribution {number}"
        yield SharedVariable(kernel, name, UNBOUNDED if size is None else size, alignment)


def _taken_by(program: Program, op: Operation) -> SharedVariable | None:
    name = op_name(op)
    if name == "nvgpu.mbarrier.create":
        group = str(op.results[0].type)
        if re.search(r"memorySpace = (3\b|#gpu.address_space.\s*workgroup)", group):
            count = int(match[1]) if (match := re.search(r"num_barriers = (\d+)", group)) else 1
            return SharedVariable(op, _MBARRIERS, count * _MBARRIER_BYTES, _MBARRIER_BYTES)
    # SPIR-V has an instruction for it.
    elif name == "gpu.all_reduce" and not program.target.typed_storage:
        if (element := program.sizes.element(op.results[0].type)) is not None:
            size = _PARTIAL_RESULTS * element.size
            return SharedVariable(op, "the array of 'gpu.all_reduce'", size, element.alignment)
    elif name == "llvm.mlir.addressof" and str(op.results[0].type) == "!llvm.ptr<3>":
        symbol = text(op.get_attr_or_prop("global_name"))
        for each in program.graph.outside_functions:
            scope = each.parent_op()
            if symbol_name(each) == symbol and scope and scope.is_ancestor(op):
                data = global_data(program, each)
                alignment = stated_alignment(each)
                natural = program.sizes.layout.max_scalar_alignment
                return SharedVariable(each, data.name, data.size, alignment or natural)
    return None
