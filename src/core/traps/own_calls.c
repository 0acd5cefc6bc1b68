#include "core/traps/own_calls.h"

#include <errno.h>
#include <sys/syscall.h>

#include "core/elf/eh_frame.h"
#include "core/modules/find_functions.h"
#include "core/modules/module_file.h"
#include "core/resolve/jit_runtimes.h"

#define RUN_UP 256 /* bytes in which decoding from anywhere falls into step with the instructions */
#define RUN_UP_TRIES 8
#define RETRY_STEP 4 /* which keeps to the instructions where they have a fixed width */

struct sweep {
	struct module *module;
	struct code_view text;
	uintptr_t known_start; /* of an instruction, where no unwind table tells */
	bool numbers_all;
	system_call_finder *find;
};

/* The last function with an unwind table that starts at or below the address. */
static bool fde_before(struct module *module, uintptr_t address, struct fde *fde)
{
	size_t count;
	uintptr_t header = module_unwind_header(module, &count);
	uintptr_t entry = count ? eh_frame_entry(header, eh_frame_search(header, count, address)) : 0;

	return count && fde_parse(module_memory(module, entry), entry, fde) && fde->start <= address;
}

/* Most such bytes are. To decode from the start of a long function for each would take longer than all the search. */
static bool is_within_instruction(struct code_view code, size_t offset)
{
	const char *why;
	int error = -ENOTSUP;

	for (size_t back = RUN_UP; error == -ENOTSUP && back < offset && back < RUN_UP + RUN_UP_TRIES * RETRY_STEP;
	     back += RETRY_STEP) {
		size_t start = offset - back;

		error = arch_check_offset(
			(struct code_view){code.bytes + start, code.size - start, code.address + start}, back, &why);
	}
	return error == -EINVAL;
}

/* With no function's bounds to go by, the code around the instruction stands for its function. */
static long number_nearby(struct code_view code, size_t offset)
{
	long number = NO_SYSTEM_CALL;

	for (size_t tries = 0; number == NO_SYSTEM_CALL && tries < RUN_UP_TRIES; tries++) {
		size_t start = offset - MIN(offset, RUN_UP + tries * RETRY_STEP);

		number = arch_system_call_number((struct code_view){code.bytes + start,
								    MIN(code.size, offset + RUN_UP) - start,
								    code.address + start},
						 offset - start);
	}
	return number;
}

/*
 * The unwind table spares listing the module's functions. What lies between functions is taken for code if it decodes
 * all the way. Some libraries keep tables there.
 */
static long call_at(struct sweep *sweep, uintptr_t address)
{
	const struct code_view text = sweep->text;
	uintptr_t start = text.address;
	bool is_in_function = false;
	struct code_view code;
	const char *why;
	struct fde fde;
	long number;
	int error;

	if (fde_before(sweep->module, address, &fde) && fde.start >= text.address) {
		is_in_function = address - fde.start < fde.size;
		start = fde.start + (is_in_function ? 0 : fde.size);
	}
	/* The table of a signal's restorer starts a byte early. A watch there would run on the handler's stack. */
	if (is_in_function && fde.signal_frame && number_nearby(text, address - text.address) == SYS_rt_sigreturn)
		return SYS_rt_sigreturn;
	code = module_text(sweep->module, start, is_in_function ? fde.size : text.address + text.size - start);
	if (is_within_instruction(code, address - start))
		return NO_SYSTEM_CALL;
	if (!is_in_function && sweep->numbers_all && (number = number_nearby(code, address - start)) >= 0)
		return number;
	if (!is_in_function && sweep->known_start > start)
		code = module_text(sweep->module, sweep->known_start, text.address + text.size - sweep->known_start);
	error = arch_check_offset(code, address - code.address, &why);
	if (!error && is_in_function)
		return arch_system_call_number(code, address - start);
	sweep->known_start = error ? sweep->known_start : address;
	return !error || (error != -EINVAL && (is_in_function || start == text.address)) ? ANY_SYSTEM_CALL
											 : NO_SYSTEM_CALL;
}

/* Many linkers put symbols, constants and unwind tables in the same segment as the code. */
static void search_segment(struct sweep *sweep, const Elf64_Phdr *segment, struct own_calls *calls)
{
	const struct elf_file *file = &sweep->module->file;
	uint64_t low = MAX(segment->p_vaddr, file->code_low);
	uint64_t high = MIN(segment->p_vaddr + segment->p_filesz, file->code_high ? file->code_high : UINT64_MAX);
	size_t size = low < high ? high - low : 0;
	struct code_view text = module_text(sweep->module, sweep->module->bias + low, size);

	sweep->text = text;
	sweep->known_start = 0;
	calls->is_incomplete |= text.size < size;
	for (size_t at = 0; (at = sweep->find(sweep->module, text, at)) < text.size; at++) {
		struct own_call call = {text.address + at};

		/* The agent watches the functions through which Go makes its own, but not for signals. */
		if (go_function_at(&sweep->module->go, call.address, &(struct go_function){0})) {
			calls->is_incomplete = true;
			continue;
		}
		call.number = arch_is_cancellable_call(text, at) ? NO_SYSTEM_CALL : call_at(sweep, call.address);
		calls->may_change_signals |= call.number == ANY_SYSTEM_CALL || call.number == SYS_rt_sigprocmask ||
					     call.number == SYS_rt_sigaction || call.number == SYS_rt_sigreturn;
		if (call.number != NO_SYSTEM_CALL)
			vec_append(&calls->list, &call, sizeof call);
	}
}

void own_calls_search(struct module *module, bool numbers_all, system_call_finder *find, struct own_calls *calls)
{
	for (const Elf64_Phdr *header = module->headers; header < module->headers + module->header_count; header++)
		if (header->p_type == PT_LOAD && header->p_flags & PF_X)
			search_segment(&(struct sweep){module, .numbers_all = numbers_all, .find = find}, header,
				       calls);
}

static size_t find_directly(struct module *module, struct code_view text, size_t offset)
{
	(void)module;
	return offset < text.size ? arch_find_system_call(text, offset) : text.size;
}

/* The masks of our libc pass through stand-ins, and our own code never blocks SIGTRAP. */
static bool is_trusted(const struct module *module)
{
	return module->is_vdso || module->is_own || module->is_offline || module_holds(module, (uintptr_t)is_trusted) ||
	       (module_is_system(module) && !module->is_apart);
}

static bool may_clone(const struct own_call *call)
{
	return call->number == SYS_clone || call->number == SYS_clone3 || call->number == ANY_SYSTEM_CALL;
}

bool own_call_starts_leak_checker(struct module *module, const struct own_call *call)
{
	const struct function *function =
		may_clone(call) && !functions_load(module) ? function_at(module, call->address) : NULL;

	return function && is_leak_checker(module, function);
}

/* What the modules of this process could do, since the first was loaded. */
static struct {
	uint64_t searched; /* a serial */
	bool may_block_traps, may_clone;
} found;

/* Returns false if a module could not be read. */
static bool search_new_modules(void)
{
	for (struct module *module = modules; module && found.searched != modules_serial; module = module->next) {
		struct own_calls calls = {0};

		if (module->serial <= found.searched || is_trusted(module))
			continue;
		if (module_open(module))
			return false;
		own_calls_search(module, false, find_directly, &calls);
		found.may_block_traps |= calls.may_change_signals || calls.is_incomplete;
		VEC_EACH(&calls.list, const struct own_call, call)
			found.may_clone |= may_clone(call) && !own_call_starts_leak_checker(module, call);
		vec_free(&calls.list);
	}
	found.searched = modules_serial;
	return true;
}

bool own_calls_may_block_traps(void)
{
	return !search_new_modules() || found.may_block_traps;
}

bool own_calls_may_clone(void)
{
	search_new_modules();
	return found.may_clone;
}
