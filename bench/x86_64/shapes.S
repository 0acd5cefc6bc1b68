/* The functions that hits.c measures, and detours by hand to compare ours with. */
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

	.irp who,none,none_2,none_3,counting,minimal,light,wide,full,minimal_return,light_return,wide_return, \
		full_return,trap_return,minimal_inside,light_inside,disabled,detached,shared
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

/* The floor only goes there and back. */
.macro BARE
.endm

.macro GUARDED_CALL
	cmpb $0,%fs:busy@tpoff
	jne 1f
	movb $1,%fs:busy@tpoff
	call count_hit
	movb $0,%fs:busy@tpoff
1:
.endm

/* It reads the floating-point status as often as a full hit must, and saves no AVX-512 state. */
.macro KEEPING_AVX
	push %rbx
	mov %rsp,%rbx
	stmxcsr -8(%rbx)
	fnstsw -16(%rbx)
	lea -32*17(%rbx),%rsp
	and $-32,%rsp
	.irp n,0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15
	vmovaps %ymm\n,32*\n(%rsp)
	.endr
	vzeroupper
	GUARDED_CALL
	ldmxcsr -8(%rbx)
	fnstsw -16(%rbx)
	.irp n,0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15
	vmovaps 32*\n(%rsp),%ymm\n
	.endr
	vzeroupper
	mov %rbx,%rsp
	pop %rbx
.endm

.macro KEEPING_SCRATCH step
	.irp register,rax,rcx,rdx,rsi,rdi,r8,r9,r10,r11
	push %\register
	.endr
	\step
	.irp register,r11,r10,r9,r8,rdi,rsi,rdx,rcx,rax
	pop %\register
	.endr
.endm

.macro INTEGER
	KEEPING_SCRATCH GUARDED_CALL
.endm

.macro ANY
	KEEPING_SCRATCH KEEPING_AVX
.endm

.macro BY_HAND name,step,returns
BEGIN \name
	jmp 2f
3:	add $1,%rax
	pop %rbp
END \name
	.p2align 10
2:	\step
	.if \returns
	pop %fs:return_address@tpoff
	call 4f
	push %fs:return_address@tpoff
	\step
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

/* Where code lies changes its time by more than the floor takes, so that has copies, of which the best counts. */
	.irp copy,_1,_2,_3
	BY_HAND floor_entry\copy,BARE,0
	BY_HAND floor_return\copy,BARE,1
	.endr
	BY_HAND integer_entry,INTEGER,0
	BY_HAND integer_return,INTEGER,1
	BY_HAND any_entry,ANY,0
	BY_HAND any_return,ANY,1

	.section .tbss,"awT",@nobits
	.p2align 3
return_address:
	.zero 8
busy:
	.zero 1

	.section .note.GNU-stack,"",@progbits
