; RUN: not stofu-opt %s 2>&1 | FileCheck %s

.macro clear register
  v_mov_b33 \register, 0
.endm
clear v1

; CHECK:      macro_error.s:4:3: error: {{.*}}did you mean 'v_mov_b32'
; CHECK-NEXT:   v_mov_b33 \register, 0
; CHECK-NEXT:   ^
; CHECK-NEXT: macro_error.s:6:1: note: expanded from here
