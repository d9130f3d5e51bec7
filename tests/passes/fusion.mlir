// CASE: maps are composed, bodies merged and indices remapped
// RUN: linalg-fuse-elementwise-ops
// STOCK: --linalg-fuse-elementwise-ops
// CHECK: #[[TURN:.*]] = affine_map<(d0, d1) -> (d1, d0)>
// CHECK: linalg.generic {indexing_maps = [{{.*}}#[[TURN]]
// CHECK: linalg.index 1
// CHECK: arith.addi
// CHECK: arith.muli
// CHECK-NOT: linalg.generic
func.func @f(%x: tensor<2x3xindex>, %y: tensor<3x2xindex>) -> tensor<3x2xindex> {
  %0 = linalg.generic {indexing_maps = [affine_map<(d0, d1) -> (d0, d1)>, affine_map<(d0, d1) -> (d0, d1)>],
      iterator_types = ["parallel", "parallel"]}
      ins(%x : tensor<2x3xindex>) outs(%x : tensor<2x3xindex>) {
  ^bb0(%a: index, %o: index):
    %i = linalg.index 0 : index
    %r = arith.addi %a, %i : index
    linalg.yield %r : index
  } -> tensor<2x3xindex>
  %1 = linalg.generic {indexing_maps = [affine_map<(d0, d1) -> (d1, d0)>, affine_map<(d0, d1) -> (d0, d1)>, affine_map<(d0, d1) -> (d0, d1)>],
      iterator_types = ["parallel", "parallel"]}
      ins(%0, %y : tensor<2x3xindex>, tensor<3x2xindex>) outs(%y : tensor<3x2xindex>) {
  ^bb0(%a: index, %b: index, %o: index):
    %r = arith.muli %a, %b : index
    linalg.yield %r : index
  } -> tensor<3x2xindex>
  return %1 : tensor<3x2xindex>
}

// -----
// CASE: a producer fuses into a reduction, but a reduction into nothing
// CHECK: iterator_types = ["parallel", "reduction"]
// CHECK: math.sqrt
// CHECK: arith.addf
// CHECK: iterator_types = ["parallel"]
// CHECK: arith.negf
func.func @f(%x: tensor<?x?xf32>, %v: tensor<?xf32>) -> tensor<?xf32> {
  %0 = linalg.sqrt ins(%x : tensor<?x?xf32>) outs(%x : tensor<?x?xf32>) -> tensor<?x?xf32>
  %1 = linalg.generic {indexing_maps = [affine_map<(d0, d1) -> (d0, d1)>, affine_map<(d0, d1) -> (d0)>],
      iterator_types = ["parallel", "reduction"]}
      ins(%0 : tensor<?x?xf32>) outs(%v : tensor<?xf32>) {
  ^bb0(%a: f32, %o: f32):
    %r = arith.addf %a, %o : f32
    linalg.yield %r : f32
  } -> tensor<?xf32>
  %2 = linalg.generic {indexing_maps = [affine_map<(d0) -> (d0)>, affine_map<(d0) -> (d0)>],
      iterator_types = ["parallel"]}
      ins(%1 : tensor<?xf32>) outs(%v : tensor<?xf32>) {
  ^bb0(%a: f32, %o: f32):
    %r = arith.negf %a : f32
    linalg.yield %r : f32
  } -> tensor<?xf32>
  return %2 : tensor<?xf32>
}

// -----
// CASE: a reduction keeps the operand that bounds its loop
// CHECK-COUNT-2: linalg.generic
func.func @f(%v: tensor<2xf32>) -> tensor<2xf32> {
  %e = tensor.empty() : tensor<2x5xf32>
  %0 = linalg.generic {indexing_maps = [affine_map<(d0, d1) -> (d0)>, affine_map<(d0, d1) -> (d0, d1)>],
      iterator_types = ["parallel", "parallel"]}
      ins(%v : tensor<2xf32>) outs(%e : tensor<2x5xf32>) {
  ^bb0(%a: f32, %o: f32):
    linalg.yield %a : f32
  } -> tensor<2x5xf32>
  %1 = linalg.generic {indexing_maps = [affine_map<(d0, d1) -> (d0, d1)>, affine_map<(d0, d1) -> (d0)>],
      iterator_types = ["parallel", "reduction"]}
      ins(%0 : tensor<2x5xf32>) outs(%v : tensor<2xf32>) {
  ^bb0(%a: f32, %o: f32):
    %r = arith.addf %a, %o : f32
    linalg.yield %r : f32
  } -> tensor<2xf32>
  return %1 : tensor<2xf32>
}

// -----
// CASE: no fusion into an output, or of a producer that writes only part of its result
// STOCK: none
// mlir-opt 22 replaces the diagonal's output by an empty tensor, and so loses the other elements.
// CHECK-COUNT-3: linalg.generic
func.func @f(%v: tensor<3xf32>, %m: tensor<3x3xf32>) -> tensor<3x3xf32> {
  %diagonal = linalg.generic {indexing_maps = [affine_map<(d0) -> (d0)>, affine_map<(d0) -> (d0, d0)>],
      iterator_types = ["parallel"]}
      ins(%v : tensor<3xf32>) outs(%m : tensor<3x3xf32>) {
  ^bb0(%a: f32, %o: f32):
    linalg.yield %a : f32
  } -> tensor<3x3xf32>
  %0 = linalg.generic {indexing_maps = [affine_map<(d0, d1) -> (d0, d1)>, affine_map<(d0, d1) -> (d0, d1)>],
      iterator_types = ["parallel", "parallel"]}
      ins(%diagonal : tensor<3x3xf32>) outs(%m : tensor<3x3xf32>) {
  ^bb0(%a: f32, %o: f32):
    %r = arith.negf %a : f32
    linalg.yield %r : f32
  } -> tensor<3x3xf32>
  %1 = linalg.generic {indexing_maps = [affine_map<(d0, d1) -> (d0, d1)>, affine_map<(d0, d1) -> (d0, d1)>],
      iterator_types = ["parallel", "parallel"]}
      ins(%m : tensor<3x3xf32>) outs(%0 : tensor<3x3xf32>) {
  ^bb0(%a: f32, %o: f32):
    %r = arith.mulf %a, %o : f32
    linalg.yield %r : f32
  } -> tensor<3x3xf32>
  return %1 : tensor<3x3xf32>
}

// -----
// CASE: work is not repeated for each element of a broadcast
// STOCK: --linalg-fuse-elementwise-ops
// CHECK: linalg.exp
// CHECK: linalg.generic
func.func @f(%v: tensor<2xf32>, %m: tensor<2x5xf32>) -> tensor<2x5xf32> {
  %0 = linalg.exp ins(%v : tensor<2xf32>) outs(%v : tensor<2xf32>) -> tensor<2xf32>
  %1 = linalg.generic {indexing_maps = [affine_map<(d0, d1) -> (d0)>, affine_map<(d0, d1) -> (d0, d1)>, affine_map<(d0, d1) -> (d0, d1)>],
      iterator_types = ["parallel", "parallel"]}
      ins(%0, %m : tensor<2xf32>, tensor<2x5xf32>) outs(%m : tensor<2x5xf32>) {
  ^bb0(%a: f32, %b: f32, %o: f32):
    %r = arith.mulf %a, %b : f32
    linalg.yield %r : f32
  } -> tensor<2x5xf32>
  return %1 : tensor<2x5xf32>
}

// -----
// CASE: scalar and splat constants move into the body, and an unread output becomes empty
// CHECK: %[[N:.*]] = tensor.dim
// CHECK: %[[E:.*]] = tensor.empty(%[[N]]) : tensor<?x4xf32>
// CHECK: linalg.generic {{.*}} ins(%arg0 : tensor<?x4xf32>) outs(%[[E]] :
// CHECK-DAG: arith.constant 4.200000e+01 : f32
// CHECK-DAG: arith.constant 2.000000e+00 : f32
func.func @f(%x: tensor<?x4xf32>) -> tensor<?x4xf32> {
  %splat = arith.constant dense<42.0> : tensor<4xf32>
  %two = arith.constant 2.0 : f32
  %0 = linalg.generic {indexing_maps = [affine_map<(d0, d1) -> (d1)>, affine_map<(d0, d1) -> ()>, affine_map<(d0, d1) -> (d0, d1)>, affine_map<(d0, d1) -> (d0, d1)>],
      iterator_types = ["parallel", "parallel"]}
      ins(%splat, %two, %x : tensor<4xf32>, f32, tensor<?x4xf32>) outs(%x : tensor<?x4xf32>) {
  ^bb0(%a: f32, %b: f32, %c: f32, %o: f32):
    %r = math.fma %c, %b, %a : f32
    linalg.yield %r : f32
  } -> tensor<?x4xf32>
  return %0 : tensor<?x4xf32>
}

// -----
// CASE: a transposed constant is folded
// CHECK: arith.constant dense<{{\[\[\[}}0, 3], [6, 9]], {{\[\[}}1, 4], [7, 10]], {{\[\[}}2, 5], [8, 11]]]>
// CHECK-NOT: linalg.
func.func @f(%out: tensor<3x2x2xi16>) -> tensor<3x2x2xi16> {
  %c = arith.constant dense<[[[0, 1, 2], [3, 4, 5]], [[6, 7, 8], [9, 10, 11]]]> : tensor<2x2x3xi16>
  %0 = linalg.generic {indexing_maps = [affine_map<(d0, d1, d2) -> (d0, d1, d2)>, affine_map<(d0, d1, d2) -> (d2, d0, d1)>],
      iterator_types = ["parallel", "parallel", "parallel"]}
      ins(%c : tensor<2x2x3xi16>) outs(%out : tensor<3x2x2xi16>) {
  ^bb0(%a: i16, %o: i16):
    linalg.yield %a : i16
  } -> tensor<3x2x2xi16>
  return %0 : tensor<3x2x2xi16>
}

// -----
// CASE: so is one of the widest elements
// STOCK: none
// CHECK-NOT: linalg.
func.func @f(%out: tensor<2x2xcomplex<f64>>) -> tensor<2x2xcomplex<f64>> {
  %c = arith.constant dense<[[(1.0, 2.0), (3.0, 4.0)], [(5.0, 6.0), (7.0, 8.0)]]> : tensor<2x2xcomplex<f64>>
  %0 = linalg.transpose ins(%c : tensor<2x2xcomplex<f64>>) outs(%out : tensor<2x2xcomplex<f64>>) permutation = [1, 0]
  return %0 : tensor<2x2xcomplex<f64>>
}

// -----
// CASE: an indexed_generic fuses
// CHECK: linalg.generic
// CHECK: linalg.index 0
// CHECK-NOT: generic
func.func @f(%x: tensor<4xindex>) -> tensor<4xindex> {
  %0 = linalg.add ins(%x, %x : tensor<4xindex>, tensor<4xindex>) outs(%x : tensor<4xindex>) -> tensor<4xindex>
  %1 = linalg.indexed_generic {indexing_maps = [affine_map<(d0) -> (d0)>, affine_map<(d0) -> (d0)>],
      iterator_types = ["parallel"]}
      ins(%0 : tensor<4xindex>) outs(%x : tensor<4xindex>) {
  ^bb0(%i: index, %a: index, %o: index):
    %r = arith.muli %a, %i : index
    linalg.yield %r : index
  } -> tensor<4xindex>
  return %1 : tensor<4xindex>
}
