// RUN: stofu-opt %s --split-input-file --remap | FileCheck %s

// v0 and s[0:1] are live at entry even where nothing names them.
// CHECK-LABEL: @entry
// CHECK-NEXT: logical.VMovB32 v1, s2
gfx.kernel @entry {
  logical.VMovB32 vv0, vs0
}

// CHECK-LABEL: @above
// CHECK-NEXT: logical.VAddU32 v8, v7, s9
// CHECK-NEXT: logical.SMovB32 s10, 0
// CHECK-NEXT: logical.SLoadB64 s[12:13], s[0:1], 0
// CHECK-NEXT: logical.SLoadB128 s[16:19], s[12:13], 0
// CHECK-NEXT: logical.SMovB32 s17, s13
gfx.kernel @above {
  logical.VAddU32 vv0, v7, s9
  logical.SMovB32 vs0, 0
  logical.SLoadB64 vs[1:2], s[0:1], 0
  logical.SLoadB128 vs[3:6], vs[1:2], 0
  logical.SMovB32 vs4, vs2
}
// -----
// A function must not clobber its caller's registers.
// CHECK-LABEL: @callee
// CHECK-NEXT: logical.VMovB32 v21, v20
gfx.func @callee {
  logical.VMovB32 vv0, v20
}
// CHECK-LABEL: @caller
// CHECK-NEXT: logical.VMovB32 v22, 0
gfx.kernel @caller {
  logical.VMovB32 vv0, 0
}
