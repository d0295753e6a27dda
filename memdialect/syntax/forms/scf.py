"""The scf dialect."""

from collections.abc import Sequence

from xdsl.dialects.builtin import UnitAttr, i1
from xdsl.ir import Attribute, Region, SSAValue
from xdsl.utils.lexer import Span

from memdialect.ir.attributes import integers
from memdialect.syntax.forms.form import Form, check_block, each, other_attributes, yield_form
from memdialect.syntax.forms.properties import (
    ARRAY,
    FLAG,
    I64_LIST,
    check_mixed,
    integer_array,
    mixed_text,
    read_mixed,
)
from memdialect.syntax.forms.signature import INDEX, Match, demand, demand_types
from memdialect.syntax.reader import Parts, Reader
from memdialect.syntax.writer import Writer


def read_carried(
    reader: Reader, keyword: str
) -> tuple[list[Span], list[SSAValue], list[Attribute]]:
    """`keyword(%a = %x, ...) -> (A, ...)`, if it is there."""
    if not reader.accept(keyword):
        return [], [], []
    names, uses = reader.assignments()
    types = reader.arrow_types()
    return names, reader.resolve(uses, types), types


def carried_text(out: Writer, keyword: str, match: Match) -> str:
    if not (inits := match["inits"]):
        return ""
    arguments = match.op.regions[0].block.args[-len(inits) :]
    return f" {keyword}{out.assignments(arguments, inits)} -> ({out.types(inits)})"


def read_branches(reader: Reader) -> tuple[list[Attribute], list[Region]]:
    """`-> (A, ...) { ... } else { ... }`."""
    results, then = reader.arrow_types(), reader.parse_region(())
    return results, [then, reader.parse_region(()) if reader.accept("else") else Region()]


def write_branches(out: Writer, match: Match, *shown: str) -> None:
    op = match.op
    out.write(f" -> ({out.types(op.results)})" if op.results else "")
    out.region(op.regions[0], terminator=False)
    if op.regions[1].first_block:
        out.write(" else")
        out.region(op.regions[1], terminator=False)
    out.write(out.dictionary(other_attributes(op, *shown)))


def check_branches(match: Match) -> None:
    op = match.op
    for region in op.regions:
        if region.first_block or op.results:
            check_block(region, (), op.result_types)


def _read_for(reader: Reader) -> Parts:
    attributes: dict[str, Attribute] = (
        {"unsignedCmp": UnitAttr()} if reader.accept("unsigned") else {}
    )
    counter = reader.new_name()
    bounds = [reader.require(word) or reader.use() for word in ("=", "to", "step")]
    names, inits, types = read_carried(reader, "iter_args")
    kind = reader.parse_type() if reader.accept(":") else INDEX
    operands = reader.resolve(bounds, [kind] * 3)
    body = reader.body([counter, *names], [kind, *types])
    return Parts([operands, inits], types, attributes | reader.attribute_dictionary(), [body])


def _write_for(out: Writer, match: Match) -> None:
    op, kind = match.op, match.types["X"]
    lower, upper, step = map(out.value, op.operands[:3])
    out.write(" unsigned" if "unsignedCmp" in op.properties else "")
    out.write(f" {out.value(op.regions[0].block.args[0])} = {lower} to {upper} step {step}")
    out.write(carried_text(out, "iter_args", match))
    out.write("" if kind == INDEX else f" : {out.text(kind)}")
    out.region(op.regions[0], terminator=False)
    out.write(out.dictionary(op.attributes))


def _check_for(match: Match) -> None:
    carried = match.types["Ts"]
    check_block(match.op.regions[0], [match.types["X"], *carried], carried)


def _read_if(reader: Reader) -> Parts:
    condition = reader.value(i1)
    results, regions = read_branches(reader)
    return Parts([[condition]], results, reader.attribute_dictionary(), regions)


def _write_if(out: Writer, match: Match) -> None:
    out.write(f" {out.values(match['condition'])}")
    write_branches(out, match)


def _read_while(reader: Reader) -> Parts:
    names, uses = reader.assignments() if reader.at("(") else ([], [])
    reader.require(":")
    kind = reader.parse_function_type()
    inits = reader.resolve(uses, kind.inputs.data)
    before = reader.body(names, kind.inputs.data)
    reader.require("do")
    regions = [before, reader.parse_region()]
    return Parts([inits], kind.outputs.data, reader.keyword_dictionary(), regions)


def _write_while(out: Writer, match: Match) -> None:
    op, inits = match.op, match["inits"]
    out.write(f" {out.assignments(op.regions[0].block.args, inits)}" if inits else "")
    out.write(f" : ({out.types(inits)}) -> {out.result_types(op.result_types)}")
    out.region(op.regions[0])
    out.write(" do")
    out.region(op.regions[1], arguments=True)
    out.write(out.dictionary(op.attributes, " attributes "))


def _check_while(match: Match) -> None:
    for region, name in zip(match.op.regions, ("scf.condition", "scf.yield"), strict=True):
        block = region.first_block
        is_ended = block and block.last_op and block.last_op.name == name
        demand(is_ended and block is region.last_block, f"needs one block that ends in '{name}'")
    inits, results = match.types["Ts"], match.types["Rs"]
    check_block(match.op.regions[0], inits, [i1, *results])
    check_block(match.op.regions[1], results, inits)


def _read_parallel(reader: Reader) -> Parts:
    names = reader.bracketed("(", reader.new_name, ")")
    bounds = [reader.require(w) or reader.values("(", INDEX, ")") for w in ("=", "to", "step")]
    uses = reader.bracketed("(", reader.use, ")") if reader.accept("init") else []
    results = reader.arrow_types()
    inits = reader.resolve(uses, results)
    body = reader.body(names, [INDEX] * len(names))
    return Parts([*bounds, inits], results, reader.attribute_dictionary(), [body])


def _write_parallel(out: Writer, match: Match) -> None:
    op = match.op
    lower, upper, step, inits = map(out.values, match.operands.values())
    out.write(f" ({out.values(op.regions[0].block.args)}) = ({lower}) to ({upper}) step ({step})")
    out.write(f" init ({inits}) -> {out.result_types(op.result_types)}" if inits else "")
    out.region(op.regions[0])
    out.write(out.dictionary(op.attributes))


def _check_parallel(match: Match) -> None:
    rank = len(match["step"])
    demand(0 < rank == len(match["lower"]) == len(match["upper"]), "needs bounds for every step")
    check_block(match.op.regions[0], [INDEX] * rank, match.types["Ts"])


def _check_reduce(match: Match) -> None:
    demand(len(match.op.regions) == len(match["values"]), "needs one region for each operand")
    for region, kind in zip(match.op.regions, match.types["Ts"], strict=True):
        check_block(region, [kind, kind], [kind])


_BOUNDS = {"lower": "staticLowerBound", "upper": "staticUpperBound", "step": "staticStep"}


def _read_forall(reader: Reader) -> Parts:
    def bound(word: str) -> tuple[Sequence[SSAValue], Attribute]:
        reader.require(word, "(")
        uses, static = read_mixed(reader, ")")
        reader.require(")")
        return reader.resolve(uses, [INDEX] * len(uses)), static

    names = reader.bracketed("(", reader.new_name, ")")
    if reader.at("in"):
        zeros, ones = (((), integer_array([value] * len(names))) for value in (0, 1))
        bounds = [zeros, bound("in"), ones]
    else:
        bounds = [bound("="), bound("to"), bound("step")]
    shared, inits, types = read_carried(reader, "shared_outs")
    body = reader.body([*names, *shared], [INDEX] * len(names) + types)
    attributes = reader.attribute_dictionary()
    attributes |= {key: static for key, (_, static) in zip(_BOUNDS.values(), bounds, strict=True)}
    return Parts([*(values for values, _ in bounds), inits], types, attributes, [body])


def _write_forall(out: Writer, match: Match) -> None:
    op = match.op
    lower, upper, step = (mixed_text(out, match[k], op.properties[v]) for k, v in _BOUNDS.items())
    block = op.regions[0].block
    out.write(f" ({out.values(block.args[: len(block.args) - len(op.results)])})")
    is_normal = set(lower.split(", ")) == {"0"} and set(step.split(", ")) == {"1"}
    out.write(f" in ({upper})" if is_normal else f" = ({lower}) to ({upper}) step ({step})")
    out.write(carried_text(out, "shared_outs", match))
    has_effects = block.last_op and len(list(block.last_op.walk())) > 1
    out.region(op.regions[0], terminator=bool(has_effects))
    out.write(out.dictionary(other_attributes(op, *_BOUNDS.values())))


def _check_forall(match: Match) -> None:
    properties = match.op.properties
    ranks = {len(integers(properties[key])) for key in _BOUNDS.values()}
    demand(len(ranks) == 1, "needs bounds for every step")
    for group, key in _BOUNDS.items():
        check_mixed(match[group], properties[key])
    check_block(match.op.regions[0], [INDEX] * ranks.pop() + match.types["Ts"], None)


def _check_execute_region(match: Match) -> None:
    check_block(match.op.regions[0], (), None)
    for block in match.op.regions[0].blocks:
        if block.last_op and block.last_op.name == "scf.yield":
            demand_types(block.last_op.operands, match.types["Rs"], "the operands of 'scf.yield'")


def _read_switch(reader: Reader) -> Parts:
    flag, attributes = reader.value(INDEX), reader.attribute_dictionary()
    results = reader.types() if reader.accept("->") else []
    cases: list[tuple[int, Region]] = []
    while reader.accept("case"):
        cases.append((reader.integer(), reader.parse_region()))
    reader.require("default")
    attributes["cases"] = integer_array([value for value, _ in cases])
    return Parts([[flag]], results, attributes, [reader.parse_region(), *(r for _, r in cases)])


def _write_switch(out: Writer, match: Match) -> None:
    op = match.op
    out.write(f" {out.values(match['flag'])}{out.dictionary(op.attributes)}")
    out.write(f" -> {out.types(op.results)}" if op.results else "")
    labels = [*(f"case {value}" for value in integers(op.properties["cases"])), "default"]
    for label, region in zip(labels, [*op.regions[1:], op.regions[0]], strict=True):
        out.new_line()
        out.write(label)
        out.region(region)


def _check_switch(match: Match) -> None:
    cases = integers(match.op.properties["cases"])
    demand(len(set(cases)) == len(cases) == len(match.op.regions) - 1, "needs one region per case")
    for region in match.op.regions:
        check_block(region, (), match.types["Rs"])


FORMS = each(
    Form(
        "scf.for",
        "lower:X upper:X step:X inits:Ts* -> Ts*",
        (_read_for, _write_for),
        {"unsignedCmp": FLAG},
        _check_for,
        regions=1,
        ends_in="scf.yield",
        implicit=True,
        ignored_by_xdsl=frozenset({"unsignedCmp"}),
    ),
    Form(
        "scf.if",
        "condition:i1 -> Rs*",
        (_read_if, _write_if),
        check=check_branches,
        regions=2,
        ends_in="scf.yield",
        implicit=True,
    ),
    Form(
        "scf.while", "inits:Ts* -> Rs*", (_read_while, _write_while), check=_check_while, regions=2
    ),
    Form(
        "scf.condition",
        "condition:i1 values:Ts*",
        "(%condition)#{ %values : !Ts}",
        parents=["scf.while"],
        terminator=True,
    ),
    yield_form(
        "scf.yield", "scf.for", "scf.if", "scf.while", "scf.execute_region", "scf.index_switch"
    ),
    Form(
        "scf.parallel",
        "lower:index* upper:index* step:index* inits:Ts* -> Ts*",
        (_read_parallel, _write_parallel),
        check=_check_parallel,
        regions=1,
        ends_in="scf.reduce",
        implicit=True,
    ),
    Form(
        "scf.reduce",
        "values:Ts*",
        "{(%values : !Ts)&&}#",
        check=_check_reduce,
        regions=None,
        ends_in="scf.reduce.return",
        parents=["scf.parallel"],
        terminator=True,
    ),
    Form("scf.reduce.return", "value:T", " %value# : !T", parents=["scf.reduce"], terminator=True),
    Form(
        "scf.forall",
        "lower:index* upper:index* step:index* inits:Ts* -> Ts*",
        (_read_forall, _write_forall),
        {"mapping": ARRAY.optional, **dict.fromkeys(_BOUNDS.values(), I64_LIST)},
        _check_forall,
        regions=1,
        ends_in="scf.forall.in_parallel",
        implicit=True,
    ),
    Form(
        "scf.forall.in_parallel",
        "",
        "&#",
        regions=1,
        ends_in="",
        parents=["scf.forall"],
        terminator=True,
    ),
    Form(
        "scf.execute_region",
        "-> Rs*",
        "!->Rs{ no_inline$no_inline}&#",
        {"no_inline": FLAG},
        _check_execute_region,
        regions=1,
        ignored_by_xdsl=frozenset({"no_inline"}),
    ),
    Form(
        "scf.index_switch",
        "flag:index -> Rs*",
        (_read_switch, _write_switch),
        {"cases": I64_LIST},
        _check_switch,
        regions=None,
        ends_in="scf.yield",
        implicit=True,
    ),
)
