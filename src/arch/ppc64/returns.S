/*
 * The return stubs' pool, and the one FDE that lets any unwinder cross them. detour.c has a stub's instructions.
 *
 * An expression cannot read the pc here, so the rules go by LR, which points into the stub throughout, and by r1. At
 * the stub's first instruction a hit's frame is still there. After the return the stub pushes part of a frame, whose
 * size is no multiple of 16.
 *
 * A stub's frame is empty, which libgcc accepts only of a signal frame. After a signal frame unwinders do not step back
 * into the call, so the return address is given minus one. LR is given exactly, since libgcc reads the instruction
 * there to learn whether the caller reloads r2.
 */
#include "arch/common/return_pool.h"
#include "asm.h"

#define CALLER DW_OP_lr, DW_OP_const1s, (256 - ARCH_STUB_SIZE), DW_OP_and, \
	DW_OP_const4u, BYTES4(POOL_SIZE + SLOT_CALLER), DW_OP_plus, DW_OP_deref

BEGIN_STUB_RULES DWARF_PC
	RULE_BYTES DW_CFA_def_cfa_expression, 22, DW_OP_breg(1), 0, \
		DW_OP_dup, DW_OP_lit(8), DW_OP_and, DW_OP_const2u, BYTES2((F_TOP - F_STUB_CHAIN) / 8), DW_OP_mul, DW_OP_plus, \
		DW_OP_lr, DW_OP_lit(ARCH_STUB_SIZE - 1), DW_OP_and, DW_OP_lit(0), DW_OP_eq, DW_OP_const2u, BYTES2(F_TOP), \
		DW_OP_mul, DW_OP_plus
	RULE_BYTES DW_CFA_val_expression, DWARF_LR, 13, CALLER
	RULE_BYTES DW_CFA_val_expression, DWARF_PC, 15, CALLER, DW_OP_lit(1), DW_OP_minus
END_STUB_RULES
