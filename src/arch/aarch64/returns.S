/*
 * The return stubs' pool, and the one FDE that lets any unwinder cross them. detour.c has a stub's instructions.
 *
 * A stub's frame is empty, which libgcc accepts only of a signal frame. After a signal frame unwinders do not step back
 * into the call, so the return address is given minus one, unless it is the kernel's signal return, which they know by
 * its exact address.
 *
 * An expression cannot read the pc here, so it finds the stub from x30, less any signature. While a signal has stopped
 * the stub's own instructions, x30 is no stub's return address, and arch_stub_depth() takes over.
 */
#include "arch/common/return_pool.h"
#include "asm.h"

#define DW_OP_x30 DW_OP_breg(30), 0

#define MOV_X8_SIGRETURN 0xd2801168

BEGIN_STUB_RULES 30
	RULE_BYTES DW_CFA_val_expression, 30, 10 + 14 + 6 + 10
	/* 0, if x30 is not where a stub is returned to; */
	RULE_BYTES DW_OP_lit(0), DW_OP_x30, DW_OP_lit(ARCH_STUB_SIZE - 1), DW_OP_and, DW_OP_lit(ARCH_STUB_RETURN), \
		DW_OP_ne, DW_OP_bra, 14 + 6 + 10, 0
	/* else the slot's caller, */
	RULE_BYTES DW_OP_drop, DW_OP_x30, DW_OP_lit(16), DW_OP_shl, DW_OP_lit(16), DW_OP_shr, DW_OP_const4u, \
		BYTES4(POOL_SIZE + SLOT_CALLER - ARCH_STUB_RETURN), DW_OP_plus, DW_OP_deref
	/* which if it is not 0 */
	RULE_BYTES DW_OP_dup, DW_OP_lit(0), DW_OP_eq, DW_OP_bra, 10, 0
	/* is lowered by one, unless the signal return lies there. */
	RULE_BYTES DW_OP_dup, DW_OP_deref_size, 4, DW_OP_const4u, BYTES4(MOV_X8_SIGRETURN), DW_OP_ne, DW_OP_minus
END_STUB_RULES
