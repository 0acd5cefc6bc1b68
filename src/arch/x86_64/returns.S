/*
 * The return stubs' pool, and the one FDE that lets any unwinder cross them. detour.c has a stub's instructions.
 *
 * A stub's frame is empty, which libgcc accepts only of a signal frame. After a signal frame unwinders do not step back
 * into the call, so the return address is given minus one.
 */
#include "arch/common/return_pool.h"
#include "asm.h"

#define DW_OP_rsp DW_OP_breg(DWARF_RSP), 0
#define DW_OP_rip DW_OP_breg(DWARF_RIP), 0

/* Ten bytes that add `depth` if the pc's offset in its stub compares so. */
#define ADD_IF(compare, offset, depth) \
	DW_OP_rip, DW_OP_lit(ARCH_STUB_SIZE - 1), DW_OP_and, DW_OP_lit(offset), compare, DW_OP_const1u, depth, \
	DW_OP_mul, DW_OP_plus

BEGIN_STUB_RULES DWARF_RIP
	RULE_BYTES DW_CFA_def_cfa_expression, 42, DW_OP_rsp, ADD_IF(DW_OP_lt, 5, (EXIT_DEPTH + 8)), \
		ADD_IF(DW_OP_ge, 16, 8), ADD_IF(DW_OP_ge, 21, RED_ZONE), ADD_IF(DW_OP_ge, 22, 8)
	RULE_BYTES DW_CFA_val_expression, DWARF_RIP, 14, DW_OP_rip, DW_OP_const1s, (256 - ARCH_STUB_SIZE), DW_OP_and, \
		DW_OP_const4u, BYTES4(POOL_SIZE + SLOT_CALLER), DW_OP_plus, DW_OP_deref, DW_OP_lit(1), DW_OP_minus
END_STUB_RULES
