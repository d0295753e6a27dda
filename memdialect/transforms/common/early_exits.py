"""Which ops may not return, so that a size cannot be speculated above them."""

from xdsl.ir import Operation

from memdialect.analysis.aliasing.aliases import may_point
from memdialect.analysis.call_graph import Function
from memdialect.analysis.program import Program
from memdialect.dialect.attributes import BORROWED
from memdialect.ir.ops import block_of, nested_ops, op_name


class EarlyExits:
    """Infers the opposite of LLVM's `willreturn` for the functions of a module."""

    def __init__(self, program: Program) -> None:
        self._program = program
        self._exiting = program.graph.reaching(lambda f: any(map(self._exits, nested_ops(f.op))))
        self._stopping: set[Function] = set()
        for function in program.functions:
            if function.is_recursive or any(map(self.may_stop, nested_ops(function.op))):
                self._stopping.add(function)

    def may_stop(self, op: Operation) -> bool:
        """Whether `op` may not return: an assertion, an endless branch, or a call like `exit`."""
        program = self._program
        if (callee := program.graph.callee.get(op)) is not None and not callee.is_external:
            return callee in self._stopping
        if op_name(op) in ("cf.assert", "scf.condition"):
            return True
        if op.successors:
            return program.table.blocks.is_on_cycle(block_of(op))
        return op in program.graph.may_run or program.table.is_unknown(op)

    def may_exit(self, op: Operation) -> bool:
        """Whether `op` may end the program on any ground, such as a flag for another value."""
        may_run = self._program.graph.may_run
        return any(
            self._exits(each) or not self._exiting.isdisjoint(may_run.get(each, ()))
            for each in (op, *nested_ops(op))
        )

    def _exits(self, op: Operation) -> bool:
        program = self._program
        if (callee := program.externals.callee(op)) is None:
            return op_name(op) == "cf.assert"
        is_declared = program.table.assume_borrowed or BORROWED in callee.op.attributes
        takes_memory = any(map(may_point, op.operands))
        return not (program.externals.is_described(callee) or (is_declared and takes_memory))
