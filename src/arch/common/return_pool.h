/*
 * What surrounds the unwind rules of the return stubs, which a back end's returns.S gives as RULE_BYTES between
 * BEGIN_STUB_RULES and END_STUB_RULES. In the library they become the FDE of a pool in .bss. The agent has no such
 * pool, and there they become part of a template, which stub_tables.c copies for a pool that was mapped.
 */
#pragma once

#include "arch/common/asm.h"
#include "isa.h"

/* clang-format off */
#ifdef AGENT
#define RULE_BYTES .byte

.macro BEGIN_STUB_RULES return_column
	.section .rodata
	.p2align 3
LABEL stub_tables
	/* .eh_frame_hdr: its version and encodings, the way to .eh_frame, and a table of one FDE. */
	.byte 1, DW_EH_PE_pcrel | DW_EH_PE_sdata4, DW_EH_PE_udata4, DW_EH_PE_datarel | DW_EH_PE_sdata4
	.long .Lcie - .
	.long 1
	.long 0				/* the pool, to be filled in */
	.long .Lfde - stub_tables
	.p2align 3
.Lcie:
	.long .Lfde - .Lcie - 4
	.long 0
	.byte 1				/* the version */
	.asciz "zPRS"			/* it has a personality and an encoding for addresses, and is a signal frame */
	.uleb128 1			/* the factors for code and data, which no rule uses */
	.sleb128 -8
	.byte \return_column
	/* The size of the augmentation, as a LEB128 number that is padded so that the personality is aligned. */
	.byte 10 | 0x80, 0x80, 0x80, 0x80, 0x80, 0
	.byte DW_EH_PE_absptr
LABEL stub_tables_personality
	.quad 0				/* none, until the agent stores one */
	.byte DW_EH_PE_pcrel | DW_EH_PE_sdata4
	.byte DW_CFA_def_cfa, ARCH_DWARF_SP, 0
	.p2align 3,DW_CFA_nop
.Lfde:
	.long .Lfde_end - .Lfde - 4
	.long . - .Lcie
	.long 0				/* the pool, to be filled in */
	.long POOL_SIZE
	.byte 0				/* no augmentation */
.endm

.macro END_STUB_RULES
	.p2align 3,DW_CFA_nop
.Lfde_end:
	.long 0				/* the end of .eh_frame */
LABEL stub_tables_size
	.long stub_tables_size - stub_tables
.endm
#else
#define RULE_BYTES .cfi_escape

.macro POOL_MARGIN
	.if ARCH_POOL_MARGIN
	.skip ARCH_POOL_MARGIN
	.endif
.endm

.macro BEGIN_STUB_RULES return_column
	.section .bss.return_pool,"aw",%nobits
	.type arch_return_pool,%object
	.p2align 6
	POOL_MARGIN
LABEL arch_return_pool
	.cfi_startproc
	.cfi_signal_frame
	.cfi_return_column \return_column
.endm

.macro END_STUB_RULES
	.skip RETURN_POOL_ALIGN + POOL_SIZE
	.cfi_endproc
	.skip RETURN_SLOTS * SLOT_SIZE
	.size arch_return_pool,.-arch_return_pool
	POOL_MARGIN
.endm
#endif
		/* clang-format on */
