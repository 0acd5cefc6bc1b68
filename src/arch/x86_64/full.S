/*
 * The fast routines for full handlers. hit.S includes them among the general ones, since their handlers can unwind.
 * They fill in the frame but for what registers.c adds on demand, and leave it to the core to finish a hit whose
 * handler asked for anything.
 */
#include "steps.h"
#include "vector_steps.h"

/* pushf is slow, so scasb tells of the direction flag. That gives up, since a compiler's call never has it set. */
.macro FULL name,pad
	FRAMED \name,\pad
	.cfi_personality 0x1b,hit_personality
	mov %rsp,%rdi
	scasb
	cmp %rsp,%rdi
	jb 9f
.endm

/* As frame_open() and call_full() have it. Leaves the thread in r12 and the site in r14. */
.macro FULL_CALL name,which,phase
	SAVE_PRESERVED
	KEEP_FRAME
	READ_ENVIRONMENT rbx
	mov %rdi,%r12
	mov %rcx,%r14
	mov %rcx,F_STATE + STATE_SITE(%rbx)
	mov %rax,F_STATE + STATE_HOOK(%rbx)
	movl $\phase,F_STATE + STATE_PHASE(%rbx)
	movq $0,F_SKIPPED(%rbx)
	/* The arithmetic flags, where rflags has them. */
	movzwl F_FLAGS(%rbx),%ecx
	shl $3,%cl
	rol $8,%cx
	mov %rcx,F_FLAGS(%rbx)
	mov errno_from_thread(%rip),%r13
	mov %fs:(%r13),%ecx
	mov %ecx,F_STATE + STATE_ERRNO(%rbx)
	mov %rbx,%rdi
	mov HOOK_DATA(%rax),%rsi
	mov \which(%rax),%rdx
	SAVE_VECTORS \name,V_PARTIAL
	mov %rsp,F_STATE + STATE_VECTORS(%rbx)
	call *%rdx
	RESTORE_VECTORS \name
	mov F_STATE + STATE_ERRNO(%rbx),%ecx
	mov %ecx,%fs:(%r13)
	mov F_STATE + STATE_PHASE(%rbx),%eax
	xor $\phase,%eax
.endm

/* Leaves `resume` in rax. Label 7 has the core finish. */
.macro FULL_ENTRY name
	FULL_CALL \name,HOOK_ON_ENTRY,PHASE_ENTRY
	or F_SKIPPED(%rbx),%rax
	jnz 7f
	mov SITE_RESUME(%r14),%rax
.endm

.macro FULL_RESTORE
	movq $0,THREAD_MARK(%r12)
	.cfi_remember_state
	RESTORE_ALL
	RESTORE_FLAGS
.endm

.macro FULL_RARELY name,core,general,stub=$0
	.cfi_restore_state
7:	movq $EXIT_NEXT,F_EXIT(%rbx)
	mov %rbx,%rdi
	mov \stub,%rsi
	call \core
	jmp .Lexit_\general
	VECTORS_RARELY \name,V_PARTIAL
	RESTORE_STATE
4:	std
	jmp 2b
.endm

FULL enter_full
	MARK PATH_FULL
	STORE_CALLER
	FULL_ENTRY enter_full
	mov %rax,F_NEXT(%rbx)
	FULL_RESTORE
	EXIT_TO_NEXT
	FULL_RARELY enter_full,hit_finish_entry,enter_general
	STORE_CALLER_RARELY
	FRAMED_GIVE_UP enter_full,enter_general

FULL enter_full_return
	OPEN_CALL PATH_FULL_RETURN
	FULL_ENTRY enter_full_return
	mov %rax,F_PC(%rbx)
	FULL_RESTORE
	EXIT_THROUGH_STUB
	FULL_RARELY enter_full_return,hit_finish_entry,enter_general,F_NEXT(%rbx)
	FIND_SLOT_RARELY
	FRAMED_GIVE_UP enter_full_return,enter_general

FULL leave_full,endbr64
	CLOSE_CALL PATH_FULL_RETURN
	FULL_CALL leave_full,HOOK_ON_RETURN,PHASE_RETURN
	jnz 7f
	FULL_RESTORE
	mov F_RETVAL(%rsp),%rax
	.cfi_restore %rax
	MOVE_SP F_TOP
	ret
	FULL_RARELY leave_full,hit_finish_return,leave_general
	STORE_CALLER_RARELY
	FRAMED_GIVE_UP leave_full,leave_general
