/*
 * The routines that a detour or a return stub jumps to. Each starts with the red zone stepped over, the program's rax
 * pushed, and the site in rax. At a function's entry and return they unwind as if they were the function itself.
 */
#include "asm.h"

#define DIRECTION_FLAG 0x400

.macro SAVE_PRESERVED
	PRESERVED SAVE_ONE
	SCRATCH DESCRIBE_ONE
	PRESERVED DESCRIBE_ONE
	.cfi_rel_offset %rax,F_RAX
.endm

/* Once the stack pointer has gone up, any signal may overwrite the frame, so no rule may lead there. */
.macro RESTORE_ALL
	BACK_TO_FRAME
	SCRATCH LOAD_ONE
	PRESERVED LOAD_ONE
	SCRATCH FORGET_ONE
	PRESERVED FORGET_ONE
.endm

/* popf is slow. Bit 3 of the second byte is the overflow flag, and bit 2 the direction flag, which label 4 sets. */
.macro RESTORE_FLAGS
	movzbl F_FLAGS+1(%rsp),%eax
	test $DIRECTION_FLAG >> 8,%al
	jnz 4f
2:	and $8,%al
	add $0x78,%al
	mov F_FLAGS(%rsp),%ah
	sahf
.endm

.macro LEAVE_WITH_FLAGS exit
	RESTORE_FLAGS
	REMEMBER_STATE
	\exit
	RESTORE_STATE
4:	std
	jmp 2b
.endm

.macro GENERAL name,core
FUNCTION \name
	.cfi_personality 0x1b,hit_personality
	.ifc \name,inside_general
	AS_INTERRUPTION
	.else
	CFA_AT ENTERED + 8
	.endif
	.ifc \name,leave_general
	endbr64
	.endif
	.ifc \name,after_general
	/* The pc that the instruction led to has been pushed too. */
	.cfi_signal_frame
	.cfi_rel_offset %rip,0
	.cfi_rel_offset %rax,8
	MOVE_SP -F_NEXT
	.else
	MOVE_SP -F_RAX
	.endif
	SCRATCH SAVE_ONE
	SAVE_PRESERVED
	.ifc \name,inside_general
	KEEP_INTERRUPTED_PC
	.endif
	pushfq
	CFA_AT .Lcfa+8
	pop %rcx
	CFA_AT .Lcfa-8
	KEEP_FRAME
	and $-16,%rsp
	mov %rcx,F_FLAGS(%rbx)
	test $DIRECTION_FLAG,%ecx
	jz 1f
	cld
1:	mov %rbx,%rdi
	mov %rax,%rsi
	.ifc \name,inside_general
	/* An unwinder takes one address off a shadow stack for each frame, and no call has made this one. */
	call 8f
	jmp .Lexit_\name
8:	push %rax
	call \core
	pop %rax
	ret
	.else
	call \core
	.endif
.Lexit_\name:
	RESTORE_ALL
	cmpb $EXIT_STUB,F_EXIT(%rsp)
	ja 5f
	je exit_through_stub
6:	LEAVE_WITH_FLAGS EXIT_TO_NEXT
5:	cmpb $EXIT_JUMP,F_EXIT(%rsp)
	je 7f
	mov F_CS(%rsp),%eax
	incsspq %rax
	jmp 6b
	/* iretq sets the pc, the flags and the stack pointer at once, and needs no register to do it. */
7:	mov %cs,%eax
	mov %rax,F_CS(%rsp)
	mov %ss,%eax
	mov %rax,F_SS(%rsp)
	mov F_RAX(%rsp),%rax
	MOVE_SP F_PC
	iretq
END \name
.endm

LABEL arch_general_start
	GENERAL enter_general,hit_enter
	GENERAL inside_general,hit_enter
	GENERAL after_general,hit_after
	GENERAL leave_general,hit_leave

/* Not only for enter_general: a new site has inside_general until its first probe is on. */
FUNCTION exit_through_stub,4
	CFA_AT F_TOP + 8
	LEAVE_WITH_FLAGS EXIT_THROUGH_STUB
END exit_through_stub

#include "full.S"
LABEL arch_general_end

FUNCTION resume_and_return
	CFA_AT EXIT_DEPTH + 8
	MOVE_SP EXIT_DEPTH
	ret
END resume_and_return

FUNCTION read_flags,4
	pushfq
	CFA_AT 16
	pop %rax
	CFA_AT 8
	ret
END read_flags
