// CASE: several outputs, permuted maps, dynamic strides and a captured value
// RUN: convert-linalg-to-loops
// STOCK: --convert-linalg-to-loops
// CHECK-DAG: memref.dim
// CHECK: scf.for %[[I:[a-z0-9]+]] =
// CHECK-NEXT: scf.for %[[J:[a-z0-9]+]] =
// CHECK-NEXT: %[[A:.*]] = memref.load %{{.*}}[%[[I]], %[[J]]] : memref<?x?xf32, strided<[?, 1], offset: ?>>
// CHECK-NEXT: %[[OLD:.*]] = memref.load %arg2[%[[I]]]
// CHECK-NEXT: %[[SCALED:.*]] = arith.mulf %[[A]], %arg3
// CHECK-NEXT: %[[SUM:.*]] = arith.addf %[[OLD]], %[[A]]
// CHECK-NEXT: memref.store %[[SCALED]], %arg1[%[[J]], %[[I]]]
// CHECK-NEXT: memref.store %[[SUM]], %arg2[%[[I]]]
!strided = memref<?x?xf32, strided<[?, 1], offset: ?>>
func.func @f(%x: memref<?x?xf32>, %turned: memref<?x?xf32>, %sums: memref<?xf32>, %scale: f32) {
  %view = memref.cast %x : memref<?x?xf32> to !strided
  linalg.generic {indexing_maps = [affine_map<(d0, d1) -> (d0, d1)>, affine_map<(d0, d1) -> (d1, d0)>, affine_map<(d0, d1) -> (d0)>],
      iterator_types = ["parallel", "reduction"]}
      ins(%view : !strided) outs(%turned, %sums : memref<?x?xf32>, memref<?xf32>) {
  ^bb0(%a: f32, %o: f32, %sum: f32):
    %0 = arith.mulf %a, %scale : f32
    %1 = arith.addf %sum, %a : f32
    linalg.yield %0, %1 : f32, f32
  }
  return
}

// -----
// CASE: linalg.index becomes the loop's counter
// CHECK: scf.for %[[I:[a-z0-9]+]] =
// CHECK-NEXT: arith.index_cast %[[I]]
func.func @f(%out: memref<5xi32>) {
  linalg.generic {indexing_maps = [affine_map<(d0) -> (d0)>],
      iterator_types = ["parallel"]}
      outs(%out : memref<5xi32>) {
  ^bb0(%o: i32):
    %i = linalg.index 0 : index
    %0 = arith.index_cast %i : index to i32
    linalg.yield %0 : i32
  }
  return
}

// -----
// CASE: a convolution reads through affine.apply
// CHECK: #[[MAP:.*]] = affine_map<(d0, d1) -> (d0 * 2 + d1)>
// CHECK: %[[AT:.*]] = affine.apply #[[MAP]]
// CHECK-NEXT: memref.load %arg0[%{{.*}}, %[[AT]], %{{.*}}]
func.func @f(%x: memref<2x7x2xf32>, %k: memref<3x2x2xf32>, %out: memref<2x3x2xf32>) {
  linalg.conv_1d_nwc_wcf {strides = dense<2> : tensor<1xi64>, dilations = dense<1> : tensor<1xi64>}
      ins(%x, %k : memref<2x7x2xf32>, memref<3x2x2xf32>) outs(%out : memref<2x3x2xf32>)
  return
}

// -----
// CASE: named ops
// CHECK-NOT: linalg.
func.func @f(%a: memref<?x?xf32>, %b: memref<?x?xf32>, %c: memref<?x?xf32>, %v: memref<?xf32>, %w: memref<?xf32>, %s: memref<f32>, %k: f32) {
  linalg.fill ins(%k : f32) outs(%c : memref<?x?xf32>)
  linalg.matmul ins(%a, %b : memref<?x?xf32>, memref<?x?xf32>) outs(%c : memref<?x?xf32>)
  linalg.matvec ins(%c, %v : memref<?x?xf32>, memref<?xf32>) outs(%w : memref<?xf32>)
  linalg.dot ins(%v, %w : memref<?xf32>, memref<?xf32>) outs(%s : memref<f32>)
  linalg.copy ins(%c : memref<?x?xf32>) outs(%a : memref<?x?xf32>)
  return
}

// -----
// CASE: ops on tensors stay
// CHECK: linalg.add
func.func @f(%x: tensor<4xf32>) -> tensor<4xf32> {
  %0 = linalg.add ins(%x, %x : tensor<4xf32>, tensor<4xf32>) outs(%x : tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}

// -----
// CASE: indexed_generic gets the counters first
// STOCK: none
// CHECK: scf.for %[[I:[a-z0-9]+]] =
// CHECK-NEXT: scf.for %[[J:[a-z0-9]+]] =
// CHECK: arith.subi %[[I]], %[[J]]
func.func @f(%x: memref<2x3xindex>, %out: memref<3x2xindex>) {
  linalg.indexed_generic {indexing_maps = [affine_map<(d0, d1) -> (d0, d1)>, affine_map<(d0, d1) -> (d1, d0)>],
      iterator_types = ["parallel", "parallel"]}
      ins(%x : memref<2x3xindex>) outs(%out : memref<3x2xindex>) {
  ^bb0(%i: index, %j: index, %a: index, %o: index):
    %0 = arith.subi %i, %j : index
    %1 = arith.muli %0, %a : index
    linalg.yield %1 : index
  }
  return
}

// -----
// CASE: fun is called, on both kinds of generic
// CHECK: func.func @f
// CHECK: scf.for
// CHECK: %[[R:.*]] = func.call @add(
// CHECK-NEXT: memref.store %[[R]], %arg1
// CHECK: scf.for %[[I:[a-z0-9]+]] =
// CHECK: func.call @shift(%[[I]],
func.func private @add(%a: i64, %b: i64) -> i64 {
  %0 = arith.addi %a, %b : i64
  return %0 : i64
}
func.func private @shift(%i: index, %a: i64) -> i64 {
  %0 = arith.index_cast %i : index to i64
  %1 = arith.shli %a, %0 : i64
  return %1 : i64
}
func.func @f(%x: memref<4xi64>, %out: memref<4xi64>) {
  linalg.generic {indexing_maps = [affine_map<(d0) -> (d0)>, affine_map<(d0) -> (d0)>],
      iterator_types = ["parallel"], fun = @add}
      ins(%x : memref<4xi64>) outs(%out : memref<4xi64>)
  linalg.indexed_generic {indexing_maps = [affine_map<(d0) -> (d0)>],
      iterator_types = ["parallel"], fun = @shift}
      outs(%out : memref<4xi64>)
  return
}

// -----
// CASE: the older forms are printed as they were read
// RUN:
// OURS ALONE
// CHECK: linalg.indexed_generic {fun = @count, indexing_maps = {{.*}}} outs(%arg0 : tensor<4xindex>) -> tensor<4xindex>
func.func private @count(%i: index, %a: index) -> index {
  %0 = arith.addi %i, %a : index
  return %0 : index
}
func.func @f(%x: tensor<4xindex>) -> tensor<4xindex> {
  %0 = linalg.indexed_generic {indexing_maps = [affine_map<(d0) -> (d0)>],
      iterator_types = ["parallel"], fun = @count}
      outs(%x : tensor<4xindex>) -> tensor<4xindex>
  return %0 : tensor<4xindex>
}

// -----
// CASE: linalg_ext ops become loops too
// RUN: convert-linalg-to-loops
// CHECK-NOT: linalg_ext
func.func @f(%x: memref<9xf32>, %sorted: memref<9xf32>, %sums: memref<9xf32>) {
  linalg_ext.sort dimension(0) ins(%x : memref<9xf32>) outs(%sorted : memref<9xf32>) {
  ^bb0(%a: f32, %b: f32):
    %0 = arith.cmpf olt, %a, %b : f32
    linalg_ext.yield %0 : i1
  }
  linalg_ext.scan dimension(0) ins(%sorted : memref<9xf32>) outs(%sums : memref<9xf32>) {
  ^bb0(%a: f32, %b: f32):
    %0 = arith.addf %a, %b : f32
    linalg_ext.yield %0 : f32
  }
  return
}

// -----
// CASE: library calls
// RUN: convert-linalg-to-std
// NOT RUN: the library is not there
// CHECK: memref.cast %arg0 : memref<?x?xf32> to memref<?x?xf32, strided<[?, ?], offset: ?>>
// CHECK: call @linalg_fill_f32_viewsxsxf32(%arg3,
// CHECK: call @linalg_copy_viewsxsxf32_viewsxsxf32(
// CHECK: call @linalg_dot_view4xf32_view4xf32_viewf32(
// CHECK: call @linalg_matvec_viewsxsxf32_view4xf32_view4xf32(
// CHECK: call @linalg_matmul_viewsxsxf32_viewsxsxf32_viewsxsxf32(
// CHECK: call @linalg_conv_2d_viewsxsxf32_viewsxsxf32_viewsxsxf32(
// CHECK: call @external(
// CHECK: call @external(
// CHECK: func.func private @external(memref<4xf32, strided<[?], offset: ?>>) attributes {llvm.emit_c_interface}
// CHECK-NOT: @external
func.func @f(%m: memref<?x?xf32>, %v: memref<4xf32>, %s: memref<f32>, %k: f32) {
  linalg.fill ins(%k : f32) outs(%m : memref<?x?xf32>)
  linalg.copy ins(%m : memref<?x?xf32>) outs(%m : memref<?x?xf32>)
  linalg.dot ins(%v, %v : memref<4xf32>, memref<4xf32>) outs(%s : memref<f32>)
  linalg.matvec ins(%m, %v : memref<?x?xf32>, memref<4xf32>) outs(%v : memref<4xf32>)
  linalg.matmul ins(%m, %m : memref<?x?xf32>, memref<?x?xf32>) outs(%m : memref<?x?xf32>)
  linalg.conv_2d ins(%m, %m : memref<?x?xf32>, memref<?x?xf32>) outs(%m : memref<?x?xf32>)
  linalg.generic {indexing_maps = [affine_map<(d0) -> (d0)>],
      iterator_types = ["parallel"], library_call = "external"}
      outs(%v : memref<4xf32>) {
  ^bb0(%o: f32):
    linalg.yield %k : f32
  }
  linalg.indexed_generic {indexing_maps = [affine_map<(d0) -> (d0)>],
      iterator_types = ["parallel"], library_call = "external"}
      outs(%v : memref<4xf32>) {
  ^bb0(%i: index, %o: f32):
    linalg.yield %k : f32
  }
  return
}

// -----
// CASE: a library that the module defines gives the same values
// CHECK: func.func @f
// CHECK: call @double(
!any = memref<4xf32, strided<[?], offset: ?>>
func.func private @double(%v: !any) {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c4 = arith.constant 4 : index
  scf.for %i = %c0 to %c4 step %c1 {
    %0 = memref.load %v[%i] : !any
    %1 = arith.addf %0, %0 : f32
    memref.store %1, %v[%i] : !any
  }
  return
}
func.func @f(%v: memref<4xf32>) {
  linalg.generic {indexing_maps = [affine_map<(d0) -> (d0)>],
      iterator_types = ["parallel"], library_call = "double"}
      outs(%v : memref<4xf32>) {
  ^bb0(%o: f32):
    %0 = arith.addf %o, %o : f32
    linalg.yield %0 : f32
  }
  return
}

// -----
// CASE: a memory space stays with its buffer
// RUN: convert-linalg-to-loops
// STOCK: --convert-linalg-to-loops
// CHECK: memref.load {{.*}} : memref<2xf32, strided<[2], offset: 1>, 3>
// CHECK: memref.store {{.*}} : memref<2xf32, "near">
func.func @f(%m: memref<4xf32, 3>, %n: memref<2xf32, "near">) {
  %odd = memref.subview %m[1] [2] [2] : memref<4xf32, 3> to memref<2xf32, strided<[2], offset: 1>, 3>
  linalg.copy ins(%odd : memref<2xf32, strided<[2], offset: 1>, 3>) outs(%n : memref<2xf32, "near">)
  return
}
