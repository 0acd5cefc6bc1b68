/*
 * Vector and floating-point state. save_vectors() and restore_vectors() keep it in a struct vectors at the stack
 * pointer, and use x2 to x6.
 */
#include "asm.h"

#define SVCR S3_3_C4_C2_2
#define SMSTART_SM .inst 0xd503437f
#define SMSTOP_SM .inst 0xd503427f

	.arch armv8-a+sve

.macro NEON do
	\do {v0.16b-v3.16b},[x6],#64
	\do {v4.16b-v7.16b},[x6],#64
	\do {v8.16b-v11.16b},[x6],#64
	\do {v12.16b-v15.16b},[x6],#64
	\do {v16.16b-v19.16b},[x6],#64
	\do {v20.16b-v23.16b},[x6],#64
	\do {v24.16b-v27.16b},[x6],#64
	\do {v28.16b-v31.16b},[x6],#64
.endm

/* With x6 at the first vector and x2 at the first predicate. */
.macro SVE do
	.irp n,0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15
	\do p\n,[x2,#\n,mul vl]
	.endr
	.irp n,0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31
	\do z\n,[x6,#\n,mul vl]
	.endr
.endm

/*
 * A system call for light handlers, with scalable_features in x9. handler_analysis.c knows a copy of it in another
 * module by its bytes, so nothing up to svc_keeping_vectors_end may need a relocation.
 */
FUNCTION svc_keeping_vectors,4
	cbnz x9,1f
	svc #0
	ret
1:	stp x29,x30,[sp,#-48]!
	.cfi_def_cfa_offset 48
	.cfi_rel_offset x29,0
	.cfi_rel_offset x30,8
	mov x29,sp
	.cfi_def_cfa_register x29
	stp x2,x3,[x29,#16]
	stp x4,x5,[x29,#32]
	mov x5,x9
	bl .Lsave_vectors
	ldp x2,x3,[x29,#16]
	ldp x4,x5,[x29,#32]
	svc #0
	bl .Lrestore_vectors
	mov sp,x29
	ldp x29,x30,[sp],#48
	.cfi_def_cfa sp,0
	.cfi_restore x29
	.cfi_restore x30
	ret
END svc_keeping_vectors

/* With scalable_features in x5. Lowers the stack pointer, and leaves SME's streaming mode, where C code cannot run. */
FUNCTION save_vectors,4
.Lsave_vectors:
	mrs x3,fpsr
	tbz x5,#SME_BIT,1f
	mrs x2,SVCR
	and x5,x5,#1 << SVE_BIT
	tbz x2,#0,1f
	mov x5,#1 << SVE_BIT | 1 << SME_BIT
1:	cbnz x5,2f
	mov x4,#16
	sub sp,sp,#V_REGISTERS + 32 * 16
	add x6,sp,#V_REGISTERS
	NEON st1
	b 4f
2:	rdvl x4,#1
	addvl sp,sp,#-3
	mov x2,sp
	addvl sp,sp,#-32
	mov x6,sp
	sub sp,sp,#V_REGISTERS
	SVE str
	tbnz x5,#SME_BIT,3f
	rdffr p0.b
	str p0,[x2,#16,mul vl]
	b 4f
3:	SMSTOP_SM
4:	mrs x2,fpcr
	stp x3,x2,[sp,#V_FPSR]
	stp x4,x5,[sp,#V_LENGTH]
	ret
END save_vectors

FUNCTION restore_vectors,4
.Lrestore_vectors:
	ldp x4,x5,[sp,#V_LENGTH]
	add x6,sp,#V_REGISTERS
	cbnz x5,1f
	NEON ld1
	b 4f
1:	add x2,x6,x4,lsl #5
	tbz x5,#SME_BIT,2f
	SMSTART_SM
	b 3f
2:	ldr p0,[x2,#16,mul vl]
	wrffr p0.b
3:	SVE ldr
	/* Writing these stalls some processors, and they have seldom changed. */
4:	ldp x3,x4,[sp,#V_FPSR]
	mrs x2,fpsr
	cmp x2,x3
	b.eq 5f
	msr fpsr,x3
5:	mrs x2,fpcr
	cmp x2,x4
	b.eq 6f
	msr fpcr,x4
6:	ret
END restore_vectors
	.globl svc_keeping_vectors_end
	.hidden svc_keeping_vectors_end
svc_keeping_vectors_end:

FUNCTION scalable_length,4
	rdvl x0,#1
	ret
END scalable_length

/* arch_call_full(frame, data, handler): all is saved by now, and only the default environment is missing. */
FUNCTION arch_call_full,4
	mrs x3,fpcr
	cbz x3,1f
	msr fpcr,xzr
1:	mov x16,x2
	br x16
END arch_call_full
