// CASE: qcast, with a type alias
// RUN: lower-quant-ops
// STOCK: --lower-quant-ops
// CHECK: %[[SCALED:.*]] = arith.divf %arg0, {{.*}} : tensor<10xf32>
// CHECK: %[[ZERO:.*]] = arith.sitofp {{.*}} : tensor<10xi8> to tensor<10xf32>
// CHECK: %[[SUM:.*]] = arith.addf %[[SCALED]], %[[ZERO]]
// CHECK: %[[STORED:.*]] = arith.fptosi %[[SUM]]
// CHECK: quant.scast %[[STORED]] : tensor<10xi8> to tensor<10x!quant.uniform<i8:f32, 2.000000e+00:10>>
!q = !quant.uniform<i8:f32, 2.0:10>
func.func @f(%x: tensor<10xf32>) -> tensor<10x!q> {
  %0 = quant.qcast %x : tensor<10xf32> to tensor<10x!q>
  return %0 : tensor<10x!q>
}

// -----
// CASE: dcast of unsigned storage, with a dynamic size
// CHECK: quant.scast %arg0
// CHECK: tensor.splat
// CHECK: arith.uitofp
// CHECK: arith.subf
// CHECK: arith.mulf
!q = !quant.uniform<u8:f32, 0.5:200>
func.func @f(%x: tensor<?x!q>) -> tensor<?xf32> {
  %0 = quant.dcast %x : tensor<?x!q> to tensor<?xf32>
  return %0 : tensor<?xf32>
}

// -----
// CASE: a scalar is clamped to a narrowed range
// CHECK: arith.divf
// CHECK-NOT: arith.addf
// CHECK: arith.fptoui
// CHECK: arith.maxui
// CHECK: arith.minui
!q = !quant.uniform<u8<2:10>:f32, 0.25>
func.func @f(%x: f32) -> !q {
  %0 = quant.qcast %x : f32 to !q
  return %0 : !q
}

// -----
// CASE: scales for each index of an axis
// CHECK: affine_map<(d0, d1) -> (d1)>
// CHECK-COUNT-2: linalg.generic
// CHECK-NOT: quant.{{[qd]}}cast
!q = !quant.uniform<i8<-8:7>:f32:1, {0.5:-3, 2.0:1}>
func.func @f(%x: tensor<?x2xf32>, %y: tensor<?x2x!q>) -> (tensor<?x2x!q>, tensor<?x2xf32>) {
  %0 = quant.qcast %x : tensor<?x2xf32> to tensor<?x2x!q>
  %1 = quant.dcast %y : tensor<?x2x!q> to tensor<?x2xf32>
  return %0, %1 : tensor<?x2x!q>, tensor<?x2xf32>
}

// -----
// CASE: an unranked tensor is refused
!q = !quant.uniform<i8:f32, 2.0>
func.func @f(%x: tensor<*xf32>) -> tensor<*x!q> {
  // expected-error @below {{only on scalars and ranked tensors}}
  %0 = quant.qcast %x : tensor<*xf32> to tensor<*x!q>
  return %0 : tensor<*x!q>
}

// -----
// CASE: quant, DPS, specialize and CSE share one empty tensor
// RUN: lower-quant-ops, linalg-convert-to-dps, linalg-specialize-generic-ops, cse
// CHECK: %[[E:.*]] = tensor.empty() : tensor<10xf32>
// CHECK-NOT: tensor.empty() : tensor<10xf32>
// CHECK: linalg.div ins({{.*}}) outs(%[[E]] :
// CHECK: linalg.generic {{.*}} outs(%[[E]] :
// CHECK: arith.sitofp
// CHECK: linalg.add ins({{.*}}) outs(%[[E]] :
// CHECK: linalg.generic
// CHECK: arith.fptosi
!q = !quant.uniform<i8:f32, 2.0:10>
func.func @f(%x: tensor<10xf32>) -> tensor<10x!q> {
  %0 = quant.qcast %x : tensor<10xf32> to tensor<10x!q>
  return %0 : tensor<10x!q>
}

// -----
// CASE: and the result bufferizes
// RUN: lower-quant-ops, strip-func-quant-types, linalg-convert-to-dps, linalg-specialize-generic-ops, cse, bufferize
// CHECK: func.func @f(%arg0: memref<10xf32>) -> memref<10xi8>
// CHECK: linalg.div ins({{.*}} : memref<10xf32>, memref<10xf32>)
// CHECK-NOT: tensor
// NOT RUN: the values are compared in test_from_python.py, as the signature changes
!q = !quant.uniform<i8:f32, 2.0:10>
func.func @f(%x: tensor<10xf32>) -> tensor<10x!q> {
  %0 = quant.qcast %x : tensor<10xf32> to tensor<10x!q>
  return %0 : tensor<10x!q>
}

// -----
// CASE: signatures and calls lose their quantized types
// RUN: strip-func-quant-types
// STOCK: --strip-func-quant-types
// CHECK: func.func private @inner(%arg0: tensor<4xi8>) -> tensor<4xi8>
// CHECK: func.func @f(%arg0: tensor<4xi8>) -> tensor<4xf32>
// CHECK-NEXT: %[[R:.*]] = func.call @inner(%arg0)
// CHECK-NEXT: %[[Q:.*]] = quant.scast %[[R]]
// CHECK-NEXT: quant.dcast %[[Q]]
!q = !quant.uniform<i8:f32, 2.0:1>
func.func private @inner(%x: tensor<4x!q>) -> tensor<4x!q> {
  return %x : tensor<4x!q>
}
func.func @f(%x: tensor<4x!q>) -> tensor<4xf32> {
  %0 = func.call @inner(%x) : (tensor<4x!q>) -> tensor<4x!q>
  %1 = quant.dcast %0 : tensor<4x!q> to tensor<4xf32>
  return %1 : tensor<4xf32>
}
