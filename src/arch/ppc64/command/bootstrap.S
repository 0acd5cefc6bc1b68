/* The bootstrap of arch/start.h. It is only ever copied. */
#include "arch/common/bootstrap.h"
#define FIRST_FRAME 96

	.abiversion 2
	.section .rodata
	.p2align 2
LABEL arch_bootstrap
0:	bcl 20,31,1f
1:	mflr 31
	li 3,0
	ld 4,.Lsize - 1b(31)
	li 5,PROT_READ | PROT_WRITE
	li 6,MAP_PRIVATE
	ld 7,.Lfd - 1b(31)
	li 8,0
	li 0,__NR_mmap
	sc
	bso 2f
	ld 4,.Ltext_size - 1b(31)
	li 5,PROT_READ | PROT_EXEC
	li 6,MAP_PRIVATE | MAP_FIXED
	ld 7,.Lfd - 1b(31)
	li 8,0
	li 0,__NR_mmap
	sc
	bso 2f
	mr 4,3
	mr 3,1
	li 0,0
	mtlr 0
	stdu 0,-FIRST_FRAME(1)
	ld 12,.Lentry - 1b(31)
	add 12,12,4
	mtctr 12
	bctr
2:	li 3,CANNOT_RUN
	li 0,__NR_exit_group
	sc
	BOOTSTRAP_VALUES
LABEL arch_bootstrap_last
	b 0b
LABEL arch_bootstrap_end
