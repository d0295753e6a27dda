"""A whole program from a recipe."""

from dataclasses import dataclass, replace

from tests.properties.generator import control, views
from tests.properties.generator import kernels as k
from tests.properties.generator.calls import note_public
from tests.properties.generator.compounds import COMPOUNDS
from tests.properties.generator.reasons import Reason, find_reasons
from tests.properties.generator.statements import write_body
from tests.properties.generator.writer import Module, Writer


@dataclass(frozen=True)
class Program:
    text: str
    worst_peak: int
    """The most heap that any run could take, with room for alignment."""
    reasons: frozenset[Reason]
    """Why it needs a heap, if `@main` is its only entry point."""
    reasons_as_library: frozenset[Reason]
    """The same, if every public function is one."""
    aligns_vectors: bool
    """Each vector access is aligned to its size."""
    suits_threads: bool
    """It has parallel bodies with temporaries. Nested ones could deadlock MLIR's thread pool."""
    neighbours: tuple[int, ...] = ()
    """The lines of two allocations that are live together."""


def build_program(recipe, *, with_neighbours=False):
    if with_neighbours:
        # Nothing is live after an endless loop.
        recipe = replace(recipe, features=tuple(f for f in recipe.features if f != "endless"))
    module = Module(recipe, COMPOUNDS)
    w = Writer(module, recipe.seed)
    names = write_neighbours(w, recipe.body) if with_neighbours else write_body(w, recipe.body)
    k.close_scope(w)
    w.line("func.return")
    w.define("@main", "@main()")
    text = "\n".join([*module.definitions.values(), ""])
    for callee in module.callees:
        # With its calls left out as dead code, it is planned as an entry point is.
        if f"call {callee.name}(" not in text:
            note_public(module, callee)
    lines = tuple(text.count("\n", 0, text.index(f"{name} = ")) + 1 for name in names or ())
    suits_threads = "@usleep" in module.definitions and not module.nests_parallel_loops
    return Program(
        text,
        module.ledger.worst_peak(),
        find_reasons(module, public_are_entries=False),
        find_reasons(module, public_are_entries=True),
        w.has("aligned-vectors") or not w.has("vectors"),
        suits_threads,
        lines,
    )


def write_neighbours(w, nodes):
    """One buffer is written while another is still to be read, by a route that is easy to miss."""
    third = len(nodes) // 3
    write_body(w, nodes[:third])
    kept = k.produce(w, k.draw_element(w), w.random.choice(k.SHAPES), stem="kept", heap=True)
    route = kept
    for _ in range(w.choose(0, 1, 2)):
        route = w.choose(views.draw_view, through_select, through_branch, through_loop)(w, route)
    write_body(w, nodes[third : 2 * third])
    names = [kept.name]

    def intrude():
        intruder = k.produce(w, k.draw_element(w), (8,), stem="intruder", heap=True)
        names.append(intruder.name)
        k.observe(w, intruder)
        return []

    def read_then_intrude(_):
        k.observe(w, route)
        return intrude()

    place = w.choose("between", "branch", "back edge")
    if place == "back edge":
        control.loop(w, [], [], read_then_intrude, trips=3)
    else:
        intrude() if place == "between" else control.branch(w, [], [intrude, list])
        k.observe(w, route)
    write_body(w, nodes[2 * third :])
    return names


def through_select(w, buffer):
    return views.select(w, buffer, buffer)


def through_branch(w, buffer):
    return w.alias(buffer, *control.branch(w, [buffer.type], [lambda: [buffer.name]] * 2))


def through_loop(w, buffer):
    return w.alias(buffer, *control.loop(w, [buffer.name], [buffer.type], list))
