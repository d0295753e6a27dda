"""Programs in xDSL's own dialects, as its pipelines leave them."""

import re

import pytest
from xdsl.passes import PassPipeline
from xdsl.transforms import get_all_passes

from memdialect import Behaviour, Control, Target, plan_module
from memdialect.syntax import create_context, parse_module, print_module
from tests import upstream
from tests.stencils import smoothing


def lowered(text, pipeline=""):
    ctx = create_context()
    module = parse_module(ctx, text)
    PassPipeline.parse_spec(get_all_passes(), pipeline).apply(ctx, module)
    return module


def planned_bytes(module, **options):
    plan = plan_module(module, **options)
    assert not plan.unplanned
    module.verify()
    return plan.pools[0].after


def generic(source, target, element, read="(i, j)"):
    type_ = f"memref<8x8x{element}>"
    return f"""
      linalg.generic {{
        indexing_maps = [affine_map<(i, j) -> {read}>, affine_map<(i, j) -> (i, j)>],
        iterator_types = ["parallel", "parallel"]
      }} ins({source} : {type_}) outs({target} : {type_}) {{
      ^bb0(%p: {element}, %o: {element}):
        %r = arith.mulf %p, %p : {element}
        linalg.yield %r : {element}
      }}"""


def between(middle, element="f64"):
    """A function in which `middle` makes %b from %a."""
    type_ = f"memref<8x8x{element}>"
    return f"""
    func.func public @f(%x: {type_}, %y: {type_}) {{
      %zero = arith.constant 0.0 : {element}
      %a = memref.alloc() : {type_}
      %b = memref.alloc() : {type_}
      {generic("%x", "%a", element)} {middle} {generic("%b", "%y", element)}
      func.return
    }}"""


STREAM = "convert-linalg-to-memref-stream"
OPTIMIZED = (
    f"{STREAM},memref-stream-infer-fill,memref-stream-unnest-out-parameters,"
    "memref-stream-fold-fill,memref-stream-generalize-fill,memref-stream-interleave"
)
LOOPS = f"{STREAM},memref-streamify,convert-memref-stream-to-loops"
STAGES = [
    *(
        "",
        STREAM,
        f"{STREAM},memref-streamify",
        LOOPS,
        f"{LOOPS},canonicalize,scf-for-loop-flatten",
    ),
    *(OPTIMIZED, f"{OPTIMIZED},memref-streamify"),
]
PRODUCT = """
  linalg.generic {indexing_maps = [affine_map<(i, j) -> ()>, affine_map<(i, j) -> (i, j)>],
                  iterator_types = ["parallel", "parallel"]}
      ins(%zero : f64) outs(%b : memref<8x8xf64>) {
  ^bb0(%p: f64, %o: f64):
    linalg.yield %p : f64
  }
  linalg.generic {
    indexing_maps = [affine_map<(i, j, k) -> (i, k)>, affine_map<(i, j, k) -> (k, j)>,
                     affine_map<(i, j, k) -> (i, j)>],
    iterator_types = ["parallel", "parallel", "reduction"]
  } ins(%a, %x : memref<8x8xf64>, memref<8x8xf64>) outs(%b : memref<8x8xf64>) {
  ^bb0(%p: f64, %q: f64, %o: f64):
    %m = arith.mulf %p, %q : f64
    %r = arith.addf %o, %m : f64
    linalg.yield %r : f64
  }"""


@pytest.mark.parametrize("pipeline", STAGES)
@pytest.mark.parametrize(
    ("middle", "size"),
    [
        (generic("%a", "%b", "f64"), 512),
        (generic("%a", "%b", "f64", "(j, i)"), 1024),
        (PRODUCT, 1024),
    ],
    ids=["elementwise", "transposed", "product"],
)
def test_memref_stream_takes_what_linalg_takes(pipeline, middle, size):
    assert planned_bytes(lowered(between(middle), pipeline)) == size


@pytest.mark.parametrize("pipeline", [STREAM, OPTIMIZED])
def test_memref_stream_is_tiled(pipeline):
    type_ = "memref<8x8xf64>"
    rows = [[float((3 * i + j) % 5) for j in range(8)] for i in range(8)]
    text = (
        between(PRODUCT).replace("public", "private")
        + f"""
    memref.global "private" @x : {type_} = dense<{rows}>
    memref.global "private" @y : {type_} = uninitialized
    func.func private @printMemrefF64(memref<*xf64>)
    func.func @main() {{
      %x = memref.get_global @x : {type_}
      %y = memref.get_global @y : {type_}
      func.call @f(%x, %y) : ({type_}, {type_}) -> ()
      %shown = memref.cast %y : {type_} to memref<*xf64>
      func.call @printMemrefF64(%shown) : (memref<*xf64>) -> ()
      func.return
    }}"""
    )
    module = lowered(text, pipeline)
    assert planned_bytes(module, shrink=True) < 1024
    loops = print_module(lowered(print_module(module), "convert-memref-stream-to-loops"))
    assert upstream.run(loops).split("data =")[1] == upstream.run(text).split("data =")[1]


@pytest.mark.parametrize("last", ["", ",memref-streamify", LOOPS.removeprefix(STREAM)])
def test_packed_lanes(last):
    module = lowered(
        between(generic("%a", "%b", "f32"), "f32"), f"{STREAM},memref-stream-legalize{last}"
    )
    assert planned_bytes(module) == 256


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("arith.constant 8 : index", "arith.constant 7 : index"),
        (
            r"(%\w+ = memref_stream.read .*\n.*\n).*write %\w+(.*\n)",
            r"%k = arith.constant 0.0 : f64 memref_stream.write %k\2\1",
        ),
    ],
    ids=["short", "ahead"],
)
def test_streams_that_loops_consume_out_of_step(old, new):
    text = print_module(lowered(between(generic("%a", "%b", "f64")), LOOPS))
    assert planned_bytes(lowered(re.sub(old, new, text))) == 1024


@pytest.mark.parametrize("pipeline", [OPTIMIZED, f"{OPTIMIZED},memref-streamify"])
def test_a_reduction_with_an_initial_value_overwrites(pipeline):
    earlier = generic("%x", "%b", "f64") + generic("%b", "%y", "f64")
    earlier += "%c = memref.alloc() : memref<8x8xf64>"
    earlier += generic("%y", "%c", "f64") + generic("%c", "%y", "f64")
    assert planned_bytes(lowered(between(earlier + PRODUCT), pipeline)) == 1024


def through_pointers(extra=""):
    return f"""
    func.func @f(%i: index, %k: f64, %slot: !ptr_xdsl.ptr) -> f64 {{
      %a = memref.alloc() : memref<4xf64>
      %b = memref.alloc() : memref<4xf64>
      %p = ptr_xdsl.to_ptr %a : memref<4xf64> -> !ptr_xdsl.ptr
      {extra}
      memref.store %k, %a[%i] : memref<4xf64>
      %x = memref.load %a[%i] : memref<4xf64>
      memref.store %x, %b[%i] : memref<4xf64>
      %y = memref.load %b[%i] : memref<4xf64>
      // LATER
      func.return %y : f64
    }}"""


def test_pointers_into_buffers():
    lower = "convert-memref-to-ptr"
    assert planned_bytes(lowered(through_pointers(), lower)) == 32
    late = through_pointers().replace("// LATER", "%z = ptr_xdsl.load %p : !ptr_xdsl.ptr -> f64")
    assert planned_bytes(lowered(late, lower)) == 64
    stored = through_pointers("ptr_xdsl.store %p, %slot : !ptr_xdsl.ptr, !ptr_xdsl.ptr")
    assert planned_bytes(lowered(stored, lower), arena="global") == 64


def test_stencil_temporaries_with_negative_offsets():
    module = lowered(smoothing(0, 16), "convert-stencil-to-ll-mlir")
    assert "offset: -3" in print_module(module)
    assert planned_bytes(module) == 8 * (14 + 12)
    main = """
      func.func @main() {
        %three = arith.constant 3.0 : f64
        %x = memref.alloca() : memref<16xf64>
        %y = memref.alloca() : memref<16xf64>
        linalg.fill ins(%three : f64) outs(%x : memref<16xf64>)
        func.call @smooth(%x, %y) : (memref<16xf64>, memref<16xf64>) -> ()
        affine.for %i = 4 to 12 {
          %v = affine.load %y[%i] : memref<16xf64>
          vector.print %v : f64
        }
        func.return
      }"""
    functions = print_module(module).partition("{")[2].rpartition("}")[0]
    assert upstream.run(functions + main).split() == ["756030"] * 8


@pytest.mark.parametrize("argument", ["!acc.lane", "memref<8xi8>"])
def test_the_arguments_of_a_payload_do_not_escape(argument):
    module = lowered(f"""
        func.func @f(%x: memref<64xi8>, %y: memref<64xi8>) {{
          %t = memref.alloc() : memref<64xi8>
          "acc.run"(%x, %t) ({{
          ^bb0(%in: {argument}, %out: {argument}):
            "acc.done"(%in) : ({argument}) -> ()
          }}) : (memref<64xi8>, memref<64xi8>) -> ()
          memref.copy %t, %y : memref<64xi8> to memref<64xi8>
          return
        }}""")
    ops = {"acc.run": Behaviour(reads=(0,), overwrites=(1,), control=Control.PAYLOAD)}
    if "memref" in argument:
        ops["acc.done"] = Behaviour(pure=True)
    assert planned_bytes(module, target=Target(ops=ops)) == 64
