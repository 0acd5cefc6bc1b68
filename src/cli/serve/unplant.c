#include "cli/serve/unplant.h"

#include <elf.h>
#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>

#include "arch/arch.h"
#include "base/util.h"
#include "cli/ptrace/errand.h"
#include "query/complaint.h"
#include "session/handover.h"

#define WORD sizeof(uint64_t)
#define VARIABLE_MAX (sizeof HANDOVER_VARIABLE + HANDOVER_LIST_SIZE)

/* These go through ptrace, since /proc/PID/mem may be what has failed. What cannot be read is 0. */
static uint64_t peek(pid_t pid, uintptr_t address)
{
	long word;

	errno = 0;
	word = ptrace(PTRACE_PEEKDATA, pid, address, 0);
	return errno ? 0 : word;
}

static bool poke(pid_t pid, uintptr_t address, uint64_t word)
{
	return ptrace(PTRACE_POKEDATA, pid, address, word) == 0;
}

static char peek_byte(pid_t pid, uintptr_t address)
{
	uint64_t word = peek(pid, align_down(address, WORD));

	return ((const char *)&word)[address % WORD];
}

static void wipe_string(pid_t pid, uintptr_t address)
{
	for (; peek_byte(pid, address); address++) {
		uint64_t word = peek(pid, align_down(address, WORD));

		((char *)&word)[address % WORD] = 0;
		poke(pid, align_down(address, WORD), word);
	}
}

/* As the agent would, in agent/start.c. Gives the last of them in `variable`. */
static bool hide_variables(pid_t pid, uintptr_t stack, char variable[VARIABLE_MAX])
{
	uintptr_t end = stack + (peek(pid, stack) + 2) * WORD, added, last;

	while (peek(pid, end))
		end += WORD;
	added = end - HANDOVER_ADDED * WORD;
	last = peek(pid, end - WORD);
	for (size_t i = 0; i < VARIABLE_MAX - 1 && (variable[i] = peek_byte(pid, last + i)); i++)
		;
	if (!starts_with(variable, HANDOVER_VARIABLE))
		return false;
	for (uintptr_t at = added; at < end; at += WORD)
		wipe_string(pid, peek(pid, at));
	return poke(pid, added, 0) && poke(pid, added + WORD, AT_IGNORE);
}

static bool close_handed(struct errand *errand, const char *list)
{
	bool good = true;

	while (*list) {
		char item = *list++;
		uint64_t arguments[6] = {strtoul(list, (char **)&list, 10)};

		list += *list == ',';
		if (item == HANDED_FILE || item == HANDED_AGENT)
			good &= errand_syscall(errand, SYS_close, arguments) == 0;
	}
	return good;
}

/* The word of code at its entry point serves as a system call instruction meanwhile. */
static bool begin_at_entry(struct errand *errand, struct tracee *tracee, uint64_t *original)
{
	uintptr_t place = align_down(tracee_pc(tracee), WORD);
	uint64_t word = *original = peek(tracee->pid, place);

	memcpy(&word, arch_syscall_instruction.bytes, arch_syscall_instruction.size);
	if (!poke(tracee->pid, place, word))
		return false;
	errand_begin(errand, tracee, place + arch_syscall_instruction.size);
	return true;
}

static bool end_at_entry(struct errand *errand, uint64_t original)
{
	struct tracee *tracee = errand->tracee;
	bool is_restored;

	errand_end(errand);
	is_restored = poke(tracee->pid, align_down(tracee_pc(tracee), WORD), original);
	return tracee_set_registers(tracee, &tracee->registers) && is_restored;
}

/* Returns 0 or a negative errno. */
static long map_and_unmap(struct errand *errand, const struct bootstrap_values *values)
{
	long result,
		base = errand_syscall(errand, SYS_mmap,
				      (uint64_t[6]){0, values->size, PROT_READ | PROT_WRITE, MAP_PRIVATE, values->fd});

	if (base < 0)
		return base;
	result = errand_syscall(
		errand, SYS_mmap,
		(uint64_t[6]){base, values->text_size, PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_FIXED, values->fd});
	errand_syscall(errand, SYS_munmap, (uint64_t[6]){base, values->size});
	return MIN(result, 0);
}

/* Where its code cannot be written, neither can the bootstrap, and that has its own complaint. */
bool rehearse_bootstrap(struct tracee *tracee, const struct bootstrap_values *values)
{
	struct errand errand;
	uint64_t original;
	long error;

	if (!begin_at_entry(&errand, tracee, &original))
		return true;
	error = map_and_unmap(&errand, values);
	end_at_entry(&errand, original);
	return !error || complain("it is static, and may not map the agent: %s", strerror((int)-error));
}

bool unplant(struct tracee *tracee)
{
	char variable[VARIABLE_MAX] = "";
	struct errand errand;
	uint64_t original;
	bool are_closed;

	if (!hide_variables(tracee->pid, *arch_remote_register(&tracee->registers, ARCH_DWARF_SP), variable) ||
	    !begin_at_entry(&errand, tracee, &original))
		return false;
	are_closed = close_handed(&errand, variable + strlen(HANDOVER_VARIABLE));
	return end_at_entry(&errand, original) && are_closed;
}
