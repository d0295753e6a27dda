"""Odd files, limits, errors and what survives."""

import io
import subprocess
import sys

import pytest
from xdsl.dialects import affine, arith, linalg, memref
from xdsl.dialects.builtin import MemRefType, f32
from xdsl.transforms.canonicalize import CanonicalizePass
from xdsl.transforms.common_subexpression_elimination import CommonSubexpressionElimination
from xdsl.transforms.dead_code_elimination import DeadCodeElimination

from memdialect.diagnostics import PlanError, source_position
from memdialect.syntax import (
    MAX_NESTING,
    ReadError,
    create_context,
    parse_module,
    print_module,
    reading,
    verify_module,
    write_module,
)
from tests.upstream import mlir_opt, require

PARAMETERS = "%m: memref<4xf32>, %w: memref<8xf32>, %i: index, %x: f32, %n: i32, %b: i1"
SAMPLE = "func.func @f(%x: f32) -> f32 {\n  return %x : f32\n}\n"


def read(text, **options):
    module = parse_module(create_context(), text, "in.mlir", **options)
    verify_module(module)
    return module


def function(body):
    return f"func.func @f({PARAMETERS}) {{\n{body}\nreturn\n}}"


@pytest.mark.parametrize(
    "variant",
    [
        b"\xef\xbb\xbf" + SAMPLE.encode(),
        "\ufeff" + SAMPLE,
        SAMPLE.replace("\n", "\r\n"),
        "// old Macintosh\r" + SAMPLE.replace("\n", "\r"),
        b"// caf\xe9\n" + SAMPLE.encode(),
        SAMPLE.rstrip(),
        SAMPLE + "// no newline",
    ],
)
def test_encodings_and_line_ends(variant):
    assert print_module(read(variant)) == print_module(read(SAMPLE))


@pytest.mark.parametrize("text", ["", "\n", "// nothing\n", b"\xef\xbb\xbf"])
def test_a_file_without_ops_is_an_empty_module(text):
    assert print_module(read(text)) == "builtin.module {\n}\n"


def test_latin1_in_a_string_keeps_its_bytes():
    text = print_module(read(b'"t.op"() {a = "\xe9", b = #t.x<"\xe9">} : () -> ()'))
    assert '{a = "\\E9", b = #t.x<"\\E9">}' in text


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (b"ML\xefR\x0dMLIR", "bytecode"),
        *((SAMPLE.encode(name), "UTF-16") for name in ("utf-16", "utf-16-le", "utf-16-be")),
        (SAMPLE[:-3], "in.mlir:2:18: error: unexpected end of file"),
        ("\n foo.bar %x", "2:2: error: unknown op 'foo.bar'.*--mlir-print-op-generic"),
        (function("%g = memref.aloc()"), "did you mean 'memref.alloc'"),
        (function("omp.parallel {}"), "'omp.parallel' in custom form; print the input with"),
        (function("%g = tensor.generate %i"), "bufferize"),
        ('"mem.nonsense"() : () -> ()', "unknown op 'mem.nonsense'"),
        ("func.func private @f(memref<9223372036854775808xi8>)", "63 bits"),
        ('"t.op"() : () -> () loc(#a)\n#a = loc(#a)', "undefined alias '#a'"),
        ('"t.op"() {a = "open} : () -> ()', "not closed"),
    ],
)
def test_unreadable_input(text, message):
    with pytest.raises(ReadError, match=message):
        read(text)


OLDER = [
    "linalg.map ins(%m : memref<4xf32>) outs(%m : memref<4xf32>) (%p: f32) {linalg.yield %p : f32}",
    "%t = bufferization.to_tensor %m : memref<4xf32>",
    "%t = bufferization.to_memref %m : memref<4xf32>",
    "%s = memref.expand_shape %w [[0, 1]] : memref<8xf32> into memref<2x4xf32>",
    "%v = vector.splat %x : vector<4xf32>",
    '"memref.assume_alignment"(%m) <{alignment = 16 : i32}> : (memref<4xf32>) -> ()',
    '"llvm.call"() <{callee = @g, operandSegmentSizes = array<i32: 0, 0>}> : () -> ()',
]


@pytest.mark.parametrize("body", OLDER)
def test_older_syntax_names_the_release(body):
    with pytest.raises((ReadError, PlanError), match=r"^in\.mlir:2:.*MLIR 22 is expected"):
        read(function(body))


@pytest.mark.parametrize(
    "body",
    [
        "llvm.invoke @g() to ^a unwind ^b : () -> ()",
        "%t = nvvm.read.ptx.sreg.tid.x : i32",
        "%t = tensor.empty() {tag} : tensor<4xf32>",
        "%y = arith.negf %x : f32, f32",
        "scf.if %b { %y = arith.negf (%x) : f32 }",
    ],
)
def test_an_unreadable_custom_form_points_to_the_generic_one(body):
    with pytest.raises(ReadError, match=r"^in\.mlir:2:") as caught:
        read(function(body))
    assert caught.value.message.count("--mlir-print-op-generic") == 1


INVALID = [
    "%u = llvm.mlir.undef : !llvm.array<2 x i8>\nllvm.extractvalue %u[2] : !llvm.array<2 x i8>",
    "%u = llvm.mlir.undef : !llvm.array<2 x i8>\nllvm.insertvalue %n, %u[0] : !llvm.array<2 x i8>",
    "%y = arith.addf %x, %n : f32",
    "%y = arith.addf %n, %n : i32",
    '%y = "arith.addf"(%x, %x) : (f32, f32) -> f64',
    "%y = arith.addf %x, %nowhere : f32",
    "%y = arith.addf %x, %z : f32\n%z = arith.negf %x : f32",
    "%y = arith.negf %y : f32",
    "%x = arith.negf %x : f32",
    "%y = arith.extf %x : f32 to f16",
    "%y = arith.index_cast %n : i32 to i64",
    "%y = arith.addf %x, %x fastmath<quick> : f32",
    '%y = "arith.constant"() <{value = 1 : i32}> : () -> i64',
    "%y = arith.constant 300 : i8",
    "%y = arith.constant dense<[1.0, 2.0]> : vector<3xf16>",
    '%y = arith.constant dense<"0x0000"> : vector<3xf32>',
    "scf.if %b { %y = arith.negf %x : f32 }\n%z = arith.negf %y : f32",
    "scf.if %b { %y = arith.negf %z : f32 }\n%z = arith.negf %x : f32",
    "%y = scf.if %b -> f32 { scf.yield %x : f32 }",
    "%y = scf.for %j = %i to %i step %i iter_args(%a = %x) -> f32 { scf.yield %n : i32 }",
    "%y = scf.for %j = %i to %i step %i iter_args(%a = %x) -> f32 { scf.yield %y : f32 }",
    "cf.cond_br %b, ^a, ^b\n^a: %y = arith.negf %x : f32\ncf.br ^b\n^b: %z = arith.negf %y : f32",
    "cf.br ^a(%x : f32)\n^a(%y: i32):",
    "cf.br ^a\n^a: cf.br ^a\n^a:",
    "cf.br ^nowhere\n^a:",
    "return %x : f32\n^a:",
    "return",
    "func.call @missing() : () -> ()",
    "func.call @f(%x) : (f32) -> ()",
    "%g = memref.get_global @f : memref<4xf32>",
    "%y = memref.load %m[%i, %i] : memref<4xf32>",
    '%y = "memref.load"(%m, %i) : (memref<4xf32>, index) -> i32',
    "%y = affine.load %m[%i * %i] : memref<4xf32>",
    "%a = memref.alloc() : memref<?xf32>",
    "%a = memref.alloc() {alignment = 3} : memref<4xf32>",
    "%a = memref.alloc() : memref<4xf32, strided<[1, 1]>>",
    '%a = "memref.alloc"(%i) <{operandSegmentSizes = array<i32: 2, 0>}> : (index) -> memref<?xf32>',
    "memref.copy %m, %w : memref<4xf32> to memref<8xf32>",
    "%c = memref.cast %m : memref<4xf32> to memref<4xi32>",
    "%s = memref.subview %w[2] [4] [1] : memref<8xf32> to memref<4xf32>",
    "%s = memref.subview %w[%i] [4] [1] : memref<8xf32> to memref<4xf32>",
    "%s = memref.subview %w[0] [4] [1] : memref<8xf32> to memref<5xf32>",
    "%s = memref.view %m[%i][] : memref<4xf32> to memref<2xf32>",
    "%s = memref.expand_shape %w [[0, 1]] output_shape [2, 3] : memref<8xf32> into memref<2x3xf32>",
    "linalg.add ins(%m, %w : memref<4xf32>, memref<8xf32>) outs(%m : memref<4xf32>)",
    "linalg.matmul ins(%m, %m : memref<4xf32>, memref<4xf32>) outs(%m : memref<4xf32>)",
    "linalg.map ins(%m : memref<4xf32>) outs(%m : memref<4xf32>) (%p: f32, %q: f32) "
    "{ linalg.yield %n : i32 }",
    "%v = vector.load %m[%i] : memref<4xf32>, vector<4xi32>",
]


@pytest.mark.parametrize("body", INVALID)
def test_invalid_ir_is_refused_at_a_line(body):
    with pytest.raises((ReadError, PlanError), match=r"^in\.mlir:\d+:\d+: error: "):
        read(function(body))


def test_upstream_refuses_the_same():
    chunks = "\n// -----\n".join(map(function, INVALID))
    command = [require("mlir-opt-22", "mlir-opt"), "--split-input-file"]
    done = subprocess.run(command, input=chunks, capture_output=True, text=True, timeout=120)
    assert done.stderr.count("error:") >= len(INVALID)
    assert "func" not in done.stdout


def nested(depth):
    return function("scf.if %b {\n" * (depth - 2) + "}\n" * (depth - 2))


def test_the_deepest_input_works_whatever_the_recursion_limit():
    brackets = MAX_NESTING - 2
    text = nested(MAX_NESTING).replace(
        "{\n}", '{\n"t.op"() {a = ' + "[" * brackets + "]" * brackets + "} : () -> ()\n}"
    )
    before = sys.getrecursionlimit()
    sys.setrecursionlimit(200)
    try:
        printed = print_module(read(print_module(read(text), generic=True)))
        assert sys.getrecursionlimit() == 200
    finally:
        sys.setrecursionlimit(before)
    assert printed.count("scf.if") == MAX_NESTING - 2


def with_attribute(text):
    return f'"t.op"() {{a = {text}}} : () -> ()'


TOO_DEEP = {
    "regions": nested(5000),
    "generic regions": '"t.op"() ({' * 5000,
    "arrays": with_attribute("[" * 100_000),
    "dictionaries": with_attribute("{a = " * 100_000),
    "types": with_attribute("tuple<" * 100_000),
    "function types": with_attribute("(" * 100_000),
    "locations": with_attribute("loc(" + '"n"(' * 100_000),
    "affine brackets": with_attribute("affine_map<(i) -> (" + "(" * 100_000),
    "affine sums": with_attribute("affine_map<(i) -> (i" + " + i" * 100_000 + ")>"),
    "aliases": "#a0 = []\n" + "".join(f"#a{i + 1} = [#a{i}]\n" for i in range(1000)),
}


@pytest.mark.parametrize("kind", TOO_DEEP)
def test_deeper_input_is_refused(kind):
    with pytest.raises(ReadError, match=f"more than {MAX_NESTING} levels"):
        read(TOO_DEEP[kind])


def test_aliases_cannot_multiply_without_bound():
    text = "#a0 = []\n" + "".join(f"#a{i + 1} = [#a{i}, #a{i}]\n" for i in range(60))
    with pytest.raises(ReadError, match="aliases expand"):
        read(text)


def test_input_past_the_size_limit_is_refused(monkeypatch):
    monkeypatch.setattr(reading, "MAX_INPUT_BYTES", len(SAMPLE) - 1)
    with pytest.raises(ReadError, match="larger than the limit"):
        read(SAMPLE)


def test_a_long_chain_of_blocks_needs_no_recursion():
    body = "".join(f"cf.br ^b{i}\n^b{i}:\n" for i in range(5000))
    assert print_module(read(function(body))).count("cf.br") == 5000


def test_weights_survive_byte_for_byte():
    ctx = create_context()
    digits = "0aF1" * 600_000
    chunks = [
        f'memref.global @a : memref<600000xf16> = dense<"0x{digits}">\n'
        "memref.global @b : memref<1xi32> = dense_resource<key>\n"
        f'{{-# dialect_resources: {{builtin: {{key: "0x04000000{blob}"}}}} #-}}'
        for blob in ("11111111", "22222222")
    ]
    first, second = (parse_module(ctx, text) for text in chunks)
    stream = io.StringIO()
    write_module(first.clone(), stream)
    assert f'= dense<"0x{digits}">\n' in stream.getvalue()
    assert 'key: "0x0400000011111111"' in stream.getvalue()
    assert 'key: "0x0400000022222222"' in print_module(second)


def test_names_survive_and_never_collide():
    body = "".join(f"%{name} = arith.negf %x : f32\n" for name in ("a", "a_0", "a_1_2", "a_1"))
    module = read(
        function(body + "scf.if %b { %t = ub.poison : f32 } else { %t = ub.poison : f32 }")
    )
    first = next(op for op in module.walk() if op.name == "arith.negf")
    first.parent.insert_op_after(first.clone(), first)
    printed = print_module(module)
    names = [line.split()[0] for line in printed.splitlines() if " = " in line]
    assert names == ["%a", "%a_2", "%a_0", "%a_1_2", "%a_1", "%t", "%t"]
    read(printed)


@pytest.mark.parametrize(
    ("written", "position"),
    [
        ("", "in.mlir:12:8"),
        ("loc(unknown)", "in.mlir:12:8"),
        ('loc("relu")', "in.mlir:12:8"),
        ('loc("relu"("model.py":3:4 to 5:6))', "model.py:3:4"),
    ],
)
def test_every_op_has_a_useful_position(written, position):
    module = read(function(f"  %y = arith.negf %x : f32 {written}"), first_line=11)
    op = next(op for op in module.walk() if op.name == "arith.negf")
    assert str(source_position(op)) == position
    assert f"f32 {written}" in print_module(module, debuginfo=True)
    assert all(source_position(op) for op in module.walk())


def test_ops_built_with_xdsl_print_as_mlir_reads_them():
    module = read(function(""))
    block = module.body.block.first_op.body.block
    m, _, i, x, *_ = block.args
    square = memref.AllocOp.get(f32, 64, [4, 4])
    ops = [
        square,
        memref.CastOp.get(m, MemRefType(f32, [4])),
        memref.CopyOp(m, m),
        linalg.ops.FillOp([x], [m], []),
        affine.LoadOp(square.memref, [i, i]),
        arith.AddfOp(x, x),
    ]
    block.insert_ops_before(ops, block.last_op)
    verify_module(module)
    custom, generic = (print_module(module, generic=flag) for flag in (False, True))
    assert "linalg.fill ins(%x : f32) outs(%m : memref<4xf32>)" in custom
    flag = "--mlir-print-op-generic"
    assert mlir_opt(custom, flag) == mlir_opt(generic, flag)


def test_xdsl_passes_keep_effects_and_remove_the_rest():
    effects = """
      linalg.dot ins(%m, %m : memref<4xf32>, memref<4xf32>) outs(%z : memref<f32>)
      linalg.copy ins(%m : memref<4xf32>) outs(%m : memref<4xf32>)
      affine.store %x, %m[0] : memref<4xf32>
      memref.realloc %m : memref<4xf32> to memref<8xf32>
      gpu.barrier
      scf.forall (%j) in (4) { memref.store %x, %m[%j] : memref<4xf32> }
    """
    unused = "%z = memref.alloc() : memref<f32>\n%u = index.add %i, %i\n"
    module = read("memref.global @g : memref<f32>\n" + function(unused + effects * 2))
    expected = [op.name for op in module.walk() if op.name != "index.add"]
    for each in (CommonSubexpressionElimination, DeadCodeElimination, CanonicalizePass):
        each().apply(create_context(), module)
    assert [op.name for op in module.walk()] == expected


def test_two_results_of_one_op_as_subscripts_print_as_mlir_can_read():
    body = """
      %0, %1 = affine.delinearize_index %i into (2, 2) : index, index
      %y = affine.load %m[%0 + %1] : memref<4xf32>
    """
    assert mlir_opt(print_module(read(function(body)))) == mlir_opt(function(body))
