// CASE: tiles that do not divide a size get an affine.min
// RUN: transform-interpreter
// STOCK: --transform-interpreter
// CHECK: scf.for {{.*}} iter_args
// CHECK: scf.for {{.*}} iter_args
// CHECK: %[[K:.*]] = affine.min
// CHECK: linalg.matmul ins({{.*}} : tensor<2x?xf32>, tensor<?x5xf32>) outs({{.*}} : tensor<2x5xf32>)
// CHECK: tensor.insert_slice
func.func @f(%a: tensor<4x7xf32>, %b: tensor<7x5xf32>, %c: tensor<4x5xf32>) -> tensor<4x5xf32> {
  %0 = linalg.matmul ins(%a, %b : tensor<4x7xf32>, tensor<7x5xf32>) outs(%c : tensor<4x5xf32>) -> tensor<4x5xf32>
  return %0 : tensor<4x5xf32>
}
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !transform.any_op {transform.readonly}) {
    %op = transform.structured.match ops{["linalg.matmul"]} in %root : (!transform.any_op) -> !transform.any_op
    %three = transform.param.constant 3 : i64 -> !transform.param<i64>
    %tiled, %loops:2 = transform.structured.tile_using_for %op tile_sizes [2, 0, %three] : (!transform.any_op, !transform.param<i64>) -> (!transform.any_op, !transform.any_op, !transform.any_op)
    transform.yield
  }
}

// -----
// CASE: a tile shifts its indices, and reads a wider window; loops can be interchanged
// CHECK: scf.for %{{.*}} step %[[TWO:[a-z0-9]+]]
// CHECK: scf.for
// CHECK: linalg.index 0
// CHECK: arith.addi
func.func @f(%x: tensor<13xindex>, %k: tensor<3xindex>, %out: tensor<?xindex>) -> tensor<?xindex> {
  %0 = linalg.generic {indexing_maps = [affine_map<(d0, d1) -> (d0 * 2 + d1)>, affine_map<(d0, d1) -> (d1)>, affine_map<(d0, d1) -> (d0)>],
      iterator_types = ["parallel", "reduction"]}
      ins(%x, %k : tensor<13xindex>, tensor<3xindex>) outs(%out : tensor<?xindex>) {
  ^bb0(%a: index, %b: index, %o: index):
    %i = linalg.index 0 : index
    %p = arith.muli %a, %b : index
    %q = arith.muli %p, %i : index
    %r = arith.addi %o, %q : index
    linalg.yield %r : index
  } -> tensor<?xindex>
  return %0 : tensor<?xindex>
}
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !transform.any_op {transform.readonly}) {
    %op = transform.structured.match interface{LinalgOp} in %root : (!transform.any_op) -> !transform.any_op
    %tiled, %loops:2 = transform.structured.tile_using_for %op tile_sizes [4, 2] interchange = [1, 0] : (!transform.any_op) -> (!transform.any_op, !transform.any_op, !transform.any_op)
    transform.yield
  }
}

// -----
// CASE: memrefs are tiled by views, with a size that the program computes
// CHECK: scf.for {{.*}} step %[[N:[a-z0-9]+]]
// CHECK: memref.subview
// CHECK: linalg.add
func.func @f(%x: memref<?x3xf32>, %y: memref<?x3xf32>, %n: index) {
  %size = arith.addi %n, %n : index
  linalg.add ins(%x, %x : memref<?x3xf32>, memref<?x3xf32>) outs(%y : memref<?x3xf32>)
  return
}
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !transform.any_op {transform.readonly}) {
    %op = transform.structured.match ops{["linalg.add"]} in %root : (!transform.any_op) -> !transform.any_op
    %size = transform.structured.match ops{["arith.addi"]} in %root : (!transform.any_op) -> !transform.any_op
    %tiled, %loop = transform.structured.tile_using_for %op tile_sizes [%size] : (!transform.any_op, !transform.any_op) -> (!transform.any_op, !transform.any_op)
    transform.yield
  }
}

// -----
// CASE: bounds are found through affine.min and slices; multiples mix params, literals and handles
// CHECK: %[[A:.*]] = tensor.pad %{{.*}} nofold low[0, 0] high[0, %{{.*}}]
// CHECK: tensor<4x?xf32> to tensor<4x7xf32>
// CHECK: %[[B:.*]] = tensor.pad %{{.*}} nofold low[0, 0] high[%{{.*}}, 1]
// CHECK: tensor<?x5xf32> to tensor<7x6xf32>
// CHECK: %[[C:.*]] = tensor.pad %{{[0-9a-z]+}} low[0, 0] high[0, 1]
// CHECK: %[[R:.*]] = linalg.matmul ins(%[[A]], %[[B]] : tensor<4x7xf32>, tensor<7x6xf32>) outs(%[[C]] : tensor<4x6xf32>)
// CHECK: %[[BACK:.*]] = tensor.extract_slice %[[R]][0, 0] [4, 5] [1, 1]
// CHECK: bufferization.materialize_in_destination %[[BACK]] in %arg2
func.func @f(%a: tensor<4x12xf32>, %b: tensor<12x5xf32>, %c: tensor<4x5xf32>, %n: index) -> tensor<4x5xf32> {
  %one = arith.constant 1 : index
  %k = affine.min affine_map<()[s0] -> (-s0 * 4 + 12, 7)>()[%n]
  %x = tensor.extract_slice %a[0, %one] [4, %k] [1, 1] : tensor<4x12xf32> to tensor<4x?xf32>
  %y = tensor.extract_slice %b[%one, 0] [%k, 5] [1, 1] : tensor<12x5xf32> to tensor<?x5xf32>
  %0 = linalg.matmul ins(%x, %y : tensor<4x?xf32>, tensor<?x5xf32>) outs(%c : tensor<4x5xf32>) -> tensor<4x5xf32>
  return %0 : tensor<4x5xf32>
}
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !transform.any_op {transform.readonly}) {
    %op = transform.structured.match ops{["linalg.matmul"]} in %root : (!transform.any_op) -> !transform.any_op
    %one = transform.structured.match ops{["arith.constant"]} in %root : (!transform.any_op) -> !transform.any_op
    %two = transform.param.constant 2 : i64 -> !transform.param<i64>
    %padded, %pad, %copy = transform.structured.pad %op pad_to_multiple_of [%two, 2, %one] {
        padding_values = [0.0 : f32, 0.0 : f32, 0.0 : f32], padding_dimensions = [0, 1, 2], nofold_flags = [1, 1, 0]
    } : (!transform.any_op, !transform.param<i64>, !transform.any_op) -> (!transform.any_op, !transform.any_op, !transform.any_op)
    transform.yield
  }
}

// -----
// CASE: multiples default to 1, values are inferred, and one handle may hold several ops
// CHECK: linalg.matmul ins({{.*}} : tensor<3x4xf32>, tensor<4x5xf32>)
// CHECK: linalg.copy
// CHECK: linalg.matmul ins({{.*}} : tensor<3x4xf32>, tensor<4x5xf32>)
// CHECK: linalg.copy
func.func @f(%a: tensor<5x5xf32>) -> tensor<5x5xf32> {
  %0 = linalg.matmul ins(%a, %a : tensor<5x5xf32>, tensor<5x5xf32>) outs(%a : tensor<5x5xf32>) -> tensor<5x5xf32>
  %1 = linalg.matmul ins(%0, %a : tensor<5x5xf32>, tensor<5x5xf32>) outs(%a : tensor<5x5xf32>) -> tensor<5x5xf32>
  return %1 : tensor<5x5xf32>
}
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !transform.any_op {transform.readonly}) {
    %ops = transform.structured.match ops{["linalg.matmul"]} in %root : (!transform.any_op) -> !transform.any_op
    %tiled, %loops:2 = transform.structured.tile_using_for %ops tile_sizes [3, 0, 4] : (!transform.any_op) -> (!transform.any_op, !transform.any_op, !transform.any_op)
    %padded, %pad, %copy = transform.structured.pad %tiled {padding_dimensions = [0, 1, 2], copy_back_op = "linalg.copy"} : (!transform.any_op) -> (!transform.any_op, !transform.any_op, !transform.any_op)
    transform.yield
  }
}

// -----
// CASE: values may be strings, pack_paddings is nofold, and the pads can be rewritten
// OURS ALONE: mlir-opt drops pack_paddings
// STOCK: none
// CHECK-DAG: arith.constant 0xFF800000 : f32
// CHECK: linalg.fill
// CHECK: linalg.copy ins(%arg1
// CHECK: %[[R:.*]] = linalg.reduce ins({{.*}} : tensor<3x8xf32>)
// CHECK-NOT: materialize_in_destination
// CHECK: return %[[R]]
// CHECK: pad_to_multiple_of [4] {copy_back_op = "none", pack_paddings = [0, 1], padding_dimensions = [1], padding_values = ["0xFF800000", "0.0 : f32"], transpose_paddings = {{\[\[}}1, 0], [0]]} :
func.func @f(%x: tensor<3x5xf32>, %v: tensor<3xf32>) -> tensor<3xf32> {
  %0 = linalg.reduce { arith.maximumf } ins(%x : tensor<3x5xf32>) outs(%v : tensor<3xf32>) dimensions = [1]
  return %0 : tensor<3xf32>
}
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !transform.any_op {transform.readonly}) {
    %op = transform.structured.match ops{["linalg.reduce"]} in %root : (!transform.any_op) -> !transform.any_op
    %padded, %pad, %copy = transform.structured.pad %op pad_to_multiple_of [4] {
        padding_values = ["0xFF800000", "0.0 : f32"], padding_dimensions = [1], pack_paddings = [0, 1],
        transpose_paddings = [[1, 0], [0]], copy_back_op = "none"
    } : (!transform.any_op) -> (!transform.any_op, !transform.any_op, !transform.any_op)
    %new = transform.structured.rewrite_in_destination_passing_style %pad : (!transform.any_op) -> !transform.any_op
    transform.yield
  }
}

// -----
// CASE: inferred values leave a minimum, a product, a division and a convolution as they were
// CHECK-COUNT-4: bufferization.materialize_in_destination
// CHECK: transform.structured.pad %{{[0-9]+}} pad_to_multiple_of [4] {padding_dimensions = [0]} :
func.func @f(%x: tensor<5xf32>, %s: tensor<f32>, %i: tensor<5xi32>, %k: tensor<3xf32>) -> (tensor<f32>, tensor<f32>, tensor<5xi32>, tensor<3xf32>) {
  %0 = linalg.reduce { arith.minimumf } ins(%x : tensor<5xf32>) outs(%s : tensor<f32>) dimensions = [0]
  %1 = linalg.reduce { arith.mulf } ins(%x : tensor<5xf32>) outs(%s : tensor<f32>) dimensions = [0]
  %2 = linalg.div ins(%i, %i : tensor<5xi32>, tensor<5xi32>) outs(%i : tensor<5xi32>) -> tensor<5xi32>
  %3 = linalg.conv_1d ins(%x, %k : tensor<5xf32>, tensor<3xf32>) outs(%k : tensor<3xf32>) -> tensor<3xf32>
  return %0, %1, %2, %3 : tensor<f32>, tensor<f32>, tensor<5xi32>, tensor<3xf32>
}
module attributes {transform.with_named_sequence} {
  transform.named_sequence @__transform_main(%root: !transform.any_op {transform.readonly}) {
    %ops = transform.structured.match ops{["linalg.reduce", "linalg.div"]} in %root : (!transform.any_op) -> !transform.any_op
    %padded:3 = transform.structured.pad %ops pad_to_multiple_of [4] {
        padding_dimensions = [0], nofold_flags = [], copy_back_op = "bufferization.materialize_in_destination"
    } : (!transform.any_op) -> (!transform.any_op, !transform.any_op, !transform.any_op)
    %conv = transform.structured.match ops{["linalg.conv_1d"]} in %root : (!transform.any_op) -> !transform.any_op
    %others:3 = transform.structured.pad %conv pad_to_multiple_of [4, 4] {padding_dimensions = [0, 1]} : (!transform.any_op) -> (!transform.any_op, !transform.any_op, !transform.any_op)
    transform.yield
  }
}

// -----
// CASE: a suppressed failure lets the script go on, through an included sequence
// STOCK: --transform-interpreter
// CHECK: linalg.generic
func.func @f(%x: tensor<4xf32>) -> tensor<4xf32> {
  %0 = linalg.exp ins(%x : tensor<4xf32>) outs(%x : tensor<4xf32>) -> tensor<4xf32>
  return %0 : tensor<4xf32>
}
module attributes {transform.with_named_sequence} {
  transform.named_sequence @generalize(%op: !transform.any_op {transform.consumed}) {
    %new = transform.structured.generalize %op : (!transform.any_op) -> !transform.any_op
    transform.yield
  }
  transform.named_sequence @__transform_main(%root: !transform.any_op {transform.readonly}) {
    %end = transform.structured.match ops{["func.return"]} in %root : (!transform.any_op) -> !transform.any_op
    transform.sequence %end : !transform.any_op failures(suppress) {
    ^bb0(%op: !transform.any_op):
      %too_many:2 = transform.split_handle %op : (!transform.any_op) -> (!transform.any_op, !transform.any_op)
    }
    %exp = transform.get_producer_of_operand %end[0] : (!transform.any_op) -> !transform.any_op
    %once = transform.merge_handles deduplicate %exp, %exp : !transform.any_op
    transform.include @generalize failures(propagate) (%once) : (!transform.any_op) -> ()
    transform.yield
  }
}
