"""Makes the check of a bound in a kernel trap, since ROCDL cannot lower a `cf.assert`."""

from xdsl.dialects import cf, scf
from xdsl.dialects.builtin import UnregisteredOp
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern

from memdialect.ir.gpu import is_device_region
from memdialect.ir.ops import enclosing_ops
from memdialect.transforms.common.bounds import EXCEEDED
from memdialect.transforms.common.rewriting import derived_from


class CheckToTrap(RewritePattern):
    """Replaces one of our assertions in a kernel by a branch to `llvm.intr.trap`."""

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: cf.AssertOp, rewriter: PatternRewriter, /) -> None:
        if op.msg.data.startswith(EXCEEDED) and any(map(is_device_region, enclosing_ops(op))):
            trap = UnregisteredOp.with_name("llvm.intr.trap").create()
            guard = scf.IfOp(op.arg, [], [scf.YieldOp()], [derived_from(op, trap), scf.YieldOp()])
            rewriter.replace(op, derived_from(op, guard))
