/* The fast routines for bare and light handlers, each in the library's own form and as a template. */
#include "steps.h"

/* Where a template has room for `resume` and the displaced instructions. */
.macro BODY_ROOM name
	.if .Ltemplate
.Lroom_\name:
	.skip BODY_ROOM_SIZE,0xcc
	.endif
.endm

/*
 * A template has room for a copy of the handler, which stands in for the call while the hook has that handler and
 * nobody has put a probe or a breakpoint on its entry. Otherwise label 7 calls it.
 */
.macro CALL_HANDLER name,which
	mov HOOK_DATA(%rax),%rsi
	.if .Ltemplate
	mov \which(%rax),%rdx
	cmp CONSTANT(C_HANDLERS + \which),%rdx
	jne 7f
	mov CONSTANT(C_FIRST_WORDS + \which),%rcx
	cmp %rcx,(%rdx)
	jne 7f
.Lhandler_\name:
	.skip HANDLER_ROOM_SIZE,0xcc
77:
	.else
	call *\which(%rax)
	.endif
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
 * A bare handler changes only rax, rcx, rdx and rsi, and never looks at its hit. So its routines make no frame, but
 * push a few registers, after `next`. They end up where frame_call_sp() points.
 */
.macro BARE name,next
	ROUTINE \name
	PUSHED \next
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

.macro BARE_EXIT name,falls_through
	mov 8(%rsp),%rax
	MOVE_SP F_TOP-F_NEXT-EXIT_DEPTH
	.if !\falls_through
	jmp *(F_NEXT - F_TOP + EXIT_DEPTH)(%rsp)
	.endif
	BODY_ROOM \name
	RESTORE_STATE
.endm

.macro BARE_GIVE_UP name,leaves=0
8:	movq $0,THREAD_MARK(%rdi)
9:	mov %rcx,F_NEXT-F_CALL_SP(%rsp)
	BARE_RESTORE
	POPPED %rax
	GIVE_UP \name,\leaves
.endm

.macro ENTER_BARE
	BARE enter_bare,SITE_RESUME(%rax)
	MARK PATH_BARE
	BARE_CALL enter_bare,HOOK_ON_ENTRY
	BARE_RESTORE
	BARE_EXIT enter_bare,.Ltemplate
	BARE_GIVE_UP enter_bare
.endm

.macro ENTER_BARE_RETURN
	BARE enter_bare_return,%rax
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
	sub $POOL_SIZE,%rsi
	mov %rsi,F_NEXT-F_CALL_SP(%rsp)
	BARE_CALL enter_bare_return,HOOK_ON_ENTRY
	BARE_RESTORE
	.if .Ltemplate
	lea .Lroom_enter_bare_return + RESUME_SIZE(%rip),%rax
	.else
	mov (%rsp),%rax
	mov POOL_SIZE + SLOT_SITE(%rax),%rax
	mov SITE_RESUME(%rax),%rax
	lea RESUME_SIZE(%rax),%rax
	.endif
	mov %rax,F_TOP-F_NEXT(%rsp)
	BARE_EXIT enter_bare_return,0
	FIND_SLOT_RARELY
14:	mov SLOT_SITE(%rsi),%rcx
	BARE_GIVE_UP enter_bare_return
.endm

.macro LEAVE_BARE
	BARE leave_bare,%rax
	MARK PATH_BARE_RETURN
	POP_RECORD %rsp
	BARE_CALL leave_bare,HOOK_ON_RETURN
	BARE_RESTORE
	mov 8(%rsp),%rax
	MOVE_SP F_TOP-F_NEXT
	ret
	RESTORE_STATE
	BARE_GIVE_UP leave_bare,1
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

.macro FALL_THROUGH name
	FRAMED_RESTORE
	mov F_RAX(%rsp),%rax
	lea F_TOP-EXIT_DEPTH(%rsp),%rsp
	BODY_ROOM \name
.endm

.macro SKIP
2:	mov F_RETVAL(%rsp),%rax
	mov %rax,F_RAX(%rsp)
	ADDRESS_OF resume_and_return,C_RESUME_AND_RETURN,rax
	mov %rax,F_PC(%rsp)
	jmp 1b
.endm

.macro ENTER_LIGHT
	FRAMED enter_light
	MARK PATH_LIGHT
	STORE_CALLER
	LIGHT_ENTRY enter_light
	.if .Ltemplate
	FALL_THROUGH enter_light
	.endif
1:	mov F_PC(%rsp),%rax
	mov %rax,F_NEXT(%rsp)
	FRAMED_RESTORE
	EXIT_TO_NEXT
	RESTORE_STATE
	SKIP
	STORE_CALLER_RARELY
	FRAMED_GIVE_UP enter_light
.endm

/*
 * Inside a function there is no caller, and nothing to skip. It would need other unwind rules, so it is only a
 * template.
 */
.macro ENTER_INSIDE
	.if .Ltemplate
	FRAMED enter_inside
	MARK PATH_LIGHT
	movq $0,F_CALLER(%rsp)
	mov F_RAX(%rsp),%r8
	mov %r8,F_RETVAL(%rsp)
	LIGHT_CALL enter_inside,HOOK_ON_ENTRY
	FALL_THROUGH enter_inside
	FRAMED_GIVE_UP enter_inside
	.endif
.endm

.macro ENTER_LIGHT_RETURN
	FRAMED enter_light_return
	OPEN_CALL PATH_LIGHT_RETURN
	LIGHT_ENTRY enter_light_return
1:	FRAMED_RESTORE
	EXIT_THROUGH_STUB
	BODY_ROOM enter_light_return
	RESTORE_STATE
	SKIP
	FIND_SLOT_RARELY
	FRAMED_GIVE_UP enter_light_return
.endm

.macro LEAVE_LIGHT
	FRAMED leave_light
	CLOSE_CALL PATH_LIGHT_RETURN
	LIGHT_CALL leave_light,HOOK_ON_RETURN
	FRAMED_RESTORE
	mov F_RETVAL(%rsp),%rax
	MOVE_SP F_TOP
	ret
	RESTORE_STATE
	STORE_CALLER_RARELY
	FRAMED_GIVE_UP leave_light,1
.endm

/* Assembles a path's routines, then their template, and describes that in a struct template. */
.macro BOTH_FORMS path,enter,leave,leave_name
	.set .Ltemplate,0
	\enter
	\leave
	.set .Ltemplate,1
	\enter
	\leave
99:	.pushsection .data.rel.ro
	.p2align 3
	LABEL \path\()_template
	.quad template_enter_\path,99b,.Lroom_enter_\path,.Lhandler_enter_\path
	.ifb \leave
	.quad 0,0
	.else
	.quad .Lhandler_\leave_name,template_\leave_name
	.endif
	.popsection
.endm

	BOTH_FORMS bare,ENTER_BARE
	BOTH_FORMS bare_return,ENTER_BARE_RETURN,LEAVE_BARE,leave_bare
	BOTH_FORMS light,ENTER_LIGHT
	BOTH_FORMS inside,ENTER_INSIDE
	BOTH_FORMS light_return,ENTER_LIGHT_RETURN,LEAVE_LIGHT,leave_light
