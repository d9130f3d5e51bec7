// CASE: a collapse folds into its consumer by expansion
// RUN: linalg-fuse-elementwise-ops
// STOCK: --linalg-fuse-elementwise-ops
// SIZE: 2
// CHECK: affine_map<(d0, d1, d2) -> (d2, d0, d1)>
// CHECK: %[[WIDE:.*]] = tensor.expand_shape %{{.*}} {{\[\[}}0], [1, 2]]
// CHECK: %[[R:.*]] = linalg.generic {{.*}} ins(%arg0, %[[WIDE]] : tensor<?x4x3xf32>, tensor<3x?x4xf32>)
// CHECK: tensor.collapse_shape %[[R]] {{\[\[}}0, 1], [2]]
func.func @f(%x: tensor<?x4x3xf32>, %y: tensor<3x8xf32>) -> tensor<?x3xf32> {
  %0 = tensor.collapse_shape %x [[0, 1], [2]] : tensor<?x4x3xf32> into tensor<?x3xf32>
  %any = tensor.cast %y : tensor<3x8xf32> to tensor<3x?xf32>
  %1 = linalg.generic {indexing_maps = [affine_map<(d0, d1) -> (d0, d1)>, affine_map<(d0, d1) -> (d1, d0)>, affine_map<(d0, d1) -> (d0, d1)>],
      iterator_types = ["parallel", "parallel"]}
      ins(%0, %any : tensor<?x3xf32>, tensor<3x?xf32>) outs(%0 : tensor<?x3xf32>) {
  ^bb0(%a: f32, %b: f32, %o: f32):
    %r = arith.subf %a, %b : f32
    linalg.yield %r : f32
  } -> tensor<?x3xf32>
  return %1 : tensor<?x3xf32>
}

// -----
// CASE: an expand folds into its producer, whose index is linearized
// CHECK: tensor.expand_shape %arg0
// CHECK: %[[R:.*]] = linalg.generic
// CHECK: arith.muli
// CHECK: return %[[R]] : tensor<2x3x2xindex>
func.func @f(%x: tensor<6x2xindex>) -> tensor<2x3x2xindex> {
  %0 = linalg.generic {indexing_maps = [affine_map<(d0, d1) -> (d0, d1)>, affine_map<(d0, d1) -> (d0, d1)>],
      iterator_types = ["parallel", "parallel"]}
      ins(%x : tensor<6x2xindex>) outs(%x : tensor<6x2xindex>) {
  ^bb0(%a: index, %o: index):
    %i = linalg.index 0 : index
    %r = arith.addi %a, %i : index
    linalg.yield %r : index
  } -> tensor<6x2xindex>
  %1 = tensor.expand_shape %0 [[0, 1], [2]] output_shape [2, 3, 2] : tensor<6x2xindex> into tensor<2x3x2xindex>
  return %1 : tensor<2x3x2xindex>
}

// -----
// CASE: a reduction loop is expanded too
// CHECK: iterator_types = ["parallel", "reduction", "reduction"]
// CHECK-NOT: tensor.collapse_shape
func.func @f(%x: tensor<2x3x4xf32>, %v: tensor<2xf32>) -> tensor<2xf32> {
  %0 = tensor.collapse_shape %x [[0], [1, 2]] : tensor<2x3x4xf32> into tensor<2x12xf32>
  %1 = linalg.generic {indexing_maps = [affine_map<(d0, d1) -> (d0, d1)>, affine_map<(d0, d1) -> (d0)>],
      iterator_types = ["parallel", "reduction"]}
      ins(%0 : tensor<2x12xf32>) outs(%v : tensor<2xf32>) {
  ^bb0(%a: f32, %o: f32):
    %r = arith.addf %a, %o : f32
    linalg.yield %r : f32
  } -> tensor<2xf32>
  return %1 : tensor<2xf32>
}

// -----
// CASE: index ops need static inner sizes
// CHECK: %[[FLAT:.*]] = tensor.collapse_shape
// CHECK: linalg.generic {{.*}} ins(%[[FLAT]] :
func.func @f(%x: tensor<2x?xindex>) -> tensor<?xindex> {
  %0 = tensor.collapse_shape %x [[0, 1]] : tensor<2x?xindex> into tensor<?xindex>
  %1 = linalg.generic {indexing_maps = [affine_map<(d0) -> (d0)>, affine_map<(d0) -> (d0)>],
      iterator_types = ["parallel"]}
      ins(%0 : tensor<?xindex>) outs(%0 : tensor<?xindex>) {
  ^bb0(%a: index, %o: index):
    %i = linalg.index 0 : index
    %r = arith.addi %a, %i : index
    linalg.yield %r : index
  } -> tensor<?xindex>
  return %1 : tensor<?xindex>
}

// -----
// CASE: by default a reshape of unit dimensions stays
// CHECK: %[[FLAT:.*]] = tensor.collapse_shape
// CHECK: linalg.generic {{.*}} ins(%[[FLAT]] :
func.func @f(%x: tensor<1x5xf32>, %v: tensor<5xf32>) -> tensor<5xf32> {
  %0 = tensor.collapse_shape %x [[0, 1]] : tensor<1x5xf32> into tensor<5xf32>
  %1 = linalg.generic {indexing_maps = [affine_map<(d0) -> (d0)>, affine_map<(d0) -> (d0)>],
      iterator_types = ["parallel"]}
      ins(%0 : tensor<5xf32>) outs(%v : tensor<5xf32>) {
  ^bb0(%a: f32, %o: f32):
    %r = arith.negf %a : f32
    linalg.yield %r : f32
  } -> tensor<5xf32>
  return %1 : tensor<5xf32>
}

// -----
// CASE: but an option allows it
// RUN: linalg-fuse-elementwise-ops{allow-folding-unit-dim-reshapes}
// CHECK: %[[R:.*]] = linalg.generic {{.*}} ins(%arg0 :
// CHECK: tensor.collapse_shape %[[R]]
func.func @f(%x: tensor<1x5xf32>, %v: tensor<5xf32>) -> tensor<5xf32> {
  %0 = tensor.collapse_shape %x [[0, 1]] : tensor<1x5xf32> into tensor<5xf32>
  %1 = linalg.generic {indexing_maps = [affine_map<(d0) -> (d0)>, affine_map<(d0) -> (d0)>],
      iterator_types = ["parallel"]}
      ins(%0 : tensor<5xf32>) outs(%v : tensor<5xf32>) {
  ^bb0(%a: f32, %o: f32):
    %r = arith.negf %a : f32
    linalg.yield %r : f32
  } -> tensor<5xf32>
  return %1 : tensor<5xf32>
}

// -----
// CASE: the default pipeline's pass moves reshapes from between ops that can fuse
// RUN: linalg-generalize-named-ops, linalg-fuse-producers
// CHECK: linalg.generic
// CHECK: math.exp
// CHECK: math.sqrt
// CHECK: math.log
// CHECK-NOT: linalg.generic
func.func @f(%x: tensor<6x2xf32>, %y: tensor<2x3x2xf32>, %z: tensor<12xf32>) -> tensor<12xf32> {
  %0 = linalg.exp ins(%x : tensor<6x2xf32>) outs(%x : tensor<6x2xf32>) -> tensor<6x2xf32>
  %1 = tensor.expand_shape %0 [[0, 1], [2]] output_shape [2, 3, 2] : tensor<6x2xf32> into tensor<2x3x2xf32>
  %2 = linalg.sqrt ins(%1 : tensor<2x3x2xf32>) outs(%y : tensor<2x3x2xf32>) -> tensor<2x3x2xf32>
  %3 = tensor.collapse_shape %2 [[0, 1, 2]] : tensor<2x3x2xf32> into tensor<12xf32>
  %4 = linalg.log ins(%3 : tensor<12xf32>) outs(%z : tensor<12xf32>) -> tensor<12xf32>
  return %4 : tensor<12xf32>
}

// -----
// CASE: linearization folds an expand into its consumer, and a collapse into its producer
// RUN: linalg-fold-reshape-ops-by-linearization
// STOCK: none
// CHECK-DAG: #[[IN:.*]] = affine_map<(d0, d1, d2) -> (d0 * 3 + d1, d2)>
// CHECK-DAG: #[[OUT:.*]] = affine_map<(d0, d1, d2) -> (d0, d1 * 4 + d2)>
// CHECK: %[[OUTS:.*]] = tensor.collapse_shape %arg1
// CHECK: %[[R:.*]] = linalg.generic {indexing_maps = [#[[IN]], #{{.*}}, #[[OUT]]]{{.*}} ins(%arg0, %arg1 {{.*}} outs(%[[OUTS]] :
// CHECK: return %[[R]]
func.func @f(%x: tensor<6x4xf32>, %y: tensor<2x3x4xf32>) -> tensor<2x12xf32> {
  %0 = tensor.expand_shape %x [[0, 1], [2]] output_shape [2, 3, 4] : tensor<6x4xf32> into tensor<2x3x4xf32>
  %1 = linalg.generic {indexing_maps = [affine_map<(d0, d1, d2) -> (d0, d1, d2)>, affine_map<(d0, d1, d2) -> (d0, d1, d2)>, affine_map<(d0, d1, d2) -> (d0, d1, d2)>],
      iterator_types = ["parallel", "parallel", "parallel"]}
      ins(%0, %y : tensor<2x3x4xf32>, tensor<2x3x4xf32>) outs(%y : tensor<2x3x4xf32>) {
  ^bb0(%a: f32, %b: f32, %o: f32):
    %r = arith.subf %a, %b : f32
    linalg.yield %r : f32
  } -> tensor<2x3x4xf32>
  %2 = tensor.collapse_shape %1 [[0], [1, 2]] : tensor<2x3x4xf32> into tensor<2x12xf32>
  return %2 : tensor<2x12xf32>
}

// -----
// CASE: linearization folds a collapse into its consumer, but no expand into its producer
// CHECK: affine_map<(d0) -> (d0 floordiv 4, d0 mod 4)>
// CHECK: %[[R:.*]] = linalg.generic {{.*}} ins(%arg0, %arg1 :
// CHECK: tensor.expand_shape %[[R]]
func.func @f(%x: tensor<3x4xf32>, %v: tensor<12xf32>) -> tensor<2x6xf32> {
  %0 = tensor.collapse_shape %x [[0, 1]] : tensor<3x4xf32> into tensor<12xf32>
  %1 = linalg.generic {indexing_maps = [affine_map<(d0) -> (d0)>, affine_map<(d0) -> (d0)>, affine_map<(d0) -> (d0)>],
      iterator_types = ["parallel"]}
      ins(%0, %v : tensor<12xf32>, tensor<12xf32>) outs(%v : tensor<12xf32>) {
  ^bb0(%a: f32, %b: f32, %o: f32):
    %r = arith.subf %a, %b : f32
    linalg.yield %r : f32
  } -> tensor<12xf32>
  %2 = tensor.expand_shape %1 [[0, 1]] output_shape [2, 6] : tensor<12xf32> into tensor<2x6xf32>
  return %2 : tensor<2x6xf32>
}

// -----
// CASE: linearization of unit dimensions alone, in both directions
// RUN: linalg-fold-reshape-ops-by-linearization{unit-dims-only}
// CHECK-DAG: affine_map<(d0) -> (0, d0)>
// CHECK-DAG: affine_map<(d0) -> (d0, 0)>
// CHECK: %[[FLAT:.*]] = tensor.collapse_shape %arg1
// CHECK: %[[R:.*]] = linalg.generic {{.*}} ins(%arg0, %[[FLAT]] :
// CHECK: return %[[R]]
func.func @f(%x: tensor<1x6xf32>, %y: tensor<2x3xf32>, %v: tensor<6xf32>) -> tensor<6x1xf32> {
  %0 = tensor.collapse_shape %x [[0, 1]] : tensor<1x6xf32> into tensor<6xf32>
  %1 = tensor.collapse_shape %y [[0, 1]] : tensor<2x3xf32> into tensor<6xf32>
  %2 = linalg.generic {indexing_maps = [affine_map<(d0) -> (d0)>, affine_map<(d0) -> (d0)>, affine_map<(d0) -> (d0)>],
      iterator_types = ["parallel"]}
      ins(%0, %1 : tensor<6xf32>, tensor<6xf32>) outs(%v : tensor<6xf32>) {
  ^bb0(%a: f32, %b: f32, %o: f32):
    %r = arith.subf %a, %b : f32
    linalg.yield %r : f32
  } -> tensor<6xf32>
  %3 = tensor.expand_shape %2 [[0, 1]] output_shape [6, 1] : tensor<6xf32> into tensor<6x1xf32>
  return %3 : tensor<6x1xf32>
}

// -----
// CASE: linearization of unit dimensions too
// RUN: linalg-fold-reshape-ops-by-linearization{allow-folding-unit-dim-reshapes}
// CHECK-NOT: tensor.collapse_shape
func.func @f(%x: tensor<1x6xf32>, %y: tensor<2x3xf32>, %v: tensor<6xf32>) -> tensor<6xf32> {
  %0 = tensor.collapse_shape %x [[0, 1]] : tensor<1x6xf32> into tensor<6xf32>
  %1 = tensor.collapse_shape %y [[0, 1]] : tensor<2x3xf32> into tensor<6xf32>
  %2 = linalg.generic {indexing_maps = [affine_map<(d0) -> (d0)>, affine_map<(d0) -> (d0)>, affine_map<(d0) -> (d0)>],
      iterator_types = ["parallel"]}
      ins(%0, %1 : tensor<6xf32>, tensor<6xf32>) outs(%v : tensor<6xf32>) {
  ^bb0(%a: f32, %b: f32, %o: f32):
    %r = arith.subf %a, %b : f32
    linalg.yield %r : f32
  } -> tensor<6xf32>
  return %2 : tensor<6xf32>
}

// -----
// CASE: an expand is pushed below an elementwise op
// RUN: linalg-push-reshape
// CHECK: %[[R:.*]] = linalg.generic {{.*}} ins(%arg0, %arg1 : tensor<6x4xf32>, tensor<4xf32>)
// CHECK: tensor.expand_shape %[[R]] {{\[\[}}0, 1], [2]]
func.func @f(%x: tensor<6x4xf32>, %v: tensor<4xf32>) -> tensor<2x3x4xf32> {
  %0 = tensor.expand_shape %x [[0, 1], [2]] output_shape [2, 3, 4] : tensor<6x4xf32> into tensor<2x3x4xf32>
  %e = tensor.empty() : tensor<2x3x4xf32>
  %1 = linalg.generic {indexing_maps = [affine_map<(d0, d1, d2) -> (d0, d1, d2)>, affine_map<(d0, d1, d2) -> (d2)>, affine_map<(d0, d1, d2) -> (d0, d1, d2)>],
      iterator_types = ["parallel", "parallel", "parallel"]}
      ins(%0, %v : tensor<2x3x4xf32>, tensor<4xf32>) outs(%e : tensor<2x3x4xf32>) {
  ^bb0(%a: f32, %b: f32, %o: f32):
    %r = arith.subf %a, %b : f32
    linalg.yield %r : f32
  } -> tensor<2x3x4xf32>
  return %1 : tensor<2x3x4xf32>
}

// -----
// CASE: but not past a broadcast within the merged dimensions
// CHECK: %[[WIDE:.*]] = tensor.expand_shape
// CHECK: linalg.generic {{.*}} ins(%[[WIDE]],
func.func @f(%x: tensor<6x4xf32>, %v: tensor<3xf32>) -> tensor<2x3x4xf32> {
  %0 = tensor.expand_shape %x [[0, 1], [2]] output_shape [2, 3, 4] : tensor<6x4xf32> into tensor<2x3x4xf32>
  %e = tensor.empty() : tensor<2x3x4xf32>
  %1 = linalg.generic {indexing_maps = [affine_map<(d0, d1, d2) -> (d0, d1, d2)>, affine_map<(d0, d1, d2) -> (d1)>, affine_map<(d0, d1, d2) -> (d0, d1, d2)>],
      iterator_types = ["parallel", "parallel", "parallel"]}
      ins(%0, %v : tensor<2x3x4xf32>, tensor<3xf32>) outs(%e : tensor<2x3x4xf32>) {
  ^bb0(%a: f32, %b: f32, %o: f32):
    %r = arith.subf %a, %b : f32
    linalg.yield %r : f32
  } -> tensor<2x3x4xf32>
  return %1 : tensor<2x3x4xf32>
}
