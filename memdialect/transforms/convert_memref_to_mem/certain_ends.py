"""The ops that are sure to end an allocation: deallocs of it alone, and returns of it alone."""

from xdsl.ir import Operation

from memdialect.analysis.aliasing.aliases import Aliases
from memdialect.analysis.aliasing.origins import AliasRoot, Origin, OriginKind
from memdialect.ir.deallocs import is_sure_to_free


def certain_ends(aliases: Aliases) -> dict[AliasRoot, list[Operation]]:
    """For each alias root, the deallocs that surely free it and the returns that pass it on."""
    frees = [(op, value) for op, value in aliases.frees if is_sure_to_free(op, value)]
    returns = [(op, value) for op in aliases.returns for value in op.operands]
    ends: dict[AliasRoot, list[Operation]] = {}
    for op, value in frees + returns:
        if len(roots := aliases.alias_roots(value)) == 1:
            ends.setdefault(roots[0], []).append(op)
    return {root: ops for root, ops in ends.items() if _ends_each_result(aliases, root, ops)}


def _ends_each_result(aliases: Aliases, root: AliasRoot, ends: list[Operation]) -> bool:
    """Results of a call that may be one allocation share an origin, but may also be several."""
    if not isinstance(root, Origin) or root.kind is not OriginKind.RETURNED:
        return True
    results = [result for result in root.op.results if root in aliases.alias_roots(result)]
    ended = {value for op in ends if op.parent is root.op.parent for value in op.operands}
    return len(results) == 1 or ended.issuperset(results)
