/* The keepers of arch/keeper.h. */
#include "arch/keeper.h"
#include "asm.h"

/* From rbp. Above it lie the keeper's number, the return address and the arguments. */
#define NUMBER 8
#define ARGUMENTS 24
#define SAVED_RAX -24
#define SAVED_RDX -32
#define SAVED_R10 -80
#define SAVED_END -88

/* From r12. */
#define VECTOR(n) (64 * (n))
#define MASK(n) (VECTOR(32) + 8 * (n))

#define LOW 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15
#define HIGH 16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31

.macro STORE_VECTORS numbers:vararg
	cmpb $32,vector_width(%rip)
	jae 7f
	.irp n,\numbers
	movaps %xmm\n,VECTOR(\n)(%r12)
	.endr
	jmp 9f
7:	ja 8f
	.irp n,\numbers
	vmovaps %ymm\n,VECTOR(\n)(%r12)
	.endr
	jmp 9f
8:	.irp n,\numbers
	vmovaps %zmm\n,VECTOR(\n)(%r12)
	.endr
9:
.endm

.macro LOAD_VECTORS move,kind,numbers:vararg
	.irp n,\numbers
	\move VECTOR(\n)(%r12),%\kind\()\n
	.endr
.endm

.macro GATHER_BITS at
	.irp n,LOW
	vorps VECTOR(\n)+\at(%r12),%xmm0,%xmm0
	.endr
.endm

FUNCTION arch_keeper_entries
	.set .Lnumber,0
	.rept KEEPERS_MAX
	.balign KEEPER_SIZE
	.cfi_def_cfa_offset 8
	push $.Lnumber
	.cfi_def_cfa_offset 16
	jmp keep_and_call
	.set .Lnumber,.Lnumber + 1
	.endr
END arch_keeper_entries

FUNCTION keep_and_call
	.cfi_def_cfa_offset 16
	push %rbp
	.cfi_def_cfa_offset 24
	.cfi_offset %rbp,-24
	mov %rsp,%rbp
	.cfi_def_cfa_register %rbp
	push %rbx
	.cfi_offset %rbx,-32
	push %r12
	.cfi_offset %r12,-40
	.irp reg,rax,rdx,rcx,rsi,rdi,r8,r9,r10,r11
	push %\reg
	.endr
	sub $MASK(8),%rsp
	and $-64,%rsp
	mov %rsp,%r12
	STORE_VECTORS LOW
	cmpb $64,vector_width(%rip)
	jb 1f
	.irp n,HIGH
	vmovaps %zmm\n,VECTOR(\n)(%r12)
	.endr
	.irp n,0,1,2,3,4,5,6,7
	kmovq %k\n,MASK(\n)(%r12)
	.endr
1:	imul $KEEPER_SIZE,NUMBER(%rbp),%r11
	lea keepers(%rip),%rbx
	add %r11,%rbx
	mov KEEPER_STACK_BYTES(%rbx),%r11d
	sub %r11,%rsp
	and $-64,%rsp
	jmp 3f
2:	mov ARGUMENTS(%rbp,%r11),%r10
	mov %r10,(%rsp,%r11)
3:	sub $8,%r11
	jae 2b
	mov SAVED_R10(%rbp),%r10
	call *(%rbx)

	/* A result takes the place of what was saved. */
	testb $1,KEEPER_KEPT(%rbx)
	jnz 1f
	mov %rax,SAVED_RAX(%rbp)
1:	testb $2,KEEPER_KEPT(%rbx)
	jnz 1f
	mov %rdx,SAVED_RDX(%rbp)
1:	testb $4,KEEPER_KEPT(%rbx)
	jnz 1f
	STORE_VECTORS 0
1:	testb $8,KEEPER_KEPT(%rbx)
	jnz 1f
	STORE_VECTORS 1

	/* SSE code is slow after a wide load, so none is made if the upper parts are all zero. */
1:	cmpb $32,vector_width(%rip)
	jb 3f
	vxorps %xmm0,%xmm0,%xmm0
	GATHER_BITS 16
	je 1f
	GATHER_BITS 32
	GATHER_BITS 48
	LOAD_VECTORS vmovaps,zmm,HIGH
	.irp n,0,1,2,3,4,5,6,7
	kmovq MASK(\n)(%r12),%k\n
	.endr
	vptest %xmm0,%xmm0
	jz 2f
	LOAD_VECTORS vmovaps,zmm,LOW
	jmp 4f
1:	vptest %xmm0,%xmm0
	jz 2f
	LOAD_VECTORS vmovaps,ymm,LOW
	jmp 4f
2:	vzeroupper
3:	LOAD_VECTORS movaps,xmm,LOW
4:	lea SAVED_END(%rbp),%rsp
	.irp reg,r11,r10,r9,r8,rdi,rsi,rcx,rdx,rax,r12,rbx
	pop %\reg
	.endr
	.cfi_restore %r12
	.cfi_restore %rbx
	pop %rbp
	.cfi_def_cfa %rsp,16
	.cfi_restore %rbp
	add $8,%rsp
	.cfi_def_cfa_offset 8
	ret
END keep_and_call

	.bss
	.balign KEEPER_SIZE
LABEL keepers
	.skip KEEPERS_MAX * KEEPER_SIZE
