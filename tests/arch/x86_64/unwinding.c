/*
 * A profiler or a cancellation may unwind from any instruction of a hit, and only a detour may stop it. The trap flag
 * sends a signal after each instruction.
 */
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <unwind.h>

#include "support.h"

/* Four up to the routine, `resume`, the displaced instruction, and the jump back. */
#define DETOUR_STEPS 7

#define HANDLER(name, code) WITH_TABLE(name, "incq runs(%rip);" code "; ret")

/* clang-format off */
__asm__(".pushsection .text\n.p2align 4\n"
	WITH_TABLE(leaf, "mov $1,%eax; ret")
	WITH_TABLE(tail, "mov $2,%eax; jmp leaf")
	/* Its frame can be found only through a scratch register, as while a function aligns its stack. */
	WITH_TABLE(aligning, "mov %rsp,%rcx; .cfi_def_cfa_register %rcx; and $-64,%rsp;"
		".globl inside; inside: mov $3,%eax; mov %rcx,%rsp; .cfi_def_cfa_register %rsp; ret")
	/* Calls its argument with each preserved register holding its DWARF number, and with these flags added. */
	WITH_TABLE(call_with_flags,
		".irp r,rbx,rbp,r12,r13,r14,r15,rdi; push %\\r; .cfi_adjust_cfa_offset 8; .cfi_rel_offset %\\r,0; .endr;"
		"mov $3,%ebx; mov $6,%ebp; .irp n,12,13,14,15; mov $\\n,%r\\n; .endr;"
		"pushfq; .cfi_adjust_cfa_offset 8; or %rsi,(%rsp); popfq; .cfi_adjust_cfa_offset -8;"
		"call *%rdi; .globl called; called:"
		"pushfq; .cfi_adjust_cfa_offset 8; andq $~0x100,(%rsp); popfq; .cfi_adjust_cfa_offset -8;"
		".irp r,rdi,r15,r14,r13,r12,rbp,rbx; pop %\\r; .cfi_adjust_cfa_offset -8; .endr; ret")
	HANDLER(bare_brief, "")
	HANDLER(bare_long, ".skip 100,0x90")
	HANDLER(bare_pushing, "push %rbp; .cfi_def_cfa_offset 16; .cfi_offset %rbp,-16; mov $-1,%rbp; pop %rbp;"
		".cfi_def_cfa_offset 8; .cfi_restore %rbp")
	HANDLER(light_brief, "mov (%rdi),%r8")
	HANDLER(light_long, "mov (%rdi),%r8; .skip 100,0x90")
	HANDLER(full, "pxor %xmm0,%xmm0")
	".popsection");
/* clang-format on */
void leaf(void), tail(void), aligning(void), call_with_flags(void (*)(void), long);
probe_handler bare_brief, bare_long, bare_pushing, light_brief, light_long, full;
extern const char inside[], called[];

__attribute__((visibility("hidden"))) long runs;

static int flags_register;

enum { TRAP_FLAG = 0x100 };

static void skips(struct probe_hit *hit, void *data)
{
	runs++;
	probe_skip(hit, 0);
}

static void declines(struct probe_hit *hit, void *data)
{
	runs++;
	probe_decline_return(hit);
}

static void reads_flags(struct probe_hit *hit, void *data)
{
	uint64_t flags;

	runs += probe_get_register(hit, flags_register, &flags, sizeof flags) == 0;
}

static probe_handler *const kinds[] = {bare_brief, bare_long, bare_pushing, light_brief, light_long,
				       full,	   skips,     declines,	    reads_flags};

/* Of one stepped call. */
static struct steps {
	long all, in_detours, lost;
	long cancel_at;
	bool cancelled_in_detour, cleaned_up;
} steps;

static bool is_in_detour(void *context)
{
	struct dl_find_object object;

	return _dl_find_object((void *)((ucontext_t *)context)->uc_mcontext.gregs[REG_RIP], &object) != 0;
}

static _Unwind_Reason_Code find_caller(struct _Unwind_Context *context, void *found)
{
	static const int preserved[] = {3, 6, 12, 13, 14, 15};
	int interrupted;
	uintptr_t pc = _Unwind_GetIPInfo(context, &interrupted);

	/* A return stub gives the address minus one, and the stepping starts and ends in this frame. */
	if (pc + 2 - (uintptr_t)called > 16)
		return _URC_NO_REASON;
	*(bool *)found = true;
	for (size_t i = 0; i < sizeof preserved / sizeof *preserved; i++)
		*(bool *)found &= _Unwind_GetGR(context, preserved[i]) == (unsigned)preserved[i];
	return _URC_END_OF_STACK;
}

static void unwind_from_step(int signal, siginfo_t *info, void *context)
{
	bool found = false;

	steps.all++;
	if (is_in_detour(context)) {
		steps.in_detours++;
		return;
	}
	_Unwind_Backtrace(find_caller, &found);
	if (!found) {
		steps.lost++;
		printf("no way up from %p\n", (void *)((ucontext_t *)context)->uc_mcontext.gregs[REG_RIP]);
	}
}

/* The first call from a call site takes the general routines, and the second a fast one if there is any. */
static void assert_unwinds(void (*function)(void), long detours)
{
	sigaction(SIGTRAP, &(struct sigaction){.sa_sigaction = unwind_from_step, .sa_flags = SA_SIGINFO}, NULL);
	for (int round = 0; round < 2; round++) {
		steps = (struct steps){0};
		runs = 0;
		call_with_flags(function, TRAP_FLAG);
		assert_true(runs > 0 && steps.all > 40);
		assert_int_equal(steps.lost, 0);
		assert_in_range(steps.in_detours, 1, detours * DETOUR_STEPS);
	}
}

/* A thread's first hit calls libc, through PLT stubs that not every linker describes. */
static void prepare(void)
{
	struct probe *probe = attach_at(leaf, handlers(full, NULL, NULL));

	leaf();
	detach(probe);
	flags_register = probe_register("rflags");
}

TEST(only_a_detour_stops_an_unwinder_at_an_entry_or_a_return)
{
	prepare();
	for (size_t i = 0; i < 2 * sizeof kinds / sizeof *kinds; i++) {
		struct probe_opts opts = handlers(kinds[i / 2], i % 2 ? kinds[i / 2] : NULL, NULL);
		struct probe *probes[3] = {attach_at(leaf, opts)};

		assert_unwinds(leaf, 1);
		probes[1] = attach_at(tail, opts);
		assert_unwinds(tail, 2);
		probes[2] = attach_at(leaf, opts);
		assert_unwinds(leaf, 1);
		for (size_t n = 0; n < 3; n++)
			detach(probes[n]);
	}
}

TEST(only_a_detour_stops_an_unwinder_inside_a_function)
{
	prepare();
	for (size_t i = 0; i < sizeof kinds / sizeof *kinds; i++) {
		struct probe *probe = attach_at(inside, handlers(kinds[i], NULL, NULL));

		assert_unwinds(aligning, 1);
		detach(probe);
		probe = attach_at(inside, (struct probe_opts)PROBE_OPTS(.on_after = kinds[i]));
		assert_unwinds(aligning, 2);
		detach(probe);
	}
}

static void cancel_at_step(int signal, siginfo_t *info, void *context)
{
	if (++steps.all != steps.cancel_at)
		return;
	steps.cancelled_in_detour = is_in_detour(context);
	pthread_exit(PTHREAD_CANCELED);
}

static void clean_up(const int *unused)
{
	steps.cleaned_up = true;
}

static void *call_stepped(void *unused)
{
	__attribute__((cleanup(clean_up), unused)) int guard = 0;

	call_with_flags(leaf, 0);
	call_with_flags(leaf, TRAP_FLAG);
	return NULL;
}

TEST(a_thread_that_is_cancelled_in_a_hit_runs_its_destructors)
{
	probe_handler *const some[] = {bare_brief, light_brief, full};

	sigaction(SIGTRAP, &(struct sigaction){.sa_sigaction = cancel_at_step, .sa_flags = SA_SIGINFO}, NULL);
	for (size_t i = 0; i < sizeof some / sizeof *some; i++) {
		struct probe *probe = attach_at(leaf, handlers(some[i], some[i], NULL));
		void *result = PTHREAD_CANCELED;
		long step = 0, skipped = 0;
		pthread_t thread;

		while (result == PTHREAD_CANCELED) {
			steps = (struct steps){.cancel_at = ++step};
			assert_int_equal(pthread_create(&thread, NULL, call_stepped, NULL), 0);
			pthread_join(thread, &result);
			assert_true(steps.cleaned_up || steps.cancelled_in_detour);
			skipped += !steps.cleaned_up;
		}
		assert_true(step > 100 && skipped <= DETOUR_STEPS);
		detach(probe);
	}
}
