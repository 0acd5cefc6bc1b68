/* 100,000 small functions, crowd_0 to crowd_99999, with three common prologues. */
	.text
.macro MEMBER
	.p2align 4
	.globl crowd_\@
	.type crowd_\@,@function
crowd_\@:
	.if \@ % 3 == 0
	push %rbp
	mov %rsp,%rbp
	.elseif \@ % 3 == 1
	push %r12
	mov %rdi,%r12
	.else
	sub $8,%rsp
	.endif
	mov $\@,%eax
	.if \@ % 3 == 0
	pop %rbp
	.elseif \@ % 3 == 1
	pop %r12
	.else
	add $8,%rsp
	.endif
	ret
	.size crowd_\@,.-crowd_\@
.endm

	.rept 100000
	MEMBER
	.endr

	.section .note.GNU-stack,"",@progbits
