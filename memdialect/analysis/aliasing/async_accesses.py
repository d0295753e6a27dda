"""Extends the accesses of asynchronous transfers to the waits that end them."""

from collections.abc import Mapping, Sequence

from xdsl.ir import Operation

from memdialect.analysis.aliasing.facts import AliasFacts
from memdialect.analysis.aliasing.origins import Access, AccessSummary
from memdialect.analysis.aliasing.streams import Streams
from memdialect.analysis.aliasing.summaries import AliasContext
from memdialect.analysis.concurrency.transfers import Transfers
from memdialect.ir.ops import enclosing_ops
from memdialect.targets.behaviour import Behaviour


def follow_transfers(
    facts: AliasFacts,
    streams: Streams,
    context: AliasContext,
    behaviours: Mapping[Operation, Behaviour],
    started: Mapping[Operation, Sequence[Access]],
) -> None:
    """Give each wait the accesses of its transfer. With no wait, the buffers count as kept."""
    # Origins, since a loop may have swapped its buffers by the time of the wait.
    in_use = {
        start: [
            (origin, access)
            for access in dict.fromkeys(accesses)
            for origin in facts.origins(access.value)
            if origin.op is start or not start.is_ancestor(origin.op)
        ]
        for start, accesses in started.items()
    }
    freeing_regions = {
        start: {origin.op.parent_region() for origin, _ in used if origin.op in facts.allocations}
        for start, used in in_use.items()
    }
    function = facts.function
    watched = streams.watched(op for op in function.calls if context.externals.callee(op) is None)
    transfers = Transfers(function.body, context.table, behaviours, freeing_regions, watched)
    late: set[Operation] = set()
    for start, used in in_use.items():
        if start in transfers.unfinished:
            never = start not in transfers.perhaps_awaited
            kept = AccessSummary(kept_by=start, in_flight_since=start, never_awaited=never)
            facts.uses += ((origin.value, kept) for origin, _ in used)
            continue
        waits = transfers.waits.get(start, ())
        if start not in transfers.repeated:
            facts.waits_of[start] = list(waits)
        is_queued = streams.follow(start, transfers)
        for origin, access in used:
            for wait in waits:
                if not (is_queued and origin in streams.on_device):
                    facts.add_access(wait, origin.value, AccessSummary(access.reads, access.writes))
                late.update((wait, *enclosing_ops(wait)))
    racing = {origin for group in streams.conflicts for origin in group}
    facts.uses += ((origin.value, AccessSummary(synchronized=True)) for origin in racing)
    facts.insert_late(late)
