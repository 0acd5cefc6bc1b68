#include "machine.h"

#define LOW 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15
#define HIGH 16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31

.macro MOVE load,move,register,offset
	.if \load
	\move \offset(%rax),%\register
	.else
	\move %\register,\offset(%rax)
	.endif
.endm

/* Between the processor and the struct machine at rax: all but rax, rsp, the flags and the environment. */
.macro TRANSFER load
	cmpq $32,machine_vector_bytes(%rip)
	jb 1f
	je 2f
	.irp n,LOW,HIGH
	MOVE \load,vmovups,zmm\n,M_VECTORS+64*\n
	.endr
	.irp n,0,1,2,3,4,5,6,7
	MOVE \load,kmovq,k\n,M_MASKS+8*\n
	.endr
	jmp 3f
1:	.irp n,LOW
	MOVE \load,movups,xmm\n,M_VECTORS+64*\n
	.endr
	jmp 3f
2:	.irp n,LOW
	MOVE \load,vmovups,ymm\n,M_VECTORS+64*\n
	.endr
3:	.set at,0
	.irp name,rax,rcx,rdx,rbx,rsp,rbp,rsi,rdi,r8,r9,r10,r11,r12,r13,r14,r15
	.if at != 0 && at != 32
	MOVE \load,mov,\name,at
	.endif
	.set at,at+8
	.endr
.endm

	.local stack, code, after, caller_sp
	.comm stack,1 << 18,64
	.comm code,8,8
	.comm after,8,8
	.comm caller_sp,8,8

	.text
	.globl machine_run
	.type machine_run,@function
machine_run:
	.cfi_startproc
	.cfi_undefined %rip
	.irp name,rbx,rbp,r12,r13,r14,r15
	push %\name
	.endr
	mov %rdi,code(%rip)
	mov %rdx,after(%rip)
	mov %rsp,caller_sp(%rip)
	lea stack+(1 << 18)-256(%rip),%rsp
	mov %rsi,%rax
	TRANSFER 1
	ldmxcsr M_MXCSR(%rax)
	frstor M_X87(%rax)
	push M_FLAGS(%rax)
	popfq
	mov (%rax),%rax

	call *code(%rip)

	pushfq
	push %rax
	mov after(%rip),%rax
	pop (%rax)
	pop M_FLAGS(%rax)
	mov %rsp,32(%rax)
	cld
	TRANSFER 0
	stmxcsr M_MXCSR(%rax)
	fnsave M_X87(%rax)
	movl $0x1f80,(%rsp)
	ldmxcsr (%rsp)
	mov caller_sp(%rip),%rsp
	.irp name,r15,r14,r13,r12,rbp,rbx
	pop %\name
	.endr
	ret
	.cfi_endproc
	.size machine_run,.-machine_run

	.section .note.GNU-stack,"",@progbits
