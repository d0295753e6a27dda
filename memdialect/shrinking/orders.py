"""Other topological orders of a block's steps."""

from collections.abc import Callable, Iterator, Sequence
from itertools import groupby

from memdialect.shrinking.model import BlockBuffer, ScheduleStep

_Dependences = list[list[int]]


def orders(steps: Sequence[ScheduleStep]) -> list[list[ScheduleStep]]:
    """The order given, then those that compute each value only when it is next needed."""
    found = [list(steps)]
    # Each barrier alone, and the steps between barriers.
    runs = [list(run) for _, run in groupby(steps, lambda step: step.barrier and step)]
    for rank in (_sethi_ullman, _latest_first):
        order = [step for run in runs for step in _on_demand(run, rank)]
        if order not in found:
            found.append(order)
    return found


def dependences_of(steps: Sequence[ScheduleStep]) -> _Dependences:
    """For each step, the earlier ones that it depends on."""
    writer: dict[BlockBuffer, int] = {}
    readers: dict[BlockBuffer, list[int]] = {}
    result: _Dependences = []
    for time, step in enumerate(steps):
        earlier: set[int] = set()
        for access in step.accesses:
            alias_class = access.buffer.alias_class
            if alias_class in writer:
                earlier.add(writer[alias_class])
            if access.writes:
                earlier.update(readers.pop(alias_class, ()))
                writer[alias_class] = time
            else:
                readers.setdefault(alias_class, []).append(time)
        result.append(sorted(earlier - {time}))
    return result


def _sethi_ullman(steps: Sequence[ScheduleStep], dependences: _Dependences) -> list[int]:
    """Ranks steps as Sethi and Ullman do: first what needs many bytes and leaves few live."""
    need: list[int] = []
    ranks: list[int] = []
    for step, earlier in zip(steps, dependences, strict=True):
        own = sum(buffer.size for buffer in step.buffers)
        need.append(max([own, *(need[time] for time in earlier)]))
        written = {access.buffer for access in step.accesses if access.writes}
        ranks.append(sum(buffer.size for buffer in written) - need[-1])
    return ranks


def _latest_first(steps: Sequence[ScheduleStep], dependences: _Dependences) -> list[int]:
    """Ranks later steps first: keys before queries, say, so that queries can go row by row."""
    ranks = _sethi_ullman(steps, dependences)
    # What starts from nothing, like a fill, is still best done at the last moment.
    return [-time if earlier else ranks[time] + 1 for time, earlier in enumerate(dependences)]


def _on_demand(
    steps: Sequence[ScheduleStep], rank: Callable[[Sequence[ScheduleStep], _Dependences], list[int]]
) -> Iterator[ScheduleStep]:
    """A depth-first order from the steps that no other depends on. Low ranks are visited first."""
    dependences = dependences_of(steps)
    ranks = rank(steps, dependences)
    awaited = {time for earlier in dependences for time in earlier}
    pending = [time for time in reversed(range(len(steps))) if time not in awaited]
    done: set[int] = set()
    while pending:
        time = pending[-1]
        if missing := [earlier for earlier in dependences[time] if earlier not in done]:
            pending.append(min(missing, key=ranks.__getitem__))
        else:
            done.add(pending.pop())
            yield steps[time]
