"""The gpu dialect: kernels, their launch, and device memory."""

from collections.abc import Sequence
from dataclasses import replace

from xdsl.dialects.builtin import (
    IntegerAttr,
    IntegerType,
    Signedness,
    UnitAttr,
    f16,
    f32,
    f64,
    i32,
    i64,
)
from xdsl.dialects.gpu import AsyncTokenType
from xdsl.ir import Attribute, BlockArgument, Operation, SSAValue
from xdsl.parser import Parser
from xdsl.utils.lexer import Span

from memdialect.syntax.forms.form import Form, each, other_attributes, yield_form
from memdialect.syntax.forms.func import (
    DICTIONARIES,
    FUNCTION,
    check_return,
    dictionary_texts,
    function_type,
    header_text,
    read_header,
    read_parameters,
)
from memdialect.syntax.forms.memref_checks import check_sizes
from memdialect.syntax.forms.properties import (
    ANY,
    ARRAY,
    FLAG,
    I32,
    I64,
    INDEX_VALUE,
    STRING,
    SYMBOL,
    SYMBOL_NAME,
    integer_list,
    integer_of,
    keyword,
)
from memdialect.syntax.forms.signature import INDEX, Match, demand, demand_types
from memdialect.syntax.reader import Parts, Reader
from memdialect.syntax.writer import Writer

_WORKGROUP_COUNT = "workgroup_attributions"
_MEMORIES = {"workgroup": "workgroup_attrib_attrs", "private": "private_attrib_attrs"}


def _read_attributions(reader: Reader, attributes: dict[str, Attribute]) -> list[Parser.Argument]:
    workgroup, private = (
        read_parameters(reader, attributes, key)[0] if reader.accept(word) else []
        for word, key in _MEMORIES.items()
    )
    attributes[_WORKGROUP_COUNT] = IntegerAttr(len(workgroup), i64)
    return workgroup + private


def _attributions_text(out: Writer, op: Operation, arguments: Sequence[BlockArgument]) -> str:
    count = integer_of(op.attributes[_WORKGROUP_COUNT])
    demand(I64.accepts(op.attributes[_WORKGROUP_COUNT]) and 0 <= count <= len(arguments), "")
    text = ""
    for word, group in zip(_MEMORIES, (arguments[:count], arguments[count:]), strict=True):
        extras = dictionary_texts(out, op, _MEMORIES[word], len(group))
        items = [out.argument(a, extra, " : ") for a, extra in zip(group, extras, strict=True)]
        text += f" {word}({', '.join(items)})" if items else ""
    return text


def _read_func(reader: Reader) -> Parts:
    attributes: dict[str, Attribute] = {}
    arguments = read_header(reader, attributes) + _read_attributions(reader, attributes)
    if reader.accept("kernel"):
        attributes["gpu.kernel"] = UnitAttr()
    attributes |= reader.keyword_dictionary()
    return Parts(attributes=attributes, regions=[reader.parse_region(arguments)])


def _write_func(out: Writer, match: Match) -> None:
    op = match.op
    arguments = op.regions[0].blocks[0].args[len(function_type(op).inputs) :]
    out.write(header_text(out, op) + _attributions_text(out, op, arguments))
    others = other_attributes(op, "sym_name", _WORKGROUP_COUNT, *FUNCTION, *_MEMORIES.values())
    if others.get("gpu.kernel") == UnitAttr():
        del others["gpu.kernel"]
        out.write(" kernel")
    out.write(out.dictionary(others, " attributes "))
    out.region(op.regions[0])


def _check_leading_arguments(op: Operation, types: Sequence[Attribute]) -> None:
    block = op.regions[0].first_block
    demand(block, "needs a body")
    demand_types(block.args[: len(types)] if block else (), types, "the arguments of its region")


# The region of a launch takes the ids of block and thread, then their ranges, then the clusters'.
_LEVELS = {"clusters": ("c", 12, 15), "blocks": ("g", 0, 6), "threads": ("b", 3, 9)}


def _read_launch(reader: Reader) -> Parts:
    results = [AsyncTokenType()] if reader.accept("async") else []
    after = reader.values("[", AsyncTokenType(), "]") if reader.at("[") else []
    names: dict[int, Span] = {}
    sizes: dict[str, list[list[SSAValue]]] = {"clusters": [[], [], []]}
    for word, (_, first_id, first_size) in _LEVELS.items():
        if word == "clusters" and not reader.at(word):
            continue
        reader.require(word)
        ids = reader.bracketed("(", reader.new_name, ")")
        reader.require("in")
        ranges, uses = reader.assignments()
        demand(len(ids) == len(ranges) == 3, f"expected three dimensions of {word}")
        names |= dict(enumerate(ids, first_id)) | dict(enumerate(ranges, first_size))
        sizes[word] = [[reader.resolve_operand(use, INDEX)] for use in uses]
    shared = [reader.value(i32)] if reader.accept("dynamic_shared_memory_size") else []
    attributes: dict[str, Attribute] = {}
    for key in ("module", "function"):
        if reader.accept(key):
            reader.require("(")
            attributes[key] = reader.parse_attribute()
            reader.require(")")
    arguments = [reader.Argument(names[index], INDEX) for index in sorted(names)]
    body = reader.parse_region(arguments + _read_attributions(reader, attributes))
    operands = [after, *sizes["blocks"], *sizes["threads"], *sizes["clusters"], shared]
    return Parts(operands, results, attributes | reader.attribute_dictionary(), [body])


def _write_launch(out: Writer, match: Match) -> None:
    op = match.op
    arguments = op.regions[0].blocks[0].args
    out.write(" async" if op.results else "")
    out.write(f" [{out.values(match['after'])}]" if match["after"] else "")
    for word, (prefix, first_id, first_size) in _LEVELS.items():
        if sizes := [size for axis in "xyz" for size in match[prefix + axis]]:
            out.write(f" {word}({out.values(arguments[first_id : first_id + 3])})")
            out.write(f" in {out.assignments(arguments[first_size : first_size + 3], sizes)}")
    if match["shared"]:
        out.write(f" dynamic_shared_memory_size {out.values(match['shared'])}")
    for key in ("module", "function"):
        out.write(f" {key}({out.text(op.properties[key])})" if key in op.properties else "")
    out.write(_attributions_text(out, op, arguments[18 if match["cx"] else 12 :]))
    out.region(op.regions[0])
    out.write(out.dictionary(other_attributes(op, "module", "function", _WORKGROUP_COUNT)))


def _grid(kind: str) -> str:
    sizes = [f"{prefix}{axis}:{kind}" for prefix in "gbc" for axis in "xyz"]
    return " ".join(
        ["after:token*", *sizes[:6], *(f"{size}?" for size in sizes[6:]), "shared:i32?"]
    )


def _fragment_element(matrix: Attribute) -> Attribute:
    """The element type of a `!gpu.mma_matrix`, which xDSL holds as text."""
    octets = [IntegerType(8, sign) for sign in (Signedness.SIGNED, Signedness.UNSIGNED)]
    types = {str(kind): kind for kind in (f16, f32, f64, i32, *octets)}
    name = str(matrix).partition(",")[0].rpartition("x")[2].strip()
    demand(name in types, f"cannot have the type {matrix}")
    return types[name]


_ASYNC = "{ async+}{ [%after]}"
_BOUND = "{ upper_bound $upper_bound}#"
_BOUNDED = {"upper_bound": INDEX_VALUE.optional}
_REDUCTION = keyword(
    "#gpu<all_reduce_op ",
    "add mul minui minsi minnumf maxui maxsi maxnumf and or xor minimumf maximumf",
)
_MATRIX = {"leadDimension": INDEX_VALUE, "transpose": FLAG}
_ELEMENTWISE = "addf mulf subf maxf minf divf addi muli subi divs divu negatef negates extf"

FORMS = each(
    Form(
        "gpu.module",
        "",
        " $sym_name{ <$offloadingHandler>}{ $targets}#attributes&",
        {"sym_name": SYMBOL_NAME, "offloadingHandler": ANY.optional, "targets": ARRAY.optional},
        regions=1,
        ends_in="",
        isolated=True,
    ),
    Form(
        "gpu.binary",
        "",
        " $sym_name{ <$offloadingHandler>}# $objects",
        {
            "sym_name": SYMBOL_NAME,
            "offloadingHandler": ANY.defaulting_to("#gpu.select_object"),
            "objects": ARRAY,
        },
    ),
    Form(
        "gpu.func",
        "",
        (_read_func, _write_func),
        FUNCTION
        | dict.fromkeys(_MEMORIES.values(), DICTIONARIES)
        | {
            f"known_{level}_size": integer_list(i32).optional
            for level in ("block", "grid", "cluster")
        },
        lambda match: _check_leading_arguments(match.op, function_type(match.op).inputs.data),
        regions=1,
        parents=["gpu.module"],
        isolated=True,
    ),
    replace(yield_form("gpu.return", "gpu.func"), check=check_return),
    yield_form("gpu.yield"),
    Form(
        "gpu.launch",
        f"{_grid('index')} -> token?",
        (_read_launch, _write_launch),
        {"module": SYMBOL.optional, "function": SYMBOL.optional},
        lambda match: _check_leading_arguments(match.op, [INDEX] * (18 if match["cx"] else 12)),
        regions=1,
    ),
    Form("gpu.terminator", "", "#", parents=["gpu.launch"], terminator=True),
    Form(
        "gpu.launch_func",
        f"{_grid('X')} arguments:Ts* stream:T? -> token?",
        _ASYNC + "{ <%stream : !T>} $kernel{ clusters in (%cx, %cy, %cz)}"
        " blocks in (%gx, %gy, %gz) threads in (%bx, %by, %bz){ : !X=index}"
        "{ dynamic_shared_memory_size %shared}{ args(%%arguments)}#",
        {"kernel": SYMBOL},
    ),
    Form("gpu.wait", "after:token* -> token?", _ASYNC + "#"),
    Form(
        "gpu.alloc",
        "after:token* sizes:index* symbols:index* -> M token?",
        _ASYNC + "{ host_shared$hostShared} (%sizes){[%symbols]}# : !M",
        {"hostShared": FLAG},
        check_sizes,
    ),
    Form("gpu.dealloc", "after:token* memref:M -> token?", _ASYNC + " %memref# : !M"),
    Form("gpu.memcpy", "after:token* to:M from:M2 -> token?", _ASYNC + " %to, %from : !M, !M2#"),
    Form("gpu.memset", "after:token* to:M value:T -> token?", _ASYNC + " %to, %value : !M, !T#"),
    Form("gpu.host_register host_unregister", "memref:U", " %memref# : !U"),
    Form("gpu.set_default_device", "device:i32", "# %device"),
    Form("gpu.dynamic_shared_memory", "-> M", "# : !M", pure=True),
    Form("gpu.barrier", "", "#"),
    Form("gpu.printf", "values:Ts*", " $format#{, %values : !Ts}", {"format": STRING}),
    Form(
        "gpu.thread_id block_id global_id block_dim grid_dim"
        " cluster_id cluster_dim cluster_block_id cluster_dim_blocks",
        "-> index",
        f" $dimension{_BOUND}",
        {"dimension": keyword("#gpu<dim ", "x y z"), **_BOUNDED},
        pure=True,
    ),
    Form("gpu.lane_id", "-> index", _BOUND, _BOUNDED, pure=True),
    Form(
        "gpu.subgroup_id subgroup_size num_subgroups",
        "-> index",
        f"{_BOUND} : index",
        _BOUNDED,
        pure=True,
    ),
    Form(
        "gpu.shuffle",
        "value:T offset:i32 width:i32 -> T i1",
        " $mode %value, %offset, %width# : !T",
        {"mode": keyword("#gpu<shuffle_mode ", "xor up down idx")},
    ),
    Form(
        "gpu.rotate",
        "value:T -> T i1",
        " %value, $offset, $width# : !T",
        {"offset": I32, "width": I32},
    ),
    Form(
        "gpu.all_reduce",
        "value:T -> T",
        "{ $op} %value{ uniform$uniform}&# : !fn",
        {"op": _REDUCTION.optional, "uniform": FLAG},
        regions=1,
        isolated=True,
    ),
    Form(
        "gpu.subgroup_reduce",
        "value:T -> T",
        " $op %value{ uniform$uniform}{ cluster(size = $cluster_size{, stride = $cluster_stride})}"
        "# : !fn",
        {
            "op": _REDUCTION,
            "uniform": FLAG,
            "cluster_size": I32.optional,
            "cluster_stride": I32.defaulting_to("1 : i32"),
        },
    ),
    Form(
        "gpu.subgroup_broadcast",
        "value:T lane:i32? -> T",
        " %value, $broadcast_type{ %lane}# : !T",
        {"broadcast_type": keyword("#gpu<broadcast ", "first_active_lane specific_lane")},
    ),
    Form(
        "gpu.subgroup_mma_load_matrix",
        "memref:M indices:index* -> T",
        " %memref[%indices]# : !M -> !T",
        _MATRIX,
    ),
    Form(
        "gpu.subgroup_mma_store_matrix",
        "value:T memref:M indices:index*",
        " %value, %memref[%indices]# : !T, !M",
        _MATRIX,
    ),
    Form(
        "gpu.subgroup_mma_constant_matrix",
        "value:fragment(T) -> T",
        " %value# : !T",
        functions={"fragment": _fragment_element},
    ),
    Form(
        "gpu.subgroup_mma_extract_thread_local",
        "matrix:T indices:index* -> R",
        " %matrix[%indices]# : !T -> !R",
    ),
    Form(
        "gpu.subgroup_mma_insert_thread_local",
        "value:T matrix:T2 indices:index* -> R",
        " %value, %matrix[%indices]# : !T, !T2 -> !R",
    ),
    Form(
        "gpu.warp_execute_on_lane_0",
        "lane:index values:Ts* -> Rs*",
        "(%lane)[$warp_size]{ args(%values : !Ts)}!->Rs&#",
        {"warp_size": I64},
        regions=1,
        ends_in="gpu.yield",
        implicit=True,
    ),
    Form(
        "gpu.subgroup_mma_compute",
        "a:T b:T2 c:R -> R",
        " %a, %b, %c# : !T, !T2 -> !R",
        {"a_transpose": FLAG, "b_transpose": FLAG},
    ),
    Form(
        "gpu.subgroup_mma_elementwise",
        "values:Ts* -> R",
        " $opType %values# : !fn",
        {"opType": keyword("#gpu<mma_element_wise ", _ELEMENTWISE)},
    ),
)
