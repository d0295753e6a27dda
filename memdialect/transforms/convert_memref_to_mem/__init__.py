"""convert-memref-to-mem."""

import itertools
from collections.abc import Container
from dataclasses import dataclass

from xdsl.dialects.builtin import StringAttr, UnitAttr
from xdsl.ir import Operation

from memdialect.analysis.aliasing.origins import OriginKind
from memdialect.analysis.frames.allocations import consumed_allocations
from memdialect.analysis.manager import AnalysisManager, Preserved
from memdialect.analysis.program import Program
from memdialect.diagnostics import PlanError, collect_remarks, emit_remarks
from memdialect.dialect.attributes import PLANNED_ARENA, PREFIX, TYPED_STORAGE
from memdialect.ir.ops import nested_ops, op_name
from memdialect.transforms.common.llvm_attributes import drop_distinct_objects
from memdialect.transforms.common.options import ImportingPass
from memdialect.transforms.common.pass_manager import PassManager
from memdialect.transforms.common.rewriting import adopt, clone_with_names
from memdialect.transforms.convert_memref_to_mem.barrier_bounds import end_at_barriers
from memdialect.transforms.convert_memref_to_mem.buffers import BufferConverter
from memdialect.transforms.convert_memref_to_mem.deallocs import (
    ignoring_dealloc_slice,
    remove_deallocs,
)
from memdialect.transforms.convert_memref_to_mem.described_ops import described_ops_prepared
from memdialect.transforms.convert_memref_to_mem.device_allocs import import_device_allocs
from memdialect.transforms.convert_memref_to_mem.entries import mark_entries
from memdialect.transforms.convert_memref_to_mem.input_peak import (
    Peaks,
    record_input_peaks,
    storage_above_peak,
)
from memdialect.transforms.convert_memref_to_mem.preparation import prepare
from memdialect.transforms.convert_memref_to_mem.remarks import explain_verdict
from memdialect.transforms.convert_memref_to_mem.shared_tiles import gather_shared_tiles
from memdialect.transforms.convert_memref_to_mem.slots import Planned
from memdialect.transforms.convert_memref_to_mem.state import parse_ties, protect_state


@dataclass(frozen=True, kw_only=True)
class ConvertMemrefToMemPass(ImportingPass):
    """
    Turns each `memref.alloc` into storage and a buffer, and removes its deallocs.

    Ownership flags and pointer comparisons go with the deallocs, and unused allocations with their
    views. An allocation that a loop carries gets a fixed number of slots, and those that branches
    yield may share some. One that an internal function returns gets its storage from the caller.
    What cannot be planned safely stays as it is, with a remark that says why.
    """

    name = "convert-memref-to-mem"

    def run(self, manager: PassManager) -> Preserved:
        with described_ops_prepared(manager.analyses):
            self._import(manager.analyses)
        return Preserved.ALL

    def _import(self, analyses: AnalysisManager) -> None:
        if (mode := self.arena_mode(analyses.module)) != "alloc":
            analyses.module.attributes[PLANNED_ARENA] = StringAttr(mode)
            analyses.invalidate(Preserved.CALL_GRAPH)
        if self.prefix is not None:
            analyses.module.attributes[PREFIX] = StringAttr(self.prefix)
        is_typed = self.is_typed(analyses.program)
        if is_typed and self.workspace_io:
            raise PlanError(None, "workspace-io needs offsets, and typed storage has none")
        if self.entry and mark_entries(analyses.program, self.entry):
            analyses.invalidate()
        analyses.invalidate(prepare(analyses.program))
        analyses.invalidate(Preserved.unless(gather_shared_tiles(analyses.program)))
        if is_typed:
            analyses.module.attributes[TYPED_STORAGE] = UnitAttr()
        if self.out_params or self.workspace_io:
            self._rewrite_entries(analyses)
        if import_device_allocs(analyses.program, mode, is_typed):
            analyses.invalidate()
        if drop_distinct_objects(analyses.program) | end_at_barriers(analyses.program):
            analyses.invalidate()
        peaks: Peaks = {}
        if mode == "alloc" and any(memory.aliases.frees for memory in analyses.program.memories()):
            peaks = record_input_peaks(analyses.program)
        if peaks and _may_hold_longer(analyses.program):
            _convert_within(analyses, is_typed, peaks)
        else:
            _convert(analyses, is_typed, (), ())
        if self.state and protect_state(analyses.program, mode):
            analyses.invalidate()

    def _rewrite_entries(self, analyses: AnalysisManager) -> None:
        from memdialect.transforms.convert_memref_to_mem import boundary

        names = [function.name for function in boundary.entry_points(analyses.program)]
        for name, ties in parse_ties(self.state, names).items():
            # Each step replaces ops that the analyses refer to.
            program = ignoring_dealloc_slice(analyses.program)
            (function,) = (f for f in boundary.entry_points(program) if f.name == name)
            results = boundary.results_to_parameters(program, function)
            analyses.invalidate()
            if self.workspace_io:
                program = ignoring_dealloc_slice(analyses.program)
                function = program.graph.functions[function.op]
                boundary.arguments_to_workspace(program, function, results, ties)
                analyses.invalidate()


def _convert_within(analyses: AnalysisManager, is_typed: bool, peaks: Peaks) -> None:
    """
    A plan may hold a buffer that is yielded, returned or freed by a callee for longer than the
    input did. If that raises the peak, such buffers stay on the heap: first those at the new peak,
    and then all.
    """
    module = analyses.module
    original, refused = clone_with_names(module), set[int]()
    for attempt in itertools.count():
        allocs = [op for op in nested_ops(module) if op_name(op) == "memref.alloc"]
        consumed = analyses.program.get(consumed_allocations)
        with collect_remarks() as remarks:
            extended = _convert(analyses, is_typed, {allocs[n] for n in refused}, consumed)
        costly = extended and storage_above_peak(
            analyses.program, peaks, any_consumed=bool(consumed)
        ).intersection(extended)
        culprits = extended if attempt > 1 and costly else costly
        blamed = {alloc for storage in culprits for alloc in extended[storage]}
        numbers = {number for number, op in enumerate(allocs) if op in blamed}
        if numbers <= refused:
            emit_remarks(remarks)
            return
        refused |= numbers
        adopt(module, clone_with_names(original))
        analyses.invalidate()


def _may_hold_longer(program: Program) -> bool:
    consumed = program.get(consumed_allocations)
    has_phis = any(memory.aliases.phis for memory in program.memories())
    return has_phis or any(program.origins(OriginKind.RETURNED)) or bool(consumed)


def _convert(
    analyses: AnalysisManager,
    is_typed: bool,
    too_costly: Container[Operation],
    consumed: Container[Operation],
) -> Planned:
    """The result maps the storage that may be held for longer to the input's allocations."""
    verdict, program = remove_deallocs(analyses.program, too_costly)
    explain_verdict(program, verdict)
    converter = BufferConverter(
        program, dict.fromkeys(verdict.planned, ()), verdict.permanent, is_typed, consumed
    )
    for function in program.functions:
        converter.convert(function)
    analyses.invalidate()
    return converter.extended
