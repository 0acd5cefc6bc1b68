/* arch_call_full(frame, data, handler). */
#include "vector_steps.h"

FUNCTION arch_call_full
	READ_ENVIRONMENT rdi
	push %rbp
	.cfi_adjust_cfa_offset 8
	.cfi_rel_offset %rbp,0
	mov %rsp,%rbp
	.cfi_def_cfa_register %rbp
	push %rbx
	.cfi_offset %rbx,-24
	mov %rdi,%rbx
	SAVE_VECTORS call
	mov %rsp,F_STATE+STATE_VECTORS(%rdi)
	mov F_STATE+STATE_SITE(%rdi),%rax
	cmpb $0,SITE_ENTRY(%rax)
	je 3f
2:	call *%rdx
	RESTORE_VECTORS call
	.cfi_remember_state
	mov -8(%rbp),%rbx
	.cfi_restore %rbx
	leave
	.cfi_def_cfa %rsp,8
	.cfi_restore %rbp
	ret
	.cfi_restore_state
3:	SAVE_X87_IF_IN_USE call
	jmp 2b
	VECTORS_RARELY call
END arch_call_full
