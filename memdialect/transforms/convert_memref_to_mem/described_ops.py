"""Prepares the ops that a host describes for the import."""

from collections.abc import Container, Generator
from contextlib import contextmanager
from dataclasses import dataclass

from xdsl.dialects import memref
from xdsl.dialects.builtin import DYNAMIC_INDEX, IndexType, IntegerAttr, i64
from xdsl.ir import Operation
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from memdialect.analysis.dependence.structured import why_maps_are_unused
from memdialect.analysis.manager import AnalysisManager
from memdialect.analysis.program import Program
from memdialect.diagnostics import PlanError, emit_remark
from memdialect.ir.attributes import attribute_name, integer
from memdialect.ir.inherent import stated_alignment
from memdialect.ir.memref import is_memref
from memdialect.ir.ops import nested_ops, op_name
from memdialect.transforms.common.rewriting import copy_name, derived_from, rewrite_each

_STANDS_FOR = "mem.stands_for"
"""
While the import runs, the position of the host's op in `StandIn.originals`. It is a property, since
allocations whose attributes differ are not coalesced.
"""


@dataclass
class StandIn(RewritePattern):
    """Replaces a host's own allocation or free by the memref op that it is declared to equal."""

    originals: list[Operation]
    ops: Container[Operation]
    """Those that are declared to allocate or to free."""

    def match_and_rewrite(self, op: Operation, rewriter: PatternRewriter, /) -> None:
        if op not in self.ops:
            return
        if op.results:
            asked = stated_alignment(op)
            alignment = None if asked is None else IntegerAttr(asked, i64)
            new = memref.AllocOp(op.operands, (), op.results[0].type, alignment)
            new.attributes = {k: v for k, v in op.attributes.items() if k.startswith("mem.")}
            copy_name(op.results[0], new.memref)
        else:
            new = memref.DeallocOp.get(op.operands[0])
        new.properties[_STANDS_FOR] = IntegerAttr(len(self.originals), i64)
        self.originals.append(op.clone_without_regions(clone_operands=False))
        rewriter.replace(op, derived_from(op, new))


@dataclass
class RestoreOriginal(RewritePattern):
    """Gives what could not be planned back to the host's allocator."""

    originals: list[Operation]

    @op_type_rewrite_pattern
    def match_and_rewrite(
        self, op: memref.AllocOp | memref.DeallocOp, rewriter: PatternRewriter, /
    ) -> None:
        number = integer(op.properties.pop(_STANDS_FOR, None))
        if number is not None:
            original = self.originals[number]
        elif op.results or _STANDS_FOR not in getattr(op.operands[0].owner, "properties", ()):
            return
        elif frees := [each for each in self.originals if not each.results]:
            # The import has added this free. It must go to the allocator that the input uses.
            original = min(frees, key=lambda each: isinstance(each, memref.DeallocOp))
        else:
            rewriter.erase(op)
            return
        new = original.clone()
        new.operands = op.operands
        new.attributes |= op.attributes
        for old, result in zip(op.results, new.results, strict=True):
            copy_name(old, result)
        rewriter.replace(op, derived_from(op, new))


@contextmanager
def described_ops_prepared(analyses: AnalysisManager) -> Generator[None]:
    """Check the descriptions in use. Inside, a host's allocations and frees are memref ops."""
    originals: list[Operation] = []
    allocator = list(_checked_allocator_ops(analyses.program))
    if rewrite_each(allocator, StandIn(originals, set(allocator))):
        analyses.invalidate()
    try:
        yield
    finally:
        if originals:
            ops = list(nested_ops(analyses.module))
            # Frees go first, while they can still tell whose allocation they have.
            rewrite_each(reversed(ops), RestoreOriginal(originals))
            analyses.invalidate()


def _checked_allocator_ops(program: Program) -> list[Operation]:
    found: list[Operation] = []
    deallocs: list[Operation] = []
    explained: set[tuple[str, str]] = set()
    for op in nested_ops(program.module):
        if type(op) is memref.DeallocOp:
            deallocs.append(op)
            continue
        if program.target.layouts and op.results:
            _check_layout_is_no_space(program, op)
        callee = program.externals.callee(op) if program.target.functions else None
        if callee is None and not program.table.is_declared(op):
            continue
        name = f"'{op_name(op)}'" if callee is None else f"@{callee.name}"
        if (reason := why_maps_are_unused(program, op)) and (name, reason) not in explained:
            explained.add((name, reason))
            emit_remark(op, f"the indexing maps of {name} are not used here: {reason}")
        behaviour = program.table.of(op)
        if behaviour.allocates and not _is_like_alloc(op):
            shape = "one memref, and take nothing but its dynamic extents"
            raise PlanError(op, f"{name} is said to allocate, so it must give {shape}")
        if behaviour.deallocates and not _is_like_dealloc(op):
            raise PlanError(op, f"{name} is said to deallocate, so it must only take one memref")
        if behaviour.allocates or behaviour.deallocates:
            found.append(op)
    # A host may free its own allocations with memref.dealloc, and those must come back as such.
    return found and found + deallocs


def _check_layout_is_no_space(program: Program, op: Operation) -> None:
    type_ = op.results[0].type
    if is_memref(type_) and attribute_name(type_.memory_space) in program.target.layouts:
        raise PlanError(
            op,
            f"the layout {type_.memory_space} is read as a memory space, since its dialect is not "
            "loaded; write the space after it, as in `, 0`",
        )


def _is_like_alloc(op: Operation) -> bool:
    if op.regions or len(op.results) != 1 or not is_memref(type_ := op.results[0].type):
        return False
    return op.operand_types == (IndexType(),) * type_.get_shape().count(DYNAMIC_INDEX)


def _is_like_dealloc(op: Operation) -> bool:
    is_unary = len(op.operands) == 1 and not (op.results or op.regions)
    return is_unary and op.operands[0].type.name.endswith("memref")
