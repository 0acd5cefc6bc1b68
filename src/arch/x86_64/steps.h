/*
 * The steps of the fast routines, which serve a site with one probe. They start as those of hit.S do, and
 * give up to them: by label 9, or by 8 once the thread is marked. They keep the site in rcx, the thread in rdi and the
 * hook in rax.
 */
#pragma once

#include "asm.h"

/* clang-format off */
.macro THREAD reg
#ifdef AGENT
	mov %fs:ARCH_SPARE_THREAD_WORD,%\reg
#else
	mov hot_thread@gottpoff(%rip),%\reg
	mov %fs:(%\reg),%\reg
#endif
.endm

/* At a function's entry or return. The second kind needs a landing pad, since a stub has no room for `notrack`. */
.macro ROUTINE name,pad
	FUNCTION \name
	CFA_AT ENTERED + 8
	\pad
.endm

.macro FLAGS_TO_AX
	mov %rax,%rcx
	lahf
	seto %al
.endm

.macro FLAGS_FROM_AX
	add $127,%al
	sahf
.endm

/* The order of the store and the load is argued in grace_period.c. */
.macro MARK path
	THREAD rdi
#ifdef AGENT
	test %rdi,%rdi
	jz 9f
#endif
	cmpq $0,THREAD_MARK(%rdi)
	jne 9f
	imul $1 << MARK_FRAME_SHIFT,%rsp,%rax
	or SITE_TAG(%rcx),%ax
	mov %rax,THREAD_MARK(%rdi)
	mov SITE_SOLE(%rcx),%rax
	cmpb $(\path),HOOK_KEY + KEY_PATH_SHIFT / 8(%rax)
	jne 8f
.endm

/* Takes the return address in rdx, and leaves its slot in rsi. */
.macro FIND_SLOT
	lea (%rdx,%rcx),%esi
#if RETURN_BUCKET_BITS == 16
	movzwl %si,%esi
#else
	and $(RETURN_BUCKETS - 1),%esi
#endif
	lea return_buckets(%rip),%rax
	mov (%rax,%rsi,4),%esi
10:	add return_slots(%rip),%rsi
	cmp SLOT_RETURN_ADDRESS(%rsi),%rdx
	jne 11f
	cmp SLOT_SITE(%rsi),%rcx
	jne 11f
.endm

/* Label 12: a record with our own stack pointer is live only if this is a tail call. */
.macro FIND_SLOT_RARELY
11:	mov SLOT_NEXT(%rsi),%esi
	test %esi,%esi
	jnz 10b
	jmp 9f
12:	jb 8f
	cmpl $0,SLOT_DEPTH(%rsi)
	jne 13b
	jmp 8f
.endm

/* Finds the call's record on top, and pops it. Nested hits push none, so its data, left in rdx, stays intact. */
.macro POP_RECORD call_sp
	mov THREAD_TOP(%rdi),%rdx
	mov HOOK_KEY(%rax),%rsi
	cmp \call_sp,RECORD_SP - RECORD_SIZE(%rdx)
	jne 8f
	cmp %rsi,RECORD_KEY - RECORD_SIZE(%rdx)
	jne 8f
	movzwl %si,%esi
	sub %rsi,%rdx
	mov %rdx,THREAD_TOP(%rdi)
.endm

/* With the scratch registers saved. */
.macro FILL_FRAME
	FLAGS_TO_AX
	mov %eax,F_FLAGS(%rsp)
	lea F_TOP+8(%rsp),%r8
	mov %r8,F_STACK_ARGS(%rsp)
.endm

/* All but minimal handlers get the frame, filled in as far as struct probe_hit goes. */
.macro FRAMED name,pad
	ROUTINE \name,\pad
	MOVE_SP -F_RAX
	REMEMBER_STATE
	SCRATCH SAVE_ONE
	FILL_FRAME
.endm

.macro FRAMED_RESTORE
	mov F_FLAGS(%rsp),%eax
	FLAGS_FROM_AX
	SCRATCH LOAD_ONE
.endm

.macro FRAMED_GIVE_UP name,general
8:	movq $0,THREAD_MARK(%rdi)
9:	mov %rcx,F_NEXT(%rsp)
	FRAMED_RESTORE
	SCRATCH FORGET_ONE
	mov F_NEXT(%rsp),%rax
	MOVE_SP F_RAX
	jmp \general
	END \name
.endm

/* Label 6 looks through a return stub. */
.macro STORE_CALLER
	mov F_TOP(%rsp),%r8
	mov %r8,%r9
	sub return_stubs(%rip),%r9
	cmp $POOL_SIZE,%r9
	jb 6f
5:	mov %r8,F_CALLER(%rsp)
.endm

.macro STORE_CALLER_RARELY
6:	mov POOL_SIZE - ARCH_STUB_RETURN + SLOT_CALLER(%r8),%r8
	jmp 5b
.endm

/* Marks the thread, pushes the call's record, and makes its stub `next`. */
.macro OPEN_CALL path
	mov F_TOP(%rsp),%rdx
	FIND_SLOT
	MARK \path
	mov THREAD_TOP(%rdi),%r9
	lea F_CALL_SP(%rsp),%r10
	cmp %r10,RECORD_SP - RECORD_SIZE(%r9)
	jbe 12f
13:	mov HOOK_KEY(%rax),%r11
	movzwl %r11w,%edx
	add %r9,%rdx
	cmp THREAD_LIMIT(%rdi),%rdx
	ja 8f
	mov %r9,F_CALL_DATA(%rsp)
	/* With no call data this zeroes the record itself. */
	lea -RECORD_SIZE(%rdx),%r8
14:	movq $0,(%r9)
	movq $0,8(%r9)
	add $16,%r9
	cmp %r8,%r9
	jb 14b
	mov %r10,RECORD_SP(%r8)
	mov %r11,RECORD_KEY(%r8)
	mov %rdx,THREAD_TOP(%rdi)
	mov SLOT_CALLER(%rsi),%r8
	mov %r8,F_CALLER(%rsp)
	sub $POOL_SIZE,%rsi
	mov %rsi,F_NEXT(%rsp)
.endm

.macro CLOSE_CALL path
	MARK \path
	lea F_CALL_SP(%rsp),%r10
	POP_RECORD %r10
	mov %rdx,F_CALL_DATA(%rsp)
	mov F_RAX(%rsp),%r8
	mov %r8,F_RETVAL(%rsp)
	STORE_CALLER
.endm
		   /* clang-format on */
