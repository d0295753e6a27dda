// RUN: memdialect-opt %s --verify-diagnostics -p mem-hoist,mem-verify-plan | filecheck %s

func.func private @use(memref<?xi8>) attributes {mem.borrows}

// CHECK-LABEL: @serial
// CHECK-NEXT: %s = mem.alloc 4
// CHECK-NEXT: %t = mem.alloc 8
// CHECK-NEXT: scf.for
// CHECK-NEXT: scf.if
// CHECK-NEXT: mem.buffer %s
func.func @serial(%n: index, %c: i1) {
  scf.for %i = %n to %n step %n {
    scf.if %c {
      %s = mem.alloc 4 : !mem.storage
      %a = mem.buffer %s : memref<4xi8>
    }
  }
  scf.while : () -> () {
    scf.condition(%c)
  } do {
    %t = mem.alloc 8 : !mem.storage
    scf.yield
  }
  return
}

// CHECK-LABEL: @concurrent
// CHECK-NEXT: scf.parallel
// CHECK-NEXT: %outer = mem.alloc
// CHECK-NEXT: scf.forall
// CHECK-NEXT: %inner = mem.alloc
// CHECK:      my.region
// CHECK-NEXT: %unknown = mem.alloc
// CHECK:      mem.scope
// CHECK-NEXT: %scoped = mem.alloc
func.func @concurrent(%n: index) {
  scf.parallel (%i) = (%n) to (%n) step (%n) {
    scf.forall (%j) in (4) {
      scf.for %k = %n to %n step %n {
        %inner = mem.alloc 4 : !mem.storage
      }
    }
    %outer = mem.alloc 4 : !mem.storage
  }
  "my.region"() ({
    %unknown = mem.alloc 4 : !mem.storage
    "my.end"() : () -> ()
  }) : () -> ()
  mem.scope {
    %scoped = mem.alloc 4 : !mem.storage
  }
  return
}

// A size may be garbage where its code does not run.
// CHECK-LABEL: @guarded
// CHECK:      %[[TAKEN:.*]] = arith.select %c, %c0, %n
// CHECK-NEXT: %[[ENTERED:.*]] = arith.cmpi slt, %from, %to
// CHECK-NEXT: %[[SIZE:.*]] = arith.select %[[ENTERED]], %[[TAKEN]], %c0
// CHECK-NEXT: mem.alloc %[[SIZE]]
// CHECK-NEXT: scf.for
func.func @guarded(%n: index, %c: i1, %from: index, %to: index) {
  scf.for %i = %from to %to step %n {
    scf.if %c {
    } else {
      %s = mem.alloc %n align 16 : !mem.storage
      %a = mem.buffer %s(%n) : memref<?xi8>
      func.call @use(%a) : (memref<?xi8>) -> ()
    }
  }
  return
}

// CHECK-LABEL: @stays
// CHECK:      %[[SIZE:.*]] = arith.maxsi %n
// CHECK-NEXT: %maybe = mem.alloc %[[SIZE]] {mem.speculative = 0 : i64}
// CHECK-NEXT: call @use
// CHECK-NEXT: %loaded = memref.load
// CHECK-NEXT: %late = mem.alloc %loaded
// CHECK-NEXT: scf.for
// CHECK-NEXT: %growing = mem.alloc %i
func.func @stays(%n: index, %c: i1, %sizes: memref<index>, %x: memref<?xi8>) {
  call @use(%x) : (memref<?xi8>) -> ()
  %loaded = memref.load %sizes[] : memref<index>
  scf.for %i = %loaded to %n step %n {
    // expected-remark @+1 {{allocated each time 'scf.for' runs its region}}
    %growing = mem.alloc %i : !mem.storage
  }
  scf.while : () -> () {
    scf.condition(%c)
  } do {
    %maybe = mem.alloc %n : !mem.storage
    scf.yield
  }
  %late = mem.alloc %loaded : !mem.storage
  return
}

// A size is not computed again for storage that cannot move.
// CHECK-LABEL: @opens_its_block
// CHECK:      case 1 {
// CHECK-NEXT: %first = mem.alloc %size
func.func @opens_its_block(%n: index, %m: index, %c: i1) {
  %size = arith.select %c, %n, %m : index
  scf.index_switch %n
  case 1 {
    // expected-remark @+1 {{allocated each time 'scf.index_switch' runs its region}}
    %first = mem.alloc %size : !mem.storage
    scf.yield
  }
  default {
  }
  return
}
