// CASE: cse merges equal ops and drops dead ones, but keeps loads
// RUN: cse
// STOCK: --cse
// CHECK-NOT: arith.subf
// CHECK: %[[S:.*]] = arith.addf
// CHECK-NEXT: memref.load
// CHECK-NEXT: memref.store %[[S]]
// CHECK-NEXT: memref.load
func.func @f(%x: f32, %m: memref<f32>) -> (f32, f32, f32) {
  %dead = arith.subf %x, %x : f32
  %0 = arith.addf %x, %x : f32
  %1 = arith.addf %x, %x : f32
  %old = memref.load %m[] : memref<f32>
  memref.store %1, %m[] : memref<f32>
  %new = memref.load %m[] : memref<f32>
  return %0, %old, %new : f32, f32, f32
}

// -----
// CASE: canonicalize folds constants, but not x + 0.0, which changes -0.0
// RUN: canonicalize
// STOCK: --canonicalize
// CHECK-DAG: %[[SIX:.*]] = arith.constant 6.000000e+00 : f32
// CHECK-DAG: %[[ZERO:.*]] = arith.constant 0.000000e+00 : f32
// CHECK: %[[SUM:.*]] = arith.addf %arg0, %[[ZERO]]
// CHECK-NEXT: return %[[SIX]], %[[SUM]], %arg1
func.func @f(%x: f32, %i: i32) -> (f32, f32, i32) {
  %zero = arith.constant 0.0 : f32
  %one = arith.constant 1.0 : f32
  %two = arith.constant 2.0 : f32
  %three = arith.addf %one, %two : f32
  %six = arith.mulf %three, %two : f32
  %same = arith.mulf %one, %x : f32
  %sum = arith.addf %same, %zero : f32
  %none = arith.subi %i, %i : i32
  %j = arith.addi %i, %none : i32
  return %six, %sum, %j : f32, f32, i32
}

// -----
// CASE: canonicalize removes known branches and loops of one turn
// CHECK-NOT: scf.
// CHECK: arith.mulf %arg0, %arg0
// CHECK-NOT: scf.
func.func @f(%x: f32) -> f32 {
  %true = arith.constant true
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %0 = scf.for %i = %c0 to %c1 step %c1 iter_args(%a = %x) -> (f32) {
    %1 = scf.if %true -> (f32) {
      %2 = arith.mulf %a, %a : f32
      scf.yield %2 : f32
    } else {
      scf.yield %a : f32
    }
    scf.yield %1 : f32
  }
  return %0 : f32
}

// -----
// CASE: canonicalize finds sizes, and merges reshapes and casts
// CHECK-NOT: tensor.empty
// CHECK: %[[FLAT:.*]] = tensor.collapse_shape %arg0 {{\[\[}}0, 1, 2]]
// CHECK-NEXT: return %[[FLAT]], %arg1
func.func @f(%x: tensor<2x3x4xf32>, %n: index) -> (tensor<24xf32>, index) {
  %c0 = arith.constant 0 : index
  %0 = tensor.collapse_shape %x [[0, 1], [2]] : tensor<2x3x4xf32> into tensor<6x4xf32>
  %1 = tensor.collapse_shape %0 [[0, 1]] : tensor<6x4xf32> into tensor<24xf32>
  %2 = tensor.cast %1 : tensor<24xf32> to tensor<?xf32>
  %3 = tensor.cast %2 : tensor<?xf32> to tensor<24xf32>
  %e = tensor.empty(%n) : tensor<?xf32>
  %size = tensor.dim %e, %c0 : tensor<?xf32>
  return %3, %size : tensor<24xf32>, index
}

// -----
// CASE: canonicalize drops a copying generic, and inputs that are unread or repeated
// CHECK: linalg.generic {{.*}} ins(%arg0 : tensor<4xf32>)
// CHECK-NOT: linalg.generic
func.func @f(%x: tensor<4xf32>, %y: tensor<4xf32>) -> tensor<4xf32> {
  %0 = linalg.generic {indexing_maps = [affine_map<(d0) -> (d0)>, affine_map<(d0) -> (d0)>],
      iterator_types = ["parallel"]}
      ins(%x : tensor<4xf32>) outs(%y : tensor<4xf32>) {
  ^bb0(%a: f32, %o: f32):
    linalg.yield %a : f32
  } -> tensor<4xf32>
  %1 = linalg.generic {indexing_maps = [affine_map<(d0) -> (d0)>, affine_map<(d0) -> (d0)>, affine_map<(d0) -> (d0)>, affine_map<(d0) -> (d0)>],
      iterator_types = ["parallel"]}
      ins(%0, %y, %x : tensor<4xf32>, tensor<4xf32>, tensor<4xf32>) outs(%y : tensor<4xf32>) {
  ^bb0(%a: f32, %unread: f32, %b: f32, %o: f32):
    %r = arith.mulf %a, %b : f32
    linalg.yield %r : f32
  } -> tensor<4xf32>
  return %1 : tensor<4xf32>
}

// -----
// CASE: detensorize makes scalars of what a loop carries and tests, and leaves the rest
// RUN: linalg-detensorize
// STOCK: none
// CHECK: func.func @f(%arg0: tensor<i32>, %arg1: tensor<f32>) -> (tensor<i32>, tensor<f32>)
// CHECK: scf.while {{.*}} : (i32) -> (i32)
// CHECK-NEXT: arith.cmpi
// CHECK-NEXT: scf.condition
// CHECK-NOT: linalg.
// CHECK: tensor.from_elements
// CHECK: linalg.exp
func.func @f(%start: tensor<i32>, %x: tensor<f32>) -> (tensor<i32>, tensor<f32>) {
  %limit = arith.constant 100 : i32
  %0 = scf.while (%i = %start) : (tensor<i32>) -> tensor<i32> {
    %e = tensor.empty() : tensor<i1>
    %less = linalg.generic {indexing_maps = [affine_map<() -> ()>, affine_map<() -> ()>],
      iterator_types = []}
      ins(%i : tensor<i32>) outs(%e : tensor<i1>) {
    ^bb0(%a: i32, %o: i1):
      %r = arith.cmpi slt, %a, %limit : i32
      linalg.yield %r : i1
    } -> tensor<i1>
    %goes_on = tensor.extract %less[] : tensor<i1>
    scf.condition(%goes_on) %i : tensor<i32>
  } do {
  ^bb0(%i: tensor<i32>):
    %twice = linalg.add ins(%i, %i : tensor<i32>, tensor<i32>) outs(%i : tensor<i32>) -> tensor<i32>
    scf.yield %twice : tensor<i32>
  }
  %1 = linalg.exp ins(%x : tensor<f32>) outs(%x : tensor<f32>) -> tensor<f32>
  return %0, %1 : tensor<i32>, tensor<f32>
}

// -----
// CASE: detensorize, if aggressive, takes every op of rank 0
// RUN: linalg-detensorize{aggressive-mode}
// STOCK: --pass-pipeline=builtin.module(func.func(linalg-detensorize{aggressive-mode}))
// CHECK: %[[X:.*]] = tensor.extract %arg0[]
// CHECK: %[[E:.*]] = math.exp %[[X]]
// CHECK-NEXT: %[[R:.*]] = tensor.from_elements %[[E]]
// CHECK-NEXT: return %[[R]]
func.func @f(%x: tensor<f32>) -> tensor<f32> {
  %e = tensor.empty() : tensor<f32>
  %0 = linalg.generic {indexing_maps = [affine_map<() -> ()>, affine_map<() -> ()>],
      iterator_types = []}
      ins(%x : tensor<f32>) outs(%e : tensor<f32>) {
  ^bb0(%a: f32, %o: f32):
    %r = math.exp %a : f32
    linalg.yield %r : f32
  } -> tensor<f32>
  return %0 : tensor<f32>
}
