// CASE: elementwise ops, with operands in either order
// RUN: linalg-specialize-generic-ops
// STOCK: --linalg-specialize-generic-ops
// CHECK: linalg.sub ins(%arg1, %arg0
// CHECK: linalg.exp
func.func @f(%x: tensor<?x3xf32>, %y: tensor<?x3xf32>) -> tensor<?x3xf32> {
  %0 = linalg.generic {indexing_maps = [affine_map<(d0, d1) -> (d0, d1)>, affine_map<(d0, d1) -> (d0, d1)>, affine_map<(d0, d1) -> (d0, d1)>],
      iterator_types = ["parallel", "parallel"]}
      ins(%x, %y : tensor<?x3xf32>, tensor<?x3xf32>) outs(%x : tensor<?x3xf32>) {
  ^bb0(%a: f32, %b: f32, %o: f32):
    %r = arith.subf %b, %a : f32
    linalg.yield %r : f32
  } -> tensor<?x3xf32>
  %1 = linalg.generic {indexing_maps = [affine_map<(d0, d1) -> (d0, d1)>, affine_map<(d0, d1) -> (d0, d1)>],
      iterator_types = ["parallel", "parallel"]}
      ins(%0 : tensor<?x3xf32>) outs(%x : tensor<?x3xf32>) {
  ^bb0(%a: f32, %o: f32):
    %r = math.exp %a : f32
    linalg.yield %r : f32
  } -> tensor<?x3xf32>
  return %1 : tensor<?x3xf32>
}

// -----
// CASE: fast-math flags are never dropped
// CHECK: linalg.generic
// CHECK: arith.addf {{.*}} fastmath<nnan>
func.func @f(%x: tensor<3xf32>) -> tensor<3xf32> {
  %0 = linalg.generic {indexing_maps = [affine_map<(d0) -> (d0)>, affine_map<(d0) -> (d0)>, affine_map<(d0) -> (d0)>],
      iterator_types = ["parallel"]}
      ins(%x, %x : tensor<3xf32>, tensor<3xf32>) outs(%x : tensor<3xf32>) {
  ^bb0(%a: f32, %b: f32, %o: f32):
    %r = arith.addf %a, %b fastmath<nnan> : f32
    linalg.yield %r : f32
  } -> tensor<3xf32>
  return %0 : tensor<3xf32>
}

// -----
// CASE: a matmul whose loops come in another order, and one that reads a transpose
// STOCK: none
// mlir-opt 22 makes a plain matmul of both, which changes the result.
// CHECK: linalg.matmul ins(%arg0, %arg1
// CHECK: linalg.matmul indexing_maps
func.func @f(%a: tensor<3x3xf32>, %b: tensor<3x3xf32>, %c: tensor<3x3xf32>) -> tensor<3x3xf32> {
  %0 = linalg.generic {indexing_maps = [affine_map<(d0, d1, d2) -> (d1, d0)>, affine_map<(d0, d1, d2) -> (d0, d2)>, affine_map<(d0, d1, d2) -> (d1, d2)>],
      iterator_types = ["reduction", "parallel", "parallel"]}
      ins(%a, %b : tensor<3x3xf32>, tensor<3x3xf32>) outs(%c : tensor<3x3xf32>) {
  ^bb0(%x: f32, %y: f32, %o: f32):
    %p = arith.mulf %y, %x : f32
    %r = arith.addf %p, %o : f32
    linalg.yield %r : f32
  } -> tensor<3x3xf32>
  %1 = linalg.generic {indexing_maps = [affine_map<(d0, d1, d2) -> (d2, d0)>, affine_map<(d0, d1, d2) -> (d2, d1)>, affine_map<(d0, d1, d2) -> (d0, d1)>],
      iterator_types = ["parallel", "parallel", "reduction"]}
      ins(%a, %b : tensor<3x3xf32>, tensor<3x3xf32>) outs(%0 : tensor<3x3xf32>) {
  ^bb0(%x: f32, %y: f32, %o: f32):
    %p = arith.mulf %x, %y : f32
    %r = arith.addf %o, %p : f32
    linalg.yield %r : f32
  } -> tensor<3x3xf32>
  return %1 : tensor<3x3xf32>
}

// -----
// CASE: generalizing and specializing again gives the same named ops
// RUN: linalg-generalize-named-ops, linalg-specialize-generic-ops
// STOCK: --linalg-generalize-named-ops
// CHECK: linalg.fill
// CHECK: linalg.transpose {{.*}} permutation = [2, 0, 1]
// CHECK: linalg.broadcast {{.*}} dimensions = [0, 2]
// CHECK: linalg.copy
// CHECK: linalg.max
// CHECK: linalg.square
// CHECK: linalg.conv_2d_nhwc_hwcf {dilations = dense<[1, 2]> : tensor<2xi64>, strides = dense<[2, 1]> : tensor<2xi64>}
// CHECK-NOT: linalg.generic
func.func @f(%s: f32, %x: tensor<2x3x4xf32>, %v: tensor<2xf32>, %image: tensor<1x7x7x2xf32>, %filter: tensor<3x3x2x4xf32>, %out: tensor<1x3x3x4xf32>) -> (tensor<4x2x3xf32>, tensor<1x3x3x4xf32>) {
  %e = tensor.empty() : tensor<4x2x3xf32>
  %0 = linalg.fill ins(%s : f32) outs(%e : tensor<4x2x3xf32>) -> tensor<4x2x3xf32>
  %1 = linalg.transpose ins(%x : tensor<2x3x4xf32>) outs(%0 : tensor<4x2x3xf32>) permutation = [2, 0, 1]
  %2 = linalg.broadcast ins(%v : tensor<2xf32>) outs(%e : tensor<4x2x3xf32>) dimensions = [0, 2]
  %3 = linalg.copy ins(%2 : tensor<4x2x3xf32>) outs(%e : tensor<4x2x3xf32>) -> tensor<4x2x3xf32>
  %4 = linalg.max ins(%1, %3 : tensor<4x2x3xf32>, tensor<4x2x3xf32>) outs(%e : tensor<4x2x3xf32>) -> tensor<4x2x3xf32>
  %5 = linalg.square ins(%4 : tensor<4x2x3xf32>) outs(%e : tensor<4x2x3xf32>) -> tensor<4x2x3xf32>
  %6 = linalg.conv_2d_nhwc_hwcf {strides = dense<[2, 1]> : tensor<2xi64>, dilations = dense<[1, 2]> : tensor<2xi64>}
      ins(%image, %filter : tensor<1x7x7x2xf32>, tensor<3x3x2x4xf32>) outs(%out : tensor<1x3x3x4xf32>) -> tensor<1x3x3x4xf32>
  return %5, %6 : tensor<4x2x3xf32>, tensor<1x3x3x4xf32>
}

// -----
// CASE: generalizing a map, a reduce and a matmul with its own maps and an unsigned cast
// RUN: linalg-generalize-named-ops
// CHECK: arith.subf
// CHECK: iterator_types = ["parallel", "reduction"]
// CHECK: arith.extui
// CHECK-NOT: linalg.matmul
func.func @f(%x: tensor<2x3xf32>, %y: tensor<2x3xf32>, %v: tensor<2xf32>, %a: tensor<3x2xi8>, %c: tensor<2x2xi32>) -> (tensor<2xf32>, tensor<2x2xi32>) {
  %0 = linalg.map { arith.subf } ins(%x, %y : tensor<2x3xf32>, tensor<2x3xf32>) outs(%x : tensor<2x3xf32>)
  %1 = linalg.reduce { arith.subf } ins(%0 : tensor<2x3xf32>) outs(%v : tensor<2xf32>) dimensions = [1]
  %high = arith.constant dense<-128> : tensor<3x2xi8>
  %b = arith.ori %a, %high : tensor<3x2xi8>
  %2 = linalg.matmul
      indexing_maps = [affine_map<(m, n, k) -> (k, m)>, affine_map<(m, n, k) -> (k, n)>, affine_map<(m, n, k) -> (m, n)>]
      {cast = #linalg.type_fn<cast_unsigned>} ins(%a, %b : tensor<3x2xi8>, tensor<3x2xi8>) outs(%c : tensor<2x2xi32>) -> tensor<2x2xi32>
  return %1, %2 : tensor<2xf32>, tensor<2x2xi32>
}
