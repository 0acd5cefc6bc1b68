/* Finds the system call instructions in a module, which make calls that no stand-in for libc's functions sees. */
#pragma once

#include "arch/system_calls.h"
#include "core/modules/module.h"

struct own_call {
	uintptr_t address;
	long number;
};

struct own_calls {
	bool may_change_signals, is_incomplete;
	struct vec list; /* of struct own_call */
};

/* Like arch_find_system_call(), in this module's text. */
typedef size_t system_call_finder(struct module *module, struct code_view text, size_t offset);

/* The module must be open. With `numbers_all`, calls are told apart even where no unwind table helps, as in musl. */
void own_calls_search(struct module *module, bool numbers_all, system_call_finder *find, struct own_calls *calls);

/* That task shares its parent's TLS, but runs only the sanitizer's functions, which take no return probe. */
bool own_call_starts_leak_checker(struct module *module, const struct own_call *call);

/* Whether a module of this process may set a signal mask past libc, or one could that has been loaded. */
bool own_calls_may_block_traps(void);

/* The same for starting a task. */
bool own_calls_may_clone(void);
