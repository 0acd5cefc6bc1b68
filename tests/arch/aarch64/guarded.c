#include "guarded.h"

#define FUNCTION(name, code)                                                                          \
	".globl " #name "\n.type " #name ",%function\n" #name ": .L" #name ":\n.cfi_startproc\n" code \
	"\n.cfi_endproc\n"                                                                            \
	".size " #name ",.-" #name "\n"

step *in_handler, *in_resolver;
static volatile long handled;

long padded_leaf(long value)
{
	return value + 1;
}

__attribute__((noinline)) long signed_a(long value, step *action)
{
	return action(value) + 1;
}

long tail_calls(long value, step *action)
{
	return signed_a(value, action);
}

void signed_signal_handler(int signal)
{
	handled = in_handler(signal);
}

__attribute__((used)) static step *resolve(void)
{
	if (in_resolver)
		in_resolver(0);
	return padded_leaf;
}

long bound_late(long value) __attribute__((ifunc("resolve")));

/* clang-format off */
__asm__(".text\n.arch armv8.5-a\n"
	FUNCTION(signed_b, ".cfi_b_key_frame; pacibsp; .cfi_negate_ra_state; stp x29,x30,[sp,#-16]!;"
			   ".cfi_def_cfa_offset 16; .cfi_offset 29,-16; .cfi_offset 30,-8; blr x1; add x0,x0,#1;"
			   "ldp x29,x30,[sp],#16; retab")
	FUNCTION(misdescribed, "paciasp; .cfi_negate_ra_state; stp x0,x30,[sp,#-16]!; .cfi_def_cfa_offset 16;"
			       ".cfi_offset 30,-16; blr x1; ldp xzr,x30,[sp],#16; retaa")
	FUNCTION(signs_unannounced, "paciasp; nop; nop; retaa")
	FUNCTION(authenticates, "paciasp; mov x0,#1; autiasp; ret; add x0,x0,#10; autiasp; ret")
	FUNCTION(forges_signature, "paciasp; eor x30,x30,#1 << 52; b .Lauthenticates + 4")
	FUNCTION(jumps_inside, "bti c; adr x1,1f; br x1; 1: bti j; add x0,x0,#2; ret")
	FUNCTION(counts_down, "bti c; 1: subs x0,x0,#1; b.ne 1b; ret")
	FUNCTION(unpadded, "add x0,x0,#3; ret"));
/* clang-format on */
