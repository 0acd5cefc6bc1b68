/*
 * arch_call_full(frame, data, handler): saves all 64 vector-scalar registers, since a handler may ask for any of them,
 * with instructions that POWER8 has.
 */
#include "asm.h"

#define VECTORS HEADER_END
#define FRAME (VECTORS + V_SIZE)

/* Moves 32 registers, four at a time, and steps r9 past them. */
.macro MOVE_32 move
	.irp n,0,4,8,12,16,20,24,28
	\move \n,0,9
	\move \n + 1,6,9
	\move \n + 2,7,9
	\move \n + 3,8,9
	addi 9,9,64
	.endr
.endm

.macro MOVE_ALL move_low,move_high
	li 6,16
	li 7,32
	li 8,48
	addi 9,1,VECTORS + V_REGISTERS
	MOVE_32 \move_low
	MOVE_32 \move_high
.endm

ROUTINE arch_call_full
	mflr 0
	std 0,HEADER_LR(1)
	stdu 1,-FRAME(1)
	.cfi_def_cfa_offset FRAME
	.cfi_offset DWARF_LR,HEADER_LR
	std 2,HEADER_TOC(1)
	MOVE_ALL stxvd2x,stvx
	addi 9,1,VECTORS
	std 9,F_STATE - F_HIT + STATE_VECTORS(3)
	mfvscr 0
	stvx 0,6,9
	li 0,0
	std 0,VECTORS + V_HALVES_SWAPPED(1)
	mffs 0
	stfd 0,VECTORS + V_FPSCR(1)
	/* Writing FPSCR is slow, so it is done only if a mode differs: decimal rounding, or any in the low byte. */
	mffprd 9,0
	srdi 10,9,32
	clrldi 9,9,56
	or. 9,9,10
	bne- .Ldefault_modes

.Lcall:
	mr 12,5
	mtctr 12
	bctrl
	ld 2,HEADER_TOC(1)

	mffs 0
	mffprd 9,0
	ld 10,VECTORS + V_FPSCR(1)
	cmpd 9,10
	beq+ 1f
	mtfprd 0,10
	mtfsf 0xff,0,1,0
1:	addi 9,1,VECTORS + V_VSCR
	lvx 0,0,9
	mtvscr 0
	MOVE_ALL lxvd2x,lvx
	ld 0,VECTORS + V_HALVES_SWAPPED(1)
	cmpdi 0,0
	bne- .Lswap_back
.Ldone:
	.cfi_remember_state
	addi 1,1,FRAME
	.cfi_def_cfa_offset 0
	ld 0,HEADER_LR(1)
	mtlr 0
	.cfi_restore DWARF_LR
	blr
	.cfi_restore_state

.Ldefault_modes:
	xxlxor 0,0,0
	mtfsf 0xff,0,1,0
	b .Lcall
.Lswap_back:
	.irp n,0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31
	xxswapd \n,\n
	.endr
	b .Ldone
END arch_call_full
