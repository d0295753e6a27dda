"""The linalg dialect. Its named ops come from the table in `memdialect.ir.linalg`."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import cast

from xdsl.dialects.builtin import (
    DYNAMIC_INDEX,
    AffineMapAttr,
    ArrayAttr,
    DenseIntOrFPElementsAttr,
    MemRefType,
    TensorType,
    i32,
)
from xdsl.ir import Attribute, Block, Operation, Region, SSAValue
from xdsl.ir.affine import AffineDimExpr, AffineMap
from xdsl.utils.exceptions import VerifyException

from memdialect.ir.attributes import integers, shape_of
from memdialect.ir.linalg import (
    MEMOIZED_MAPS,
    NAMED_OPS,
    NamedOp,
    Structure,
    implied_structure,
    loop_structure,
    structure_of,
)
from memdialect.syntax.dialects import EXPECTED_RELEASE
from memdialect.syntax.forms import form_of
from memdialect.syntax.forms.form import Form, check_block, each, other_attributes, yield_form
from memdialect.syntax.forms.linalg_bodies import ImpliedBody, body_of
from memdialect.syntax.forms.properties import (
    I64,
    I64_LIST,
    MAP,
    STRING,
    Property,
    angled,
    array_of,
    iterator_strings,
    numbered_keyword,
    read_iterators,
)
from memdialect.syntax.forms.signature import Match, demand, demand_types, element_of
from memdialect.syntax.reader import Parts, Reader
from memdialect.syntax.writer import Writer, attribute_text

_MAPS = "indexing_maps"
_MATMULS = ("linalg.matmul", "linalg.batch_matmul", "linalg.batch_reduce_matmul")


def _scalars(values: Iterable[SSAValue]) -> tuple[Attribute, ...]:
    types = (value.type for value in values)
    return tuple(element_of(t) if isinstance(t, MemRefType | TensorType) else t for t in types)  # pyright: ignore


def _tensors(values: Iterable[SSAValue]) -> list[Attribute]:
    return [value.type for value in values if value.type.name == TensorType.name]


def _maps_attribute(maps: Iterable[AffineMap]) -> Attribute:
    return ArrayAttr(map(AffineMapAttr, maps))


def _read_operands(reader: Reader) -> list[list[SSAValue]]:
    return [reader.typed_values() if reader.accept(word) else [] for word in ("ins", "outs")]


def _operands_text(out: Writer, inputs: Sequence[SSAValue], outputs: Sequence[SSAValue]) -> str:
    groups = (("ins", inputs), ("outs", outputs))
    return "".join(f" {word}{out.typed_values(values)}" for word, values in groups if values)


def _results_text(out: Writer, op: Operation) -> str:
    return f" -> {out.result_types(op.result_types)}" if op.results else ""


def _split(match: Match) -> tuple[Sequence[SSAValue], Sequence[SSAValue]]:
    if "all" not in match.operands:
        return match["inputs"], match["outputs"]
    count = len(match["all"]) // 2 if match.op.name == "linalg.reduce" else len(match["all"]) - 1
    return match["all"][:count], match["all"][count:]


def _check_structured(match: Match) -> None:
    op = match.op
    inputs, outputs = _split(match)
    demand(outputs or op.name == "linalg.generic", "needs an output")
    demand_types(op.results, _tensors(outputs), "its results")
    check_block(op.regions[0], _scalars([*inputs, *outputs]), _scalars(outputs))
    maps, iterators = cast(Structure, loop_structure(op))
    demand(len(maps) == len(op.operands), "needs one indexing map for each operand")
    extents: dict[AffineDimExpr, int] = {}
    for index, (value, indexing) in enumerate(zip(op.operands, maps, strict=True)):
        shape = shape_of(value.type) if isinstance(value.type, MemRefType | TensorType) else ()  # pyright: ignore
        if (indexing.num_dims, len(indexing.results)) != (len(iterators), len(shape)):
            raise VerifyException(f"has an indexing map that does not fit operand {index}")
        for expr, size in zip(indexing.results, shape, strict=True):
            is_known = isinstance(expr, AffineDimExpr) and size != DYNAMIC_INDEX
            if is_known and extents.setdefault(cast(AffineDimExpr, expr), size) != size:
                raise VerifyException(f"has operands that disagree on the extent of loop {expr}")


def _implied_body(
    name: str, operands: Sequence[SSAValue], props: dict[str, Attribute]
) -> ImpliedBody:
    if name == "linalg.elementwise":
        formula = attribute_text(props["kind"]).partition("<")[2][:-1]
    else:
        formula = "product" if name == "linalg.contract" else NAMED_OPS[name].body
    is_unsigned = "cast" in props and "unsigned" in attribute_text(props["cast"])
    return body_of(formula, _scalars(operands), is_unsigned)


def _read_named(name: str, reader: Reader) -> Parts:
    attributes: dict[str, Attribute] = {}
    for key in ("kind", _MAPS):
        if reader.accept(key):
            reader.require("=")
            attributes[key] = reader.parse_attribute()
    if reader.accept("<"):
        attributes |= reader.attribute_dictionary()
        reader.require(">")
    attributes |= reader.attribute_dictionary()
    inputs, outputs = _read_operands(reader)
    attributes |= reader.attribute_dictionary()
    demand("kind" in attributes or name != "linalg.elementwise", "expected 'kind='")
    body = _implied_body(name, [*inputs, *outputs], attributes)
    if _MAPS not in attributes and name in _MATMULS:
        attributes[_MAPS] = _maps_attribute(structure_of(NAMED_OPS[name].loops)[0])
    elif _MAPS not in attributes and name == "linalg.elementwise":
        identity = AffineMap.identity(len(shape_of([*inputs, *outputs][-1].type)))
        attributes[_MAPS] = _maps_attribute([identity] * len(body.arguments))
    return Parts([inputs, outputs], reader.arrow_types(), attributes, [body.build(reader)])


def _write_named(out: Writer, match: Match) -> None:
    op = match.op
    body = _implied_body(op.name, op.operands, op.properties)
    demand(body.matches(out, op.regions[0].block), "has a region of its own")
    others = other_attributes(op, "kind", _MAPS)
    written, implied = loop_structure(op), implied_structure(op)
    if written == implied:
        others.pop(MEMOIZED_MAPS, None)
    if "kind" in op.properties:
        out.write(f" kind={out.text(op.properties['kind'])}")
    is_identity = op.name != "linalg.elementwise" or len(set(cast(Structure, written)[0])) == 1
    if _MAPS in op.properties and not (written == implied and is_identity):
        out.write(f" {_MAPS} = {out.text(op.properties[_MAPS])}")
    out.write(out.dictionary(others) + _operands_text(out, *_split(match)) + _results_text(out, op))


def _read_generic(reader: Reader) -> Parts:
    attributes = reader.attribute_dictionary()
    read_iterators(reader, attributes, "linalg")
    operands = _read_operands(reader)
    if reader.accept("attrs"):
        reader.require("=")
        attributes |= reader.attribute_dictionary()
    region = reader.parse_region()
    return Parts(operands, reader.arrow_types(), attributes, [region])


def _write_generic(out: Writer, match: Match) -> None:
    op = match.op
    traits = other_attributes(op, *op.attributes) | {"iterator_types": iterator_strings(out, op)}
    out.write(out.dictionary(traits) + _operands_text(out, *_split(match)))
    out.write(out.dictionary(op.attributes, " attrs = "))
    out.region(op.regions[0], arguments=True)
    out.write(_results_text(out, op))


_WITH_REGION = ("linalg.map", "linalg.reduce")
_LISTS = {"linalg.reduce": "dimensions", "linalg.broadcast": "dimensions"}
_LISTS["linalg.transpose"] = "permutation"


def _payload_operands(name: str, block: Block) -> list[SSAValue]:
    *inputs, output = block.args
    return [output, *inputs] if name == "linalg.reduce" else [*inputs]


def _read_mapping(name: str, reader: Reader) -> Parts:
    """linalg.map, reduce, transpose and broadcast."""
    payload = None
    if name in _WITH_REGION and reader.accept("{"):
        payload = reader.parse_identifier(), reader.attribute_dictionary()
        reader.require("}")
    attributes = reader.attribute_dictionary()
    inputs, outputs = _read_operands(reader)
    demand(outputs, "expected 'outs'")
    if key := _LISTS.get(name):
        reader.require(key, "=")
        attributes[key] = I64_LIST.read(reader)
    attributes |= reader.attribute_dictionary()
    scalars = _scalars([*inputs, *outputs])
    if payload:
        demand(form_of(payload[0]), f"unknown op '{payload[0]}'; use --mlir-print-op-generic")
        region = Region(block := Block(arg_types=scalars))
        parts = Parts([_payload_operands(name, block)], scalars[-1:], payload[1])
        block.add_op(op := reader.implied(payload[0], parts))
        block.add_op(reader.implied("linalg.yield", Parts([op.results])))
    elif name in _WITH_REGION:
        region = reader.parse_region(reader.bracketed("(", reader.argument, ")"))
    else:
        region = body_of("fill", scalars, False).build(reader)
    return Parts([inputs, outputs], _tensors(outputs), attributes, [region])


def _payload_text(out: Writer, op: Operation) -> str:
    """` { arith.addf }`, if that short form describes the whole region."""
    block = op.regions[0].block
    payload, last = cast(Operation, block.first_op), cast(Operation, block.last_op)
    form = form_of(payload.name)
    is_short = (
        payload.next_op is last
        and list(payload.operands) == _payload_operands(op.name, block)
        and len(payload.results) == 1
        and list(last.operands) == list(payload.results)
        and not (payload.regions or last.attributes or out.print_debuginfo)
    )
    if form is None or not is_short or form.signature.is_segmented:
        return ""
    others = other_attributes(payload)
    others = {key: v for key, v in others.items() if out.text(v) != form.defaults.get(key)}
    return f" {{ {payload.name}{out.dictionary(others)} }}"


def _write_mapping(out: Writer, match: Match) -> None:
    op, block = match.op, match.op.regions[0].block
    has_region = op.name in _WITH_REGION
    if not has_region:
        demand(body_of("fill", block.arg_types, False).matches(out, block), "has its own region")  # pyright: ignore
    payload = _payload_text(out, op) if has_region else ""
    out.write(payload + _operands_text(out, *_split(match)))
    if key := _LISTS.get(op.name):
        out.write(f" {key} = {I64_LIST.text(out, op.properties[key])}")
    out.write(out.dictionary(op.attributes))
    if has_region and not payload:
        with out.indented():
            out.new_line()
            out.write(f"({', '.join(map(out.argument, block.args))})")
            out.region(op.regions[0])


def _check_mapping(match: Match) -> None:
    op = match.op
    if key := _LISTS.get(op.name):
        listed = integers(op.properties[key])
        rank = max((len(shape_of(value.type)) for value in op.operands), default=0)
        is_complete = key != "permutation" or len(listed) == rank
        is_distinct = len(set(listed) & set(range(rank))) == len(listed)
        demand(is_complete and is_distinct, f"has invalid '{key}'")
    elif (block := op.regions[0].first_block) and len(block.args) == len(op.operands) - 1:
        raise VerifyException(
            f"has no region argument for its output, as in an older MLIR; {EXPECTED_RELEASE}"
        )
    _check_structured(match)


def _structured(name: str, props: dict[str, Property]) -> Form:
    if name in (*_WITH_REGION, *_LISTS):
        types, check = "all:Ts* -> Rs*", _check_mapping
        syntax = partial(_read_mapping, name), _write_mapping
    else:
        types, check = "inputs:Ts* outputs:T2s* -> Rs*", _check_structured
        syntax = partial(_read_named, name), _write_named
    syntax = (_read_generic, _write_generic) if name == "linalg.generic" else syntax
    return Form(name, types, syntax, props, check, regions=1, ends_in="linalg.yield")


_CAST = angled("linalg.type_fn").optional
_MAP_LIST = array_of(MAP)


def _props_of(name: str, named: NamedOp) -> dict[str, Property]:
    if name in _MATMULS:
        return {"cast": _CAST, _MAPS: _MAP_LIST.optional}
    if not named.has_strides:
        return {"cast": _CAST} if name == "linalg.copy" else {}
    rank = sum(map(str.isupper, named.loops.partition(":")[0]))
    factors = Property(
        lambda value: isinstance(value, DenseIntOrFPElementsAttr) and value.get_shape() == (rank,)
    )
    return {"strides": factors.optional, "dilations": factors.optional}


_INS_OUTS = " ins(%input : !S) outs(%output : !S2)"
_TILES = (
    "{ outer_dims_perm = $outer_dims_perm} inner_dims_pos = $inner_dims_pos"
    " inner_tiles = [%tiles/static_inner_tiles] into %dest# : !S -> !S2"
)
_TILING = {
    "inner_dims_pos": I64_LIST,
    "static_inner_tiles": I64_LIST,
    "outer_dims_perm": I64_LIST.optional,
}

FORMS = each(
    *(_structured(name, _props_of(name, named)) for name, named in NAMED_OPS.items()),
    _structured("linalg.contract", {"cast": _CAST, _MAPS: _MAP_LIST}),
    _structured(
        "linalg.elementwise", {"kind": angled("linalg.elementwise_kind"), _MAPS: _MAP_LIST.optional}
    ),
    _structured(
        "linalg.generic",
        {
            _MAPS: _MAP_LIST,
            "iterator_types": array_of(angled("linalg.iterator_type")),
            "doc": STRING.optional,
            "library_call": STRING.optional,
        },
    ),
    _structured("linalg.map", {}),
    *(_structured(name, {key: I64_LIST}) for name, key in _LISTS.items()),
    replace(yield_form("linalg.yield"), syntax="{ %values}#{ : !Ts}"),
    Form("linalg.index", "-> index", " $dim# : index", {"dim": I64}),
    Form(
        "linalg.softmax",
        "input:S output:S2 -> Rs*",
        f"# dimension($dimension){_INS_OUTS}{{ -> !Rs}}",
        {"dimension": I64},
    ),
    Form(
        "linalg.winograd_filter_transform winograd_input_transform winograd_output_transform",
        "input:S output:S2 -> R",
        f"# fmr($fmr){_INS_OUTS} -> !R",
        {"fmr": numbered_keyword("F_2_3 F_4_3 F_2_5", i32)},
    ),
    Form(
        "linalg.pack",
        "source:S dest:S2 padding:T? tiles:index* -> S2",
        " %source{ padding_value(%padding : !T)}" + _TILES,
        _TILING,
    ),
    Form("linalg.unpack", "source:S dest:S2 tiles:index* -> S2", " %source" + _TILES, _TILING),
)
