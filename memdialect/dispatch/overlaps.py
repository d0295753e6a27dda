"""Interprocedural may-alias queries: whether two memrefs of a function may share a byte."""

from itertools import product

from xdsl.ir import BlockArgument, SSAValue

from memdialect.analysis.aliasing.origins import Origin, OriginKind
from memdialect.analysis.call_graph import Function
from memdialect.analysis.program import Program
from memdialect.dialect import BufferOp, space_name
from memdialect.ir.gpu import LAUNCH, launch_operands
from memdialect.ir.ops import op_name


class Overlaps:
    """A may-alias analysis that follows arguments through the module's calls and launches."""

    def __init__(self, program: Program) -> None:
        self.program = program
        self._overlaps: dict[tuple[Origin, Origin], bool] = {}

    def may_overlap(self, function: Function, first: SSAValue, second: SSAValue) -> bool:
        aliases = self.program.memory(function).aliases
        pairs = product(aliases.backing(first), aliases.backing(second))
        return any(self._origins_overlap(function, *pair) for pair in pairs)

    def _origins_overlap(self, function: Function, one: Origin, other: Origin) -> bool:
        if one is other:
            return True
        spaces = {space_name(o.memory_space) for o in (one, other)}
        match one.kind, other.kind:
            case OriginKind.BUFFER, OriginKind.BUFFER:
                return one.op.operands[0] is other.op.operands[0] and any(
                    isinstance(each.op, BufferOp) and each.op.overwrites for each in (one, other)
                )
            case OriginKind.GLOBAL, OriginKind.GLOBAL:
                names = [each.op.get_attr_or_prop("name") for each in (one, other)]
                return None in names or names[0] == names[1]
            case (OriginKind.FOREIGN, _) | (_, OriginKind.FOREIGN):
                pair = (one, other)
                if any(map(_is_attribution, pair)) or not any(map(_is_unknown, pair)):
                    return False
                return len(spaces) == 1 and one.is_exposed and other.is_exposed
            case OriginKind.GLOBAL, OriginKind.ARGUMENT:
                return self._origins_overlap(function, other, one)
            case OriginKind.ARGUMENT, OriginKind.ARGUMENT | OriginKind.GLOBAL:
                if function.address_taken_at is not None:
                    return len(spaces) == 1 or other.kind is OriginKind.GLOBAL
                if (one, other) not in self._overlaps:
                    # This is the answer if a recursion comes back to the same question.
                    self._overlaps[one, other] = function.is_recursive
                    self._overlaps[one, other] = self._overlap_in_callers(function, one, other)
                return self._overlaps[one, other]
            case _:
                return False

    def _overlap_in_callers(self, function: Function, one: Origin, other: Origin) -> bool:
        """Whether some call or launch makes an argument overlap another, or a global."""
        calls = {call: tuple(call.operands) for call in function.callers}
        for launch in self.program.execution.launches_of(function):
            calls[launch] = launch_operands(launch).kernel_arguments
        for call, operands in calls.items():
            if (caller := self.program.graph.function_of(call)) is None:
                continue
            aliases = self.program.memory(caller).aliases
            passed = dict[SSAValue, SSAValue](zip(function.arguments, operands, strict=False))
            first, second = (
                aliases.backing(passed[each.value]) if each.value in passed else ()
                for each in (one, other)
            )
            pairs = product(first, (other,) if other.kind is OriginKind.GLOBAL else second)
            if any(self._origins_overlap(caller, *pair) for pair in pairs):
                return True
        return False


def _is_attribution(origin: Origin) -> bool:
    """Whether it is workgroup or private memory of a launch, which nothing else points into."""
    return isinstance(origin.value, BlockArgument) and op_name(origin.op) == LAUNCH


def _is_unknown(origin: Origin) -> bool:
    return origin.kind is OriginKind.FOREIGN and op_name(origin.op) != "gpu.alloc"
