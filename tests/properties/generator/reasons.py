"""Why a program cannot do without a heap. Any other refusal is a fault of the planner."""

import re
from enum import Enum

from tests.properties.generator.ledger import Allocation, Call, Free, Loop


class Reason(Enum):
    """Each is a pattern of the errors that state it."""

    UNBOUNDED_SIZE = "allocation has no bound|cannot tell its size|region that computes its size"
    UNBOUNDED_TRIPS = "trip count has no bound"
    LIVE_ACROSS_RECURSION = "calls itself"
    TYPED_RECURSION = "no address in a pool"
    RETURNED = "so it is the caller's to free"
    FREED = "which others may call too|what is freed elsewhere"
    NO_END = "no known end|may keep it"
    CONCURRENT = "may run on several threads at once"

    def is_stated_in(self, message):
        # The real reason is then that of the other allocation, which the error only points at.
        inherited = "shares a dealloc with an allocation that stays on the heap" in message
        is_heritable = self in (Reason.UNBOUNDED_SIZE, Reason.RETURNED, Reason.FREED, Reason.NO_END)
        return bool(re.search(self.value, message)) or (inherited and is_heritable)


def find_reasons(module, *, public_are_entries):
    ledger, sizes = module.ledger, module.ledger.sizes
    entries = module.public_functions if public_are_entries else {}
    reasons = module.reasons.union(*entries.values())

    steps = ledger.steps_within([Call("@main")])
    unknown = sizes.unbounded | (sizes.of_public_parameters if public_are_entries else set())
    sized_by_dims = [s for s in steps if isinstance(s, Allocation) and not s.declares_bound]
    if any(unknown.intersection(sizes.origins(d)) for each in sized_by_dims for d in each.dims):
        reasons.add(Reason.UNBOUNDED_SIZE)

    loops = [step for step in steps if isinstance(step, Loop)]
    # These keep their signatures, so all their calls use the same bytes.
    fixed = {*entries, *(s.function for s in steps if isinstance(s, Call) and s.depth is None)}
    for step in ledger.steps_within([loop for loop in loops if loop.is_parallel]):
        if isinstance(step, Call) and step.function in fixed:
            reasons.add(Reason.CONCURRENT)
    repeated = ledger.steps_within([*loops, *map(Call, sorted(fixed))])
    for allocation in (step for step in repeated if isinstance(step, Allocation)):
        if module.loses_track_of_escapes or (allocation.escapes and not ends(ledger, allocation)):
            reasons.add(Reason.NO_END)
    return frozenset(reasons)


def ends(ledger, allocation):
    """Whether the body that makes `allocation` frees it, with no endless loop on the way."""
    steps = ledger.steps_within([Call("@main")])
    if Free(allocation) not in steps:
        return False
    # The steps of one body stay together and in order.
    between = ledger.steps_within(steps[steps.index(allocation) : steps.index(Free(allocation))])
    return not any(isinstance(step, Loop) and step.is_endless for step in between)
