"""Regions that take no further op, or after which no op can stand."""

import pytest

from tests import upstream
from tests.planning.harness import plan, run
from tests.planning.shorthand import LIBRARY, program

PART = "memref<8xi32, strided<[1], offset: 4>>"
MASKED_READ = f"""%NAME = vector.mask %mask {{
  vector.transfer_read %part[%c0], %seven : {PART}, vector<8xi32>
}} : vector<8xi1> -> vector<8xi32>
vector.print %NAME : vector<8xi32>"""
FILL = "linalg.fill ins(%seven : i32) outs(%b : $T)"

CHANGE = "%nine = arith.constant 9 : i32\nmemref.store %nine, %a[%c5] : $T"


def main(*lines):
    head = "constants\n%seven = arith.constant 7 : i32"
    return program("\n".join(["func.func @main() {", head, *lines, "return\n}"])).removesuffix(
        LIBRARY
    )


@pytest.mark.parametrize(
    "before",
    [
        (FILL, MASKED_READ.replace("NAME", "x"), FILL),
        ("new a", FILL.replace("%b", "%a"), CHANGE, "memref.copy %a, %b : $T to $T"),
    ],
    ids=["split", "coalesced"],
)
def test_a_view_is_made_again_outside_a_mask(before):
    source = main(
        "%mask = vector.constant_mask [5] : vector<8xi1>",
        "new b",
        f"%part = memref.subview %b[4] [8] [1] : $T to {PART}",
        *before,
        MASKED_READ.replace("NAME", "y"),
    )
    before, after = (upstream.mlir_opt(t, "--lower-vector-mask") for t in (source, plan(source)))
    assert run(after).output == run(before).output


SCRATCH = """%scratch = memref.alloc() : memref<i32>
memref.store %seven, %scratch[] : memref<i32>
%v = memref.load %scratch[] : memref<i32>
memref.dealloc %scratch : memref<i32>"""


def test_scratch_inside_a_terminator():
    source = main(
        "%r = scf.parallel (%i) = (%c0) to (%c4) step (%c1) init(%seven) -> i32 {",
        "scf.reduce(%seven : i32) {\n^bb0(%x: i32, %y: i32):",
        SCRATCH,
        "%sum = arith.addi %x, %v : i32\nscf.reduce.return %sum : i32\n}\n}",
        "vector.print %r : i32",
    )
    assert run(plan(source)).output == "35\n"


def test_scratch_inside_an_openmp_loop():
    loop = main(
        "scf.parallel (%i) = (%c0) to (%c4) step (%c1) {", SCRATCH, "vector.print %v : i32}"
    )
    source = upstream.mlir_opt(loop, "--convert-scf-to-openmp", "--mlir-print-op-generic")
    assert "memref<4xi8>" in upstream.mlir_opt(plan(source))


@pytest.mark.parametrize("options", ["", "arena=global"])
def test_a_copy_in_an_alloca_scope_does_not_become_a_loop(options):
    odd = "memref<8xi32, strided<[2]>>"
    source = main(
        "new b",
        FILL,
        f"%odd = memref.subview %b[0] [8] [2] : $T to {odd}",
        "%to = memref.alloc() : memref<8xi32>",
        f"memref.alloca_scope {{ memref.copy %odd, %to : {odd} to memref<8xi32> }}",
        "%v = memref.load %to[%c3] : memref<8xi32>",
        "vector.print %v : i32",
    )
    assert run(plan(source, options)).output == "7\n"
