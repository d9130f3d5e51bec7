// CASE: a region has one block
// RUN:
func.func @f(%m: memref<4xf32>) {
  linalg.generic {indexing_maps = [affine_map<(d0) -> (d0)>],
      iterator_types = ["parallel"]}
      outs(%m : memref<4xf32>) {
  ^bb0(%o: f32):
    linalg.yield %o : f32
  // expected-error @below {{expected a region with 1 block}}
  ^bb1:
  }
  return
}

// -----
// CASE: as many region arguments as views
func.func @f(%m: memref<4xf32>) {
  // expected-error @below {{as many non-induction variable region arguments as the number of input/output operands}}
  linalg.generic {indexing_maps = [affine_map<(d0) -> (d0)>],
      iterator_types = ["parallel"]}
      outs(%m : memref<4xf32>) {
  ^bb0(%a: f32, %o: f32):
    linalg.yield %o : f32
  }
  return
}

// -----
// CASE: and one more for each loop of an indexed_generic
func.func @f(%m: memref<4xf32>) {
  // expected-error @below {{number of block arguments to match number of views + number of loops}}
  linalg.indexed_generic {indexing_maps = [affine_map<(d0) -> (d0)>],
      iterator_types = ["parallel"]}
      outs(%m : memref<4xf32>) {
  ^bb0(%o: f32):
    linalg.yield %o : f32
  }
  return
}

// -----
// CASE: counters are of type index
func.func @f(%m: memref<4xf32>) {
  // expected-error @below {{expected block argument 0 to be of IndexType}}
  linalg.indexed_generic {indexing_maps = [affine_map<(d0) -> (d0)>],
      iterator_types = ["parallel"]}
      outs(%m : memref<4xf32>) {
  ^bb0(%i: i64, %o: f32):
    linalg.yield %o : f32
  }
  return
}

// -----
// CASE: region arguments have the element types
func.func @f(%m: memref<4xf32>) {
  // expected-error @below {{expected type of bb argument #1 (i1) to match element}}
  linalg.indexed_generic {indexing_maps = [affine_map<(d0) -> (d0)>],
      iterator_types = ["parallel"]}
      outs(%m : memref<4xf32>) {
  ^bb0(%i: index, %o: i1):
    linalg.yield %o : i1
  }
  return
}

// -----
// CASE: yielded values have the outputs' element types
func.func @f(%m: memref<4xf32>, %x: i1) {
  // expected-error @below {{has yielded values of types (i1), not (f32)}}
  linalg.generic {indexing_maps = [affine_map<(d0) -> (d0)>],
      iterator_types = ["parallel"]}
      outs(%m : memref<4xf32>) {
  ^bb0(%o: f32):
    linalg.yield %x : i1
  }
  return
}

// -----
// CASE: fun is defined
func.func @f(%m: memref<4xf32>) {
  // expected-error @below {{expected fun attribute to refer to a defined symbol}}
  linalg.generic {indexing_maps = [affine_map<(d0) -> (d0)>],
      iterator_types = ["parallel"], fun = @absent}
      outs(%m : memref<4xf32>)
  return
}

// -----
// CASE: fun takes one argument for each view
func.func private @g() -> f32
func.func @f(%m: memref<4xf32>) {
  // expected-error @below {{expected fun arguments to match number of views}}
  linalg.generic {indexing_maps = [affine_map<(d0) -> (d0)>],
      iterator_types = ["parallel"], fun = @g}
      outs(%m : memref<4xf32>)
  return
}

// -----
// CASE: and for each loop of an indexed_generic
func.func private @g(f32) -> f32
func.func @f(%m: memref<4xf32>) {
  // expected-error @below {{expected fun arguments to match number of loops + number of views}}
  linalg.indexed_generic {indexing_maps = [affine_map<(d0) -> (d0)>],
      iterator_types = ["parallel"], fun = @g}
      outs(%m : memref<4xf32>)
  return
}

// -----
// CASE: fun gives one result for each output
func.func private @g(f32)
func.func @f(%m: memref<4xf32>) {
  // expected-error @below {{expected fun results to match number of output views}}
  linalg.generic {indexing_maps = [affine_map<(d0) -> (d0)>],
      iterator_types = ["parallel"], fun = @g}
      outs(%m : memref<4xf32>)
  return
}

// -----
// CASE: fun takes counters of type index
func.func private @g(i32, f32) -> f32
func.func @f(%m: memref<4xf32>) {
  // expected-error @below {{expected fun argument 0 to be of IndexType}}
  linalg.indexed_generic {indexing_maps = [affine_map<(d0) -> (d0)>],
      iterator_types = ["parallel"], fun = @g}
      outs(%m : memref<4xf32>)
  return
}

// -----
// CASE: fun takes the element types
func.func private @g(index, i1) -> f32
func.func @f(%m: memref<4xf32>) {
  // expected-error @below {{expected fun argument 1 to be of the same type as elemental type f32 of view 0}}
  linalg.indexed_generic {indexing_maps = [affine_map<(d0) -> (d0)>],
      iterator_types = ["parallel"], fun = @g}
      outs(%m : memref<4xf32>)
  return
}

// -----
// CASE: fun gives the element types
func.func private @g(f32) -> i1
func.func @f(%m: memref<4xf32>) {
  // expected-error @below {{expected fun result 0 to be of the same type as elemental type f32 of output view 0}}
  linalg.generic {indexing_maps = [affine_map<(d0) -> (d0)>],
      iterator_types = ["parallel"], fun = @g}
      outs(%m : memref<4xf32>)
  return
}

// -----
// CASE: a map has a result for each axis
func.func private @g(f32) -> f32
func.func @f(%m: memref<4x4xf32>) {
  // expected-error @below {{expected operand rank (2) to match the result rank of indexing_map #0 (1)}}
  linalg.generic {indexing_maps = [affine_map<(d0) -> (d0)>],
      iterator_types = ["parallel"], fun = @g}
      outs(%m : memref<4x4xf32>)
  return
}

// -----
// CASE: a map has a dimension for each loop
func.func private @g(f32) -> f32
func.func @f(%m: memref<4xf32>) {
  // expected-error @below {{expected indexing_map #0 to have 1 dim(s) to match the number of loops}}
  linalg.generic {indexing_maps = [affine_map<(i, j) -> (i)>], iterator_types = ["parallel"], fun = @g} outs(%m : memref<4xf32>)
  return
}

// -----
// CASE: a map has no symbols
func.func private @g(f32) -> f32
func.func @f(%m: memref<4xf32>) {
  // expected-error @below {{unexpected symbols in indexing_map #0}}
  linalg.generic {indexing_maps = [affine_map<(i)[s] -> (i)>], iterator_types = ["parallel"], fun = @g} outs(%m : memref<4xf32>)
  return
}

// -----
// CASE: the maps together are invertible
func.func private @g(f32) -> f32
func.func @f(%m: memref<4xf32>) {
  // expected-error @below {{expected the concatenation of maps in indexing_map to be invertible}}
  linalg.generic {indexing_maps = [affine_map<(d0, d1) -> (d0 + d1)>],
      iterator_types = ["parallel", "parallel"], fun = @g}
      outs(%m : memref<4xf32>)
  return
}

// -----
// CASE: linalg.index stands in a linalg op
func.func @f() {
  // expected-error @below {{expected parent op with LinalgOp interface}}
  %0 = linalg.index 0 : index
  return
}

// -----
// CASE: a transpose permutes
func.func @f(%m: memref<4x4xf32>) {
  // expected-error @below {{permutation is not valid}}
  linalg.transpose ins(%m : memref<4x4xf32>) outs(%m : memref<4x4xf32>) permutation = [1, 1]
  return
}

// -----
// CASE: a named op's operator is defined on its elements
func.func @f(%m: memref<4xi32>) {
  // expected-error @below {{'linalg.exp' op is not defined on i32}}
  linalg.exp ins(%m : memref<4xi32>) outs(%m : memref<4xi32>) {}
  return
}

// -----
// CASE: operands are ranked
func.func @f(%u: tensor<*xf32>, %m: memref<4xf32>) {
  // expected-error @below {{needs ranked operands}}
  "linalg.fill"(%u, %m) <{operandSegmentSizes = array<i32: 1, 1>}> ({
  ^bb0(%x: f32, %o: f32):
    linalg.yield %x : f32
  }) : (tensor<*xf32>, memref<4xf32>) -> ()
  return
}

// -----
// CASE: a subview states its layout
// RUN:
func.func @f(%m: memref<8xf32>) {
  // expected-error @below {{gives a view with the layout of}}
  %0 = memref.subview %m[3] [2] [2] : memref<8xf32> to memref<2xf32>
  return
}

// -----
// CASE: a cast keeps the strides that it knows
// RUN:
func.func @f(%m: memref<8xf32, strided<[2]>>) {
  // expected-error @below {{gives a view with the layout of}}
  %0 = memref.cast %m : memref<8xf32, strided<[2]>> to memref<8xf32>
  return
}

// -----
// CASE: an expansion keeps the offset
// RUN:
func.func @f(%m: memref<8xf32, strided<[1], offset: 2>>) {
  // expected-error @below {{gives a view with the layout of}}
  %0 = memref.expand_shape %m [[0, 1]] output_shape [2, 4] : memref<8xf32, strided<[1], offset: 2>> into memref<2x4xf32>
  return
}

// -----
// CASE: arithmetic takes no buffers
// RUN:
func.func @f(%m: memref<8xf32>) {
  // expected-error @below {{not on the buffer}}
  %0 = math.exp %m : memref<8xf32>
  return
}

// -----
// CASE: an affine map names each dimension once
// RUN:
func.func @f(%i: index) {
  // expected-error @below {{redefinition of an identifier}}
  %0 = affine.apply affine_map<(j, j) -> (j)>(%i, %i)
  return
}

// -----
// CASE: an index stores no quantized value
// RUN:
func.func @f(%x: f32) {
  // expected-error @below {{stores integers}}
  %0 = quant.qcast %x : f32 to !quant.uniform<index:f32, 2.0>
  return
}
