"""mem-fold-inplace."""

from collections.abc import Collection
from dataclasses import dataclass

from xdsl.ir import Operation, SSAValue
from xdsl.pattern_rewriter import PatternRewriter, RewritePattern, op_type_rewrite_pattern
from xdsl.rewriter import InsertPoint

from memdialect.analysis.manager import Preserved
from memdialect.dialect import AllocOp, BufferOp
from memdialect.ir.interning import segments_attr
from memdialect.transforms.common.coalescing.candidates import CoalescingCandidates
from memdialect.transforms.common.coalescing.rewriting import coalesce_buffers
from memdialect.transforms.common.options import TypedStoragePass
from memdialect.transforms.common.pass_manager import PassManager
from memdialect.transforms.common.rewriting import derived_from, move_op, rewrite_each
from memdialect.transforms.fold_inplace.folding import Chain, Claim, Folder


@dataclass
class ClaimSource(RewritePattern):
    """Gives a result its `overwrites` operand, which must then be defined before it."""

    claims: dict[Operation, Claim]

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: BufferOp, rewriter: PatternRewriter, /) -> None:
        if (claim := self.claims.pop(op, None)) is None:
            return
        source, result, early_sizes, late_ops = claim
        if early_sizes is not None:
            repeated: dict[SSAValue, SSAValue] = {}
            sizes = [_repeat(size, late_ops, repeated, rewriter) for size in early_sizes]
            source.operands = [source.storage, *sizes, *source.operands[1 + len(sizes) :]]
            rewriter.notify_op_modified(source)
            move_op(source, InsertPoint.before(op), rewriter)
        result.operands = [*result.operands, source.results[0]]
        result.properties["operandSegmentSizes"] = segments_attr(1, len(result.operands) - 2, 1)
        rewriter.notify_op_modified(result)


def _repeat(
    value: SSAValue,
    late_ops: Collection[Operation],
    repeated: dict[SSAValue, SSAValue],
    rewriter: PatternRewriter,
) -> SSAValue:
    owner = value.owner
    if isinstance(owner, Operation) and owner in late_ops and value not in repeated:
        for operand in owner.operands:
            _repeat(operand, late_ops, repeated, rewriter)
        rewriter.insert(owner.clone(repeated))
    return repeated.get(value, value)


@dataclass
class JoinStorage(RewritePattern):
    """Moves the tenants of each storage of a chain into the one that stays."""

    chains: dict[Operation, Chain]

    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: AllocOp, rewriter: PatternRewriter, /) -> None:
        if (chain := self.chains.pop(op, None)) is None:
            return
        survivor = chain.survivor
        if survivor.alloc is not op:
            rewriter.replace(op, [], [survivor.storage])
            return
        if (survivor.alignment, survivor.pools) == (op.alignment.value.data, op.pool_names):
            return
        is_settled = op.pool is not None
        joint = AllocOp(
            op.size,
            survivor.alignment,
            op.space,
            candidates=() if is_settled else survivor.pools,
            pool=survivor.pools[0] if is_settled else None,
            attributes=op.attributes,
        )
        rewriter.replace(op, derived_from(op, joint))


@dataclass(frozen=True, kw_only=True)
class FoldInplacePass(TypedStoragePass):
    """
    Computes a result in place, in the storage of an operand at its last use.

    The two get one storage, and the result says `overwrites`. This needs an op with indexing maps,
    a copy or a nest of scf or affine loops with no loop-carried dependence between the two, which
    reads each element before it overwrites it. The buffers must be of provably equal size, in one
    memory space, and have a candidate pool in common. Storage that is placed or pinned is left
    alone. A loop-carried operand has no storage of its own, so the result is replaced by that
    value.
    """

    name = "mem-fold-inplace"

    def run(self, manager: PassManager) -> Preserved:
        analyses = manager.analyses
        with_phis = (memory for memory in analyses.program.memories() if memory.aliases.phis)
        is_coalesced = coalesce_buffers(analyses.program, with_phis, CoalescingCandidates.in_place)
        analyses.invalidate(Preserved.unless(is_coalesced))
        program = analyses.program
        claims: dict[Operation, Claim] = {}
        chains: list[Chain] = []
        for function in program.functions:
            if function.allocates:
                folder = Folder(program, program.memory(function), self.is_typed(program))
                claims |= {claim.result: claim for claim in folder.choose()}
                chains += folder.chains()
        is_claimed = rewrite_each(claims, ClaimSource(claims))
        chain_of = {
            member.owner: chain
            for chain in chains
            # The storage that stays comes last, since it may be replaced.
            for member in sorted(chain.members, key=lambda each: each is chain.survivor.storage)
            if isinstance(member.owner, Operation)
        }
        if not rewrite_each(chain_of, JoinStorage(chain_of)) and not is_claimed:
            return Preserved.ALL
        # Unless lent storage took over, each function still allocates in the same spaces.
        is_local = all(chain.survivor.alloc for chain in chains)
        return Preserved.CALL_GRAPH if is_local else Preserved.NOTHING
