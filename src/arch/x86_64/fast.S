/*
 * The fast routines for bare and light handlers. Those for a function's entry and return also come in spare copies,
 * with room for a handler's instructions in place of the call; inline.c fills it.
 */
#include "steps.h"

.macro PUSHED operand
	push \operand
	CFA_AT .Lcfa+8
.endm

.macro POPPED operand
	pop \operand
	CFA_AT .Lcfa-8
.endm

/*
 * The copy of a handler runs while the hook has that handler, and nobody has put a probe or a breakpoint on its entry.
 * Otherwise label 7 makes the call. The room starts with the handler's address in rdx.
 */
.macro CALL_HANDLER name,which
	mov HOOK_DATA(%rax),%rsi
	.ifdef .Lspare_\name
	mov .Lspare_\name + SPARE_HANDLER(%rip),%rdx
	mov .Lspare_\name + SPARE_FIRST_WORD(%rip),%rcx
	cmp %rdx,\which(%rax)
	jne 7f
	cmp %rcx,(%rdx)
	jne 7f
.Lroom_\name:
	.skip .Lroom_size,EMPTY_ROOM
77:
	.else
	call *\which(%rax)
	.endif
.endm

.macro CALL_HANDLER_RARELY name,which
	.ifdef .Lspare_\name
7:	call *\which(%rax)
	jmp 77b
	.endif
.endm

/*
 * A bare handler changes only rax, rcx, rdx and rsi, and never looks at its hit. So its routines make no frame, but
 * push a few registers, after `next` or room for it. They end up where frame_call_sp() points.
 */
.macro BARE name,next
	ROUTINE \name
	.ifb \next
	MOVE_SP -8
	.else
	PUSHED \next
	.endif
	PUSHED %rcx
	PUSHED %rdx
	PUSHED %rsi
	PUSHED %rdi
	FLAGS_TO_AX
	PUSHED %rax
	REMEMBER_STATE
.endm

.macro BARE_CALL name,which
	CALL_HANDLER \name,\which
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

.macro ENTER_BARE name
	BARE \name,SITE_RESUME(%rax)
	MARK PATH_BARE
	BARE_CALL \name,HOOK_ON_ENTRY
	BARE_RESTORE
	BARE_EXIT
	CALL_HANDLER_RARELY \name,HOOK_ON_ENTRY
	BARE_GIVE_UP \name,enter_general
.endm

.macro ENTER_BARE_RETURN name
	BARE \name
	mov F_TOP-F_CALL_SP(%rsp),%rdx
	FIND_SLOT
	MARK PATH_BARE_RETURN
	mov THREAD_TOP(%rdi),%rdx
	cmp %rsp,RECORD_SP - RECORD_SIZE(%rdx)
	jbe 12f
13:	sub $POOL_SIZE,%rsi
	mov %rsi,F_NEXT-F_CALL_SP(%rsp)
	movzwl HOOK_KEY(%rax),%esi
	add %rsi,%rdx
	cmp THREAD_LIMIT(%rdi),%rdx
	ja 8f
	mov HOOK_KEY(%rax),%rsi
	mov %rsp,RECORD_SP - RECORD_SIZE(%rdx)
	mov %rsi,RECORD_KEY - RECORD_SIZE(%rdx)
	mov %rdx,THREAD_TOP(%rdi)
	mov SITE_RESUME(%rcx),%rcx
	add $RESUME_SIZE,%rcx
	REPLACE_RETURN_ADDRESS rcx
	.cfi_remember_state
	BARE_CALL \name,HOOK_ON_ENTRY
	BARE_RESTORE
	BARE_EXIT
	CALL_HANDLER_RARELY \name,HOOK_ON_ENTRY
	RESTORE_STATE
	FIND_SLOT_RARELY
	BARE_GIVE_UP \name,enter_general
.endm

.macro LEAVE_BARE name
	BARE \name
	MARK PATH_BARE_RETURN
	POP_RECORD %rsp
	BARE_CALL \name,HOOK_ON_RETURN
	BARE_RESTORE
	mov 8(%rsp),%rax
	MOVE_SP F_TOP-F_NEXT
	ret
	RESTORE_STATE
	CALL_HANDLER_RARELY \name,HOOK_ON_RETURN
	BARE_GIVE_UP \name,leave_general
.endm

.macro LIGHT_CALL name,which
	mov %rsp,%rdi
	CALL_HANDLER \name,\which
	THREAD rdi
	movq $0,THREAD_MARK(%rdi)
.endm

/* Runs the entry handler, and leaves in F_PC the `resume` to go on by. Label 2 skips the function. */
.macro LIGHT_ENTRY name
	mov SITE_RESUME(%rcx),%rdx
	mov %rdx,F_PC(%rsp)
	movq $0,F_SKIPPED(%rsp)
	LIGHT_CALL \name,HOOK_ON_ENTRY
	cmpq $0,F_SKIPPED(%rsp)
	jne 2f
.endm

.macro LIGHT_ENTRY_RARELY name
	CALL_HANDLER_RARELY \name,HOOK_ON_ENTRY
2:	mov F_RETVAL(%rsp),%rax
	mov %rax,F_RAX(%rsp)
	lea resume_and_return(%rip),%rax
	mov %rax,F_PC(%rsp)
	jmp 1b
.endm

.macro ENTER_LIGHT name
	FRAMED \name
	MARK PATH_LIGHT
	STORE_CALLER
	LIGHT_ENTRY \name
1:	mov F_PC(%rsp),%rax
	mov %rax,F_NEXT(%rsp)
	FRAMED_RESTORE
	EXIT_TO_NEXT
	RESTORE_STATE
	LIGHT_ENTRY_RARELY \name
	STORE_CALLER_RARELY
	FRAMED_GIVE_UP \name,enter_general
.endm

.macro ENTER_LIGHT_RETURN name
	FRAMED \name
	OPEN_CALL PATH_LIGHT_RETURN
	LIGHT_ENTRY \name
1:	FRAMED_RESTORE
	EXIT_THROUGH_STUB
	RESTORE_STATE
	LIGHT_ENTRY_RARELY \name
	FIND_SLOT_RARELY
	FRAMED_GIVE_UP \name,enter_general
.endm

.macro LEAVE_LIGHT name
	FRAMED \name
	CLOSE_CALL PATH_LIGHT_RETURN
	LIGHT_CALL \name,HOOK_ON_RETURN
	FRAMED_RESTORE
	mov F_RETVAL(%rsp),%rax
	MOVE_SP F_TOP
	ret
	RESTORE_STATE
	CALL_HANDLER_RARELY \name,HOOK_ON_RETURN
	STORE_CALLER_RARELY
	FRAMED_GIVE_UP \name,leave_general
.endm

/* Inside a function there is no caller and nothing to skip, and the stack has to be aligned. */
.macro INSIDE name,path
	FUNCTION \name
	AS_INTERRUPTION
	MOVE_SP -F_RAX
	SCRATCH SAVE_ONE
	SCRATCH DESCRIBE_ONE
	KEEP_INTERRUPTED_PC
	REMEMBER_STATE
	FILL_FRAME
	MARK \path
	mov SITE_RESUME(%rcx),%rdx
	mov %rdx,F_NEXT(%rsp)
	movq $0,F_CALLER(%rsp)
	mov F_RAX(%rsp),%r8
	mov %r8,F_RETVAL(%rsp)
	SAVE_ONE rbx,F_RBX
	DESCRIBE_ONE rbx,F_RBX
	KEEP_FRAME
	mov %rsp,%rdi
	and $-16,%rsp
	CALL_HANDLER \name,HOOK_ON_ENTRY
	BACK_TO_FRAME
	LOAD_ONE rbx,F_RBX
	FORGET_ONE rbx
	THREAD rdi
	movq $0,THREAD_MARK(%rdi)
	FRAMED_RESTORE
	SCRATCH FORGET_ONE
	EXIT_TO_NEXT
	RESTORE_STATE
	FRAMED_GIVE_UP \name,inside_general
.endm

.macro SPARE routine,name,copy
	.data
.Lspare_\copy:
	.quad \name,\copy,.Lroom_\copy,0,0,.Lroom_size
	.text
	\routine \copy
.endm

/* What a handler leaves of its room is run as nops, so the small rooms come first. */
.macro WITH_SPARES routine,name
	\routine \name
	.irp size,12,20,28,36,48,60,72,96
	.set .Lroom_size,\size
	SPARE \routine,\name,\name\()_\size
	.endr
.endm

	INSIDE inside_bare,PATH_BARE
	INSIDE inside_light,PATH_LIGHT

	.data
	.p2align 3
LABEL spares
	.text
	WITH_SPARES ENTER_BARE,enter_bare
	WITH_SPARES ENTER_BARE_RETURN,enter_bare_return
	WITH_SPARES LEAVE_BARE,leave_bare
	WITH_SPARES ENTER_LIGHT,enter_light
	WITH_SPARES ENTER_LIGHT_RETURN,enter_light_return
	WITH_SPARES LEAVE_LIGHT,leave_light
	.data
	.quad 0
