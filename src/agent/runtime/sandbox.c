#include "agent/runtime/sandbox.h"

#include <linux/futex.h>
#include <sys/mman.h>
#include <time.h>

#include "agent/runtime/own_mappings.h"
#include "arch/arch.h"
#include "base/seccomp_filter.h"
#include "base/syscalls.h"
#include "base/util.h"

#define SPINS_PER_NS 1

const struct sandbox *sandbox;

static bool lets_pass(const struct sandbox *filters, struct seccomp_data *call)
{
	call->arch = ARCH_AUDIT;
	call->instruction_pointer = (uintptr_t)system_call;
	return filters_let_pass((struct filter_list){filters->words, filters->size}, call);
}

long system_call(long number, long a, long b, long c, long d, long e, long f)
{
	const struct sandbox *filters = LOAD(sandbox);

	if (filters && !lets_pass(filters, &(struct seccomp_data){.nr = (int)number, .args = {a, b, c, d, e, f}}))
		return -EPERM;
	if (lists_own_mappings && (number == SYS_mmap || number == SYS_munmap || number == SYS_mremap))
		return listed_system_call(number, a, b, c, d, e, f);
	return arch_syscall(number, a, b, c, d, e, f);
}

bool sandbox_allows(long number)
{
	const struct sandbox *filters = LOAD(sandbox);

	return !filters || lets_pass(filters, &(struct seccomp_data){.nr = (int)number});
}

bool sandbox_allows_bootstrap(void)
{
	static const struct seccomp_data calls[] = {
		{.nr = SYS_mmap, .args = {[2] = PROT_READ | PROT_WRITE, MAP_PRIVATE}},
		{.nr = SYS_mmap, .args = {[2] = PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_FIXED}},
		{.nr = SYS_munmap},
		{.nr = SYS_madvise, .args = {[2] = MADV_DONTNEED}},
		{.nr = SYS_madvise, .args = {[2] = MADV_WIPEONFORK}},
	};
	const struct sandbox *filters = LOAD(sandbox);

	for (size_t i = 0; filters && i < COUNT_OF(calls); i++)
		if (!lets_pass(filters, (struct seccomp_data[]){calls[i]}))
			return false;
	return true;
}

void nap(uint64_t ns)
{
	struct timespec left = {(time_t)(ns / 1000000000), (long)(ns % 1000000000)};
	uint32_t never_woken = 0;
	long result;

	do {
		result = system_call(SYS_nanosleep, (long)&left, (long)&left, 0, 0, 0, 0);
		if (result == -EPERM)
			result = system_call(SYS_clock_nanosleep, CLOCK_REALTIME, 0, (long)&left, (long)&left, 0, 0);
	} while (result == -EINTR);
	if (result == -EPERM)
		result = system_call(SYS_futex, (long)&never_woken, FUTEX_WAIT_PRIVATE, 0, (long)&left, 0, 0);
	for (uint64_t spins = result == -EPERM ? ns * SPINS_PER_NS : 0; spins; spins--)
		__asm__ volatile("");
}
