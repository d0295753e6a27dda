"""New code, kept apart from the module until every op has found its variant."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from enum import IntEnum, auto
from typing import NamedTuple

from xdsl.ir import Block, Operation, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter
from xdsl.traits import IsolatedFromAbove

from memdialect.dispatch.builder import CodeBuilder
from memdialect.ir.dominance import Dominance
from memdialect.ir.gpu import launch_operands
from memdialect.ir.ops import block_of


class Rank(IntEnum):
    """The order of the pending blocks that go between the same two ops."""

    CLEANUP = auto()
    AFTER_DEFINITION = auto()
    HOST = auto()
    DEVICE = auto()
    CONSTANT = auto()
    SCRATCH = auto()
    VIEWS = auto()
    AFTER_SCRATCH = auto()
    BODY = auto()
    REGIONS = auto()
    """The regions of the op that follows, and then its results."""
    RESULTS = auto()


class Site(NamedTuple):
    """An insertion point in the module as it was before dispatch."""

    block: Block
    following: Operation | None
    rank: Rank

    @staticmethod
    def before(op: Operation, rank: Rank) -> "Site":
        return Site(block_of(op), op, rank)

    @staticmethod
    def after(op: Operation, rank: Rank) -> "Site":
        return Site(block_of(op), op.next_op, rank)

    @staticmethod
    def at_start(block: Block, rank: Rank) -> "Site":
        return Site(block, block.first_op, rank)


@dataclass(eq=False)
class PendingBlock:
    """Detached ops that wait to be inserted at one site."""

    site: Site
    source: Operation
    """The op that they serve, and whose location they get."""
    block: Block = field(default_factory=Block)
    is_dry_run: bool = False
    """They are built only to learn what they need, and are never inserted."""
    launches: Sequence[Operation] = ()
    """The `gpu.launch_func`s that each get a copy before them instead of the site."""

    def __post_init__(self) -> None:
        self.builder = CodeBuilder(self.block)

    def captured(self) -> Iterator[SSAValue]:
        """The values from outside that it uses."""
        for op in self.block.walk():
            for value in op.operands:
                if not self.block.is_ancestor(block_of(value)):
                    yield value


class PendingInsertions:
    """All pending blocks. Until `write`, the module and its analyses stay as they are."""

    def __init__(self) -> None:
        self._blocks: dict[Block, PendingBlock] = {}
        self._dominance = Dominance()

    def add(self, code: PendingBlock) -> PendingBlock:
        """Register a block. Those of one site are inserted in the order of their last `add`."""
        self._blocks.pop(code.block, None)
        self._blocks[code.block] = code
        return code

    def discard(self, code: PendingBlock) -> None:
        del self._blocks[code.block]
        code.block.drop_all_references()

    def discard_all(self) -> None:
        for code in list(self._blocks.values()):
            self.discard(code)

    def block_defining(self, value: SSAValue) -> PendingBlock | None:
        return self._blocks.get(block_of(value))

    def is_dry_run(self, value: SSAValue) -> bool:
        code = self.block_defining(value)
        return code is not None and code.is_dry_run

    def is_visible(self, value: SSAValue, site: Site) -> bool:
        """Whether `value` will dominate what is put at `site`."""
        owner = value.owner
        if isinstance(owner, Operation) and owner.parent is None:
            return False
        defining_block = block_of(value)
        if (code := self._blocks.get(defining_block)) is not None:
            if code.launches:
                return False
            defining_block = code.site.block
        region = defining_block.parent
        if region is None:
            return False
        while site.block.parent is not region:
            op = site.block.parent_op()
            if op is None or op.parent is None:
                return False
            if op.has_trait(IsolatedFromAbove, value_if_unregistered=False):
                return False
            site = Site.before(op, Rank.REGIONS)
        if site.block is not defining_block:
            return self._dominance.dominates(defining_block, site.block)
        if code is not None:
            return self._order(code.site) <= self._order(site)
        if isinstance(owner, Block):
            return True
        return self._order(Site.before(owner, Rank.RESULTS)) <= self._order(site)

    def ops(self) -> Iterator[Operation]:
        """All that `write` will add."""
        blocks = (code for code in self._blocks.values() if not code.is_dry_run)
        return (op for code in blocks for op in code.block.walk())

    def write(self) -> None:
        """Insert every block that is not a dry run."""
        for code in sorted(self._blocks.values(), key=lambda code: code.site.rank):
            if code.is_dry_run:
                continue
            for op in code.block.walk():
                op.location = code.source.location
            block, following, _ = code.site
            for launch in code.launches:
                arguments = launch_operands(launch).kernel_arguments
                values = dict[SSAValue, SSAValue](zip(block.args, arguments, strict=False))
                copies = [op.clone(values) for op in code.block.ops]
                Rewriter.insert_op(copies, InsertPoint.before(launch))
            if not code.launches:
                Rewriter.inline_block(code.block, InsertPoint(block, following))
        self.discard_all()

    def _order(self, site: Site) -> tuple[float, Rank]:
        following = site.following
        return math.inf if following is None else self._dominance.position(following), site.rank
