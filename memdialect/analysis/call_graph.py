"""The functions of a module, and who calls whom."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

from xdsl.dialects.builtin import ArrayAttr, DictionaryAttr, ModuleOp, SymbolRefAttr
from xdsl.ir import Attribute, Block, BlockArgument, Operation, Region, SSAValue
from xdsl.traits import SymbolTable

from memdialect.analysis.effects import CALL, INDIRECT_CALL
from memdialect.dialect import AllocOp
from memdialect.dialect.attributes import ENTRY, POOLS
from memdialect.ir.attributes import elements, text
from memdialect.ir.gpu import LAUNCH, LAUNCH_FUNC
from memdialect.ir.inherent import is_private, symbol_name
from memdialect.ir.ops import (
    blocks_in,
    enclosing_ops,
    is_function,
    is_module,
    nested_ops,
    op_name,
    parent_of,
)
from memdialect.support.graphs import strongly_connected_components


@dataclass(eq=False)
class Function:
    """A node of the call graph: a function's op, with its calls and its callers."""

    op: Operation
    name: str
    calls: list[Operation] = field(default_factory=list[Operation])
    """Its ops that run a function: direct and indirect calls, and ops that name one."""
    callers: list[Operation] = field(default_factory=list[Operation])
    """The direct calls of it."""
    launches: list[Operation] = field(default_factory=list[Operation])
    """Its `gpu.launch` and `gpu.launch_func` ops."""
    address_taken_at: Operation | None = None
    is_recursive: bool = False
    allocates: bool = False
    """Whether any op in it is a `mem.alloc`."""
    storage_spaces: set[Attribute] = field(default_factory=set[Attribute])
    """The memory spaces of its `mem.alloc` ops."""

    @property
    def body(self) -> Region:
        return self.op.regions[0]

    @property
    def is_external(self) -> bool:
        return self.body.first_block is None

    @property
    def arguments(self) -> Sequence[BlockArgument]:
        return self.body.blocks[0].args

    @property
    def is_entry(self) -> bool:
        """Whether it may be called from outside the module."""
        return not self.is_external and (not is_private(self.op) or ENTRY in self.op.attributes)

    @property
    def has_fixed_signature(self) -> bool:
        """Whether no parameter can be added. Only the calls of a `func.func` can be rewritten."""
        return op_name(self.op) != "func.func" or self.address_taken_at is not None

    @property
    def is_internal(self) -> bool:
        """Whether all its callers are known, so that its signature may change."""
        if not self.callers or self.is_recursive or self.has_fixed_signature:
            return False
        return not self.is_external and not self.is_entry


_MAY_NAME_SYMBOL = frozenset({SymbolRefAttr, ArrayAttr, DictionaryAttr})


def _may_name_symbol(op: Operation) -> bool:
    return bool(op.attributes) or not _MAY_NAME_SYMBOL.isdisjoint(map(type, op.properties.values()))


def _references(op: Operation) -> Iterator[SymbolRefAttr]:
    pending: list[Attribute] = [a for a in op.properties.values() if type(a) in _MAY_NAME_SYMBOL]
    if op.attributes:
        pending += [value for name, value in op.attributes.items() if name != POOLS]
    while pending:
        attribute = pending.pop()
        if isinstance(attribute, SymbolRefAttr):
            yield attribute
        elif isinstance(attribute, DictionaryAttr):
            pending += attribute.data.values()
        else:
            pending += elements(attribute)


class CallGraph:
    """The functions of a module and of those nested in it, and the ops that may run each."""

    def __init__(self, module: ModuleOp) -> None:
        self.functions: dict[Operation, Function] = {}
        self.callee: dict[Operation, Function] = {}
        """For each direct call, the function that it runs."""
        self.may_run: dict[Operation, list[Function]] = {}
        """For each op in some `Function.calls`, the functions that it may run."""
        self._symbols: dict[tuple[Operation | None, str], Operation] = {}
        self.outside_functions: list[Operation] = []
        """The other ops of the module and of those nested in it, such as globals."""
        for scope, op in self._top_level_ops(module):
            self._scan(scope, op)
            if op not in self.functions:
                self.outside_functions.append(op)
        address_taken = [f for f in self.functions.values() if f.address_taken_at is not None]
        for op in self.may_run:
            if op_name(op) == INDIRECT_CALL:
                pointer = op.operands[0].type
                self.may_run[op] = [
                    f for f in address_taken if f.op.get_attr_or_prop("function_type") == pointer
                ]
        self.components = strongly_connected_components(self.functions.values(), self.callees)
        """Groups of functions that call each other, each after all those that it calls."""
        for component in self.components:
            for function in component:
                function.is_recursive = len(component) > 1 or function in self.callees(function)

    def bottom_up(self) -> list[Function]:
        """The functions that have a body, callees first."""
        return [f for component in self.components for f in component if not f.is_external]

    def function_of(self, op: Operation) -> Function | None:
        outermost = op if op in self.functions else [op, *enclosing_ops(op)][-1]
        return self.functions.get(outermost)

    def function_with_argument(self, value: SSAValue) -> Function | None:
        """The function that `value` is an argument of, if it is one."""
        block = value.owner
        is_entry = isinstance(block, Block) and block.prev_block is None
        return self.functions.get(parent_of(block)) if is_entry else None

    def callees(self, function: Function) -> list[Function]:
        return list(dict.fromkeys(f for call in function.calls for f in self.may_run[call]))

    def callers_of(self, function: Function) -> list[Function]:
        """The functions that call `function` directly."""
        return [caller for call in function.callers if (caller := self.function_of(call))]

    def reaching(self, test: Callable[[Function], object]) -> set[Function]:
        """The functions for which `test` holds, and all that may run one of those."""
        found: set[Function] = set()
        for component in self.components:
            if any(not found.isdisjoint(self.callees(each)) or test(each) for each in component):
                found.update(component)
        return found

    def lookup(self, user: Function, name: Attribute | None) -> Function | None:
        """The function that `name` refers to inside `user`."""
        scope = user.op.parent_op()
        return self._resolve(scope, name) if scope and isinstance(name, SymbolRefAttr) else None

    def symbol(self, user: Function, name: Attribute | None) -> Operation | None:
        """The op of the same module, such as a global, that `name` refers to inside `user`."""
        return self._symbols.get((user.op.parent_op(), text(name) or ""))

    def _top_level_ops(self, module: ModuleOp) -> list[tuple[Operation, Operation]]:
        found: list[tuple[Operation, Operation]] = []
        scopes: list[Operation] = [module]
        for scope in scopes:
            for op in (op for block in blocks_in(scope) for op in block.ops):
                name = symbol_name(op)
                if name is not None:
                    self._symbols[scope, name] = op
                if is_module(op):
                    scopes.append(op)
                    continue
                found.append((scope, op))
                if is_function(op):
                    self.functions[op] = Function(op, name or "")
        return found

    def _resolve(self, scope: Operation, reference: SymbolRefAttr) -> Function | None:
        found: Operation | None = scope
        # A host's module need not be a symbol table.
        while found is not None and (found, reference.root_reference.data) not in self._symbols:
            is_table = found.has_trait(SymbolTable, value_if_unregistered=False)
            found = None if is_table else found.parent_op()
        for name in (reference.root_reference, *reference.nested_references):
            found = self._symbols.get((found, name.data))
        return None if found is None else self.functions.get(found)

    def _scan(self, scope: Operation, top: Operation) -> None:
        caller = self.functions.get(top)
        for op in (top, *nested_ops(top)):
            if type(op) is AllocOp:
                if caller is not None:
                    caller.allocates = True
                    caller.storage_spaces.add(op.space)
                continue
            if (name := op_name(op)) in (LAUNCH, LAUNCH_FUNC) and caller is not None:
                caller.launches.append(op)
            if name not in (CALL, INDIRECT_CALL) and not _may_name_symbol(op):
                continue
            named = [f for ref in _references(op) if (f := self._resolve(scope, ref)) is not None]
            if name == CALL and caller is not None and len(named) == 1:
                self.callee[op] = named[0]
                named[0].callers.append(op)
            else:
                for function in named:
                    function.address_taken_at = function.address_taken_at or op
            runs = name in (CALL, INDIRECT_CALL, LAUNCH_FUNC) or (named and name != "func.constant")
            if caller is not None and runs and op is not top:
                caller.calls.append(op)
                self.may_run[op] = named
