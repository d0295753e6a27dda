"""The abstract state of `Transfers`: a set of transfers in flight, each with its names."""

from collections.abc import Callable, Collection, Iterable, Mapping
from typing import NamedTuple, TypeAlias

from xdsl.ir import Operation, SSAValue

from memdialect.analysis.concurrency.tags import Expression, conjuncts, implies_less, rewritten

MAX_STAGES = 8
"""How many iterations, or groups, ahead of its wait a transfer may start and still be followed."""
_MAX_ROUNDS = MAX_STAGES + 3
_GUARDS = ("if", "unless")
_IMPOSSIBLE = frozenset({("if", (0,)), ("unless", (1,))})


class InFlight(NamedTuple):
    """A transfer that has started and is not known to be over."""

    start: Operation
    names: frozenset[Expression]
    """The tags, tokens and queues by which it can be waited for, and the branches it came by."""
    waits: int = 1
    """Transfers under one tag finish in any order, so each needs the waits of all."""
    commits: int = 0
    """How many groups its queue has closed since it joined, its own among them."""
    past_parity: int | None = None
    """That of the phase of its mbarrier before its own. A wait for that one passes at once."""


State: TypeAlias = frozenset[InFlight]
NOTHING: State = frozenset()


class CountedLoop(NamedTuple):
    """How a loop counts, as far as that is known."""

    variable: SSAValue
    lower: Expression
    upper: Expression
    step: int
    rings: dict[SSAValue, Expression]
    """The carried values that cycle through the stages of a pipeline, in terms of `variable`."""

    @property
    def trips(self) -> range | None:
        lower, upper = self.lower, self.upper
        if isinstance(lower, int) and isinstance(upper, int) and min(lower, upper) >= 0:
            return range(lower, upper, self.step)
        return None

    def at(self, state: State, index: int) -> State:
        """What a state that holds before any iteration says of the one at `index`."""
        value: dict[Expression, Expression] = {self.variable: index}
        return feasible(renamed(state, [value], lambda _: False, value))

    def promises(self, guard: Expression, index: Expression) -> bool:
        """Whether `guard` means that the loop goes on to the iteration at `index`."""
        match guard:
            case ("if" | "unless") as sign, (condition,):
                return implies_less(condition, sign == "if", index, self.upper)
            case _:
                return False

    def stopping_at(self, state: State, index: Expression) -> State:
        """What may be in flight if the loop ends before the iteration at `index`."""
        return frozenset(f for f in state if not any(self.promises(n, index) for n in f.names))

    def without_idle_guards(self, state: State) -> State:
        """Guards on the variable differ in each round, so only those that promise are kept."""

        def matters(name: Expression) -> bool:
            if not _is_guard(name) or self.promises(name, self.variable):
                return True
            return rewritten(name, {}, lambda value: value is self.variable) is not None

        return frozenset(f._replace(names=frozenset(filter(matters, f.names))) for f in state)


def queue_name(name: str) -> Expression:
    return f"queue {name}", ()


def branch_guards(condition: Expression, holds: bool) -> set[tuple[str, tuple[Expression]]]:
    """What is known on the side of a branch where `condition` is as `holds` says."""
    return (
        {("if", (part,)) for part in conjuncts(condition)} if holds else {("unless", (condition,))}
    )


def feasible(flights: Iterable[InFlight]) -> State:
    return frozenset(flight for flight in flights if _IMPOSSIBLE.isdisjoint(flight.names))


def beyond(state: State, other: State) -> State:
    """The transfers of `state` for which `other` has none that is at least as hard to end."""
    return frozenset(
        flight
        for flight in state
        if not any(
            each.start is flight.start
            and each.names <= flight.names
            and each.waits >= flight.waits
            and each.commits <= flight.commits
            for each in other
        )
    )


def renamed(
    state: State,
    renamings: Iterable[Mapping[Expression, Expression]],
    is_stale: Callable[[SSAValue], bool],
    in_guards: Mapping[Expression, Expression],
) -> State:
    def names(flight: InFlight) -> frozenset[Expression]:
        found = (
            rewritten(name, in_guards if _is_guard(name) else renaming, is_stale)
            for name in flight.names
            for renaming in renamings
        )
        return frozenset(name for name in found if name is not None)

    return frozenset(flight._replace(names=names(flight)) for flight in state)


def fixed_point(state: State, repeat: Callable[[State], State]) -> State:
    """All that can be in flight after any number of iterations."""
    for _ in range(_MAX_ROUNDS):
        if (following := repeat(state)) <= state:
            return state
        state |= following
    # Names that keep changing, such as `tag[i - 6]`, are given up.
    return state | {
        InFlight(flight.start, frozenset(filter(_is_queue, flight.names)), commits=flight.commits)
        for flight in repeat(state) - state
    }


def is_other_tag(name: Expression, names: Collection[Expression]) -> bool:
    """Whether `names` has an element of the same tag as `name`, and certainly not that element."""
    for other in names:
        match name, other:
            case ("tag", ours), ("tag", theirs) if ours[0] == theirs[0] and name not in names:
                pairs = zip(ours, theirs, strict=False)
                return any(type(a) is type(b) is int and a != b for a, b in pairs)
            case _:
                pass
    return False


def has_tag(flight: InFlight) -> bool:
    return any(isinstance(name, int) or _is_tag(name) for name in flight.names)


def _is_tag(name: Expression) -> bool:
    return isinstance(name, tuple) and name[0] == "tag"


def _is_guard(name: Expression) -> bool:
    return isinstance(name, tuple) and name[0] in _GUARDS


def _is_queue(name: Expression) -> bool:
    return isinstance(name, tuple) and not name[1]
