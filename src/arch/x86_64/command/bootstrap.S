/* The bootstrap of arch/start.h. It is only ever copied. */
#include "arch/common/bootstrap.h"

	.section .rodata
LABEL arch_bootstrap
0:	xor %edi,%edi
	mov .Lsize(%rip),%rsi
	mov $PROT_READ | PROT_WRITE,%edx
	mov $MAP_PRIVATE,%r10d
	mov .Lfd(%rip),%r8
	xor %r9d,%r9d
	mov $__NR_mmap,%eax
	syscall
	mov %rax,%rdi
	mov .Ltext_size(%rip),%rsi
	mov $PROT_READ | PROT_EXEC,%dl
	mov $MAP_PRIVATE | MAP_FIXED,%r10b
	mov $__NR_mmap,%eax
	syscall
	test %rax,%rax
	js 1f
	mov %rax,%rsi
	mov %rsp,%rdi
	add .Lentry(%rip),%rax
	push $0
	jmp *%rax
1:	mov $CANNOT_RUN,%edi
	mov $__NR_exit_group,%eax
	syscall
	BOOTSTRAP_VALUES
LABEL arch_bootstrap_last
	jmp 0b
LABEL arch_bootstrap_end
