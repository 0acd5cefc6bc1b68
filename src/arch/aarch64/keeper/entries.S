/* The keepers of arch/keeper.h. No caller relies on x16, x17 or the flags. */
#include "arch/keeper.h"
#include "asm.h"

#define BTI_C hint 34

/* From x29. */
#define GENERAL(n) (32 + 8 * (n))
#define VECTOR(n) (GENERAL(16) + 16 * (n))
#define FRAME VECTOR(32)

.macro ALL_REGISTERS pair,one
	.irp n,0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15
	\one x\n,[x29,#GENERAL(\n)]
	.endr
	.irp n,0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31
	\one q\n,[x29,#VECTOR(\n)]
	.endr
	\pair x18,x19,[x29,#16]
.endm

.macro TAKE_RESULT bit,reg,slot
	tbnz w16,#\bit,1f
	str \reg,[x29,#\slot]
1:
.endm

FUNCTION arch_keeper_entries
	.set .Lnumber,0
	.rept KEEPERS_MAX
	.balign KEEPER_SIZE
	BTI_C
	mov x16,#.Lnumber * KEEPER_SIZE
	b keep_and_call
	.set .Lnumber,.Lnumber + 1
	.endr
END arch_keeper_entries

FUNCTION keep_and_call
	sub sp,sp,#FRAME
	.cfi_def_cfa_offset FRAME
	stp x29,x30,[sp]
	.cfi_offset x29,-FRAME
	.cfi_offset x30,8 - FRAME
	mov x29,sp
	.cfi_def_cfa_register x29
	ALL_REGISTERS stp,str
	.cfi_offset x19,24 - FRAME
	adrp x19,keepers
	add x19,x19,:lo12:keepers
	add x19,x19,x16
	ldr w16,[x19,#KEEPER_STACK_BYTES]
	sub x17,x29,x16
	and sp,x17,#-16
	add x17,x29,#FRAME
	b 3f
2:	ldr x30,[x17,x16]
	str x30,[sp,x16]
3:	subs x16,x16,#8
	b.hs 2b
	ldr x16,[x19]
	blr x16

	/* A result takes the place of what was saved. */
	ldr w16,[x19,#KEEPER_KEPT]
	TAKE_RESULT 0,x0,GENERAL(0)
	TAKE_RESULT 1,x1,GENERAL(1)
	TAKE_RESULT 2,q0,VECTOR(0)
	TAKE_RESULT 3,q1,VECTOR(1)
	TAKE_RESULT 4,q2,VECTOR(2)
	TAKE_RESULT 5,q3,VECTOR(3)
	ALL_REGISTERS ldp,ldr
	.cfi_restore x19
	mov sp,x29
	.cfi_def_cfa_register sp
	ldp x29,x30,[sp]
	.cfi_restore x29
	.cfi_restore x30
	add sp,sp,#FRAME
	.cfi_def_cfa_offset 0
	ret
END keep_and_call

	.bss
	.balign KEEPER_SIZE
LABEL keepers
	.skip KEEPERS_MAX * KEEPER_SIZE
