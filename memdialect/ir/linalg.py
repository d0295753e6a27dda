"""The loops of linalg's structured ops: one table for every named op."""

from functools import cache
from typing import NamedTuple, cast

from xdsl.dialects.builtin import AffineMapAttr, MemRefType
from xdsl.ir import Block, Operation, Region, SSAValue
from xdsl.ir.affine import (
    AffineBinaryOpKind,
    AffineConstantExpr,
    AffineDimExpr,
    AffineExpr,
    AffineMap,
)

from memdialect.ir.affine import combine
from memdialect.ir.attributes import elements, integer, integers, shape_of
from memdialect.ir.interning import segments_attr
from memdialect.ir.ops import nested_ops, op_name

Structure = tuple[tuple[AffineMap, ...], tuple[str, ...]]
"""The indexing map of each operand, and the iterator type of each loop."""

MEMOIZED_MAPS = "linalg.memoized_indexing_maps"
_FACTORS = ("strides", "dilations")


class NamedOp(NamedTuple):
    """The definition of one of linalg's named ops, such as `linalg.matvec`."""

    body: str
    """The name of its formula in `forms.linalg_bodies`."""
    loops: str = ""
    """
    A letter for each loop, then after `:` the subscripts of each operand; empty if elementwise.
    A capital is an offset in a window, which the first operand adds to the same small letter.
    """
    has_strides: bool = False


def _named_ops() -> dict[str, NamedOp]:
    elementwise = "abs add ceil copy div div_unsigned erf exp fill floor log max min mul negf powf"
    elementwise += " reciprocal round rsqrt select sqrt square sub tanh"
    ops = {name: NamedOp(name) for name in elementwise.split()}
    ops["fill_rng_2d"] = NamedOp("random", "mn:,,,mn")
    products = {
        "matmul": "mnk:mk,kn,mn",
        "batch_matmul": "bmnk:bmk,bkn,bmn",
        "batch_reduce_matmul": "bmnk:bmk,bkn,mn",
        "matvec": "mk:mk,k,m",
        "vecmat": "nk:k,kn,n",
        "batch_matvec": "bmk:bmk,bk,bm",
        "batch_vecmat": "bnk:bk,bkn,bn",
        "dot": "k:k,k,",
        "mmt4d": "mnkxyz:mkxz,nkyz,mnxy",
        "batch_mmt4d": "bmnkxyz:bmkxz,bnkyz,bmnxy",
        "conv_1d": "wW:w,W,w",
        "conv_2d": "hwHW:hw,HW,hw",
        "conv_3d": "dhwDHW:dhw,DHW,dhw",
    }
    convolutions = {
        "conv_1d_nwc_wcf": "nwfWc:nwc,Wcf,nwf",
        "conv_1d_ncw_fcw": "nfwcW:ncw,fcW,nfw",
        "conv_2d_nhwc_hwcf": "nhwfHWc:nhwc,HWcf,nhwf",
        "conv_2d_nhwc_fhwc": "nhwfHWc:nhwc,fHWc,nhwf",
        "conv_2d_nchw_fchw": "nfhwcHW:nchw,fcHW,nfhw",
        "conv_2d_ngchw_fgchw": "ngfhwcHW:ngchw,fgcHW,ngfhw",
        "conv_2d_ngchw_gfchw": "ngfhwcHW:ngchw,gfcHW,ngfhw",
        "conv_2d_nhwgc_gfhwc": "nhwgfHWc:nhwgc,gfHWc,nhwgf",
        "conv_3d_ndhwc_dhwcf": "ndhwfDHWc:ndhwc,DHWcf,ndhwf",
        "conv_3d_ncdhw_fcdhw": "nfdhwcDHW:ncdhw,fcDHW,nfdhw",
        "depthwise_conv_1d_nwc_wc": "nwcW:nwc,Wc,nwc",
        "depthwise_conv_1d_ncw_cw": "nwcW:ncw,cW,ncw",
        "depthwise_conv_1d_nwc_wcm": "nwcmW:nwc,Wcm,nwcm",
        "depthwise_conv_2d_nhwc_hwc": "nhwcHW:nhwc,HWc,nhwc",
        "depthwise_conv_2d_nchw_chw": "nhwcHW:nchw,cHW,nchw",
        "depthwise_conv_2d_nhwc_hwcm": "nhwcmHW:nhwc,HWcm,nhwcm",
        "depthwise_conv_3d_ndhwc_dhwc": "ndhwDHWc:ndhwc,DHWc,ndhwc",
        "depthwise_conv_3d_ncdhw_cdhw": "ndhwDHWc:ncdhw,cDHW,ncdhw",
        "depthwise_conv_3d_ndhwc_dhwcm": "ndhwmDHWc:ndhwc,DHWcm,ndhwcm",
    }
    ops |= {name: NamedOp("product", loops) for name, loops in products.items()}
    ops |= {name: NamedOp("product", loops, True) for name, loops in convolutions.items()}

    quantized = {f"quantized_{name}": name for name in ("matmul", "batch_matmul")}
    for layout in ("nhwc_hwcf", "nhwc_fhwc", "nchw_fchw", "ngchw_gfchw", "nhwgc_gfhwc"):
        quantized[f"conv_2d_{layout}_q"] = f"conv_2d_{layout}"
    for name in (
        "conv_3d_ndhwc_dhwcf",
        "depthwise_conv_2d_nhwc_hwc",
        "depthwise_conv_2d_nhwc_hwcm",
    ):
        quantized[f"{name}_q"] = name
    for name, plain in quantized.items():
        # Two scalar zero points come before the output.
        loops = ",,,".join(ops[plain].loops.rsplit(",", 1))
        ops[name] = NamedOp("quantized_product", loops, ops[plain].has_strides)

    poolings = {
        "nwc": "sum max min max_unsigned min_unsigned",
        "nhwc": "sum max min max_unsigned min_unsigned",
        "ndhwc": "sum max min",
        "ncw": "sum max",
        "nchw": "sum max",
    }
    for layout, kinds in poolings.items():
        window = layout.strip("nc").upper()
        loops = f"{layout}{window}:{layout},{window},{layout}"
        ops |= {f"pooling_{layout}_{k}": NamedOp(f"pool_{k}", loops, True) for k in kinds.split()}
    return {f"linalg.{name}": op for name, op in ops.items()}


NAMED_OPS = _named_ops()


def loop_structure(op: Operation) -> Structure | None:
    """
    The indexing map of each operand of a valid structured op, with strides and dilations filled
    in, and "parallel" or "reduction" for each loop. None for any other op.
    """
    name = op_name(op)
    if not name.startswith("linalg."):
        return None
    if written := op.get_attr_or_prop("indexing_maps") or op.attributes.get(MEMOIZED_MAPS):
        maps = tuple(cast(AffineMapAttr, item).data for item in elements(written))
        if name == "linalg.generic":
            kinds = elements(op.get_attr_or_prop("iterator_types"))
            return maps, tuple(str(getattr(kind, "data", kind)) for kind in kinds)
        if maps and (name in NAMED_OPS or name in ("linalg.contract", "linalg.elementwise")):
            return _with_iterators(maps)
    return implied_structure(op)


def implied_structure(op: Operation) -> Structure | None:
    """`loop_structure`, as if the op listed no maps."""
    name = op_name(op)
    named = NAMED_OPS.get(name)
    if named and named.loops:
        return structure_of(named.loops, *(integers(op.get_attr_or_prop(key)) for key in _FACTORS))
    ranks = tuple(len(shape_of(value.type)) for value in op.operands)
    if name == "linalg.fill":
        return _projections(((), tuple(range(ranks[-1]))), ranks[-1])
    if named or name in ("linalg.map", "linalg.elementwise"):
        return _projections(tuple(tuple(range(rank)) for rank in ranks), ranks[-1])
    if name not in ("linalg.transpose", "linalg.broadcast", "linalg.reduce"):
        return None
    key = "permutation" if name == "linalg.transpose" else "dimensions"
    listed = integers(op.get_attr_or_prop(key))
    rank = max(ranks)
    every, others = tuple(range(rank)), tuple(d for d in range(rank) if d not in listed)
    if name == "linalg.transpose":
        return _projections((tuple(map(listed.index, every)), every), rank)
    if name == "linalg.broadcast":
        return _projections((others, every), rank)
    count = len(ranks) // 2
    return _projections((every,) * count + (others,) * count, rank)


@cache
def _projections(subscripts: tuple[tuple[int, ...], ...], rank: int) -> Structure:
    return _with_iterators(
        tuple(AffineMap(rank, 0, tuple(map(AffineDimExpr, dims))) for dims in subscripts)
    )


def _with_iterators(maps: tuple[AffineMap, ...]) -> Structure:
    """A loop is a reduction if it does not move through the output."""
    moving = {e.position for e in maps[-1].results if isinstance(e, AffineDimExpr)}
    loops = range(maps[-1].num_dims)
    return maps, tuple("parallel" if loop in moving else "reduction" for loop in loops)


@cache
def structure_of(
    spelling: str, strides: tuple[int, ...] = (), dilations: tuple[int, ...] = ()
) -> Structure:
    """The structure that a `NamedOp.loops` spells, with these strides and dilations."""
    loops, _, operands = spelling.partition(":")
    windows = [letter.lower() for letter in loops if letter.isupper()]

    def scaled(letter: str, factors: tuple[int, ...]) -> AffineExpr:
        factor = factors[windows.index(letter.lower())] if factors else 1
        loop = AffineDimExpr(loops.index(letter))
        return combine(AffineBinaryOpKind.Mul, loop, AffineConstantExpr(factor))

    def subscript(letter: str, operand: int) -> AffineExpr:
        if operand or letter not in windows:
            return AffineDimExpr(loops.index(letter))
        offset = scaled(letter.upper(), dilations)
        return combine(AffineBinaryOpKind.Add, scaled(letter, strides), offset)

    return _with_iterators(
        tuple(
            AffineMap(len(loops), 0, tuple(subscript(letter, operand) for letter in letters))
            for operand, letters in enumerate(operands.split(","))
        )
    )


def index_ops(op: Operation) -> dict[Operation, int]:
    """Each `linalg.index` in the body of `op`, with its loop."""
    return {
        inner: integer(inner.get_attr_or_prop("dim")) or 0
        for inner in nested_ops(op)
        if op_name(inner) == "linalg.index"
    }


def assigning_op(op_type: type[Operation], source: SSAValue, target: SSAValue) -> Operation:
    """Build a `linalg.copy` or a `linalg.fill`. xDSL's builders take only integers and floats."""
    from xdsl.dialects.linalg.ops import YieldOp

    element = cast(MemRefType, target.type).element_type
    body = Block(arg_types=[element, element])
    body.add_op(YieldOp(body.args[0]))
    segments = {"operandSegmentSizes": segments_attr(1, 1)}
    return op_type.create(operands=[source, target], properties=segments, regions=[Region(body)])
