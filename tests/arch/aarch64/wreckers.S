#define FULL 0
#define MINIMAL 1
#define LIGHT 2
#define WIDE 3
#define ATOMIC 4

	.arch armv8-a+sve

	.section .data.rel.ro,"aw"
	.p2align 3
	.globl wreckers, wreckers_end
wreckers:
	.text

.macro HANDLER name,path
	.ifnb \path
	.pushsection .rodata
.Lname_\name:
	.asciz "\name"
	.section .data.rel.ro
	.quad \name,.Lname_\name,\path
	.popsection
	.endif
	.globl \name
	.type \name,%function
\name:
	hint #34 /* bti c */
	ldr x2,[x1]
	add x2,x2,#1
	str x2,[x1]
.endm

.macro WRECK numbers:vararg
	.irp n,\numbers
	mov x\n,#-1 - \n
	.endr
	cmn x2,#3
.endm

#define LOW 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15
#define HIGH 16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31

HANDLER wreck_minimal,MINIMAL
	WRECK 0,1,2,3
	ret

HANDLER wreck_light,LIGHT
	ldr x2,[x0]
	WRECK 0,1,2,3
	ret

HANDLER wreck_atomic,ATOMIC
	WRECK 0,1,2,3,4,14,15,16,17
	ret

HANDLER wreck_wide,WIDE
.Lwreck_wide:
	WRECK LOW,16,17
	ret

/* Writing the low half of v8 to v15, as a function that preserves them does, clears the rest. */
HANDLER wreck_full,FULL
.Lwreck_full:
	hint #36 /* bti j */
	mrs x2,fpsr
	mvn x2,x2
	and x2,x2,#0x1f
	msr fpsr,x2
	mov x2,#0x1400000
	msr fpcr,x2
	.irp n,0,1,2,3,4,5,6,7,HIGH
	movi v\n\().16b,#\n
	.endr
	.irp n,8,9,10,11,12,13,14,15
	fmov d\n,d\n
	.endr
	WRECK LOW,16,17,18
	ret

HANDLER wreck_sve
	.irp n,LOW
	pfalse p\n\().b
	.endr
	setffr
	b .Lwreck_full

HANDLER makes_a_system_call
	mov x8,#172 /* getpid */
	svc #0
	ret

HANDLER makes_a_careful_system_call,WIDE
	str x30,[sp,#-16]!
	mov x8,#172 /* getpid */
	adrp x9,scalable_features
	ldr x9,[x9,#:lo12:scalable_features]
	bl svc_keeping_vectors
	ldr x30,[sp],#16
	ret

HANDLER calls_with_a_signed_frame,MINIMAL
	hint #25 /* paciasp */
	stp x29,x30,[sp,#-32]!
	str x19,[sp,#16]
	mov x29,sp
	mov x19,#3
1:	bl 2f
	subs x19,x19,#1
	b.ne 1b
	ldr x19,[sp,#16]
	ldp x29,x30,[sp],#32
	hint #29 /* autiasp */
	ret
2:	WRECK 0,3
	ret

HANDLER reads_its_hit,LIGHT
	ldr x2,[x0]
	ret

HANDLER keeps_its_hit_on_one_path,LIGHT
	cbnz x1,1f
	mov x0,x1
1:	ldr x2,[x0]
	ret

HANDLER keeps_part_of_its_hit,WIDE
	movk x0,#0,lsl #48
	ldr x2,[x0]
	ret

HANDLER passes_its_hit_on,LIGHT
	str x30,[sp,#-16]!
	bl 1f
	ldr x30,[sp],#16
	ret
1:	ldr x2,[x0]
	ret

HANDLER writes_x4,ATOMIC
	mov x4,#-1
	ret

HANDLER reads_the_last_plain_fields,LIGHT
	ldp x2,x3,[x0,#56]
	ldr x0,[x0,#96]
	ret

HANDLER reads_past_its_result,WIDE
	ldp x2,x3,[x0,#64]
	ret

HANDLER reads_its_caller,WIDE
	ldr x2,[x0,#88]
	ret

HANDLER reads_below_its_hit,WIDE
	ldur x2,[x0,#-8]
	ret

HANDLER steps_through_its_hit,WIDE
	ldr x2,[x0],#88
	ldr x2,[x0]
	ret

HANDLER indexes_its_hit,WIDE
	mov x2,#88
	ldr x2,[x0,x2]
	ret

HANDLER copies_its_hit,WIDE
	mov x2,x0
	ret

HANDLER writes_its_hit,WIDE
	ldr x2,[x0,#8]
	str x2,[x0,#8]
	ret

HANDLER writes_x5,WIDE
	mov x5,#-1
	ret

HANDLER writes_x16,ATOMIC
	mov x16,#-1
	ret

HANDLER loads_a_second_register,WIDE
	ldp x2,x9,[sp]
	ret

HANDLER gets_a_status,WIDE
	ldxr x2,[x1]
	stxr w9,x2,[x1]
	ret

HANDLER tail_calls_a_wide_one,WIDE
	b .Lwreck_wide

HANDLER writes_x18,FULL
	mov x18,#-1
	ret

HANDLER loads_a_vector,FULL
	ldr q20,[sp]
	ret

HANDLER loads_a_literal_vector,FULL
	ldr d3,1f
	ret
1:	.quad 5

HANDLER sets_the_rounding_mode,FULL
	mov x2,#0x1400000
	msr fpcr,x2
	ret

HANDLER branches_to_a_full_one,FULL
	tbz x1,#0,.Lwreck_full
	ret

HANDLER jumps_through_a_register,FULL
	adr x16,.Lwreck_full
	br x16

HANDLER calls_through_a_register,FULL
	str x30,[sp,#-16]!
	adr x2,1f
	blr x2
	ldr x30,[sp],#16
	ret
1:	hint #34 /* bti c */
	b .Lwreck_full

HANDLER calls_through_the_plt,FULL
	str x30,[sp,#-16]!
	bl getpid
	ldr x30,[sp],#16
	ret

HANDLER returns_through_another_register,FULL
	adr x2,.Lwreck_full
	ret x2

HANDLER forges_the_link_register,FULL
	mov x3,x30
	adr x30,.Lhidden
	ret

HANDLER forges_the_saved_link_register,FULL
	stp x29,x30,[sp,#-16]!
	mov x3,x30
	adr x2,.Lhidden
	str x2,[sp,#8]
	ldp x29,x30,[sp],#16
	ret

HANDLER loads_the_link_register_from_elsewhere,FULL
	adr x2,.Lhidden
	mov x3,x30
	stp x2,x30,[sp,#-16]!
	ldr x30,[sp],#16
	ret

HANDLER has_a_callee_that_skips_an_instruction,FULL
	mov x3,x30
	str x30,[sp,#-16]!
	bl 1f
	b 2f
	add sp,sp,#16
	b .Lhidden
1:	add x30,x30,#4
	ret
2:	ldr x30,[sp],#16
	ret

.Lhidden:
	mov x30,x3
	b .Lwreck_full

	.section .data.rel.ro
wreckers_end:

	.section .note.GNU-stack,"",%progbits
