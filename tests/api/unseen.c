/* What a program sees of its own stack, its faults and its libraries is the same with probes as without. */
#include <link.h>
#include <signal.h>
#include <sys/mman.h>
#include <ucontext.h>

#include "glibc_only.h"
#include "support.h"

#define FRAMES_MAX 1024

#if defined(__x86_64__)
#define PC(context) ((ucontext_t *)(context))->uc_mcontext.gregs[REG_RIP]
#define LOAD_SIZE 2
/* The load is the second of three instructions under the jump. */
#define LOAD "xor %eax,%eax; .globl loading; loading: mov (%rdi),%eax; add $1,%eax; ret"
#elif defined(__aarch64__)
#define PC(context) ((ucontext_t *)(context))->uc_mcontext.pc
#define LOAD_SIZE 4
#define LOAD ".globl loading; loading: ldr w0,[x0]; add w0,w0,#1; ret"
#else
#define PC(context) ((ucontext_t *)(context))->uc_mcontext.gp_regs[32]
#define LOAD_SIZE 4
#define LOAD ".globl loading; loading: lwz 3,0(3); addi 3,3,1; blr"
#endif

__asm__(".pushsection .text\n.p2align 4\n" WITH_TABLE(load_plus_one, LOAD) ".popsection");
int load_plus_one(const int *from);
extern const char loading[];

struct trace {
	void *frames[FRAMES_MAX];
	int count;
};

static struct trace trace;

/* NOLINTNEXTLINE(misc-no-recursion) */
TARGET void descend(int depth, int max)
{
	if (depth)
		descend(depth - 1, max);
	else
		trace.count = backtrace(trace.frames, max);
	__asm__ volatile("" ::: "memory");
}

TARGET void assert_same_when_probed(int depth, int max)
{
	static struct trace plain;
	struct probe *probe = NULL;
	struct tally tally = {0};

	for (volatile int round = 0; round < 2; round++) {
		descend(depth, max);
		if (probe)
			continue;
		plain = trace;
		probe = count_calls("descend", &tally);
	}
	detach(probe);
	assert_int_equal(tally.returns, depth + 1);
	assert_int_equal(trace.count, plain.count);
	assert_memory_equal(trace.frames, plain.frames, plain.count * sizeof *plain.frames);
}

TEST(a_backtrace_has_no_return_stub)
{
	assert_same_when_probed(3, FRAMES_MAX);
}

TEST(stubs_take_no_room_in_a_short_backtrace)
{
	assert_same_when_probed(30, 20);
	assert_int_equal(trace.count, 20);
}

TEST(stubs_take_no_room_in_a_long_backtrace)
{
	assert_same_when_probed(400, 300);
	assert_int_equal(trace.count, 300);
}

static int *page;
static uintptr_t fault_pc;

static void mend(int signal, siginfo_t *info, void *context)
{
	fault_pc = PC(context);
	mprotect(page, sizeof *page, PROT_READ);
}

static void step_over(int signal, siginfo_t *info, void *context)
{
	fault_pc = PC(context);
	PC(context) += LOAD_SIZE;
}

static void handle_faults(void (*handler)(int, siginfo_t *, void *))
{
	sigaction(SIGSEGV, &(struct sigaction){.sa_sigaction = handler, .sa_flags = SA_SIGINFO}, NULL);
	page = mmap(NULL, sizeof *page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	fault_pc = 0;
}

TEST(a_fault_shows_the_programs_pc_and_the_call_counts_once)
{
	struct tally tally = {0};
	struct sigaction action;

	handle_faults(mend);
	count_calls("load_plus_one", &tally);
	assert_int_equal(load_plus_one(page), 1);
	assert_int_equal(fault_pc, (uintptr_t)loading);
	assert_true(tally.entries == 1 && tally.returns == 1);
	sigaction(SIGSEGV, NULL, &action);
	assert_ptr_equal(action.sa_sigaction, mend);
}

TEST(a_handler_can_step_over_a_displaced_instruction)
{
	struct tally tally = {0};
	int plain;

	handle_faults(step_over);
	plain = load_plus_one(page);
	count_calls("load_plus_one", &tally);
	sigaction(SIGSEGV, &(struct sigaction){.sa_sigaction = step_over, .sa_flags = SA_SIGINFO}, NULL);
	fault_pc = 0;
	assert_int_equal(load_plus_one(page), plain);
	assert_int_equal(fault_pc, (uintptr_t)loading);
}

TEST(a_fault_shows_the_programs_pc_during_and_after_traps)
{
	struct probe *trap = attach("descend", (struct probe_opts)PROBE_OPTS(.flags = PROBE_FORCE_TRAP));
	struct tally tally = {0};

	count_calls("load_plus_one", &tally);
	handle_faults(step_over);
	load_plus_one(page);
	assert_int_equal(fault_pc, (uintptr_t)loading);
	detach(trap);
	fault_pc = 0;
	load_plus_one(page);
	assert_int_equal(fault_pc, (uintptr_t)loading);
}

static int count_object(struct dl_phdr_info *info, size_t size, void *count)
{
	++*(long *)count;
	return 0;
}

TEST(detours_are_not_among_the_programs_libraries)
{
	static long before, after;
	struct tally tally = {0};

	dl_iterate_phdr(count_object, &before);
	count_calls("load_plus_one", &tally);
	dl_iterate_phdr(count_object, &after);
	assert_int_equal(after, before);
}
