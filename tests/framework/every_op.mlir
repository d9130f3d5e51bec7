// One of each op that the cases of the passes do not have.

func.func @scalars(%i: i32, %f: f32, %z: complex<f32>, %n: index) {
  %0 = arith.addi %i, %i : i32
  %1 = arith.subi %i, %i : i32
  %2 = arith.muli %i, %i : i32
  %3 = arith.andi %i, %i : i32
  %4 = arith.ori %i, %i : i32
  %5 = arith.xori %i, %i : i32
  %6 = arith.maxsi %i, %i : i32
  %7 = arith.minsi %i, %i : i32
  %8 = arith.maxui %i, %i : i32
  %9 = arith.minui %i, %i : i32
  %10 = arith.divsi %i, %i : i32
  %11 = arith.divui %i, %i : i32
  %12 = arith.floordivsi %i, %i : i32
  %13 = arith.remsi %i, %i : i32
  %14 = arith.remui %i, %i : i32
  %15 = arith.shli %i, %i : i32
  %16 = arith.shrsi %i, %i : i32
  %17 = arith.shrui %i, %i : i32
  %18 = arith.negf %f : f32
  %19 = arith.addf %f, %f : f32
  %20 = arith.subf %f, %f : f32
  %21 = arith.mulf %f, %f : f32
  %22 = arith.divf %f, %f : f32
  %23 = arith.remf %f, %f : f32
  %24 = arith.maximumf %f, %f : f32
  %25 = arith.minimumf %f, %f : f32
  %26 = arith.maxnumf %f, %f : f32
  %27 = arith.minnumf %f, %f : f32
  %28 = complex.re %z : complex<f32>
  %29 = complex.im %z : complex<f32>
  %30 = complex.neg %z : complex<f32>
  %31 = complex.add %z, %z : complex<f32>
  %32 = complex.sub %z, %z : complex<f32>
  %33 = complex.mul %z, %z : complex<f32>
  %34 = math.fma %f, %f, %f : f32
  %35 = math.absi %i : i32
  %36 = math.ctlz %i : i32
  %37 = math.cttz %i : i32
  %38 = math.ctpop %i : i32
  %39 = math.powf %f, %f : f32
  %40 = math.atan2 %f, %f : f32
  %41 = math.copysign %f, %f : f32
  %42 = math.absf %f : f32
  %43 = math.ceil %f : f32
  %44 = math.floor %f : f32
  %45 = math.trunc %f : f32
  %46 = math.round %f : f32
  %47 = math.roundeven %f : f32
  %48 = math.sqrt %f : f32
  %49 = math.rsqrt %f : f32
  %50 = math.cbrt %f : f32
  %51 = math.exp %f : f32
  %52 = math.exp2 %f : f32
  %53 = math.expm1 %f : f32
  %54 = math.log %f : f32
  %55 = math.log2 %f : f32
  %56 = math.log10 %f : f32
  %57 = math.log1p %f : f32
  %58 = math.sin %f : f32
  %59 = math.cos %f : f32
  %60 = math.tan %f : f32
  %61 = math.asin %f : f32
  %62 = math.acos %f : f32
  %63 = math.atan %f : f32
  %64 = math.sinh %f : f32
  %65 = math.cosh %f : f32
  %66 = math.tanh %f : f32
  %67 = math.asinh %f : f32
  %68 = math.acosh %f : f32
  %69 = math.atanh %f : f32
  %70 = math.erf %f : f32
  %71 = math.erfc %f : f32
  %nan = math.isnan %f : f32
  %inf = math.isinf %f : f32
  %finite = math.isfinite %f : f32
  %72 = complex.create %f, %f : complex<f32>
  %73 = arith.cmpi ult, %i, %i : i32
  %74 = arith.cmpf une, %f, %f fastmath<nsz> : f32
  %75 = arith.divsi %i, %i exact : i32
  %76 = arith.extsi %i : i32 to i64
  %77 = arith.extui %i : i32 to i64
  %78 = arith.trunci %i overflow<nuw> : i32 to i8
  %79 = arith.index_castui %i : i32 to index
  %80 = arith.extf %f : f32 to f64
  %81 = arith.truncf %f to_nearest_even : f32 to bf16
  %82 = arith.bitcast %f : f32 to i32
  %83 = affine.apply affine_map<(d0)[s0] -> (d0 * 2 + s0 floordiv 3)>(%n)[%n]
  %84 = affine.max affine_map<(d0) -> (d0, 4)>(%n)
  %85 = builtin.unrealized_conversion_cast %i, %f : i32, f32 to i64
  %holds = arith.constant true
  cf.assert %holds, "it must hold"
  return
}

memref.global "private" constant @table : memref<2xf32> = dense<[1.0, 2.0]>

func.func @containers(%t: tensor<4x4xf32>, %f: f32, %n: index) {
  %0 = memref.alloc(%n) {alignment = 64 : i64} : memref<?x4xf32>
  %1 = memref.alloca() : memref<2xf32>
  %2 = memref.get_global @table : memref<2xf32>
  memref.copy %2, %1 : memref<2xf32> to memref<2xf32>
  %3 = memref.dim %0, %n : memref<?x4xf32>
  %4 = memref.subview %0[%n, 0] [1, 4] [1, 1] : memref<?x4xf32> to memref<4xf32, strided<[1], offset: ?>>
  %5 = memref.collapse_shape %0 [[0, 1]] : memref<?x4xf32> into memref<?xf32>
  %6 = memref.expand_shape %5 [[0, 1]] output_shape [%n, 4] : memref<?xf32> into memref<?x4xf32>
  scf.parallel (%i) = (%n) to (%3) step (%n) {
    %7 = vector.load %5[%i] : memref<?xf32>, vector<4xf32>
    %8 = vector.broadcast %f : f32 to vector<4xf32>
    %shuffled = vector.shuffle %8, %8 [0, 1] : vector<4xf32>, vector<4xf32>
    vector.store %8, %5[%i] : memref<?xf32>, vector<4xf32>
    %turned = vector.shuffle %7, %8 [0, 4, 1, 5] : vector<4xf32>, vector<4xf32>
    %halves = vector.bitcast %7 : vector<4xf32> to vector<8xi16>
    %total = vector.reduction <add>, %7 : vector<4xf32> into f32
  }
  memref.dealloc %0 : memref<?x4xf32>
  %9 = tensor.insert %f into %t[%n, %n] : tensor<4x4xf32>
  %10 = tensor.insert_slice %t into %9[0, 0] [4, 4] [1, 1] : tensor<4x4xf32> into tensor<4x4xf32>
  %11 = bufferization.materialize_in_destination %10 in %t : (tensor<4x4xf32>, tensor<4x4xf32>) -> tensor<4x4xf32>
  %12 = tensor.empty() : tensor<4xi8>
  %13 = quant.scast %12 : tensor<4xi8> to tensor<4x!quant.uniform<i8:f32, 2.0>>
  return
}

!m1 = memref<?xf32>
!m2 = memref<?x?xf32>
!m3 = memref<?x?x?xf32>
!m4 = memref<?x?x?x?xf32>
func.func @named(%m1: !m1, %m2: !m2, %m3: !m3, %m4: !m4, %i: memref<?xi32>, %c: memref<?xi1>) {
  linalg.add ins(%m1, %m1 : !m1, !m1) outs(%m1 : !m1)
  linalg.sub ins(%m1, %m1 : !m1, !m1) outs(%m1 : !m1)
  linalg.mul ins(%m1, %m1 : !m1, !m1) outs(%m1 : !m1)
  linalg.div ins(%m1, %m1 : !m1, !m1) outs(%m1 : !m1)
  linalg.div_unsigned ins(%i, %i : memref<?xi32>, memref<?xi32>) outs(%i : memref<?xi32>)
  linalg.max ins(%m1, %m1 : !m1, !m1) outs(%m1 : !m1)
  linalg.min ins(%m1, %m1 : !m1, !m1) outs(%m1 : !m1)
  linalg.powf ins(%m1, %m1 : !m1, !m1) outs(%m1 : !m1)
  linalg.abs ins(%m1 : !m1) outs(%m1 : !m1)
  linalg.negf ins(%m1 : !m1) outs(%m1 : !m1)
  linalg.ceil ins(%m1 : !m1) outs(%m1 : !m1)
  linalg.erf ins(%m1 : !m1) outs(%m1 : !m1)
  linalg.exp ins(%m1 : !m1) outs(%m1 : !m1)
  linalg.floor ins(%m1 : !m1) outs(%m1 : !m1)
  linalg.log ins(%m1 : !m1) outs(%m1 : !m1)
  linalg.round ins(%m1 : !m1) outs(%m1 : !m1)
  linalg.rsqrt ins(%m1 : !m1) outs(%m1 : !m1)
  linalg.sqrt ins(%m1 : !m1) outs(%m1 : !m1)
  linalg.tanh ins(%m1 : !m1) outs(%m1 : !m1)
  linalg.square ins(%m1 : !m1) outs(%m1 : !m1)
  linalg.select ins(%c, %m1, %m1 : memref<?xi1>, !m1, !m1) outs(%m1 : !m1)
  linalg.vecmat ins(%m1, %m2 : !m1, !m2) outs(%m1 : !m1)
  linalg.batch_matmul ins(%m3, %m3 : !m3, !m3) outs(%m3 : !m3)
  linalg.batch_matvec ins(%m3, %m2 : !m3, !m2) outs(%m2 : !m2)
  linalg.batch_vecmat ins(%m2, %m3 : !m2, !m3) outs(%m2 : !m2)
  linalg.contract indexing_maps = [affine_map<(i, j, k) -> (j, i, k)>, affine_map<(i, j, k) -> (k, i)>, affine_map<(i, j, k) -> (i, j)>] ins(%m3, %m2 : !m3, !m2) outs(%m2 : !m2)
  linalg.conv_3d ins(%m3, %m3 : !m3, !m3) outs(%m3 : !m3)
  linalg.conv_2d_nchw_fchw {dilations = dense<1> : tensor<2xi64>, strides = dense<2> : tensor<2xi64>} ins(%m4, %m4 : !m4, !m4) outs(%m4 : !m4)
  linalg.depthwise_conv_2d_nhwc_hwc {dilations = dense<1> : tensor<2xi64>, strides = dense<2> : tensor<2xi64>} ins(%m4, %m3 : !m4, !m3) outs(%m4 : !m4)
  linalg.pooling_nhwc_sum {dilations = dense<1> : tensor<2xi64>, strides = dense<2> : tensor<2xi64>} ins(%m4, %m2 : !m4, !m2) outs(%m4 : !m4)
  linalg.pooling_nhwc_max {dilations = dense<1> : tensor<2xi64>, strides = dense<2> : tensor<2xi64>} ins(%m4, %m2 : !m4, !m2) outs(%m4 : !m4)
  linalg.pooling_nhwc_min {dilations = dense<1> : tensor<2xi64>, strides = dense<2> : tensor<2xi64>} ins(%m4, %m2 : !m4, !m2) outs(%m4 : !m4)
  return
}

func.func @branches(%p: i1, %n: i32) -> i32 {
  %r = scf.execute_region -> i32 {
    cf.cond_br %p weights([1, 9]), ^one(%n : i32), ^two
  ^one(%a: i32):
    scf.yield %a : i32
  ^two:
    cf.br ^one(%n : i32)
  }
  cf.switch %r : i32, [default: ^done(%n : i32), 3: ^done(%r : i32), -1: ^more]
^more:
  return %n : i32
^done(%x: i32):
  return %x : i32
}

module attributes {transform.with_named_sequence} {
  transform.named_sequence @script(%op: !transform.any_op {transform.consumed}) {
    %0 = transform.structured.specialize %op : (!transform.any_op) -> !transform.any_op
    transform.yield
  }
}
