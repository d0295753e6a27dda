"""What a call does when the body of its callee cannot be seen."""

import re
from dataclasses import replace

from xdsl.ir import Operation

from memdialect.analysis.call_graph import CallGraph, Function
from memdialect.analysis.effects import BORROWS, CALL, OpTable
from memdialect.dialect.attributes import BORROWED, FREES, KEEPS, SLICE_WRITES
from memdialect.ir.attributes import argument_attributes, integers, text
from memdialect.ir.ops import defining_name, op_name, select_choices
from memdialect.support.graphs import reachable
from memdialect.targets import Target
from memdialect.targets.behaviour import ALL, Behaviour, pick

_RUNNER_UTILITIES = re.compile(
    r"(_mlir_ciface_)?(printMemref\w+|verifyMemRef\w+|print([FIU]\d+|BF16|String|Flops)"
    r"|print(Open|Close|Comma|Newline)|memrefCopy|nanoTime|rtclock|rt[sd]?rand|stdSort[FI]\d+)"
)
"""The functions of MLIR's `libmlir_runner_utils` and `libmlir_c_runner_utils`."""

_ALLOCATORS = frozenset({"malloc", "calloc", "aligned_alloc", "mlirAlloc", "mlirAlignedAlloc"})
# These two are not described, and so may do anything else too.
OTHER_ALLOCATORS = re.compile(r"realloc(array)?|memalign|p?valloc|strn?dup|pvPortMalloc|_Zn[wa].*")
DEALLOCATORS = re.compile(r"free|realloc(array)?|mlir(Aligned)?Free|vPortFree|_Zd[la]Pv.*")
_NOT_KEPT = frozenset({BORROWED, FREES, "llvm.nocapture"})
DIRECT_CALLS = (CALL, "llvm.call")


class Externals:
    """The behaviour of external functions: by the target, by name, or by their attributes."""

    def __init__(self, target: Target, table: OpTable, graph: CallGraph) -> None:
        self._declared = target.functions
        self._table = table
        self._graph = graph

    def callee(self, call: Operation) -> Function | None:
        """The external function that `call` names."""
        callees = self._graph.may_run.get(call, ()) if op_name(call) in DIRECT_CALLS else ()
        return callees[0] if len(callees) == 1 and callees[0].is_external else None

    def is_described(self, function: Function) -> bool:
        """Whether all that it does is known, and not only that it borrows."""
        name = function.name
        if SLICE_WRITES in function.op.attributes:
            return True
        return name in self._declared or name in _ALLOCATORS or _is_runner_utility(name)

    def behaviour(self, function: Function, count: int) -> Behaviour:
        """The behaviour of a call of `function` that has `count` operands."""
        if (declared := self._declared.get(function.name)) is not None:
            return declared
        if (written := function.op.attributes.get(SLICE_WRITES)) is not None:
            return Behaviour(reads=ALL, writes=integers(written))
        if function.name in _ALLOCATORS:
            return Behaviour(results="heap")
        borrows_all = (
            self._table.assume_borrowed
            or BORROWED in function.op.attributes
            or _is_runner_utility(function.name)
        )
        attributes = [argument_attributes(function.op, index) for index in range(count)]
        return replace(
            BORROWS,
            writes=() if _is_printer(function.name) else BORROWS.writes,
            frees=tuple(index for index, each in enumerate(attributes) if FREES in each),
            escapes=tuple(
                index
                for index, each in enumerate(attributes)
                if KEEPS in each or (not borrows_all and _NOT_KEPT.isdisjoint(each))
            ),
        )

    def behaviour_of(self, op: Operation) -> Behaviour:
        """The behaviour of any op. For a call of an external function, that of the function."""
        if (function := self.callee(op)) is None:
            return self._table.of(op)
        return self.behaviour(function, len(op.operands))

    def library_function(self, op: Operation) -> Behaviour | None:
        """The description of the function that a linalg op names as its `library_call`."""
        name = text(op.get_attr_or_prop("library_call")) if self._declared else None
        return None if name is None else self._declared.get(name)

    def borrows(self, call: Operation, position: int) -> bool:
        """Whether `call` is done with one of its operands when it returns."""
        if (function := self.callee(call)) is None:
            return False
        places = tuple(range(len(call.operands)))
        behaviour = self.behaviour(function, len(places))
        outlasting = (behaviour.keeps, behaviour.escapes, behaviour.frees, behaviour.starts)
        return not any(position in pick(places, each) for each in outlasting)

    def undeclared_name(self, op: Operation) -> str | None:
        """How to name `op` or its callee in a remark, if it keeps pointers only by default."""
        if (function := self.callee(op)) is not None:
            count = len(op.operands)
            keeps = any(KEEPS in argument_attributes(function.op, i) for i in range(count))
            return None if keeps or self.is_described(function) else f"@{function.name}"
        may_keep = self._table.is_unknown(op) and not self._table.assume_borrowed
        return f"'{op_name(op)}'" if may_keep else None


def _is_runner_utility(name: str) -> bool:
    return _RUNNER_UTILITIES.fullmatch(name) is not None


def _is_printer(name: str) -> bool:
    return _is_runner_utility(name) and "print" in name


def is_own_function(call: Operation) -> bool:
    """Whether an indirect call can only run functions that a `func.constant` names."""
    pointers = reachable([call.operands[0]], select_choices)
    return all(select_choices(each) or defining_name(each) == "func.constant" for each in pointers)


def how_to_declare(name: str) -> str:
    """Advice on declaring that the code which `Externals.undeclared_name` gave keeps no pointer."""
    if name.startswith("@"):
        return f"mark {name} or its argument {BORROWED} if it keeps no pointer"
    return f"describe {name} in the target if it keeps no pointer"
