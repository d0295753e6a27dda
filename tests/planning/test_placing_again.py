"""A module that is placed may get more storage, as when a second import plans what is left."""

import pytest

from tests.planning.harness import apply, run
from tests.planning.shorthand import program

LATER = """%late = memref.alloc() : memref<64xi32>
%dlate = memref.cast %late : memref<64xi32> to $D
fill dlate 5"""
DYNAMIC = """func.func @f(%n: index) {
  %da = memref.alloc(%n) : $D
  %db = memref.alloc(%n) : $D
  fill da 1
  mix da db
  LATER
  show da
  show db
  show dlate
  return
}
func.func @main() {
  constants
  func.call @f(%c9) : (index) -> ()
  return
}"""
CALLEE = """func.func private @f() {
  new a
  fill a 1
  LATER
  show a
  show dlate
  return
}
func.func @main() {
  new b {mem.offset = 64}
  fill b 2
  func.call @f() : () -> ()
  func.call @f() : () -> ()
  show b
  return
}"""


@pytest.mark.parametrize("text", [DYNAMIC, CALLEE], ids=["dynamic", "callee"])
def test_earlier_offsets_make_room_for_new_storage(text):
    source = program(text.replace("LATER", LATER))
    hidden = source.replace("%late = memref.alloc()", "%late = memref.alloca()")
    placed = apply(hidden, "convert-memref-to-mem,mem-hoist,mem-assign-addresses").text
    planned = apply(placed.replace("memref.alloca()", "memref.alloc()"), "mem-plan").text
    assert run(planned).output == run(source).output
