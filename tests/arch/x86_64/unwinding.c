/* A profiler or a cancellation may unwind from any instruction of a hit. The trap flag sends a signal after each. */
#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>
#include <unwind.h>

#include "support.h"

#define HANDLER(name, code) WITH_TABLE(name, "incq runs(%rip);" code "; ret")

/* clang-format off */
__asm__(".pushsection .text\n.p2align 4\n"
	WITH_TABLE(leaf, "mov $1,%eax; ret")
	WITH_TABLE(tail, "mov $2,%eax; jmp leaf")
	WITH_TABLE(pushing, "push %rbx; .cfi_def_cfa_offset 16; push %rbp; .cfi_def_cfa_offset 24; sub $8,%rsp;"
		".cfi_def_cfa_offset 32; lea leaf(%rip),%rax; .globl calling; calling: call *%rax; call leaf; add $24,%rsp; .cfi_def_cfa_offset 8;"
		".globl returning; returning: ret")
	WITH_TABLE(comparing, "cmp $1,%edi; jne 1f; nop; 1: ret")
	".p2align 6\n"
	/* Its frame can be found only through a scratch register, as while a function aligns its stack. */
	WITH_TABLE(aligning, "mov %rsp,%rcx; .cfi_def_cfa_register %rcx; and $-64,%rsp;"
		".globl inside; inside: mov $3,%eax; mov %rcx,%rsp; .cfi_def_cfa_register %rsp; ret")
	/* As displacements, its first bytes lead only forward, and no padding is near. */
	ASM_FUNCTION(wall, ".fill 200,1,0xf4")
	WITH_TABLE(saving, ".irp r,r15,r14,r13,r12,rbp; push %\\r; .cfi_adjust_cfa_offset 8; .cfi_rel_offset %\\r,0; .endr;"
		"mov %rsi,%rbp; push %rdi; .cfi_adjust_cfa_offset 8; mov %rdi,%r12; pop %rdi; .cfi_adjust_cfa_offset -8;"
		".irp r,rbp,r12,r13,r14,r15; pop %\\r; .cfi_adjust_cfa_offset -8; .cfi_restore %\\r; .endr; ret")
	ASM_FUNCTION(other_wall, ".fill 200,1,0xf4")
	/* Calls its argument with each preserved register holding its DWARF number, and with these flags added. */
	WITH_TABLE(call_with_flags,
		".irp r,rbx,rbp,r12,r13,r14,r15,rdi; push %\\r; .cfi_adjust_cfa_offset 8; .cfi_rel_offset %\\r,0; .endr;"
		"mov $3,%ebx; mov $6,%ebp; .irp n,12,13,14,15; mov $\\n,%r\\n; .endr;"
		"pushfq; .cfi_adjust_cfa_offset 8; or %rsi,(%rsp); popfq; .cfi_adjust_cfa_offset -8;"
		"call *%rdi; .globl called; called:"
		"pushfq; .cfi_adjust_cfa_offset 8; andq $~0x100,(%rsp); popfq; .cfi_adjust_cfa_offset -8;"
		".irp r,rdi,r15,r14,r13,r12,rbp,rbx; pop %\\r; .cfi_adjust_cfa_offset -8; .endr; ret")
	HANDLER(minimal_brief, "")
	HANDLER(minimal_long, ".skip 100,0x90")
	HANDLER(minimal_pushing, "push %rbp; .cfi_def_cfa_offset 16; .cfi_offset %rbp,-16; mov $-1,%rbp; pop %rbp;"
		".cfi_def_cfa_offset 8; .cfi_restore %rbp")
	HANDLER(light_brief, "mov (%rdi),%r8")
	HANDLER(light_long, "mov (%rdi),%r8; .skip 100,0x90")
	HANDLER(wide, "pxor %xmm0,%xmm0")
	HANDLER(full, "pxor %xmm8,%xmm8")
	".popsection");
/* clang-format on */
void leaf(void), pushing(void), saving(void), comparing(void), tail(void), aligning(void),
	call_with_flags(void (*)(void), long);
probe_handler minimal_brief, minimal_long, minimal_pushing, light_brief, light_long, wide, full;
extern const char inside[], calling[], returning[], called[];

__attribute__((visibility("hidden"))) long runs;

static int flags_register;
static bool counts; /* the probe has no handler */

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

static probe_handler *const kinds[] = {minimal_brief, minimal_long, minimal_pushing, light_brief, light_long,
				       wide,	      full,	    skips,	     declines,	  reads_flags};

/* Of one stepped call. */
static struct steps {
	long all, lost;
	long cancel_at;
	bool cleaned_up;
} steps;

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
	_Unwind_Backtrace(find_caller, &found);
	if (!found) {
		steps.lost++;
		printf("no way up from %p\n", (void *)((ucontext_t *)context)->uc_mcontext.gregs[REG_RIP]);
	}
}

/* The first call from a call site takes the general routines, and the second a fast one if there is any. */
static void assert_unwinds(void (*function)(void))
{
	sigaction(SIGTRAP, &(struct sigaction){.sa_sigaction = unwind_from_step, .sa_flags = SA_SIGINFO}, NULL);
	for (int round = 0; round < 2; round++) {
		steps = (struct steps){0};
		runs = 0;
		call_with_flags(function, TRAP_FLAG);
		assert_true(counts ? steps.all > 15 : runs > 0 && steps.all > 40);
		assert_int_equal(steps.lost, 0);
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

TEST(nothing_stops_an_unwinder_at_an_entry_or_a_return)
{
	prepare();
	for (size_t i = 0; i < 2 * sizeof kinds / sizeof *kinds; i++) {
		struct probe_opts opts = handlers(kinds[i / 2], i % 2 ? kinds[i / 2] : NULL, NULL);
		struct probe *probes[3] = {attach_at(leaf, opts)};

		assert_unwinds(leaf);
		probes[1] = attach_at(tail, opts);
		assert_unwinds(tail);
		probes[2] = attach_at(leaf, opts);
		assert_unwinds(leaf);
		for (size_t n = 0; n < 3; n++)
			detach(probes[n]);
	}
}

TEST(nothing_stops_an_unwinder_inside_a_function)
{
	prepare();
	for (size_t i = 0; i < sizeof kinds / sizeof *kinds; i++) {
		struct probe *probe = attach_at(inside, handlers(kinds[i], NULL, NULL));

		assert_unwinds(aligning);
		detach(probe);
		probe = attach_at(inside, (struct probe_opts)PROBE_OPTS(.on_after = kinds[i]));
		assert_unwinds(aligning);
		detach(probe);
	}
}

static void assert_unwinds_with(const void *site, struct probe_opts opts, void (*function)(void))
{
	struct probe *probe = attach_at(site, opts);

	counts = !opts.on_entry && !opts.on_after;
	assert_unwinds(function);
	detach(probe);
}

/* Among threads, short instructions lead through hops. */
TEST(nothing_stops_an_unwinder_in_displaced_instructions_or_hops)
{
	const struct probe_opts all[] = {PROBE_OPTS(), PROBE_OPTS(.on_entry = full), PROBE_OPTS(.on_after = full)};

	prepare();
	for (int threaded = 0; threaded < 2; threaded++) {
		if (threaded)
			become_threaded();
		for (size_t i = 0; i < sizeof all / sizeof *all; i++) {
			assert_unwinds_with(pushing, all[i], pushing);
			assert_unwinds_with(calling, all[i], pushing);
			assert_unwinds_with(calling + 2, all[i], pushing);
			assert_unwinds_with(returning, all[i], pushing);
			assert_unwinds_with(comparing, all[i], comparing);
			assert_unwinds_with((const char *)comparing + 3, all[i], comparing);
			assert_unwinds_with(inside, all[i], aligning);
		}
	}
}

static void (*original_saving)(void);

static void wrap_saving(void)
{
	runs++;
	original_saving();
}

/* So it is for libc without ASLR: no address lies far above, and arenas take those that an evicted push spells. */
TEST(nothing_stops_an_unwinder_where_pushes_stay_ahead_of_the_branch)
{
	const struct probe_opts all[] = {PROBE_OPTS(.flags = PROBE_NO_TRAP),
					 PROBE_OPTS(.on_entry = full, .on_return = full, .flags = PROBE_NO_TRAP)};
	const uintptr_t step = 1 << 20, middle = (uintptr_t)saving & -step;
	uint8_t first[5];

	if (middle < UINT32_MAX)
		skip_test("the program is not position-independent");
	become_threaded();
	for (uintptr_t at = middle - 1024 * step; at <= middle + 2048 * step; at += step)
		(void)!mmap((void *)at, step, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0);
	prepare();
	memcpy(first, (void *)saving, sizeof first);
	for (size_t i = 0; i < sizeof all / sizeof *all; i++) {
		struct probe *probe = attach_at(saving, all[i]);

		assert_memory_equal(first, (void *)saving, sizeof first);
		counts = !all[i].on_entry;
		assert_unwinds(saving);
		detach(probe);
	}
	/* The first replacement leaves a way to the original, which a later branch must not lie in. */
	for (int round = 0; round < 2; round++) {
		struct probe *probe;

		assert_int_equal(probe_replace("saving", (void *)wrap_saving, (void **)&original_saving, &probe), 0);
		assert_int_equal(info_of(probe).trap_sites, 0);
		runs = 0;
		saving();
		assert_int_equal(runs, 1);
		detach(probe);
	}
}

static void cancel_at_step(int signal, siginfo_t *info, void *context)
{
	if (++steps.all != steps.cancel_at)
		return;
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
	probe_handler *const some[] = {minimal_brief, light_brief, full};

	sigaction(SIGTRAP, &(struct sigaction){.sa_sigaction = cancel_at_step, .sa_flags = SA_SIGINFO}, NULL);
	for (size_t i = 0; i < sizeof some / sizeof *some; i++) {
		struct probe *probe = attach_at(leaf, handlers(some[i], some[i], NULL));
		void *result = PTHREAD_CANCELED;
		long step = 0;
		pthread_t thread;

		while (result == PTHREAD_CANCELED) {
			steps = (struct steps){.cancel_at = ++step};
			assert_int_equal(pthread_create(&thread, NULL, call_stepped, NULL), 0);
			pthread_join(thread, &result);
			assert_true(steps.cleaned_up);
		}
		assert_true(step > 100);
		detach(probe);
	}
}
