"""The affine dialect."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import cast

from xdsl.dialects.builtin import (
    AffineMapAttr,
    AffineSetAttr,
    ArrayAttr,
    DenseIntOrFPElementsAttr,
    IntegerAttr,
    TensorType,
    i32,
    i64,
)
from xdsl.ir import Attribute, SSAValue
from xdsl.ir.affine import (
    AffineConstantExpr,
    AffineDimExpr,
    AffineExpr,
    AffineMap,
    AffineSet,
    AffineSymExpr,
)

from memdialect.ir.attributes import elements, integers, shape_of
from memdialect.support.ordered_set import OrderedSet
from memdialect.syntax.affine_text import expr_text, read_expr
from memdialect.syntax.forms.form import Form, check_block, each, yield_form
from memdialect.syntax.forms.memref import PREFETCH
from memdialect.syntax.forms.properties import (
    ATOMIC_KINDS,
    BOOL,
    FLAG,
    I64,
    I64_LIST,
    INDEX_VALUE,
    MAP,
    Property,
    array_of,
    instance_of,
    integer_of,
    map_of,
    numbered_keyword,
)
from memdialect.syntax.forms.scf import (
    carried_text,
    check_branches,
    read_branches,
    read_carried,
    write_branches,
)
from memdialect.syntax.forms.signature import INDEX, INDEXED, Match, demand, element_of
from memdialect.syntax.reader import Parts, Reader
from memdialect.syntax.verbatim import type_of
from memdialect.syntax.writer import Writer

_SYMBOL_BOUND = AffineMap(0, 1, (AffineSymExpr(0),))
_REDUCTION = numbered_keyword(ATOMIC_KINDS)


@dataclass
class _Subscripts:
    """Reads expressions like `%i + symbol(%n)`, numbering the values as they first appear."""

    reader: Reader
    dims: dict[SSAValue, int] = field(default_factory=lambda: {})
    symbols: dict[SSAValue, int] = field(default_factory=lambda: {})
    seen: dict[SSAValue, AffineExpr] = field(default_factory=lambda: {})

    def variable(self) -> AffineExpr:
        reader = self.reader
        is_symbol = reader.accept("symbol")
        value = reader.values("(", INDEX, ")")[0] if is_symbol else reader.value(INDEX)
        if value not in self.seen:
            known, kind = (self.symbols, AffineSymExpr) if is_symbol else (self.dims, AffineDimExpr)
            self.seen[value] = kind(known.setdefault(value, len(known)))
        return self.seen[value]

    def expr(self) -> AffineExpr:
        return read_expr(self.reader, self.variable)

    def result(self, exprs: Sequence[AffineExpr]) -> tuple[Attribute, list[SSAValue]]:
        affine_map = AffineMap(len(self.dims), len(self.symbols), tuple(exprs))
        return AffineMapAttr(affine_map), [*self.dims, *self.symbols]


def _read_subscripts(reader: Reader) -> tuple[Attribute, list[SSAValue]]:
    subscripts = _Subscripts(reader)
    return subscripts.result(reader.bracketed("[", subscripts.expr, "]"))


def _subscript_texts(out: Writer, affine_map: AffineMap, values: Sequence[SSAValue]) -> list[str]:
    """Print subscripts. Raises unless they parse back to this map and these operands."""
    parts = [part for expr in affine_map.results for part in expr.post_order()]
    for kind, count in (
        (AffineDimExpr, affine_map.num_dims),
        (AffineSymExpr, affine_map.num_symbols),
    ):
        order = OrderedSet(part.position for part in parts if isinstance(part, kind))
        demand(list(order) == list(range(count)), "uses its operands out of order")
    names = [out.value(value) for value in values]
    demand(len(set(names)) == len(names), "repeats an operand")
    symbols = [f"symbol({name})" for name in names[affine_map.num_dims :]]
    texts = [expr_text(expr, names, symbols) for expr in affine_map.results]
    # MLIR cannot read `[%r#0, %r#1]`: it takes the second `%r` for the value it has seen.
    groups = re.findall(r"%[^%#]+#", "".join(texts))
    demand(len(set(groups)) == len(groups), "mentions a group of results twice")
    return texts


def _place_text(out: Writer, affine_map: AffineMap, values: Sequence[SSAValue]) -> str:
    return f"{out.value(values[0])}[{', '.join(_subscript_texts(out, affine_map, values[1:]))}]"


def _inputs(space: AffineMap | AffineSet) -> int:
    return space.num_dims + space.num_symbols


def _check_inputs(space: AffineMap | AffineSet, values: Sequence[SSAValue]) -> None:
    demand(len(values) == _inputs(space), "needs one operand for each dimension and symbol")


def _read_applied(reader: Reader) -> tuple[Attribute, list[SSAValue]]:
    """`#map(%i, %j)[%n]`, or the same with a set."""
    space = reader.parse_attribute()
    if not isinstance(space, AffineMapAttr | AffineSetAttr):
        reader.fail_expecting("an affine map or set")
    dims = reader.values("(", INDEX, ")")
    demand(len(dims) == space.data.num_dims, "expected one operand for each dimension")
    return space, dims + (reader.values("[", INDEX, "]") if reader.at("[") else [])


def _applied_text(out: Writer, space: Attribute, values: Sequence[SSAValue]) -> str:
    count = cast(AffineMapAttr, space).data.num_dims
    symbols = f"[{out.values(values[count:])}]" if values[count:] else ""
    return f"{out.text(space)}({out.values(values[:count])}){symbols}"


def _read_apply(reader: Reader) -> Parts:
    affine_map, operands = _read_applied(reader)
    return Parts([operands], [INDEX], reader.attribute_dictionary() | {"map": affine_map})


def _write_apply(out: Writer, match: Match) -> None:
    applied = _applied_text(out, match.op.properties["map"], match["indices"])
    out.write(f" {applied}{out.dictionary(match.op.attributes)}")


def _check_apply(match: Match) -> None:
    _check_inputs(map_of(match.op), match["indices"])
    count = len(map_of(match.op).results)
    demand(
        count == 1 or (count and match.op.name != "affine.apply"), f"cannot give {count} results"
    )


def _read_access(name: str, reader: Reader) -> Parts:
    stored = [reader.use()] if name.endswith("store") else []
    reader.require(*[","] * len(stored))
    memref = reader.use()
    affine_map, indices = _read_subscripts(reader)
    attributes = {"map": affine_map}
    if name == "prefetch":
        for key, words in zip(PREFETCH, ([","], [",", "locality", "<"], [">", ","]), strict=True):
            reader.require(*words)
            attributes[key] = PREFETCH[key].read(reader)
    attributes |= reader.attribute_dictionary()
    reader.require(":")
    kind = reader.parse_type()
    moved = element_of(kind)
    if name.startswith("vector"):
        reader.require(",")
        moved = reader.parse_type()
    operands = reader.resolve([*stored, memref], [moved] * len(stored) + [kind])
    return Parts([operands, indices], [moved] if name.endswith("load") else [], attributes)


def _write_access(out: Writer, match: Match) -> None:
    op = match.op
    out.write(f" {out.values(match['value'])}," if "value" in match.operands else "")
    out.write(f" {_place_text(out, map_of(op), [*match['memref'], *match['indices']])}")
    if op.name == "affine.prefetch":
        hints = [kind.text(out, op.properties[key]) for key, kind in PREFETCH.items()]
        out.write(", {}, locality<{}>, {}".format(*hints))
    types = [match.types[name] for name in ("M", "V") if name in match.types]
    out.write(f"{out.dictionary(op.attributes)} : {out.texts(types)}")


def _check_access(match: Match) -> None:
    _check_inputs(map_of(match.op), match["indices"])
    rank = len(shape_of(match.types["M"]))
    demand(len(map_of(match.op).results) == rank, f"needs {rank} subscripts")


def _access(name: str, types: str) -> Form:
    props = {"map": MAP, **(PREFETCH if name == "prefetch" else {})}
    syntax = partial(_read_access, name), _write_access
    return Form(f"affine.{name}", types, syntax, props, _check_access)


def _read_dma(keys: Sequence[str], reader: Reader) -> Parts:
    places = [(reader.use(), _read_subscripts(reader), reader.require(",")) for _ in keys]
    counts = reader.separated(lambda: reader.value(INDEX))
    reader.require(":")
    memrefs = reader.resolve([use for use, _, _ in places], reader.types())
    groups = [[memref, *place[1][1]] for memref, place in zip(memrefs, places, strict=True)]
    return Parts([*groups, counts], (), {k: p[1][0] for k, p in zip(keys, places, strict=True)})


def _write_dma(keys: Sequence[str], out: Writer, match: Match) -> None:
    demand(match.op.attributes.keys() == set(keys), "has other attributes")
    rest, memrefs = match["all"], list[SSAValue]()
    for key in keys:
        size = 1 + _inputs(affine_map := map_of(match.op, key))
        out.write(f" {_place_text(out, affine_map, rest[:size])},")
        memrefs.append(rest[0])
        rest = rest[size:]
    demand(rest, "has no count")
    out.write(f" {out.values(rest)} : {out.types(memrefs)}")


def _dma(name: str, *keys: str) -> Form:
    return Form(name, "all:Ts*", (partial(_read_dma, keys), partial(_write_dma, keys)))


def _read_bound(reader: Reader, word: str) -> tuple[Attribute, list[SSAValue]]:
    if reader.at_value():
        return AffineMapAttr(_SYMBOL_BOUND), [reader.value(INDEX)]
    if reader.at("-") or reader.token.text[:1].isdigit():
        return AffineMapAttr.constant_map(reader.integer()), []
    reader.accept(word)
    return _read_applied(reader)


def _bound_text(out: Writer, bound: Attribute, values: Sequence[SSAValue], word: str) -> str:
    affine_map = cast(AffineMapAttr, bound).data
    first, *others = affine_map.results
    if affine_map == _SYMBOL_BOUND:
        return out.values(values)
    if isinstance(first, AffineConstantExpr) and not (others or values):
        return str(first.value)
    return (f"{word} " if others else "") + _applied_text(out, bound, values)


def _read_for(reader: Reader) -> Parts:
    counter = reader.new_name()
    reader.require("=")
    lower, lower_operands = _read_bound(reader, "max")
    reader.require("to")
    upper, upper_operands = _read_bound(reader, "min")
    step = IntegerAttr(reader.integer() if reader.accept("step") else 1, INDEX)
    names, inits, types = read_carried(reader, "iter_args")
    body = reader.body([counter, *names], [INDEX, *types])
    attributes = reader.attribute_dictionary()
    attributes |= {"lowerBoundMap": lower, "upperBoundMap": upper, "step": step}
    return Parts([lower_operands, upper_operands, inits], types, attributes, [body])


def _write_for(out: Writer, match: Match) -> None:
    op = match.op
    lower = _bound_text(out, op.properties["lowerBoundMap"], match["lower"], "max")
    upper = _bound_text(out, op.properties["upperBoundMap"], match["upper"], "min")
    step = integer_of(op.properties["step"])
    counter = op.regions[0].block.args[0]
    out.write(f" {out.value(counter)}{out.location(counter.location)} = {lower} to {upper}")
    out.write((f" step {step}" if step != 1 else "") + carried_text(out, "iter_args", match))
    out.region(op.regions[0], terminator=False)
    out.write(out.dictionary(op.attributes))


def _check_for(match: Match) -> None:
    for side in ("lower", "upper"):
        _check_inputs(bound := map_of(match.op, f"{side}BoundMap"), match[side])
        demand(bound.results, f"needs a {side} bound")
    demand(integer_of(match.op.properties["step"]) > 0, "needs a positive step")
    check_block(match.op.regions[0], [INDEX, *match.types["Ts"]], match.types["Ts"])


def _read_if(reader: Reader) -> Parts:
    condition, operands = _read_applied(reader)
    results, regions = read_branches(reader)
    attributes = reader.attribute_dictionary() | {"condition": condition}
    return Parts([operands], results, attributes, regions)


def _write_if(out: Writer, match: Match) -> None:
    out.write(f" {_applied_text(out, match.op.properties['condition'], match['indices'])}")
    write_branches(out, match, "condition")


def _check_if(match: Match) -> None:
    _check_inputs(cast(AffineSetAttr, match.op.properties["condition"]).data, match["indices"])
    check_branches(match)


_NO_GROUPS = TensorType(i32, [0])


def _read_bound_groups(
    reader: Reader, side: str, word: str, attributes: dict[str, Attribute]
) -> list[SSAValue]:
    subscripts = _Subscripts(reader)

    def expr() -> AffineExpr:
        subscripts.seen.clear()
        return subscripts.expr()

    def group() -> list[AffineExpr]:
        return reader.bracketed("(", expr, ")") if reader.accept(word) else [expr()]

    groups = reader.bracketed("(", group, ")")
    attributes[f"{side}BoundsMap"], operands = subscripts.result([e for g in groups for e in g])
    attributes[f"{side}BoundsGroups"] = DenseIntOrFPElementsAttr.from_list(
        TensorType(i32, [len(groups)]), [len(exprs) for exprs in groups]
    )
    return operands


def _read_parallel(reader: Reader) -> Parts:
    names = reader.bracketed("(", reader.new_name, ")")
    attributes: dict[str, Attribute] = {}
    reader.require("=")
    lower = _read_bound_groups(reader, "lower", "max", attributes)
    reader.require("to")
    upper = _read_bound_groups(reader, "upper", "min", attributes)
    steps = (
        reader.bracketed("(", reader.integer, ")") if reader.accept("step") else [1] * len(names)
    )
    read_kind = partial(_REDUCTION.read, reader)
    kinds = reader.bracketed("(", read_kind, ")") if reader.accept("reduce") else []
    attributes["steps"] = ArrayAttr(IntegerAttr(step, i64) for step in steps)
    attributes["reductions"] = ArrayAttr(kinds)
    results, body = reader.arrow_types(), reader.body(names, [INDEX] * len(names))
    return Parts([lower, upper], results, attributes | reader.attribute_dictionary(), [body])


def _write_parallel(out: Writer, match: Match) -> None:
    op = match.op

    def bounds(side: str, word: str, values: Sequence[SSAValue]) -> str:
        texts = iter(_subscript_texts(out, map_of(op, f"{side}BoundsMap"), values))
        sizes = integers(op.properties[f"{side}BoundsGroups"])
        groups = [[next(texts) for _ in range(size)] for size in sizes]
        return ", ".join(g[0] if len(g) == 1 else f"{word}({', '.join(g)})" for g in groups)

    count = _inputs(map_of(op, "lowerBoundsMap"))
    lower = bounds("lower", "max", match["indices"][:count])
    upper = bounds("upper", "min", match["indices"][count:])
    out.write(f" ({out.values(op.regions[0].block.args)}) = ({lower}) to ({upper})")
    steps = [str(integer_of(step)) for step in elements(op.properties["steps"])]
    out.write(f" step ({', '.join(steps)})" if set(steps) - {"1"} else "")
    if kinds := [f'"{_REDUCTION.text(out, k)}"' for k in elements(op.properties["reductions"])]:
        out.write(f" reduce ({', '.join(kinds)}) -> ({out.types(op.results)})")
    out.region(op.regions[0], terminator=False)
    out.write(out.dictionary(op.attributes))


def _check_parallel(match: Match) -> None:
    op, inputs = match.op, 0
    rank = len(elements(op.properties["steps"]))
    for side in ("lower", "upper"):
        bounds = map_of(op, f"{side}BoundsMap")
        groups = integers(op.properties[f"{side}BoundsGroups"])
        demand(len(groups) == rank and sum(groups) == len(bounds.results), "has wrong bounds")
        inputs += _inputs(bounds)
    demand(inputs == len(match["indices"]), "needs one operand for each dimension and symbol")
    demand(len(elements(op.properties["reductions"])) == len(op.results), "needs a kind per result")
    check_block(op.regions[0], [INDEX] * rank, op.result_types)


# Those of a loop of rank 0 are `dense<>`, which is not decoded.
_GROUPS = Property(
    lambda value: isinstance(value, DenseIntOrFPElementsAttr) or type_of(value) == _NO_GROUPS
)
_DISJOINT = Property(
    lambda value: FLAG.accepts(value) or BOOL.accepts(value), FLAG.read, FLAG.text
).defaulting_to("false")

FORMS = each(
    Form(
        "affine.apply min max",
        "indices:index* -> index",
        (_read_apply, _write_apply),
        {"map": MAP},
        _check_apply,
        pure=True,
    ),
    _access("load", f"{INDEXED} -> element(M)"),
    _access("store", f"value:element(M) {INDEXED}"),
    _access("vector_load", f"{INDEXED} -> V"),
    _access("vector_store", f"value:V {INDEXED}"),
    _access("prefetch", INDEXED),
    _dma("affine.dma_start", "src_map", "dst_map", "tag_map"),
    _dma("affine.dma_wait", "tag_map"),
    Form(
        "affine.for",
        "lower:index* upper:index* inits:Ts* -> Ts*",
        (_read_for, _write_for),
        {"lowerBoundMap": MAP, "upperBoundMap": MAP, "step": INDEX_VALUE},
        _check_for,
        regions=1,
        ends_in="affine.yield",
        implicit=True,
    ),
    Form(
        "affine.if",
        "indices:index* -> Rs*",
        (_read_if, _write_if),
        {"condition": instance_of(AffineSetAttr)},
        _check_if,
        regions=2,
        ends_in="affine.yield",
        implicit=True,
    ),
    Form(
        "affine.parallel",
        "indices:index* -> Rs*",
        (_read_parallel, _write_parallel),
        {
            "lowerBoundsMap": MAP,
            "upperBoundsMap": MAP,
            "lowerBoundsGroups": _GROUPS,
            "upperBoundsGroups": _GROUPS,
            "steps": array_of(I64),
            "reductions": array_of(_REDUCTION),
        },
        _check_parallel,
        regions=1,
        ends_in="affine.yield",
        implicit=True,
    ),
    yield_form("affine.yield", "affine.for", "affine.if", "affine.parallel"),
    Form(
        "affine.delinearize_index",
        "linear:index basis:index* -> Xs*",
        " %linear into (%basis/static_basis)# : !Xs",
        {"static_basis": I64_LIST},
        pure=True,
    ),
    Form(
        "affine.linearize_index",
        "indices:index* basis:index* -> index",
        "{ disjoint$disjoint} [%indices] by (%basis/static_basis)# : index",
        {"static_basis": I64_LIST, "disjoint": _DISJOINT},
        pure=True,
    ),
)
