/*
 * arch_call_full(frame, data, handler): saves what any C function may change, with plain moves. One xsavec and xrstor
 * would cost ten times as much.
 */
#include "asm.h"

#define MXCSR_DEFAULT 0x1f80
#define MXCSR_FLAGS 0x3f
#define X87_DEFAULT 0x37f
#define X87_TOP 0x3800

#define LOW 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15
#define HIGH 16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31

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

FUNCTION arch_call_full
	push %rbp
	.cfi_adjust_cfa_offset 8
	.cfi_rel_offset %rbp,0
	mov %rsp,%rbp
	.cfi_def_cfa_register %rbp
	sub $V_REGISTERS+64*16,%rsp
	and $-64,%rsp

	/*
	 * Upper halves that are all zero are restored by vzeroupper. Loading them would mark them as in use, which slows
	 * the program's SSE code on Intel processors.
	 */
	cmpb $32,vector_width(%rip)
	jb .Lsave_sse
	je .Lsave_avx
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
	jz .Lsave_sse
	SAVE vmovaps,zmm,LOW
	movb $64,V_WIDTH(%rsp)
	vzeroupper
	jmp .Lsave_environment
.Lsave_avx:
	SAVE vmovaps,ymm,LOW
	.irp n,1,2,3,4,5,6,7,8
	vorps %ymm\n,%ymm0,%ymm0
	.endr
	.irp n,9,10,11,12,13,14
	vorps %ymm\n,%ymm15,%ymm15
	.endr
	vorps %ymm15,%ymm0,%ymm0
	vextractf128 $1,%ymm0,%xmm0
	vptest %xmm0,%xmm0
	setnz %al
	shl $4,%al
	add $16,%al
	mov %al,V_WIDTH(%rsp)
	vzeroupper
	jmp .Lsave_environment
.Lsave_sse:
	SAVE movaps,xmm,LOW
	movb $16,V_WIDTH(%rsp)

.Lsave_environment:
	mov %rsp,F_STATE+STATE_VECTORS(%rdi)
	stmxcsr V_MXCSR(%rsp)
	fnstcw V_X87_CONTROL(%rsp)
	fnstsw %ax
	mov %ax,V_X87_STATUS(%rsp)
	movb $0,V_X87_SAVED(%rsp)
	mov V_MXCSR(%rsp),%ecx
	and $~MXCSR_FLAGS,%ecx
	cmp $MXCSR_DEFAULT,%ecx
	jne .Ldefault_mxcsr
.Lcheck_x87:
	test $X87_TOP,%ax
	jnz .Lsave_x87
	cmpw $X87_DEFAULT,V_X87_CONTROL(%rsp)
	jne .Lsave_x87
	mov F_STATE+STATE_SITE(%rdi),%rax
	cmpb $0,SITE_ENTRY(%rax)
	je .Lcheck_tags

.Lcall:
	call *%rdx

	ldmxcsr V_MXCSR(%rsp)
	cmpb $0,V_X87_SAVED(%rsp)
	jne .Lload_x87
	fnstsw %ax
	fnstcw V_SCRATCH(%rsp)
	cmp V_X87_STATUS(%rsp),%ax
	jne .Lrepair_x87
	cmpw $X87_DEFAULT,V_SCRATCH(%rsp)
	jne .Lrepair_x87

.Lrestore_vectors:
	cmpb $32,vector_width(%rip)
	jb .Lload_sse
	je 1f
	LOAD vmovaps,zmm,HIGH
	.irp n,0,1,2,3,4,5,6,7
	kmovq V_MASKS+8*\n(%rsp),%k\n
	.endr
1:	vzeroupper
	cmpb $32,V_WIDTH(%rsp)
	jae .Lload_wide
.Lload_sse:
	LOAD movaps,xmm,LOW
.Ldone:
	.cfi_remember_state
	leave
	.cfi_def_cfa %rsp,8
	ret
	.cfi_restore_state
.Lload_wide:
	ja 1f
	LOAD vmovaps,ymm,LOW
	jmp .Ldone
1:	LOAD vmovaps,zmm,LOW
	jmp .Ldone

.Ldefault_mxcsr:
	movl $MXCSR_DEFAULT,V_SCRATCH(%rsp)
	ldmxcsr V_SCRATCH(%rsp)
	jmp .Lcheck_x87
	/* Inside a function, a top of 0 may also mean that all eight registers are in use, or MMX. */
.Lcheck_tags:
	fnstenv V_X87(%rsp)
	cmpw $0xffff,V_X87+8(%rsp)
	je .Lcall
.Lsave_x87:
	fnsave V_X87(%rsp)
	movb $1,V_X87_SAVED(%rsp)
	jmp .Lcall
.Lload_x87:
	frstor V_X87(%rsp)
	jmp .Lrestore_vectors
.Lrepair_x87:
	fnstenv V_X87(%rsp)
	movw $X87_DEFAULT,V_X87(%rsp)
	mov V_X87_STATUS(%rsp),%ax
	mov %ax,V_X87+4(%rsp)
	fldenv V_X87(%rsp)
	jmp .Lrestore_vectors
END arch_call_full
