/* The functions that hits.c measures, and the floor: detours by hand that do only what no safe probe can leave out. */
	.text

.macro BEGIN name
	.p2align 6
	.globl \name
	.type \name,@function
\name:
.endm

.macro END name
	ret
	.size \name,.-\name
.endm

	.irp who,none,ours,ours_return,kernel,kernel_return
BEGIN nop_\who
	nop
END nop_\who
BEGIN push_\who
	push %rax
	pop %rax
END push_\who
BEGIN ret_\who
END ret_\who
	.endr

	.irp who,none,none_2,none_3,count,bare,light,full,bare_return,light_return,full_return,trap_return,inside,light_inside,disabled,detached,shared
BEGIN framed_\who
	push %rbp
	mov %rsp,%rbp
	xor %eax,%eax
	add $1,%rax
	pop %rbp
END framed_\who
	.endr

/* As -fpatchable-function-entry=5 leaves it. */
	.irp who,none,ours
BEGIN padded_\who
	.fill 5,1,0x90
END padded_\who
	.endr

.macro RUN_HANDLER
	.irp register,rax,rcx,rdx,rsi,rdi,r8,r9,r10,r11
	push %\register
	.endr
	cmpb $0,%fs:busy@tpoff
	jne 1f
	movb $1,%fs:busy@tpoff
	call count_hit
	movb $0,%fs:busy@tpoff
1:
	.irp register,r11,r10,r9,r8,rdi,rsi,rdx,rcx,rax
	pop %\register
	.endr
.endm

.macro FLOOR name,returns
BEGIN \name
	jmp 2f
3:	add $1,%rax
	pop %rbp
END \name
	.p2align 10
2:	RUN_HANDLER
	.if \returns
	pop %fs:return_address@tpoff
	call 4f
	push %fs:return_address@tpoff
	RUN_HANDLER
	ret
	.endif
4:	push %rbp
	mov %rsp,%rbp
	xor %eax,%eax
	jmp 3b
.endm

BEGIN floor_trap
	int3
END floor_trap

	FLOOR floor_entry,0
	FLOOR floor_return,1

	.section .tbss,"awT",@nobits
	.p2align 3
return_address:
	.zero 8
busy:
	.zero 1

	.section .note.GNU-stack,"",@progbits
