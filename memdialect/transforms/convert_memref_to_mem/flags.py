"""
Computes by plain comparisons the flags that must stay when most deallocs go.

The deallocation pipeline returns a buffer as it is if a flag says that the function owns it, and
else a clone. That flag, or the flag of one dealloc that stays, would keep alive the
`bufferization.dealloc` or the run of `dealloc_helper` that computes it, with every address that
this is given. Plain comparisons of the memrefs that may alias can be planned.
"""

from collections.abc import Container, Iterable, Mapping, Sequence
from functools import reduce
from typing import NamedTuple

from xdsl.dialects import arith, memref
from xdsl.dialects.builtin import i1
from xdsl.ir import Operation, SSAValue
from xdsl.rewriter import Rewriter

from memdialect.analysis.aliasing.addresses import ADDRESS_OF
from memdialect.analysis.call_graph import Function
from memdialect.analysis.liveness.dealloc_helper import HelperRun
from memdialect.analysis.liveness.function_memory import FunctionMemory
from memdialect.analysis.liveness.liveness import Liveness
from memdialect.analysis.liveness.ownership import Ownership
from memdialect.analysis.liveness.same_allocation import SameAllocation
from memdialect.analysis.program import Program
from memdialect.ir.deallocs import CONDITIONAL_DEALLOC, DeallocOperands
from memdialect.ir.ops import op_name
from memdialect.ir.values import look_through
from memdialect.support.ordered_set import OrderedSet
from memdialect.transforms.common.builder import StorageBuilder
from memdialect.transforms.convert_memref_to_mem.dealloc_slice import DeallocSlice

_SAME_ADDRESS = ("memref.extract_strided_metadata", "memref.cast")
# The helper's loops compare all pairs, in less code than one op for each.
_MOST_COMPARISONS_FOR_EACH_FLAG = 16


class _Owns(NamedTuple):
    """True if `retained` has the address of one of the memrefs, and its condition holds."""

    retained: SSAValue
    owners: list[tuple[SSAValue, SSAValue]]


class _Frees(NamedTuple):
    """True if `condition` holds, and `memref` has the address of none of the others."""

    memref: SSAValue
    condition: SSAValue
    others: list[SSAValue]


def spell_out_flags(program: Program, dealloc_slice: DeallocSlice) -> bool:
    """Replace the flags that do not go with the slice. Tells whether there were some."""
    deallocs: dict[Function, list[Operation]] = {}
    for op, function in dealloc_slice.needed.items():
        if op_name(op) == CONDITIONAL_DEALLOC:
            deallocs.setdefault(function, []).append(op)
    found: dict[Operation, dict[SSAValue, _Owns | _Frees]] = {}
    runs: list[HelperRun] = []
    for function in program.functions:
        memory, ownership = program.memory(function), program.ownership(function)
        own = list(_helper_runs(ownership, memory.aliases.accesses, dealloc_slice.ops))
        if not own and function not in deallocs:
            continue
        operands = {op: DeallocOperands.of(op) for op in deallocs.get(function, ())}
        flags = _Flags(ownership, memory, operands | {run.op: run.operands for run in own})
        for op, each in operands.items():
            used: dict[SSAValue, int] = {r: r.index for r in op.results if r.first_use}
            found[op] = {**flags.owns(each, used)}
        for run in own:
            owns = flags.owns(run.operands, run.owns)
            found[run.op] = {**owns, **flags.frees(run, dealloc_slice.ops)}
        runs += own

    replacements: dict[SSAValue, SSAValue] = {}
    for op, formulas in found.items():
        builder = StorageBuilder.before(op)
        replacements |= {flag: _build(builder, formula) for flag, formula in formulas.items()}
    # A new flag may be an old one that is replaced too, so all are made before any is used.
    for old, new in replacements.items():
        while new in replacements:
            new = replacements[new]
        old.replace_all_uses_with(new)
    for old in replacements:
        if isinstance(old.owner, Operation) and op_name(old.owner) == "memref.load":
            Rewriter.erase_op(old.owner)
    spent = [run for run in runs if replacements.keys() >= run.frees.keys() | run.owns.keys()]
    _erase_runs(program, spent)
    return bool(replacements or spent)


def _helper_runs(
    ownership: Ownership, accessing: Iterable[Operation], erased: Container[Operation]
) -> Iterable[HelperRun]:
    """The runs of the helper that stay, and through which addresses therefore escape."""
    addresses = (op for op in accessing if op_name(op) == ADDRESS_OF and op not in erased)
    users = (use.operation for op in addresses for use in op.results[0].uses)
    tables = (op.operands[1] for op in users if op_name(op) == "memref.store")
    runs = OrderedSet(filter(None, map(ownership.helpers.using, tables)))
    return (run for run in runs if run.op not in erased)


class _Flags:
    """Gives the formula of each flag, without the comparisons whose outcome is known."""

    def __init__(
        self,
        ownership: Ownership,
        memory: FunctionMemory,
        deallocs: Mapping[Operation, DeallocOperands],
    ) -> None:
        self._ownership = ownership
        compared = (
            (op, v) for op, each in deallocs.items() for v in (*each.memrefs, *each.retained)
        )
        self._same = SameAllocation(Liveness(memory.liveness.flow, compared))

    def owns(
        self, operands: DeallocOperands, flags: Mapping[SSAValue, int]
    ) -> dict[SSAValue, _Owns]:
        owners = {operands.retained[n]: list[tuple[SSAValue, SSAValue]]() for n in flags.values()}
        for owner in zip(operands.memrefs, operands.conditions, strict=True):
            for retained in self._ownership.sharing_address(*owner, owners, self._same):
                owners[retained].append(owner)
        retained = {flag: operands.retained[index] for flag, index in flags.items()}
        return {flag: _Owns(value, owners[value]) for flag, value in retained.items()}

    def frees(self, run: HelperRun, erased: Container[Operation]) -> dict[SSAValue, _Frees]:
        operands = run.operands
        found: dict[SSAValue, _Frees] = {}
        for flag, index in run.frees.items():
            if isinstance(flag.owner, Operation) and flag.owner not in erased:
                freed = operands.memrefs[index], operands.conditions[index]
                others = (*operands.retained, *operands.memrefs[:index])
                rivals = self._ownership.sharing_address(*freed, others, self._same)
                found[flag] = _Frees(*freed, rivals)
        comparisons = sum(len(formula.others) for formula in found.values())
        return found if comparisons <= _MOST_COMPARISONS_FOR_EACH_FLAG * len(run.frees) else {}


def _erase_runs(program: Program, runs: Sequence[HelperRun]) -> None:
    for op in (op for run in runs for op in (run.op, *run.preparation)):
        Rewriter.erase_op(op)
    for helper in OrderedSet(filter(None, (program.graph.callee.get(run.op) for run in runs))):
        if helper.is_internal and all(call.parent is None for call in helper.callers):
            Rewriter.erase_op(helper.op)


def _build(builder: StorageBuilder, formula: _Owns | _Frees) -> SSAValue:
    if isinstance(formula, _Frees):
        flag = formula.condition
        for other in formula.others:
            flag = _and_compared(builder, flag, "ne", formula.memref, other)
        return flag
    terms = [
        _and_compared(builder, condition, "eq", owner, formula.retained)
        for owner, condition in formula.owners
    ] or [builder.value(0, i1)]
    return reduce(lambda left, right: builder.result(arith.OrIOp(left, right)), terms)


def _and_compared(builder: StorageBuilder, flag: SSAValue, kind: str, *pair: SSAValue) -> SSAValue:
    first, second = (look_through(value, _SAME_ADDRESS) for value in pair)
    if first is second:
        return flag if kind == "eq" else builder.value(0, i1)
    addresses = map(builder.result, map(memref.ExtractAlignedPointerAsIndexOp.get, (first, second)))
    return builder.result(arith.AndIOp(builder.compare(kind, *addresses), flag))
