/* The fast routines: one probe on a function's entry, in assembly. They start as those of hit.S do, and give up to them. */
#include "asm.h"

.macro THREAD reg
	mov hot_thread@gottpoff(%rip),%\reg
	mov %fs:(%\reg),%\reg
.endm

.macro PUSHED operand
	push \operand
	CFA_AT .Lcfa+8
.endm

.macro POPPED operand
	pop \operand
	CFA_AT .Lcfa-8
.endm

/*
 * What the fast routines share. They keep the site in rcx, the thread in rdi and the hook in rax.
 * To give up they jump to label 9, or to 8 once the thread is marked.
 */
.macro FLAGS_TO_AX
	mov %rax,%rcx
	lahf
	seto %al
.endm

.macro FLAGS_FROM_AX
	add $127,%al
	sahf
.endm

/* The order of the store and the load is argued in wait.c. */
.macro MARK path
	THREAD rdi
	cmpq $0,THREAD_MARK(%rdi)
	jne 9f
	imul $1 << MARK_FRAME_SHIFT,%rsp,%rax
	or SITE_TAG(%rcx),%ax
	mov %rax,THREAD_MARK(%rdi)
	mov SITE_SOLE(%rcx),%rax
	cmpb $\path,HOOK_KEY + KEY_PATH_SHIFT / 8(%rax)
	jne 8f
.endm

/* Takes the return address in rdx, and leaves its slot in rsi. */
.macro FIND_SLOT
	lea (%rdx,%rcx),%esi
	movzwl %si,%esi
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

/*
 * A bare handler changes only rax, rcx, rdx and rsi, and never looks at its hit. So its routines make no frame, but
 * push a few registers, after `next`. They end up where frame_call_sp() points.
 */
.macro BARE name,next
FUNCTION \name
	CFA_AT ENTERED + 8
	PUSHED \next
	PUSHED %rcx
	PUSHED %rdx
	PUSHED %rsi
	PUSHED %rdi
	FLAGS_TO_AX
	PUSHED %rax
	REMEMBER_STATE
.endm

.macro BARE_CALL which
	mov HOOK_DATA(%rax),%rsi
	call *\which(%rax)
	movq $0,THREAD_MARK(%rdi)
.endm

/* Leaves rsp at `next`, with rax above it. */
.macro BARE_RESTORE
	POPPED %rax
	FLAGS_FROM_AX
	POPPED %rdi
	POPPED %rsi
	POPPED %rdx
	POPPED %rcx
.endm

.macro BARE_EXIT
	BARE_RESTORE
	mov 8(%rsp),%rax
	MOVE_SP F_TOP-F_NEXT-EXIT_DEPTH
	jmp *(F_NEXT - F_TOP + EXIT_DEPTH)(%rsp)
	RESTORE_STATE
.endm

.macro BARE_GIVE_UP name,general
8:	movq $0,THREAD_MARK(%rdi)
9:	mov %rcx,F_NEXT-F_CALL_SP(%rsp)
	BARE_RESTORE
	POPPED %rax
	jmp \general
END \name
.endm

BARE enter_bare,SITE_RESUME(%rax)
	MARK PATH_BARE
	BARE_CALL HOOK_ON_ENTRY
	BARE_EXIT
	BARE_GIVE_UP enter_bare,enter_general

BARE enter_bare_return,SITE_RESUME(%rax)
	mov F_TOP-F_CALL_SP(%rsp),%rdx
	FIND_SLOT
	MARK PATH_BARE_RETURN
	mov THREAD_TOP(%rdi),%rdx
	cmp %rsp,RECORD_SP - RECORD_SIZE(%rdx)
	jbe 12f
13:	movzwl HOOK_KEY(%rax),%ecx
	add %rcx,%rdx
	cmp THREAD_LIMIT(%rdi),%rdx
	ja 14f
	mov HOOK_KEY(%rax),%rcx
	mov %rsp,RECORD_SP - RECORD_SIZE(%rdx)
	mov %rcx,RECORD_KEY - RECORD_SIZE(%rdx)
	mov %rdx,THREAD_TOP(%rdi)
	PUSHED %rsi
	BARE_CALL HOOK_ON_ENTRY
	POPPED %rsi
	mov F_NEXT-F_CALL_SP(%rsp),%rax
	add $RESUME_SIZE,%rax
	mov %rax,F_TOP-F_CALL_SP(%rsp)
	sub $POOL_SIZE,%rsi
	mov %rsi,F_NEXT-F_CALL_SP(%rsp)
	BARE_EXIT
	FIND_SLOT_RARELY
14:	mov SLOT_SITE(%rsi),%rcx
	BARE_GIVE_UP enter_bare_return,enter_general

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

BARE leave_bare,%rax
	MARK PATH_BARE_RETURN
	POP_RECORD %rsp
	BARE_CALL HOOK_ON_RETURN
	BARE_RESTORE
	mov 8(%rsp),%rax
	MOVE_SP F_TOP-F_NEXT
	ret
	RESTORE_STATE
	BARE_GIVE_UP leave_bare,leave_general

/* A light handler gets the frame, filled in as far as struct probe_hit goes. */
.macro LIGHT name
FUNCTION \name
	CFA_AT ENTERED + 8
	MOVE_SP -F_RAX
	REMEMBER_STATE
	SCRATCH SAVE_ONE
	FLAGS_TO_AX
	mov %eax,F_FLAGS(%rsp)
	lea F_TOP+8(%rsp),%r8
	mov %r8,F_STACK_ARGS(%rsp)
.endm

.macro LIGHT_CALL which
	mov HOOK_DATA(%rax),%rsi
	mov %rsp,%rdi
	call *\which(%rax)
	THREAD rdi
	movq $0,THREAD_MARK(%rdi)
.endm

.macro LIGHT_RESTORE
	mov F_FLAGS(%rsp),%eax
	FLAGS_FROM_AX
	SCRATCH LOAD_ONE
.endm

/* Runs the entry handler, and leaves in rax the `resume` to go on by. Label 2 skips the function. */
.macro LIGHT_ENTRY
	mov SITE_RESUME(%rcx),%rdx
	mov %rdx,F_PC(%rsp)
	movq $0,F_SKIPPED(%rsp)
	LIGHT_CALL HOOK_ON_ENTRY
	mov F_PC(%rsp),%rax
	cmpq $0,F_SKIPPED(%rsp)
	jne 2f
1:
.endm

.macro LIGHT_EXIT
	LIGHT_RESTORE
	EXIT_TO_NEXT
	RESTORE_STATE
2:	mov F_RETVAL(%rsp),%rax
	mov %rax,F_RAX(%rsp)
	lea resume_and_return(%rip),%rax
	jmp 1b
.endm

.macro LIGHT_GIVE_UP name,general
8:	movq $0,THREAD_MARK(%rdi)
9:	mov %rcx,F_NEXT(%rsp)
	LIGHT_RESTORE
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

LIGHT enter_light
	MARK PATH_LIGHT
	STORE_CALLER
	LIGHT_ENTRY
	mov %rax,F_NEXT(%rsp)
	LIGHT_EXIT
	STORE_CALLER_RARELY
	LIGHT_GIVE_UP enter_light,enter_general

LIGHT enter_light_return
	mov F_TOP(%rsp),%rdx
	FIND_SLOT
	MARK PATH_LIGHT_RETURN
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
	LIGHT_ENTRY
	add $RESUME_SIZE,%rax
	mov %rax,F_TOP(%rsp)
	LIGHT_EXIT
	FIND_SLOT_RARELY
	LIGHT_GIVE_UP enter_light_return,enter_general

LIGHT leave_light
	MARK PATH_LIGHT_RETURN
	lea F_CALL_SP(%rsp),%r10
	POP_RECORD %r10
	mov %rdx,F_CALL_DATA(%rsp)
	mov F_RAX(%rsp),%r8
	mov %r8,F_RETVAL(%rsp)
	STORE_CALLER
	LIGHT_CALL HOOK_ON_RETURN
	LIGHT_RESTORE
	mov F_RETVAL(%rsp),%rax
	MOVE_SP F_TOP
	ret
	RESTORE_STATE
	STORE_CALLER_RARELY
	LIGHT_GIVE_UP leave_light,leave_general
