/* Reads unwind tables, which give the bounds and stack layout of functions that have no symbol. They are untrusted. */
#pragma once

#include "arch/unwinding.h"
#include "base/vec.h"
#include "core/elf/elf_file.h"

/* All pointers here are into `memory`, the segment that holds the tables, and are the program's own addresses. */
struct fde {
	uintptr_t start, size;
	uintptr_t next; /* where the following entry lies */
	struct bytes cie_program, program;
	uint64_t code_alignment;
	int64_t data_alignment;
	uint64_t return_column;
	bool signal_frame;
	bool second_key; /* what signs its return address, where one is signed */
};

struct frame_rules {
	struct cfa_row cfa;
	int32_t cfa_expression; /* for fde_expression(), if the CFA has no register */
	uint64_t saved;		/* a bit for each register that is not in its place */
	bool return_signed, outermost;
};

/* How to find the caller's value of a register. The operand is an offset from the CFA, a column or an expression. */
enum rule_kind {
	RULE_SAME,
	RULE_UNDEFINED,
	RULE_AT_OFFSET,
	RULE_IS_OFFSET,
	RULE_IN_REGISTER,
	RULE_AT_EXPRESSION,
	RULE_IS_EXPRESSION,
};

#define RULE_OPERAND_BITS 29

struct register_rules {
	struct register_rule {
		uint32_t kind : 32 - RULE_OPERAND_BITS;
		int32_t operand : RULE_OPERAND_BITS;
	} of[UNWIND_REGISTERS]; /* by unwind_index() */
};

/* How many FDEs .eh_frame_hdr lists, and where one's code starts and where it is itself. Sorted by the code. */
size_t eh_frame_count(struct bytes memory, uintptr_t header);
uintptr_t eh_frame_start(uintptr_t header, size_t index);
uintptr_t eh_frame_entry(uintptr_t header, size_t index);

/* The index of the only FDE that may cover an address. */
size_t eh_frame_search(uintptr_t header, size_t count, uintptr_t address);

bool fde_parse(struct bytes memory, uintptr_t address, struct fde *fde);

/* For .eh_frame with no header: moves *at on to the first FDE from there, and parses it. False at the end. */
bool eh_frame_next(struct bytes section, uintptr_t *at, struct fde *fde);

struct frame_rules fde_rules_at(const struct fde *fde, uintptr_t address);
struct frame_rules fde_registers_at(const struct fde *fde, uintptr_t address, struct register_rules *registers);

/* The operations of a rule's expression. */
struct bytes fde_expression(const struct fde *fde, int32_t place);

/* Whether the stack there is as just after a call: it is not the middle of a function, or the start of a thread. */
bool fde_is_called_at(const struct fde *fde, uintptr_t address);

/* Appends a struct cfa_row for `from` and for each later change, with offsets that count from there. */
bool fde_rows(const struct fde *fde, uintptr_t from, struct vec *rows);
