#include "machine.h"

	.arch armv8-a+sve
	.text

.macro PAIRS do,kind,base,at,a,b,rest:vararg
	\do \kind\a,\kind\b,[\base,#\at]
	.ifnb \rest
	PAIRS \do,\kind,\base,(\at + 16),\rest
	.endif
.endm

.macro PRESERVED do
	PAIRS \do,x,sp,16,19,20,21,22,23,24,25,26,27,28,29,30
	PAIRS \do,d,sp,112,8,9,10,11,12,13,14,15
.endm

#define LOW 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15
#define HIGH 16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31
#define X2_TO_X29 2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29

/* With the mode in x2 and the vectors at x3. Leaves the predicates at x4, and goes to label 2 if there is no ffr. */
.macro VECTORS do
	cbnz x2,1f
	.irp n,LOW,HIGH
	\do q\n,[x3,#16 * \n]
	.endr
	b 2f
1:	.irp n,LOW,HIGH
	\do z\n,[x3,#\n,mul vl]
	.endr
	addvl x4,x3,#16
	addvl x4,x4,#16
	.irp n,LOW
	\do p\n,[x4,#\n,mul vl]
	.endr
	cmp x2,#MODE_STREAMING
	b.eq 2f
.endm

	.globl machine_run
	.type machine_run,%function
machine_run:
	sub sp,sp,#176
	PRESERVED stp
	mov x2,sp
	stp x0,x2,[sp]
	mov x30,x1
	ldr x2,[x0,#M_MODE]
	add x3,x0,#M_VECTORS
	cmp x2,#MODE_STREAMING
	b.ne 3f
	.inst 0xd503437f /* smstart sm */
3:	VECTORS ldr
	ptrue p0.b,vl5
	wrffr p0.b
	ldr p0,[x4]
2:	ldp x2,x3,[x0,#M_FPSR]
	msr fpsr,x2
	msr fpcr,x3
	ldr x2,[x0,#M_NZCV]
	msr nzcv,x2
	PAIRS ldp,x,x0,16,X2_TO_X29
	ldp x0,x1,[x0]

	blr x30

	stp x0,x1,[sp,#-16]!
	ldr x0,[sp,#16]
	PAIRS stp,x,x0,16,X2_TO_X29
	mrs x2,nzcv
	stp x30,x2,[x0,#M_NZCV - 8]
	ldp x2,x3,[sp],#16
	stp x2,x3,[x0]
	mrs x2,fpsr
	mrs x3,fpcr
	stp x2,x3,[x0,#M_FPSR]
	msr fpcr,xzr
	ldr x2,[sp,#8]
	sub x2,sp,x2
	str x2,[x0,#M_MODE + 8]
	ldr x2,[x0,#M_MODE]
	add x3,x0,#M_VECTORS
	VECTORS str
	rdffr p0.b
	str p0,[x4,#16,mul vl]
2:	cmp x2,#MODE_STREAMING
	b.ne 3f
	.inst 0xd503427f /* smstop sm */
3:	PRESERVED ldp
	add sp,sp,#176
	ret
	.size machine_run,.-machine_run

	.section .note.GNU-stack,"",%progbits
