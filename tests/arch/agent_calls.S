/* What agent_calls.h declares, for each ISA. */
#include "arch/common/asm.h"

#ifdef __x86_64__
#define INTEGERS rdi,rsi,rax,rcx,rdx,r8,r9,r10,r11
#define FLOATS 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15
#elif defined(__aarch64__)
#define INTEGERS 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18
#define FLOATS 0,1,2,3,4,5,6,7,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31
#else
#define INTEGERS 3,4,5,6,7,8,9,10,11,12,0
#define FLOATS 0,1,2,3,4,5,6,7,8,9,10,11,12,13
#endif

/* Gives each register to a macro, with its offset in .Lat. */
.macro EACH_REGISTER integer,float
	.set .Lat,0
	.irp reg,INTEGERS
	\integer \reg
	.set .Lat,.Lat + 8
	.endr
	.irp reg,FLOATS
	\float \reg
	.set .Lat,.Lat + 8
	.endr
.endm

#ifdef __x86_64__
.macro GET reg
	mov .Lat(%rbx),%\reg
.endm
.macro GET_FLOAT n
	movq .Lat(%rbx),%xmm\n
.endm
.macro PUT reg
	mov %\reg,.Lat(%rbx)
.endm
.macro PUT_FLOAT n
	movq %xmm\n,.Lat(%rbx)
.endm

FUNCTION call_with_registers
	push %rbx
	push %rdi
	push %rdi
	.cfi_def_cfa_offset 32
	.cfi_offset %rbx,-16
	mov %rsi,%rbx
	EACH_REGISTER GET,GET_FLOAT
	call *(%rsp)
LABEL after_call_with_registers
	EACH_REGISTER PUT,PUT_FLOAT
	add $16,%rsp
	pop %rbx
	.cfi_def_cfa_offset 8
	xor %eax,%eax
	ret
END call_with_registers

FUNCTION wreck_integers
	.irp reg,INTEGERS
	mov $-1,%\reg
	.endr
	ret
END wreck_integers
#elif defined(__aarch64__)
.macro GET n
	ldr x\n,[x19,#.Lat]
.endm
.macro GET_FLOAT n
	ldr d\n,[x19,#.Lat]
.endm
.macro PUT n
	str x\n,[x19,#.Lat]
.endm
.macro PUT_FLOAT n
	str d\n,[x19,#.Lat]
.endm

FUNCTION call_with_registers
	stp x19,x30,[sp,#-16]!
	.cfi_def_cfa_offset 16
	.cfi_offset x19,-16
	.cfi_offset x30,-8
	mov x30,x0
	mov x19,x1
	EACH_REGISTER GET,GET_FLOAT
	blr x30
LABEL after_call_with_registers
	EACH_REGISTER PUT,PUT_FLOAT
	ldp x19,x30,[sp],#16
	.cfi_def_cfa_offset 0
	mov x0,#0
	ret
END call_with_registers

FUNCTION wreck_integers
	.irp n,INTEGERS
	.if \n != 18
	mov x\n,#-1
	.endif
	.endr
	ret
END wreck_integers
#else
	.abiversion 2

.macro GET n
	ld \n,.Lat(31)
.endm
.macro GET_FLOAT n
	lfd \n,.Lat(31)
.endm
.macro PUT n
	std \n,.Lat(31)
.endm
.macro PUT_FLOAT n
	stfd \n,.Lat(31)
.endm

/* The call is one within a module, which does not reload r2. */
FUNCTION call_with_registers
	mflr 0
	std 0,16(1)
	stdu 1,-128(1)
	std 31,120(1)
	.cfi_def_cfa_offset 128
	.cfi_offset 65,16
	.cfi_offset 31,-8
	mtctr 3
	mr 31,4
	/* A caller that was built for POWER10 may have no TOC in r2. */
	std 2,112(1)
	bcl 20,31,1f
1:	mflr 2
	addis 2,2,(.TOC. - 1b)@ha
	addi 2,2,(.TOC. - 1b)@l
	std 2,104(1)
	li 0,0
	mtxer 0
	mfcr 0
	std 0,96(1)
	EACH_REGISTER GET,GET_FLOAT
	bl 2f
LABEL after_call_with_registers
	EACH_REGISTER PUT,PUT_FLOAT
	mfxer 4
	std 4,.Lat(31)
	mfcr 4
	ld 0,96(1)
	xor 4,4,0
	std 4,.Lat + 8(31)
	ld 3,104(1)
	xor 3,3,2
	ld 2,112(1)
	ld 31,120(1)
	addi 1,1,128
	ld 0,16(1)
	mtlr 0
	blr
2:	bctr
END call_with_registers

FUNCTION wreck_integers
	.irp n,INTEGERS
	li \n,-1
	.endr
	mtxer 0
	mtctr 0
	mtcrf 0xc7,0
	blr
END wreck_integers
#endif
