/*
 * The routine of Go sites. It starts with a struct go_stack in x18, whose frame has `next`, and may change x27. The
 * stack pointer is still the program's, and nothing may be pushed there.
 *
 * Without cgo, the runtime's signal handler takes its `g` from x28. So the whole agent is built to leave that alone.
 */
#include "../asm.h"
#include "frame.h"

/* All that C code may change, but for x18 and x30. */
.macro CHANGING do
	PAIR \do,0,1
	PAIR \do,2,3
	PAIR \do,4,5
	PAIR \do,6,7
	PAIR \do,8,9
	PAIR \do,10,11
	PAIR \do,12,13
	PAIR \do,14,15
	PAIR \do,16,17
.endm

FUNCTION go_enter
LABEL go_enter_anywhere
	.cfi_undefined x30
	hint 38 /* bti jc */
	/* A signal that finds the thread on our stack reads these. */
	mov x27,sp
	stur x27,[x18,#F_GO_SP - F_SIZE]
	stp x29,x30,[x18,#F_X29 - F_SIZE]
	sub sp,x18,#F_SIZE
	CHANGING stp
	PAIR stp,19,20
	PAIR stp,21,22
	PAIR stp,23,24
	PAIR stp,25,26
	PAIR stp,27,28
	mrs x2,nzcv
	str x2,[sp,#F_FLAGS]
	/* With no libc, a new thread has its creator's thread pointer. */
	adrp x0,go_host + GO_HOST_POINTER_IN_M
	ldr w0,[x0,#:lo12:go_host + GO_HOST_POINTER_IN_M]
	cbz w0,1f
	ldr x1,[x28,#GO_G_M]
	add x0,x0,x1
	msr tpidr_el0,x0
1:	mov x0,sp
	bl go_hit
	add x18,sp,#F_SIZE
	cbnz x0,2f
	ldp x30,x2,[sp,#F_X30]
	msr nzcv,x2
	CHANGING ldp
	ldr x27,[sp,#F_GO_SP]
	mov sp,x27
	ldur x27,[x18,#F_NEXT - F_SIZE]
	stlr x27,[x18]
	br x27

2:	mov sp,x0
	stlr x0,[x18]
	b 1b
END go_enter

/* The runtime's load_g changes x0 and x27, and with cgo sets x28. */
FUNCTION arch_go_g,4
	adrp x1,go_load_g
	ldr x1,[x1,#:lo12:go_load_g]
	mov x2,x27
	mov x3,x28
	mov x4,x30
	.cfi_register x30,x4
	blr x1
	mov x0,x28
	mov x27,x2
	mov x28,x3
	mov x30,x4
	.cfi_restore x30
	ret
END arch_go_g

/* arch_go_set_thread(pointer, g) */
FUNCTION arch_go_set_thread,4
	msr tpidr_el0,x0
	mov x28,x1
	ret
END arch_go_set_thread
