"""
Decodes what `--bufferization-lower-deallocations` makes of a `bufferization.dealloc`.

It stores addresses and conditions in three tables, and runs `dealloc_helper`, which fills two
tables of flags: whether to free each memref, and whether each retained one is owned.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

from xdsl.dialects.builtin import DYNAMIC_INDEX
from xdsl.ir import BlockArgument, Operation, SSAValue

from memdialect.analysis.aliasing.addresses import ADDRESS_OF
from memdialect.analysis.call_graph import CallGraph
from memdialect.ir.arith import integer_op
from memdialect.ir.deallocs import DeallocOperands
from memdialect.ir.dominance import Dominance
from memdialect.ir.memref import is_memref
from memdialect.ir.ops import (
    constant_value,
    defining_name,
    defining_operands,
    enclosing_ops,
    nested_ops,
    op_name,
    parent_of,
)
from memdialect.ir.values import look_through

_DEEPEST_ACCESS = 3
"""How many ops of an inlined helper may be around an access to a table."""
_OPS_OF_HELPER = frozenset(
    "scf.for scf.if scf.yield memref.load memref.store arith.cmpi arith.andi arith.ori".split()
)


@dataclass(frozen=True, eq=False)
class HelperRun:
    """One run of `dealloc_helper`."""

    op: Operation
    """The call, or the main loop of an inlined copy."""
    operands: DeallocOperands
    frees: dict[SSAValue, int]
    """The loaded flags that say whether to free a memref, each with its position."""
    owns: dict[SSAValue, int]
    """Those that say whether a retained memref is owned."""
    preparation: list[Operation]
    """The other ops that write its tables."""


class _Tables(NamedTuple):
    """In the order of the helper's arguments. Inlining drops those that are empty."""

    freed: SSAValue
    retained: SSAValue | None
    conditions: SSAValue
    frees: SSAValue
    owns: SSAValue | None


class DeallocHelpers:
    """Finds the runs of `dealloc_helper`, called or inlined, whose tables have no other use."""

    def __init__(self, graph: CallGraph, dominance: Dominance) -> None:
        self._graph = graph
        self._dominance = dominance
        self._of_table: dict[SSAValue, HelperRun | None] = {}
        self._of_op: dict[Operation, HelperRun | None] = {}

    def at(self, op: Operation) -> HelperRun | None:
        """The run that `op` is the call or the main loop of."""
        if op not in self._of_op:
            self._of_op[op] = self._decode(op)
        return self._of_op[op]

    def using(self, table: SSAValue) -> HelperRun | None:
        """The run that `table` is one of the tables of."""
        table = _uncast(table)
        if table not in self._of_table:
            self._of_table[table] = self._find(table)
        return self._of_table[table]

    def _find(self, table: SSAValue) -> HelperRun | None:
        if defining_name(table) not in ("memref.alloc", "memref.alloca"):
            return None
        for user in _users(table):
            for op in (user, *islice(enclosing_ops(user), _DEEPEST_ACCESS)):
                if (run := self.at(op)) is not None:
                    return run
        return None

    def _decode(self, op: Operation) -> HelperRun | None:
        callee = self._graph.callee.get(op)
        clearing: list[Operation] = []
        if callee is not None:
            if not callee.name.startswith("dealloc_helper") or len(op.operands) != 5:
                return None
            tables = _Tables(*map(_uncast, op.operands))
        elif (tables := _inlined_tables(op)) is None:
            return None
        elif tables.owns is not None:
            clearing = [each for each in _clearing(tables.owns) if self._precedes(each, op)]
            if len(clearing) != 1:
                return None
        present = [table for table in tables if table is not None]
        if len(set(present)) < len(present) or None in map(_length, present):
            return None
        stores = [self._accesses(table, op, "memref.store") for table in tables[:3]]
        loads = [self._accesses(table, op, "memref.load", *clearing) for table in tables[3:]]
        freed, retained, conditions = map(_stored, tables, stores)
        frees, owns = map(_loaded, tables[3:], loads)
        if freed is None or retained is None or conditions is None or frees is None or owns is None:
            return None
        lengths = [len(conditions), _length(tables.frees), _length(tables.owns)]
        if lengths != [len(freed), len(freed), len(retained)]:
            return None
        if any(defining_name(address) != ADDRESS_OF for address in freed + retained):
            return None
        operands = DeallocOperands(
            [defining_operands(address)[0] for address in freed],
            conditions,
            [defining_operands(address)[0] for address in retained],
        )
        writers = [store for each in stores for store in each or ()]
        return HelperRun(op, operands, frees, owns, writers + clearing)

    def _precedes(self, first: Operation, second: Operation) -> bool:
        return first.parent is second.parent and self._dominance.precedes(first, second)

    def _accesses(
        self, table: SSAValue | None, run: Operation, name: str, *also: Operation
    ) -> list[Operation] | None:
        """The stores before `run` or the loads after it, if nothing else accesses `table`."""
        if table is None:
            return []
        found: list[Operation] = []
        for user in _users(table):
            if op_name(user) in ("memref.dealloc", "memref.dim"):
                continue
            if any(each.is_ancestor(user) for each in (run, *also)):
                continue
            order = (user, run) if name == "memref.store" else (run, user)
            if op_name(user) != name or not self._dominance.precedes(*order):
                return None
            found.append(user)
        return found


def _users(table: SSAValue) -> Iterator[Operation]:
    for use in table.uses:
        if op_name(use.operation) == "memref.cast":
            yield from _users(use.operation.results[0])
        else:
            yield use.operation


def _uncast(table: SSAValue) -> SSAValue:
    return look_through(table, ("memref.cast",))


def _length(table: SSAValue | None) -> int | None:
    """The number of elements of a table that the function allocates."""
    if table is None:
        return 0
    if defining_name(table) not in ("memref.alloc", "memref.alloca") or not is_memref(table.type):
        return None
    shape = table.type.get_shape()
    return shape[0] if len(shape) == 1 and shape[0] != DYNAMIC_INDEX else None


def _stored(table: SSAValue | None, stores: list[Operation] | None) -> list[SSAValue] | None:
    """The elements of a table that is filled once, at constant indices."""
    if stores is None or len(stores) != _length(table):
        return None
    by_index = {constant_value(op.operands[-1]): op.operands[0] for op in stores}
    if by_index.keys() != set(range(len(stores))):
        return None
    return [by_index[index] for index in range(len(stores))]


def _loaded(table: SSAValue | None, loads: list[Operation] | None) -> dict[SSAValue, int] | None:
    """The values that are loaded from a table, if all are at constant indices."""
    if loads is None:
        return None
    indices: dict[SSAValue, int | None] = {
        op.results[0]: constant_value(op.operands[-1]) for op in loads
    }
    length = _length(table) or 0
    known = {flag: n for flag, n in indices.items() if n is not None and 0 <= n < length}
    return known if len(known) == len(loads) else None


def _inlined_tables(loop: Operation) -> _Tables | None:
    """
    The tables of an inlined helper, if `loop` is its main loop. For each `i`, that does

        owns[j] |= conditions[i], for each j where retained[j] == freed[i]
        frees[i] = conditions[i] and freed[i] not in retained and freed[i] not in freed[:i]
    """
    if (i := _counter(loop)) is None or loop.results:
        return None
    end = loop.regions[0].blocks[0].last_op
    if (store := end and end.prev_op) is None or op_name(store) != "memref.store":
        return None
    if store.operands[-1] is not i or defining_name(store.operands[0]) != "arith.andi":
        return None
    is_first, condition = defining_operands(store.operands[0])
    conditions, earlier = _table_of(condition, i), _differing_from_all(is_first)
    if conditions is None or earlier is None or earlier.end is not i:
        return None
    freed, address, frees = earlier.table, earlier.address, _uncast(store.operands[1])
    if _table_of(address, i) is not freed or not _is_length(loop.operands[1], freed):
        return None
    inside = list(nested_ops(loop))
    if not _OPS_OF_HELPER.issuperset(map(op_name, inside)):
        return None
    others = [op for op in inside if op_name(op) == "memref.store" and op is not store]
    if constant_value(earlier.initial):
        return None if others else _Tables(freed, None, conditions, frees, None)

    # A loop over one retained memref has been replaced by its body.
    if (kept := _differing_from_all(earlier.initial)) is None:
        j, around = 0, loop
        retained = _compared_with(earlier.initial, "ne", j, address)
        is_whole = _length(retained) == 1
    else:
        j, around = kept.counter, parent_of(kept.counter.block)
        retained = kept.table if kept.address is address else None
        is_whole = constant_value(kept.initial) and _is_length(kept.end, kept.table)
    if retained is None or not is_whole or len(others) != 1 or not loop.is_ancestor(around):
        return None
    (update,) = others
    branch, owns = parent_of(update), _uncast(update.operands[1])
    is_update = (
        op_name(branch) == "scf.if"
        and update.parent_region() is branch.regions[0]
        and branch.parent_op() is around
        and _compared_with(branch.operands[0], "eq", j, address) is retained
        and _is_index(update.operands[-1], j)
        and defining_name(united := update.operands[0]) == "arith.ori"
        and _table_of(defining_operands(united)[0], j) is owns
        and defining_operands(united)[1] is condition
    )
    return _Tables(freed, retained, conditions, frees, owns) if is_update else None


class _Search(NamedTuple):
    """A loop that gives `initial and address not in table[:end]`."""

    initial: SSAValue
    address: SSAValue
    table: SSAValue
    end: SSAValue
    counter: BlockArgument


def _differing_from_all(flag: SSAValue) -> _Search | None:
    loop = flag.owner
    if not isinstance(loop, Operation) or (j := _counter(loop)) is None or len(loop.results) != 1:
        return None
    end = j.block.last_op
    if end is None or defining_name(end.operands[0]) != "arith.andi":
        return None
    so_far, test = defining_operands(end.operands[0])
    if so_far is not j.block.args[1] or defining_name(test) != "arith.cmpi":
        return None
    address = defining_operands(test)[1]
    table = _compared_with(test, "ne", j, address)
    return table and _Search(loop.operands[3], address, table, loop.operands[1], j)


def _clearing(table: SSAValue) -> Iterator[Operation]:
    """The stores and loops that do nothing but set all of `table` to false."""
    for op in _users(table):
        if op_name(op) != "memref.store" or constant_value(op.operands[0]) != 0:
            continue
        loop, index = parent_of(op), op.operands[-1]
        if _is_index(index, 0) and _length(table) == 1:
            yield op
        elif index is _counter(loop) and _is_length(loop.operands[1], table):
            if not loop.results and len(loop.regions[0].blocks[0].ops) == 2:
                yield loop


def _counter(loop: Operation) -> BlockArgument | None:
    """The induction variable of an `scf.for` that counts from zero by one."""
    if op_name(loop) != "scf.for":
        return None
    is_plain = constant_value(loop.operands[0]) == 0 and constant_value(loop.operands[2]) == 1
    return loop.regions[0].blocks[0].args[0] if is_plain else None


def _is_length(value: SSAValue, table: SSAValue) -> bool:
    is_extent = defining_name(value) == "memref.dim"
    number = _length(_uncast(defining_operands(value)[0])) if is_extent else constant_value(value)
    return number is not None and number == _length(table)


def _is_index(value: SSAValue, index: int | SSAValue) -> bool:
    return constant_value(value) == index if isinstance(index, int) else value is index


def _table_of(element: SSAValue, index: int | SSAValue) -> SSAValue | None:
    """The table from which `element` is loaded at `index`."""
    if defining_name(element) != "memref.load":
        return None
    operands = defining_operands(element)
    return _uncast(operands[0]) if _is_index(operands[-1], index) else None


def _compared_with(
    test: SSAValue, kind: str, index: int | SSAValue, address: SSAValue
) -> SSAValue | None:
    """The table whose element at `index` is compared with `address`."""
    comparison = integer_op(test.owner)
    if comparison is None or comparison.kind != kind or comparison.operands[1] is not address:
        return None
    return _table_of(comparison.operands[0], index)
