/*
 * The fast routines for minimal, light and wide handlers. The first two, at a function's entry and return, also come in
 * spare copies, with a gap for a handler's instructions in place of the call; inline.c fills it.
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

/* A wide handler takes the light routines' steps, and is called from here with its address in rdx. */
FUNCTION call_wide
	push %rbp
	.cfi_def_cfa_offset 16
	.cfi_rel_offset %rbp,0
	mov %rsp,%rbp
	.cfi_def_cfa_register %rbp
	and $-16,%rsp
	sub $16*8,%rsp
	.irp n,0,1,2,3,4,5,6,7
	movaps %xmm\n,16*\n(%rsp)
	.endr
	call *%rdx
	.irp n,0,1,2,3,4,5,6,7
	movaps 16*\n(%rsp),%xmm\n
	.endr
	leave
	.cfi_def_cfa %rsp,8
	.cfi_restore %rbp
	ret
END call_wide

/*
 * The copy of a handler runs while the hook has that handler, and nobody has put a probe or a breakpoint on its entry.
 * Otherwise label 7 makes the call. The gap starts with the handler's address in rdx.
 */
.macro CALL_HANDLER name,which,path=PATH_MINIMAL
	mov HOOK_DATA(%rax),%rsi
	.ifdef .Lspare_\name
	mov .Lspare_\name + SPARE_HANDLER(%rip),%rdx
	mov .Lspare_\name + SPARE_FIRST_WORD(%rip),%rcx
	cmp %rdx,\which(%rax)
	jne 7f
	cmp %rcx,(%rdx)
	jne 7f
.Lgap_\name:
	.skip .Lgap_size,EMPTY_GAP
77:
	.elseif \path == PATH_WIDE
	mov \which(%rax),%rdx
	call call_wide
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
 * A minimal handler changes only rax, rcx, rdx and rsi, and never looks at its hit. So its routines make no frame, but
 * push a few registers, after `next` or room for it. They end up where frame_call_sp() points.
 */
.macro MINIMAL name,next,pad
	ROUTINE \name,\pad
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

.macro MINIMAL_CALL name,which
	CALL_HANDLER \name,\which
	movq $0,THREAD_MARK(%rdi)
.endm

/* Leaves rsp at `next`, with rax above it. */
.macro MINIMAL_RESTORE
	POPPED %rax
	FLAGS_FROM_AX
	POPPED %rdi
	POPPED %rsi
	POPPED %rdx
	POPPED %rcx
.endm

.macro MINIMAL_EXIT
	mov 8(%rsp),%rax
	MOVE_SP F_TOP-F_NEXT-EXIT_DEPTH
	notrack jmp *(F_NEXT - F_TOP + EXIT_DEPTH)(%rsp)
	RESTORE_STATE
.endm

.macro MINIMAL_GIVE_UP name,general
8:	movq $0,THREAD_MARK(%rdi)
9:	mov %rcx,F_NEXT-F_CALL_SP(%rsp)
	MINIMAL_RESTORE
	POPPED %rax
	jmp \general
	END \name
.endm

.macro ENTER_MINIMAL name
	MINIMAL \name,SITE_RESUME(%rax)
	MARK PATH_MINIMAL
	MINIMAL_CALL \name,HOOK_ON_ENTRY
	MINIMAL_RESTORE
	MINIMAL_EXIT
	CALL_HANDLER_RARELY \name,HOOK_ON_ENTRY
	MINIMAL_GIVE_UP \name,enter_general
.endm

.macro ENTER_MINIMAL_RETURN name
	MINIMAL \name
	mov F_TOP-F_CALL_SP(%rsp),%rdx
	FIND_SLOT
	MARK PATH_MINIMAL_RETURN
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
	MINIMAL_CALL \name,HOOK_ON_ENTRY
	MINIMAL_RESTORE
	MINIMAL_EXIT
	CALL_HANDLER_RARELY \name,HOOK_ON_ENTRY
	RESTORE_STATE
	FIND_SLOT_RARELY
	MINIMAL_GIVE_UP \name,enter_general
.endm

.macro LEAVE_MINIMAL name
	MINIMAL \name,,endbr64
	MARK PATH_MINIMAL_RETURN
	POP_RECORD %rsp
	MINIMAL_CALL \name,HOOK_ON_RETURN
	MINIMAL_RESTORE
	mov 8(%rsp),%rax
	MOVE_SP F_TOP-F_NEXT
	ret
	RESTORE_STATE
	CALL_HANDLER_RARELY \name,HOOK_ON_RETURN
	MINIMAL_GIVE_UP \name,leave_general
.endm

.macro LIGHT_CALL name,which,path
	mov %rsp,%rdi
	CALL_HANDLER \name,\which,\path
	THREAD rdi
	movq $0,THREAD_MARK(%rdi)
.endm

/* Runs the entry handler, and leaves in F_PC the `resume` to go on by. Label 2 skips the function. */
.macro LIGHT_ENTRY name,path
	mov SITE_RESUME(%rcx),%rdx
	mov %rdx,F_PC(%rsp)
	movq $0,F_SKIPPED(%rsp)
	LIGHT_CALL \name,HOOK_ON_ENTRY,\path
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

.macro ENTER_LIGHT name,path=PATH_LIGHT
	FRAMED \name
	MARK \path
	STORE_CALLER
	LIGHT_ENTRY \name,\path
1:	mov F_PC(%rsp),%rax
	mov %rax,F_NEXT(%rsp)
	FRAMED_RESTORE
	EXIT_TO_NEXT
	RESTORE_STATE
	LIGHT_ENTRY_RARELY \name
	STORE_CALLER_RARELY
	FRAMED_GIVE_UP \name,enter_general
.endm

.macro ENTER_LIGHT_RETURN name,path=PATH_LIGHT
	FRAMED \name
	OPEN_CALL (\path + PATH_RETURNS)
	LIGHT_ENTRY \name,\path
1:	FRAMED_RESTORE
	EXIT_THROUGH_STUB
	RESTORE_STATE
	LIGHT_ENTRY_RARELY \name
	FIND_SLOT_RARELY
	FRAMED_GIVE_UP \name,enter_general
.endm

.macro LEAVE_LIGHT name,path=PATH_LIGHT
	FRAMED \name,endbr64
	CLOSE_CALL (\path + PATH_RETURNS)
	LIGHT_CALL \name,HOOK_ON_RETURN,\path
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
	CALL_HANDLER \name,HOOK_ON_ENTRY,\path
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
	.quad \name,\copy,.Lgap_\copy,0,0,.Lgap_size,0
	.text
	\routine \copy
.endm

/* What a handler leaves of its gap is run as nops, so the small gaps come first. */
.macro WITH_SPARES routine,name
	\routine \name
	.irp size,12,20,28,36,48,60,72,96
	.set .Lgap_size,\size
	SPARE \routine,\name,\name\()_\size
	.endr
.endm

	INSIDE inside_minimal,PATH_MINIMAL
	INSIDE inside_light,PATH_LIGHT
	INSIDE inside_wide,PATH_WIDE
	ENTER_LIGHT enter_wide,PATH_WIDE
	ENTER_LIGHT_RETURN enter_wide_return,PATH_WIDE
	LEAVE_LIGHT leave_wide,PATH_WIDE

	.data
	.p2align 3
LABEL spares
	.text
	WITH_SPARES ENTER_MINIMAL,enter_minimal
	WITH_SPARES ENTER_MINIMAL_RETURN,enter_minimal_return
	WITH_SPARES LEAVE_MINIMAL,leave_minimal
	WITH_SPARES ENTER_LIGHT,enter_light
	WITH_SPARES ENTER_LIGHT_RETURN,enter_light_return
	WITH_SPARES LEAVE_LIGHT,leave_light
	.data
	.quad 0
