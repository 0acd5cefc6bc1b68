/*
 * Saves and restores what any C function may change besides the integer registers, in a struct vectors below the stack
 * pointer. It takes plain moves, since one xsavec and xrstor would cost ten times as much. The frame is in rbx, and
 * only rax changes.
 *
 * AVX2 takes no branch. All else is out of line, in VECTORS_RARELY, and `at` keeps the labels of each use apart.
 */
#pragma once

#include "asm.h"

/* clang-format off */
#define MXCSR_DEFAULT 0x1f80
#define MXCSR_FLAGS 0x3f
#define X87_DEFAULT 0x37f
#define X87_TOP 0x3800

#define ALL_BUT_0 1,2,3,4,5,6,7,8,9,10,11,12,13,14,15
#define LOW 0,ALL_BUT_0
#define HIGH 16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31

	.pushsection .rodata
	.p2align 5
upper_half:
	.quad 0,0,-1,-1
	.popsection

.macro SAVE move,kind,numbers:vararg
	.irp n,\numbers
	\move %\kind\n,V_REGISTERS+64*\n(%rsp)
	.endr
.endm

.macro LOAD move,kind,numbers:vararg
	.irp n,\numbers
	\move V_REGISTERS+64*\n(%rsp),%\kind\n
	.endr
.endm

/* Into the frame. On AMD processors these wait for the vector instructions before them, so they precede the saves. */
.macro READ_ENVIRONMENT frame
	stmxcsr F_MXCSR(%\frame)
	fnstsw F_X87_STATUS(%\frame)
	fnstcw F_X87_CONTROL(%\frame)
.endm

/*
 * Leaves the default floating-point environment. Upper halves that are all zero are restored by vzeroupper: loading
 * them would mark them as in use, which slows the program's SSE code. `state` has flags for struct vectors.
 */
.macro SAVE_VECTORS at,state=0
	sub $V_REGISTERS+64*16,%rsp
	and $-64,%rsp
	cmpb $32,vector_width(%rip)
	jne .L\at\()_save_other
	SAVE vmovaps,ymm,0
	.irp n,ALL_BUT_0
	vorps %ymm\n,%ymm0,%ymm0
	.endr
	vptest upper_half(%rip),%ymm0
	jnz .L\at\()_save_ymm
	vzeroupper
.L\at\()_save_xmm:
	.irp n,ALL_BUT_0
	movaps %xmm\n,V_REGISTERS+16*\n(%rsp)
	.endr
	movl $16 | \state,V_WIDTH(%rsp)
.L\at\()_saved:
	mov F_MXCSR(%rbx),%eax
	and $~MXCSR_FLAGS,%eax
	cmp $MXCSR_DEFAULT,%eax
	jne .L\at\()_default_mxcsr
.L\at\()_check_x87:
	testb $X87_TOP >> 8,F_X87_STATUS+1(%rbx)
	jnz .L\at\()_save_x87
	movzwl F_X87_CONTROL(%rbx),%eax
	cmp $X87_DEFAULT,%eax
	jne .L\at\()_save_x87
.L\at\()_ready:
.endm

/* Inside a function, an x87 top of 0 may also mean that all eight registers are in use, or MMX. */
.macro SAVE_X87_IF_IN_USE at
	cmpb $0,V_X87_SAVED(%rsp)
	jne 1f
	fnstenv V_X87(%rsp)
	cmpw $0xffff,V_X87+8(%rsp)
	jne .L\at\()_save_x87
1:
.endm

.macro RESTORE_VECTORS at
	ldmxcsr F_MXCSR(%rbx)
	cmpb $0,V_X87_SAVED(%rsp)
	jne .L\at\()_load_x87
	fnstsw V_SCRATCH+2(%rsp)
	fnstcw V_SCRATCH(%rsp)
	movzwl V_SCRATCH+2(%rsp),%eax
	cmp F_X87_STATUS(%rbx),%ax
	jne .L\at\()_repair_x87
	movzwl V_SCRATCH(%rsp),%eax
	cmp $X87_DEFAULT,%eax
	jne .L\at\()_repair_x87
.L\at\()_load:
	cmpb $32,vector_width(%rip)
	jne .L\at\()_load_other
.L\at\()_load_low:
	vzeroupper
	cmpb $32,V_WIDTH(%rsp)
	jae .L\at\()_load_wide
.L\at\()_load_sse:
	.irp n,LOW
	movaps V_REGISTERS+16*\n(%rsp),%xmm\n
	.endr
.L\at\()_loaded:
.endm

.macro VECTORS_RARELY at,state=0
.L\at\()_save_ymm:
	SAVE vmovaps,ymm,ALL_BUT_0
	movl $32 | \state,V_WIDTH(%rsp)
	vzeroupper
	jmp .L\at\()_saved
.L\at\()_save_other:
	jb 1f
	sub $64*16,%rsp
	SAVE vmovaps,zmm,HIGH
	.irp n,0,1,2,3,4,5,6,7
	kmovq %k\n,V_MASKS+8*\n(%rsp)
	.endr
	vporq %zmm0,%zmm1,%zmm16
	vporq %zmm2,%zmm3,%zmm17
	vpternlogq $0xfe,%zmm4,%zmm5,%zmm16
	vpternlogq $0xfe,%zmm6,%zmm7,%zmm17
	vpternlogq $0xfe,%zmm8,%zmm9,%zmm16
	vpternlogq $0xfe,%zmm10,%zmm11,%zmm17
	vpternlogq $0xfe,%zmm12,%zmm13,%zmm16
	vpternlogq $0xfe,%zmm14,%zmm15,%zmm17
	vporq %zmm16,%zmm17,%zmm16
	vptestmq %zmm16,%zmm16,%k1
	kmovw %k1,%eax
	test $0xfc,%al
	jnz .L\at\()_save_wide
1:	SAVE movaps,xmm,0
	jmp .L\at\()_save_xmm
.L\at\()_save_wide:
	SAVE vmovaps,zmm,LOW
	movl $64 | \state,V_WIDTH(%rsp)
	vzeroupper
	jmp .L\at\()_saved
.L\at\()_load_other:
	jb .L\at\()_load_sse
	LOAD vmovaps,zmm,HIGH
	.irp n,0,1,2,3,4,5,6,7
	kmovq V_MASKS+8*\n(%rsp),%k\n
	.endr
	jmp .L\at\()_load_low
.L\at\()_load_wide:
	ja 1f
	LOAD vmovaps,ymm,LOW
	jmp .L\at\()_loaded
1:	LOAD vmovaps,zmm,LOW
	jmp .L\at\()_loaded
.L\at\()_default_mxcsr:
	movl $MXCSR_DEFAULT,V_SCRATCH(%rsp)
	ldmxcsr V_SCRATCH(%rsp)
	jmp .L\at\()_check_x87
.L\at\()_save_x87:
	fnsave V_X87(%rsp)
	movb $1,V_X87_SAVED(%rsp)
	jmp .L\at\()_ready
.L\at\()_load_x87:
	frstor V_X87(%rsp)
	jmp .L\at\()_load
.L\at\()_repair_x87:
	fnstenv V_X87(%rsp)
	movw $X87_DEFAULT,V_X87(%rsp)
	mov F_X87_STATUS(%rbx),%ax
	mov %ax,V_X87+4(%rsp)
	fldenv V_X87(%rsp)
	jmp .L\at\()_load
.endm
	     /* clang-format on */
