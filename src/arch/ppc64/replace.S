/*
 * Calls a replacement, which may set r2 to its own TOC, for a caller that may expect r2 to stay. This is part of hit.S,
 * so that probe_backtrace() leaves its frames out.
 *
 * A frame cannot be pushed, since arguments may lie on the stack. So the caller's r2 goes to its TOC slot, as in a
 * linker's stub, and the return address to the spare word of its header, as a distance from something near. A
 * return stub is near this code in the library. The agent's may lie anywhere, and counts from the start of its pool.
 */

.macro IF_HIGH_HALF reg,word,label
	srwi 0,\reg,16
	cmplwi 0,\word >> 16
	beq \label
.endm

/*
 * Entered at a function's local entry, with the replacement in r12 and the registers that a call may change free. Most
 * calls need nothing but a jump.
 */
ROUTINE call_replacement
	mtctr 12
	std 9,-8(1)
	std 10,-16(1)
	std 11,-24(1)
	/* The replacement may share the caller's TOC. */
	lwz 9,0(12)
	mr 10,12
	IF_HIGH_HALF 9,WORD_ADDIS_TOC,1f
	li 10,0
	IF_HIGH_HALF 9,WORD_LIS_TOC,1f
	b 2f
1:	slwi 9,9,16
	extsw 9,9
	add 10,10,9
	lwz 9,4(12)
	srwi 0,9,16
	cmplwi 0,WORD_ADDI_TOC >> 16
	bne 2f
	extsh 9,9
	add 10,10,9
	cmpd 10,2
	beq 8f
	/* Find the real caller, in r10. cr1 says whether a return stub stands for it. */
2:	mflr 0
	bcl 20,31,3f
	.cfi_register DWARF_LR,0
3:	mflr 11
	mtlr 0
	.cfi_restore DWARF_LR
	mr 10,0
	LOAD_GLOBAL 9,return_stubs,11,3b
	cmpdi 1,9,0
	crnot 6,6
	bne 1,4f
	subf 9,9,10
	srdi 9,9,POOL_BITS
	cmpdi 1,9,0
	bne 1,4f
	addis 10,10,POOL_SIZE >> 16
	ld 10,SLOT(SLOT_CALLER)(10)
	/* It sees to its own TOC if it reloads it, or called through a pointer. */
4:	cmpdi 10,0
	beq 8f
	lwz 9,0(10)
	xoris 9,9,WORD_RELOAD_TOC >> 16
	cmplwi 9,WORD_RELOAD_TOC & 0xffff
	beq 8f
	lwz 9,-4(10)
	xoris 9,9,WORD_BCTRL >> 16
	cmplwi 9,WORD_BCTRL & 0xffff
	beq 8f
	/* An r2 that is far from the caller is no TOC. */
	subf 9,2,10
	extsw 10,9
	cmpd 9,10
	bne 8f
	bne 1,5f
#ifdef AGENT
	LOAD_GLOBAL 11,return_stubs,11,3b
#else
	addi 11,11,.Lback_to_stub - 3b
#endif
	subf 9,11,0
5:	stw 9,HEADER_SPARE(1)
	std 2,HEADER_TOC(1)
	ld 9,-8(1)
	ld 10,-16(1)
	ld 11,-24(1)
	beq 1,call_for_stub
	b call_for_caller
8:	ld 9,-8(1)
	ld 10,-16(1)
	ld 11,-24(1)
	bctr
END call_replacement

/* Adds the spare word, which is signed. */
#define ADD_SPARE DW_OP_breg(1), HEADER_SPARE, DW_OP_deref_size, 4, DW_OP_const4u, BYTES4(0x80000000), DW_OP_xor, \
	DW_OP_const4u, BYTES4(0x80000000), DW_OP_minus, DW_OP_plus
#define ADD_SPARE_SIZE 17

/* libgcc tells frames apart by their CFA, so these claim half a header, and give the stack pointer on its own. */
.macro CALL_FOR name
ROUTINE \name
	.cfi_def_cfa_offset HEADER_END / 2
	.cfi_val_offset 1,-HEADER_END / 2
	.cfi_offset 2,HEADER_TOC - HEADER_END / 2
.endm

CALL_FOR call_for_caller
	.cfi_escape DW_CFA_val_expression, DWARF_LR, 3 + ADD_SPARE_SIZE, DW_OP_breg(1), HEADER_TOC, DW_OP_deref, ADD_SPARE
	bctrl
	ld 2,HEADER_TOC(1)
	lwa 0,HEADER_SPARE(1)
	add 0,0,2
	mtlr 0
	blr
END call_for_caller

/* Turns .Lback_to_stub into what the spare word counts from. A rule can name no variable, so the code holds the way. */
#ifdef AGENT
#define WAY_TO_POOL 32
#define TO_ORIGIN DW_OP_dup, DW_OP_const1u, WAY_TO_POOL, DW_OP_plus, DW_OP_deref, DW_OP_plus, DW_OP_deref,
#define TO_ORIGIN_SIZE 7
#else
#define TO_ORIGIN
#define TO_ORIGIN_SIZE 0
#endif

/* Until the call LR is still the stub's address. The nop gives the call's own return address other low bits. */
CALL_FOR call_for_stub
	.cfi_escape DW_CFA_val_expression, DWARF_LR, 11 + TO_ORIGIN_SIZE + ADD_SPARE_SIZE, DW_OP_lr, \
		DW_OP_dup, DW_OP_lit(ARCH_STUB_SIZE - 1), DW_OP_and, DW_OP_lit(ARCH_STUB_RETURN), DW_OP_eq, \
		DW_OP_bra, BYTES2(TO_ORIGIN_SIZE + ADD_SPARE_SIZE), TO_ORIGIN ADD_SPARE
	nop
	bctrl
.Lback_to_stub:
	ld 2,HEADER_TOC(1)
	lwa 0,HEADER_SPARE(1)
	mflr 12
#ifdef AGENT
	LOAD_GLOBAL 12,return_stubs,12,.Lback_to_stub
#endif
	add 0,0,12
	mtlr 0
	.cfi_restore DWARF_LR
	blr
#ifdef AGENT
	.org .Lback_to_stub + WAY_TO_POOL
	.quad return_stubs - .Lback_to_stub
#endif
END call_for_stub
