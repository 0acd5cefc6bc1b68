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

.macro KEEP_FRAME
	mov %rsp,%rbx
	.cfi_def_cfa_register %rbx
.endm

/* Once the stack pointer has gone up, any signal may overwrite the frame, so no rule may lead there. */
.macro RESTORE_ALL inside=0
	mov %rbx,%rsp
	.cfi_def_cfa_register %rsp
	SCRATCH LOAD_ONE
	PRESERVED LOAD_ONE
	SCRATCH FORGET_ONE
	PRESERVED FORGET_ONE
	.if \inside
	.cfi_undefined %rip
	.endif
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

/* Inside a function, a routine unwinds like a signal frame, to the probed instruction. */
.macro GENERAL name,core,inside,pushed
FUNCTION \name
	.cfi_personality 0x1b,hit_personality
	.if \inside
	.cfi_signal_frame
	CFA_AT ENTERED + \pushed
	.cfi_undefined %rip
	.else
	CFA_AT ENTERED + 8
	.endif
	MOVE_SP \pushed-F_RAX
	SCRATCH SAVE_ONE
	SAVE_PRESERVED
	.if \inside
	mov SITE_ADDRESS(%rax),%rcx
	mov %rcx,F_PC(%rsp)
	.cfi_rel_offset %rip,F_PC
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
	call \core
.Lexit_\name:
	RESTORE_ALL \inside
	cmpb $0,F_JUMPS(%rsp)
	jne 5f
	RESTORE_FLAGS
	REMEMBER_STATE
	EXIT_TO_NEXT
	RESTORE_STATE
4:	std
	jmp 2b
	/* iretq sets the pc, the flags and the stack pointer at once, and needs no register to do it. */
5:	mov %cs,%eax
	mov %rax,F_CS(%rsp)
	mov %ss,%eax
	mov %rax,F_SS(%rsp)
	mov F_RAX(%rsp),%rax
	MOVE_SP F_PC
	iretq
END \name
.endm

LABEL arch_general_start
	GENERAL enter_general,hit_enter,0,0
	GENERAL inside_general,hit_enter,1,0
	GENERAL after_general,hit_after,1,8
	GENERAL leave_general,hit_leave,0,0
#include "full.S"
LABEL arch_general_end

FUNCTION resume_and_return
	CFA_AT EXIT_DEPTH + 8
	MOVE_SP EXIT_DEPTH
	ret
END resume_and_return
