/*
 * Says what a pc in a detour or a hop stands for in the program. It is changed within an operation, and read with no
 * lock, from signal handlers too.
 */
#pragma once

#include "arch/arch.h"

struct made_code {
	struct made_code *next;
	uintptr_t start;
	uintptr_t origin;	       /* what its rows' pcs count from */
	const struct detour_row *rows; /* shared by all code of the same shape */
	const void *table;	       /* see detour_table.h */
	uint16_t size, row_count;
	bool in_module; /* a hop in padding, for which the loader would answer */
};

/* Whether made_code_find() has to be asked about an address in a module. */
extern bool hops_in_modules;

/* These return false if memory is out. */
bool made_code_add_detour(uintptr_t start, size_t size, uintptr_t origin, const struct detour_rows *rows);
bool made_code_add_hop(uintptr_t start, uintptr_t origin, bool in_module);

/* For a hop that went with its module. */
void made_code_remove(uintptr_t start);

/* NULL if we made no code there. */
struct made_code *made_code_find(uintptr_t pc);

const struct detour_row *made_code_row(const struct made_code *code, uintptr_t pc);
