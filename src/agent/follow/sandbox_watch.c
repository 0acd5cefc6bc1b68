#include "agent/follow/sandbox_watch.h"

#include <linux/filter.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include "agent/engine/reserve.h"
#include "agent/engine/stub_pool.h"
#include "agent/follow/disarm.h"
#include "agent/methods/collectors.h"
#include "agent/reads/mask_watch.h"
#include "base/seccomp_filter.h"
#include "base/sparse_memory.h"
#include "base/syscalls.h"
#include "core/hit/hit_memory.h"
#include "core/process/operation.h"

#define AHEAD_MOST (256 << 20)
#define AHEAD_LEAST (512 << 10)
#define AHEAD_SHARE 64 /* of a limit on address space */

static struct sandbox *new_sandbox(const void *filters, size_t size, size_t more)
{
	struct sandbox *made = hit_memory_take(sizeof *made + size + more);

	if (made)
		made->size = size + more;
	if (made && filters)
		memcpy(made->words, filters, size);
	return made;
}

void sandbox_inherit(const void *filters, size_t size)
{
	const struct sandbox *made = size > (sandbox ? sandbox->size : 0) ? new_sandbox(filters, size, 0) : NULL;

	if (made)
		STORE(sandbox, made);
}

static bool lets_pass(const struct sandbox *filters, long number, long third, long fourth)
{
	struct seccomp_data call = {.nr = (int)number, .arch = ARCH_AUDIT, .args = {[2] = third, fourth}};

	return filters_let_pass((struct filter_list){filters->words, filters->size}, &call);
}

static bool lets_memory_grow(const struct sandbox *filters)
{
	return lets_pass(filters, SYS_mmap, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE) &&
	       lets_pass(filters, SYS_mremap, 0, 0) && lets_pass(filters, SYS_madvise, MADV_WIPEONFORK, 0);
}

/* As after mlockall(MCL_FUTURE). A locked page cannot be dropped. */
static bool new_memory_is_locked(void)
{
	void *page = map_sparse(1);
	bool is_locked = page && system_call(SYS_madvise, (long)page, 1, MADV_DONTNEED, 0, 0, 0) == -EINVAL;

	if (page)
		munmap(page, 1);
	return is_locked;
}

/* Address space costs nothing, unless it is limited or may be locked. */
static size_t affordable_bytes(const struct sandbox *filters)
{
	struct rlimit limit = {RLIM_INFINITY};

	if (lets_pass(filters, SYS_mlockall, 0, 0) || new_memory_is_locked())
		return AHEAD_LEAST;
	getrlimit(RLIMIT_AS, &limit);
	return MAX(MIN(limit.rlim_cur / AHEAD_SHARE, AHEAD_MOST), AHEAD_LEAST);
}

static int prepare(void *context)
{
	const struct sandbox *filters = context;
	size_t ahead = lets_memory_grow(filters) ? 0 : affordable_bytes(filters);

	identified_process();
	mask_watch_before_filters(filters);
	if (ahead) {
		reserve_ahead(ahead);
		stub_pool_extend(ahead / 2);
	}
	EACH_OPEN_COLLECTOR(collector) {
		link_cover(&collector->link, ahead);
		if ((collector->reads_memory || collector->method->needs_frames) &&
		    sandbox_allows(SYS_rt_sigprocmask) && !lets_pass(filters, SYS_rt_sigprocmask, 0, sizeof(uint64_t)))
			link_note_unprobed(&collector->link, NULL,
					   "its seccomp filter forbids checking a pointer, so from there on strings "
					   "and stacks are missing");
	}
	return 0;
}

/* The filter counts from before it is set, since it may bind other threads at once. */
static const struct sandbox *before_filter(const struct sock_fprog *program)
{
	static const struct sock_filter forbids_all = BPF_STMT(BPF_RET, SECCOMP_RET_KILL_PROCESS);
	const struct sock_filter *steps = program ? program->filter : &forbids_all;
	const struct sandbox *before = LOAD(sandbox);
	size_t count = program ? program->len : 1, known = before ? before->size : 0;
	struct sandbox *after;

	if (!count || (sandbox_allows(SYS_rt_sigprocmask) &&
		       !(is_readable((uintptr_t)steps) && is_readable((uintptr_t)(steps + count - 1)))))
		return before;
	after = new_sandbox(before ? before->words : NULL, known, sizeof(uint64_t) + count * sizeof *steps);
	if (!after)
		return before;
	after->words[known / sizeof(uint64_t)] = count;
	memcpy(&after->words[known / sizeof(uint64_t) + 1], steps, count * sizeof *steps);
	operation_run(prepare, after);
	STORE(sandbox, after);
	return before;
}

static int stop_timing(void *unused)
{
	(void)unused;
	EACH_OPEN_COLLECTOR(collector) {
		if (!collector->is_armed ||
		    (collector->method->counts_in_detour && !collector->link.settings.has_filter))
			continue;
		link_note_unprobed(&collector->link, NULL,
				   "it forbade itself the processor's clock, and was not probed from there on");
		collector_disarm(collector);
	}
	return 0;
}

/* Programs ask what the kernel offers by passing no filter. */
static const struct sandbox *before_seccomp(bool is_strict, long program)
{
	if (is_strict)
		operation_run(stop_timing, NULL);
	else if (!program || (sandbox_allows(SYS_rt_sigprocmask) && !is_readable(program)))
		return LOAD(sandbox);
	return before_filter(is_strict ? NULL : (const struct sock_fprog *)program);
}

/* Strict mode takes no flags, and libseccomp gives one to learn whether the call exists. */
const struct sandbox *sandbox_before_call(long number, long a, long b, long c)
{
	uint32_t operation = a;

	if (number == SYS_prctl && operation == PR_SET_TSC && b == PR_TSC_SIGSEGV)
		operation_run(stop_timing, NULL);
	if (number == SYS_prctl && operation == PR_SET_SECCOMP)
		return before_seccomp(b == SECCOMP_MODE_STRICT, c);
	if (number == SYS_seccomp &&
	    (operation == SECCOMP_SET_MODE_FILTER || (operation == SECCOMP_SET_MODE_STRICT && !(uint32_t)b && !c)))
		return before_seccomp(operation == SECCOMP_SET_MODE_STRICT, c);
	return LOAD(sandbox);
}
