/* The harness needs no TOC and no absolute address, so that machine.c can copy it to where it generates code. */
#include "machine.h"

#define STATE 32
#define SPARE 40
#define KEPT 48 /* the caller's own state */
#define FRAME (KEPT + M_RED_ZONE)

#define INTEGERS 0,2,3,4,5,6,7,8,9,10,11,12,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30

	.abiversion 2
	.text

.macro FUNCTION name
	.globl \name
	.type \name,@function
\name:
.endm

.macro VECTORS move,count
	.set n,0
	.rept \count
	li 4,M_VSX + 16 * n
	\move n,31,4
	.set n,n + 1
	.endr
.endm

/* To and from the state at r31, but for r31 itself. */
.macro STORE_ALL
	.irp n,INTEGERS
	std \n,8 * \n(31)
	.endr
	mflr 0
	std 0,M_LR(31)
	mfctr 0
	std 0,M_CTR(31)
	mfcr 0
	std 0,M_CR(31)
	mfxer 0
	std 0,M_XER(31)
	VECTORS stxvd2x,64
	mffs 0
	stfd 0,M_FPSCR(31)
	mfvscr 0
	li 4,M_VSCR
	stvx 0,31,4
.endm

.macro LOAD_ALL
	li 4,M_VSCR
	lvx 0,31,4
	mtvscr 0
	lfd 0,M_FPSCR(31)
	mtfsf 0xff,0,1,0
	VECTORS lxvd2x,64
	ld 0,M_LR(31)
	mtlr 0
	ld 0,M_CTR(31)
	mtctr 0
	ld 0,M_CR(31)
	mtcr 0
	ld 0,M_XER(31)
	mtxer 0
	.irp n,INTEGERS
	ld \n,8 * \n(31)
	.endr
.endm

.macro COPY_RED_ZONE from_offset,from,to_offset,to
	.set n,0
	.rept RED_ZONE_WORDS
	ld 0,\from_offset + 8 * n(\from)
	std 0,\to_offset + 8 * n(\to)
	.set n,n + 1
	.endr
.endm

FUNCTION machine_call
	stdu 1,-FRAME(1)
	std 3,STATE(1)
	std 31,KEPT + 8 * 31(1)
	addi 31,1,KEPT
	STORE_ALL
	mr 31,3
	COPY_RED_ZONE M_RED_ZONE,31,-8*RED_ZONE_WORDS,1
	LOAD_ALL
	ld 31,8 * 31(31)
	bl .Lbody
	.globl machine_done
machine_done:
	std 31,SPARE(1)
	ld 31,STATE(1)
	STORE_ALL
	ld 0,SPARE(1)
	std 0,8 * 31(31)
	COPY_RED_ZONE -8*RED_ZONE_WORDS,1,M_RED_ZONE,31
	addi 31,1,KEPT
	LOAD_ALL
	ld 31,8 * 31(31)
	addi 1,1,FRAME
	blr
	.size machine_call,.-machine_call

FUNCTION machine_body
.Lbody:
	nop
	nop
	nop
	blr
	.size machine_body,.-machine_body

FUNCTION machine_side_exit
	li 3,77
	addi 1,1,64
	blr
	.size machine_side_exit,.-machine_side_exit

/* Handlers. Each changes all that the one after it does, and more. */
FUNCTION wreck_full
	.irp n,0,1,2,3,4,5,6,7,8,9,10,11,12,13,32,33,34,35,36,37,38,39,40,41,42,43,44,45,46,47,48,49,50,51
	xxleqv \n,\n,\n
	.endr
	/* Only the high halves of these belong to the caller. */
	.irp n,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31
	xxpermdi \n,\n,0,0
	.endr
	mtvscr 0
	mtfsb1 31
	mtfsb1 5
FUNCTION wreck_wide
	.irp n,0,5,6,7,11
	li \n,-1
	.endr
	mfxer 9
	not 9,9
	mtxer 9
FUNCTION wreck_light
	ld 3,0(3)
FUNCTION wreck_minimal
	ld 9,0(4)
	addi 9,9,1
	std 9,0(4)
	mfcr 9
	not 9,9
	mtcrf 0xc7,9
	.irp n,2,4,8,9,10,12
	li \n,-1
	.endr
	mtctr 9
	.set n,1
	.rept RED_ZONE_WORDS
	std 9,-8 * n(1)
	.set n,n + 1
	.endr
	std 9,8(1)
	std 9,16(1)
	blr

	.section .note.GNU-stack,"",@progbits
