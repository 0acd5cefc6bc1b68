/* What each back end provides for reading code with Capstone, in its capstone_target.c and disassembler.c. */
#pragma once

#include <capstone.h>

#include "arch/arch.h"

struct capstone_target {
	cs_arch arch;
	cs_mode mode;
	cs_opt_value text_syntax; /* for arch_disassemble() */
	uint8_t nop[4];
};

extern const struct capstone_target capstone_target;

/* What the two readers say about the first instruction of some code. */
struct second_opinion {
	size_t length;		  /* by our tables; 0 if they find no whole instruction */
	bool known;		  /* to Capstone, or else to the table of what it lacks */
	const char *disagreement; /* or NULL */
};

struct second_opinion read_twice(struct code_view code);

/* Returns the first instruction's length by our tables, or 0. */
size_t instruction_length(struct code_view code);

/* Writes the first instruction as an assembler's directive for data, and returns how many bytes that stands for. */
size_t format_as_data(struct code_view code, char *text, size_t size);

/*
 * Stands in for one of Capstone's architectures, so that the linker leaves it in the archive. Together they have 75,000
 * relocations, which would cost every probed process 2 ms and 1.7 MB.
 */
#ifdef STATIC_CAPSTONE
#define LEAVE_OUT(name)             \
	cs_err name##_option(void); \
	cs_err name##_option(void)  \
	{                           \
		return CS_ERR_ARCH; \
	}                           \
	cs_err name##_global_init(void) __attribute__((alias(#name "_option")))
#else
#define LEAVE_OUT(name) struct name##_stays
#endif
