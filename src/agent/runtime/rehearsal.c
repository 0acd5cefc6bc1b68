#include "agent/runtime/rehearsal.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "agent/runtime/loader_view.h"
#include "agent/runtime/raw_signals.h"
#include "arch/arch.h"
#include "arch/start.h"
#include "base/syscalls.h"
#include "core/modules/module.h"
#include "core/process/error.h"

#define ALLOW(name) BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_##name, 0, 1), BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW)

const uint64_t *unstarted_stack;

static uintptr_t *shared;
static size_t shared_count;

static void choose(uintptr_t *addresses, size_t count)
{
	for (size_t i = 0; i < count; i++)
		addresses[i] = addresses[i] ? arch_call_ifunc(addresses[i]) : 0;
}

static _Noreturn void end_child(int status)
{
	for (;;)
		system_call(SYS_exit_group, status, 0, 0, 0, 0, 0);
}

static void on_forbidden_call(int signal)
{
	(void)signal;
	choose(shared, shared_count);
	end_child(0);
}

/* The child goes back to the file's text, so that no probe counts its calls. */
static _Noreturn void rehearse(void)
{
	static struct sock_filter steps[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		ALLOW(brk),
		ALLOW(mmap),
#ifdef SYS_arch_prctl
		ALLOW(arch_prctl),
#endif
		ALLOW(exit_group),
		BPF_STMT(BPF_RET, SECCOMP_RET_TRAP),
	};
	const struct sock_fprog filter = {COUNT_OF(steps), steps};
	const uint64_t others = ~SIGNAL_BIT(SIGSYS);

	for (const Elf64_Phdr *header = modules->headers; header < modules->headers + modules->header_count; header++) {
		uintptr_t start = modules->bias + header->p_vaddr, page = align_down(start, getauxval(AT_PAGESZ));

		if (header->p_type == PT_LOAD && header->p_flags & PF_X)
			madvise((void *)page, start + header->p_filesz - page, MADV_DONTNEED);
	}
	set_signal_mask(SIG_SETMASK, &others, NULL);
	if (raw_sigaction(SIGSYS, &(struct sigaction){.sa_handler = on_forbidden_call}, NULL) ||
	    system_call(SYS_prctl, PR_SET_NO_NEW_PRIVS, true, 0, 0, 0, 0) ||
	    system_call(SYS_prctl, PR_SET_SECCOMP, SECCOMP_MODE_FILTER, (long)&filter, 0, 0, 0))
		end_child(1);
	arch_enter_program(unstarted_stack, getauxval(AT_ENTRY));
}

/* The child sends no signal as it ends. */
int resolvers_run(uintptr_t *addresses, size_t count)
{
	size_t size = count * sizeof *addresses;
	int status = 1;
	long child;

	if (!unstarted_stack || runtime.libc != LIBC_GLIBC) {
		choose(addresses, count);
		return 0;
	}
	shared = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	shared_count = count;
	if (shared == MAP_FAILED)
		return out_of_memory();
	memcpy(shared, addresses, size);
	child = system_call(SYS_clone, 0, 0, 0, 0, 0, 0);
	if (!child)
		rehearse();
	while (child > 0 && system_call(SYS_wait4, child, (long)&status, __WALL, 0, 0, 0) == -EINTR)
		;
	memcpy(addresses, shared, size);
	munmap(shared, size);
	return status ? fail(ENOTSUP, "a target is an IFUNC of a static program, and finding what that chooses takes "
				      "fork() and seccomp")
		      : 0;
}
