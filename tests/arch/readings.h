/* What each ISA's tests of its disassembler.c have in common. */
#pragma once

#include "arch/common/disassembler.h"
#include "arch/common/disassembler_parts.h"
#include "support.h"

#define CODE_ADDRESS 0x7f0012340000

/* An array of bytes or words, as code at CODE_ADDRESS. */
#define CODE_OF(type, ...)                                                                                     \
	((struct code_view){(const uint8_t *)(const type[]){__VA_ARGS__}, sizeof((const type[]){__VA_ARGS__}), \
			    CODE_ADDRESS})

#define UNKNOWN_TO_BOTH "neither Capstone nor libprobe knows"

void assert_confirmed(struct code_view code);
void assert_not_confirmed(struct code_view code, const char *words);
void assert_text(struct code_view code, size_t length, const char *expected);

/* Fails unless `site` has an instruction that Capstone 4 lacks, and function(21) is 42 with a probe there. */
void assert_moved_without_capstone(long (*function)(long), const void *site);

/* Fails unless a probe at `site` is refused with these words, as a branch and as a trap, and nothing is written. */
void assert_site_refused(const void *site, const char *words);
