/* Reads unwind tables, which give the bounds and stack layout of functions that have no symbol. They are untrusted. */
#pragma once

#include "arch/arch.h"
#include "base/vec.h"
#include "core/elf_file.h"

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
	uint64_t saved;	       /* a bit for each register that is not in its place */
	int32_t return_offset; /* from the CFA, if return_in_frame */
	bool return_in_frame, return_signed, second_key, outermost;
};

/* How many FDEs .eh_frame_hdr lists, and where one's code starts and where it is itself. Sorted by the code. */
size_t eh_frame_count(struct bytes memory, uintptr_t header);
uintptr_t eh_frame_start(uintptr_t header, size_t index);
uintptr_t eh_frame_entry(uintptr_t header, size_t index);

bool fde_parse(struct bytes memory, uintptr_t address, struct fde *fde);

struct frame_rules fde_rules_at(const struct fde *fde, uintptr_t address);

/* Whether the stack there is as just after a call: it is not the middle of a function, or the start of a thread. */
bool fde_is_called_at(const struct fde *fde, uintptr_t address);

/* Appends a struct cfa_row for `from` and for each later change, with offsets that count from there. */
bool fde_rows(const struct fde *fde, uintptr_t from, struct vec *rows);
