#include "core/resolve/pinned_code.h"

#include "base/util.h"
#include "core/modules/functions.h"
#include "core/resolve/rseq_sections.h"

struct search {
	uintptr_t address;
	size_t size;
	const char **why;
};

static void stop_at(struct search *search, uintptr_t start, uintptr_t end, const char *why)
{
	if (end <= search->address || start >= search->address + search->size)
		return;
	search->size = MAX(start, search->address) - search->address;
	*search->why = why;
}

/*
 * The instruction before a section announces it, and the kernel forgets that if the thread is preempted anywhere
 * outside. The kernel also reads the bytes before the abort handler.
 */
static void stop_at_rseq_sections(struct search *search, struct module *module)
{
	static const char why[] =
		"it belongs to an rseq critical section, which the kernel could not restart in a copy";

	if (!rseq_sections_load(module) || !rseq_sections_load_for(module, search->address))
		stop_at(search, module->low, module->high, "out of memory");
	VEC_EACH(&module->rseq_sections, const struct rseq_section, section) {
		uintptr_t start = module->bias + section->start, handler = module->bias + section->abort;

		if (!section->size)
			continue;
		stop_at(search, start - 1, start + section->size, why);
		stop_at(search, handler - RSEQ_SIGNATURE_SIZE, handler, why);
	}
}

/* musl, and glibc from 2.41 on, act on a cancellation signal only if it interrupts these instructions. */
static void stop_at_cancellation_window(struct search *search, const struct module *module)
{
	for (struct function *function = function_before(module, search->address);
	     function && function_start(module, function) < search->address + search->size;
	     function = function_next(module, function)) {
		struct code_view code = function_code(module, function);
		size_t size = arch_cancellation_window(code);

		if (size)
			stop_at(search, code.address, code.address + size,
				"libc cancels a thread only while its pc is in this code, and not in a copy");
	}
}

size_t movable_bytes(struct module *module, uintptr_t address, size_t size, const char **why)
{
	struct search search = {address, size, why};

	*why = NULL;
	if (module)
		stop_at_rseq_sections(&search, module);
	if (module && (module_is_system(module) || module_is_static(module)))
		stop_at_cancellation_window(&search, module);
	return search.size;
}
