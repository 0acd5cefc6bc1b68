/* Finds a module's functions, from its symbols and its unwind tables together. functions.h looks them up. */
#pragma once

#include "core/elf/eh_frame.h"
#include "core/modules/module_file.h"

/* These go with enum function_fact in `flags`. */
enum function_flag {
	FUNCTION_SCANNED = 1 << 4,    /* the facts are known */
	FUNCTION_FRAGMENT = 1 << 5,   /* a split-off cold part or a PLT: code, but no function */
	FUNCTION_NOT_CALLED = 1 << 6, /* its unwind table says that no call leads here */
	FUNCTION_UNSIZED = 1 << 7,    /* taken to reach as far as the next */
	FUNCTION_NESTED = 1 << 8,     /* another runs on past its end */
	FUNCTION_GAP_KNOWN = 1 << 9,
	FUNCTION_GAP_DEAD = 1 << 10,
	FUNCTION_GO = 1 << 12, /* 11 is a fact */
	FUNCTION_GO_ASSEMBLY = 1 << 13,
	FUNCTION_MAY_RUN_BLOCKED = 1 << 15, /* see blocked_code.h */
	FUNCTION_FLOW_KNOWN = 1 << 16,
	FUNCTION_HAS_ALIASES = 1 << 17, /* its symbols have more than one name */
	FUNCTION_ENTERED_KNOWN = 1 << 18,
	FUNCTION_HAS_DOT = 1 << 19, /* in its plainest name, which may then have a suffix */
};

struct function {
	uint32_t start; /* from module->low, like `fde` */
	uint32_t size;
	uint32_t fde;	 /* or 0 */
	uint32_t symbol; /* its plainest name, or 0 */
	uint32_t flags;
	uint16_t entered; /* what function_entered() says, on its way to the agent */
};

/* All the functions that start in a range of offsets from module->low, in order. */
struct function_block {
	struct function *first, *end;
	uint32_t low, last;
};

/* The block whose range has this offset. The library reads it when it is first asked for; the agent has them all. */
struct function_block function_block_at(const struct module *module, uint32_t offset);

/* Opens the module, and takes all the memory that looking up its functions will need. Until then it has none. */
int functions_load(struct module *module);

/* Goes through the function symbols, IFUNCs among them, whose value is this address. 0 is the start and the end. */
uint32_t function_symbol_next(const struct module *module, uintptr_t address, uint32_t number);

/* Parses the FDE that lies so far from module->low. An offset of 0 is none. */
static inline bool function_fde(const struct module *module, uint32_t offset, struct fde *fde)
{
	return offset && fde_parse(module_memory(module, module->low + offset), module->low + offset, fde);
}

static inline uintptr_t function_start(const struct module *module, const struct function *function)
{
	return module->low + function->start;
}

static inline uintptr_t function_end(const struct module *module, const struct function *function)
{
	return function_start(module, function) + function->size;
}

static inline struct code_view function_code(const struct module *module, const struct function *function)
{
	return module_text(module, function_start(module, function), function->size);
}
