/* The bootstrap of arch/start.h. It is only ever copied. */
#include "arch/common/bootstrap.h"

	.section .rodata
	.p2align 2
LABEL arch_bootstrap
0:	mov x0,#0
	ldr x1,.Lsize
	mov x2,#PROT_READ | PROT_WRITE
	mov x3,#MAP_PRIVATE
	ldr x4,.Lfd
	mov x5,#0
	mov x8,#__NR_mmap
	svc #0
	ldr x1,.Ltext_size
	mov x2,#PROT_READ | PROT_EXEC
	mov x3,#MAP_PRIVATE | MAP_FIXED
	svc #0
	tbnz x0,#63,1f
	mov x1,x0
	mov x0,sp
	ldr x16,.Lentry
	add x16,x16,x1
	br x16
1:	mov x0,#CANNOT_RUN
	mov x8,#__NR_exit_group
	svc #0
	BOOTSTRAP_VALUES
LABEL arch_bootstrap_last
	b 0b
LABEL arch_bootstrap_end
