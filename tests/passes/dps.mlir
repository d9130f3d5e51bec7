// CASE: unary casts change the element type
// RUN: linalg-convert-to-dps
// STOCK: --convert-elementwise-to-linalg
// CHECK: #[[ID:.*]] = affine_map<(d0, d1) -> (d0, d1)>
// CHECK-DAG: %[[F:.*]] = tensor.empty() : tensor<2x3xf32>
// CHECK-DAG: %[[I:.*]] = tensor.empty() : tensor<2x3xi16>
// CHECK: linalg.generic {indexing_maps = [#[[ID]], #[[ID]]], iterator_types = ["parallel", "parallel"]}
// CHECK-SAME: outs(%[[F]] :
// CHECK: arith.uitofp {{.*}} : i8 to f32
// CHECK: arith.sitofp {{.*}} : i8 to f32
// CHECK: outs(%[[I]] :
// CHECK: arith.fptoui {{.*}} : f32 to i16
// CHECK: arith.fptosi {{.*}} : f32 to i16
func.func @f(%x: tensor<2x3xi8>) -> (tensor<2x3xi16>, tensor<2x3xi16>) {
  %0 = arith.uitofp %x : tensor<2x3xi8> to tensor<2x3xf32>
  %1 = arith.sitofp %x : tensor<2x3xi8> to tensor<2x3xf32>
  %2 = arith.fptoui %0 : tensor<2x3xf32> to tensor<2x3xi16>
  %3 = arith.fptosi %1 : tensor<2x3xf32> to tensor<2x3xi16>
  return %2, %3 : tensor<2x3xi16>, tensor<2x3xi16>
}

// -----
// CASE: binary ops keep their flags, and dynamic sizes come from tensor.dim
// CHECK: %[[N:.*]] = tensor.dim
// CHECK: tensor.empty(%[[N]]) : tensor<?x2xf32>
// CHECK: arith.addf {{.*}} fastmath<nnan,ninf> : f32
// CHECK: arith.divf {{.*}} fastmath<fast> : f32
// CHECK: arith.addi {{.*}} overflow<nsw> : i32
func.func @f(%x: tensor<?x2xf32>, %y: tensor<?x2xf32>, %i: tensor<i32>) -> (tensor<?x2xf32>, tensor<i32>) {
  %0 = arith.addf %x, %y fastmath<nnan,ninf> : tensor<?x2xf32>
  %1 = arith.divf %0, %y fastmath<fast> : tensor<?x2xf32>
  %2 = arith.addi %i, %i overflow<nsw> : tensor<i32>
  return %1, %2 : tensor<?x2xf32>, tensor<i32>
}

// -----
// CASE: any elementwise op, also with a scalar condition
// CHECK: math.fma {{.*}} : f32
// CHECK: arith.cmpf olt, {{.*}} : f32
// CHECK: arith.select {{.*}} : f32
// CHECK: ins(%arg2,
// CHECK: arith.select {{.*}} : f32
func.func @f(%x: tensor<4xf32>, %y: tensor<4xf32>, %c: i1) -> tensor<4xf32> {
  %0 = math.fma %x, %y, %x : tensor<4xf32>
  %1 = arith.cmpf olt, %x, %y : tensor<4xf32>
  %2 = arith.select %1, %0, %y : tensor<4xi1>, tensor<4xf32>
  %3 = arith.select %c, %2, %x : tensor<4xf32>
  return %3 : tensor<4xf32>
}

// -----
// CASE: scalars, unranked tensors and constants are left alone
// NOT RUN: the engines have no unranked tensors
// CHECK-NOT: linalg.generic
// CHECK: arith.constant dense<1.000000e+00> : tensor<4xf32>
// CHECK-NEXT: arith.addf {{.*}} : f32
// CHECK-NEXT: arith.addf {{.*}} : tensor<*xf32>
func.func @f(%x: f32, %y: tensor<*xf32>) -> (tensor<4xf32>, f32, tensor<*xf32>) {
  %c = arith.constant dense<1.0> : tensor<4xf32>
  %0 = arith.addf %x, %x : f32
  %1 = arith.addf %y, %y : tensor<*xf32>
  return %c, %0, %1 : tensor<4xf32>, f32, tensor<*xf32>
}

// -----
// CASE: from_elements
// STOCK: none
// CHECK: %[[E:.*]] = tensor.empty() : tensor<2x1xf32>
// CHECK: %[[A:.*]] = tensor.insert %arg0 into %[[E]][
// CHECK: tensor.insert %arg1 into %[[A]][
func.func @f(%a: f32, %b: f32) -> tensor<2x1xf32> {
  %0 = tensor.from_elements %a, %b : tensor<2x1xf32>
  return %0 : tensor<2x1xf32>
}

// -----
// CASE: generate and splat
// CHECK: %[[E:.*]] = tensor.empty(%arg0) : tensor<3x?xindex>
// CHECK: linalg.generic {{.*}} outs(%[[E]] :
// CHECK-DAG: linalg.index 0
// CHECK-DAG: linalg.index 1
// CHECK: linalg.fill ins(%arg0 : index)
func.func @f(%n: index) -> (tensor<3x?xindex>, tensor<?xindex>) {
  %0 = tensor.generate %n {
  ^bb0(%i: index, %j: index):
    %row = arith.muli %i, %n : index
    %at = arith.addi %row, %j : index
    tensor.yield %at : index
  } : tensor<3x?xindex>
  %1 = tensor.splat %n[%n] : tensor<?xindex>
  return %0, %1 : tensor<3x?xindex>, tensor<?xindex>
}

// -----
// CASE: pad fills with an invariant value
// CHECK: %[[F:.*]] = linalg.fill ins(%arg1 : f32)
// CHECK: tensor.insert_slice %arg0 into %[[F]][1, %arg2]
// CHECK: linalg.fill
// CHECK-NOT: linalg.generic
func.func @f(%x: tensor<?x3xf32>, %v: f32, %n: index) -> (tensor<?x?xf32>, tensor<?x4xf32>) {
  %0 = tensor.pad %x low[1, %n] high[%n, 0] {
  ^bb0(%i: index, %j: index):
    tensor.yield %v : f32
  } : tensor<?x3xf32> to tensor<?x?xf32>
  %1 = tensor.pad %x low[0, 0] high[0, 1] {
  ^bb0(%i: index, %j: index):
    %c = arith.constant 7.0 : f32
    tensor.yield %c : f32
  } : tensor<?x3xf32> to tensor<?x4xf32>
  return %0, %1 : tensor<?x?xf32>, tensor<?x4xf32>
}

// -----
// CASE: pad computes a value that depends on the place
// CHECK: %[[G:.*]] = linalg.generic
// CHECK: linalg.index 0
// CHECK: tensor.insert_slice %arg0 into %[[G]][2] [3] [1]
func.func @f(%x: tensor<3xi64>) -> tensor<6xi64> {
  %0 = tensor.pad %x low[2] high[1] {
  ^bb0(%i: index):
    %v = arith.index_cast %i : index to i64
    tensor.yield %v : i64
  } : tensor<3xi64> to tensor<6xi64>
  return %0 : tensor<6xi64>
}

// -----
// CASE: a script rewrites just the ops that it matches
// RUN: transform-interpreter
// CHECK: linalg.generic
// CHECK: arith.addf {{.*}} : f32
// CHECK: arith.mulf {{.*}} : tensor<4xf32>
func.func @f(%x: tensor<4xf32>) -> tensor<4xf32> {
  %0 = arith.addf %x, %x : tensor<4xf32>
  %1 = arith.mulf %0, %x : tensor<4xf32>
  return %1 : tensor<4xf32>
}
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !transform.any_op {transform.readonly}) {
    %add = transform.structured.match ops{["arith.addf"]} in %root : (!transform.any_op) -> !transform.any_op
    %new = transform.structured.rewrite_in_destination_passing_style %add : (!transform.any_op) -> !transform.any_op
    transform.yield
  }
}

// -----
// CASE: a script rewrites a pad
// STOCK: --transform-interpreter
// CHECK: linalg.fill
// CHECK: tensor.insert_slice
func.func @f(%x: tensor<4xf32>, %v: f32) -> tensor<7xf32> {
  %0 = tensor.pad %x low[1] high[2] {
  ^bb0(%i: index):
    tensor.yield %v : f32
  } : tensor<4xf32> to tensor<7xf32>
  return %0 : tensor<7xf32>
}
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !transform.any_op {transform.readonly}) {
    %pad = transform.structured.match ops{["tensor.pad"]} in %root : (!transform.any_op) -> !transform.any_op
    %new = transform.structured.rewrite_in_destination_passing_style %pad : (!transform.any_op) -> !transform.any_op
    transform.yield
  }
}

// -----
// CASE: a script cannot rewrite a scalar op
func.func @f(%x: f32) -> f32 {
  // expected-note @below {{target op}}
  %0 = arith.addf %x, %x : f32
  return %0 : f32
}
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !transform.any_op {transform.readonly}) {
    %add = transform.structured.match ops{["arith.addf"]} in %root : (!transform.any_op) -> !transform.any_op
    // expected-error @below {{failed to rewrite op: its result is not a ranked tensor}}
    %new = transform.structured.rewrite_in_destination_passing_style %add : (!transform.any_op) -> !transform.any_op
    transform.yield
  }
}

// -----
// CASE: the ops that others can express, and those with two results
// RUN: linalg-convert-to-dps
// STOCK: --convert-elementwise-to-linalg
// CHECK: arith.ceildivsi {{.*}} : i32
// CHECK: arith.ceildivui {{.*}} : i32
// CHECK: arith.mulsi_extended {{.*}} : i32
// CHECK: arith.mului_extended {{.*}} : i32
// CHECK: arith.addui_extended {{.*}} : i32, i1
// CHECK: math.ipowi {{.*}} : i32
// CHECK: math.fpowi {{.*}} : f32, i32
// CHECK: math.sincos {{.*}} : f32
// CHECK: math.clampf {{.*}} : f32
// CHECK: math.isnormal {{.*}} : f32
func.func @f(%i: tensor<?xi32>, %j: tensor<?xi32>, %x: tensor<?xf32>) -> (tensor<?xi32>, tensor<?xi1>, tensor<?xi1>, tensor<?xf32>) {
  %0 = arith.ceildivsi %i, %j : tensor<?xi32>
  %1 = arith.ceildivui %0, %j : tensor<?xi32>
  %2:2 = arith.mulsi_extended %1, %i : tensor<?xi32>
  %3:2 = arith.mului_extended %2#0, %j : tensor<?xi32>
  %4:2 = arith.addui_extended %3#0, %2#1 : tensor<?xi32>, tensor<?xi1>
  %5 = math.ipowi %4#0, %j : tensor<?xi32>
  %6 = math.fpowi %x, %j : tensor<?xf32>, tensor<?xi32>
  %7:2 = math.sincos %x : tensor<?xf32>
  %8 = math.clampf %7#0 to [%7#1, %6] : tensor<?xf32>
  %9 = math.isnormal %8 : tensor<?xf32>
  return %5, %4#1, %9, %8 : tensor<?xi32>, tensor<?xi1>, tensor<?xi1>, tensor<?xf32>
}
