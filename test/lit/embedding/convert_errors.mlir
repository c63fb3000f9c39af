// RUN: xdsl-opt %s -f stofu-mlir --split-input-file --verify-diagnostics -p stofu-compile | filecheck %s
// RUN: xdsl-opt %s --split-input-file --verify-diagnostics -p stofu-compile | filecheck %s --check-prefix=STOCK

// CHECK:      convert_errors.mlir:8:3: error: math.sin is not supported in a kernel
// STOCK:      error: math.sin is not supported in a kernel
// STOCK-NEXT: in @k: %y = math.sin %x : f32
func.func @k(%x: f32) attributes {gpu.kernel} {
  %y = math.sin %x : f32
  func.return
}

// -----
// CHECK: error: values of type i64 are not supported
func.func @k(%x: i32) attributes {gpu.kernel} {
  %y = arith.extsi %x : i32 to i64
  func.return
}

// -----
// CHECK: error: 2147483648 does not fit in an index, which has 32 bits
func.func @k() attributes {gpu.kernel} {
  %big = arith.constant 2147483648 : index
  func.return
}

// -----
// CHECK: error: {{.*}} has a layout; only row-major memrefs are supported
func.func @k(%a: memref<4xf32, strided<[2]>>) attributes {gpu.kernel} {
  func.return
}

// -----
// CHECK: error: a kernel can allocate only workgroup memory
func.func @k() attributes {gpu.kernel} {
  %a = memref.alloc() : memref<4xf32>
  func.return
}

// -----
// CHECK: error: the kernel needs more than 65536 bytes of workgroup memory
func.func @k() attributes {gpu.kernel} {
  %a = memref.alloc() : memref<16385xf32, 3>
  func.return
}

// -----
// CHECK: error: the size of workgroup memory must be the same for every work-item
func.func @k() attributes {gpu.kernel} {
  %id = "gpu.thread_id"() <{dimension = #gpu<dim x>}> : () -> index
  %a = memref.alloc(%id) : memref<?xf32, 3>
  func.return
}

// -----
// CHECK: error: a memref cannot be selected, or carried through a loop or conditional
func.func @k(%a: memref<4xf32>, %b: memref<4xf32>, %which: i1) attributes {gpu.kernel} {
  %c = arith.select %which, %a, %b : memref<4xf32>
  func.return
}

// -----
// CHECK: error: recursion is not supported, since calls are inlined
func.func @k() attributes {gpu.kernel} {
  func.call @k() : () -> ()
  func.return
}

// -----
// CHECK: error: the module has no kernel; mark a function with the attribute gpu.kernel
func.func @k() {
  func.return
}
