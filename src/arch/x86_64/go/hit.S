/*
 * The routines of Go sites. Each starts with the detour's way on in r13, and may change r12 and the flags. The stack
 * pointer is still the program's, and nothing may be pushed there.
 */
#include "../asm.h"
#include "frame.h"

.macro ARGUMENTS do
	SCRATCH \do
	\do rax,F_RAX
.endm

.macro GO_ROUTINE name,anywhere
FUNCTION \name
	.cfi_undefined %rip
	endbr64
	mov %fs:ARCH_SPARE_THREAD_WORD,%r12
	test %r12,%r12
	jz 3f
	mov THREAD_GO_STACK(%r12),%r12
	test %r12,%r12
	jz 3f
	/* A signal that finds the thread on our stack reads these two. */
1:	mov %rsp,F_GO_SP - ARCH_GO_FRAME(%r12)
	mov %r13,F_NEXT - ARCH_GO_FRAME(%r12)
	lea -ARCH_GO_FRAME(%r12),%rsp
	ARGUMENTS SAVE_ONE
	SAVE_ONE rbx,F_RBX
	SAVE_ONE rbp,F_RBP
	SAVE_ONE r14,F_R14
	SAVE_ONE r15,F_R15
	.if \anywhere
	movq %mm0,F_R12(%rsp)
	movq %mm1,F_R13(%rsp)
	.endif
2:	mov %rsp,%rdi
	call go_hit
	mov %rsp,%r12
	test %rax,%rax
	jnz 4f
	ARGUMENTS LOAD_ONE
	mov F_GO_SP(%rsp),%rsp
	movq $1,ARCH_GO_FRAME(%r12)
	notrack jmp *%r13

3:	pause
	mov go_host + GO_HOST_SPARE(%rip),%r12
	lock btrq $0,(%r12)
	jnc 3b
	jmp 1b

4:	mov %rax,%rsp
	movq $1,ARCH_GO_FRAME(%r12)
	jmp 2b
END \name
.endm

	GO_ROUTINE go_enter,0
	GO_ROUTINE go_enter_anywhere,1

FUNCTION arch_go_call_full,4
	jmp arch_call_full
END arch_go_call_full
