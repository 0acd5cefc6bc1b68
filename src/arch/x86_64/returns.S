/*
 * The return stubs' room, and the one FDE that lets any unwinder cross them. detour.c has a stub's instructions.
 *
 * A stub's frame is empty, which libgcc accepts only of a signal frame. After a signal frame unwinders do not step back
 * into the call, so the return address is given minus one.
 */
#include "frame.h"

#define DW_CFA_def_cfa_expression 0x0f
#define DW_CFA_val_expression 0x16
#define DW_OP_deref 0x06
#define DW_OP_const1u 0x08
#define DW_OP_const1s 0x09
#define DW_OP_const4u 0x0c
#define DW_OP_and 0x1a
#define DW_OP_minus 0x1c
#define DW_OP_mul 0x1e
#define DW_OP_plus 0x22
#define DW_OP_ge 0x2a
#define DW_OP_lt 0x2d
#define DW_OP_lit(n) (0x30 + (n))
#define DW_OP_rsp 0x77, 0
#define DW_OP_rip 0x80, 0
#define DWARF_RIP 16

#define BYTES4(n) ((n) & 0xff), ((n) >> 8 & 0xff), ((n) >> 16 & 0xff), ((n) >> 24 & 0xff)

/* Ten bytes that add `depth` if the pc's offset in its stub compares so. */
#define ADD_IF(compare, offset, depth) \
	DW_OP_rip, DW_OP_lit(ARCH_STUB_SIZE - 1), DW_OP_and, DW_OP_lit(offset), compare, DW_OP_const1u, depth, \
	DW_OP_mul, DW_OP_plus

	.section .bss.return_pool,"aw",@nobits
	.globl arch_return_pool
	.hidden arch_return_pool
	.type arch_return_pool,@object
	.p2align 6
arch_return_pool:
	.cfi_startproc
	.cfi_signal_frame
	.cfi_escape DW_CFA_def_cfa_expression, 42, DW_OP_rsp, ADD_IF(DW_OP_lt, 5, (EXIT_DEPTH + 8)), \
		ADD_IF(DW_OP_ge, 15, 8), ADD_IF(DW_OP_ge, 20, RED_ZONE), ADD_IF(DW_OP_ge, 21, 8)
	.cfi_escape DW_CFA_val_expression, DWARF_RIP, 14, DW_OP_rip, DW_OP_const1s, (256 - ARCH_STUB_SIZE), DW_OP_and, \
		DW_OP_const4u, BYTES4(POOL_SIZE + SLOT_CALLER), DW_OP_plus, DW_OP_deref, DW_OP_lit(1), DW_OP_minus
	.skip 65536 + POOL_SIZE
	.cfi_endproc
	.skip RETURN_SLOTS * SLOT_SIZE
	.size arch_return_pool,.-arch_return_pool

	.section .note.GNU-stack,"",@progbits
