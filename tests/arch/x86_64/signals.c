/* A signal may come at any instruction of a hit. The trap flag sends one after each, and its handler makes hits too. */
#include <execinfo.h>
#include <signal.h>

#include "support.h"

#define SIGNAL_STACK (1 << 17)

/* clang-format off */
__asm__(".pushsection .text\n.p2align 4\n"
	ASM_FUNCTION(leaf, "mov %rdi,-128(%rsp); .globl inside; inside: mov -128(%rsp),%rax; inc %rax; ret")
	ASM_FUNCTION(tail, "lea 1(%rdi),%rdi; nop; jmp leaf")
	ASM_FUNCTION(stepped, "pushfq; orw $0x100,(%rsp); popfq; push %rax; call tail; pop %rcx;"
		"pushfq; andw $~0x100,(%rsp); popfq; ret")
	".popsection");
/* clang-format on */
long tail(long), stepped(long);
extern const char inside[];

static long steps, open_calls, wrong;

static void on_step(int signal)
{
	void *frames[8];

	steps++;
	wrong += tail(steps) != steps + 2;
	backtrace(frames, 8);
}

static void bare_entry(struct probe_hit *hit, void *data)
{
	open_calls++;
}

static void bare_return(struct probe_hit *hit, void *data)
{
	open_calls--;
}

/* Both functions add to their argument: `data` says how much. */
static void light_entry(struct probe_hit *hit, void *data)
{
	open_calls++;
	*(uint64_t *)probe_call_data(hit) = probe_arg(hit, 0) + (uintptr_t)data;
}

static void light_return(struct probe_hit *hit, void *data)
{
	open_calls--;
	wrong += *(uint64_t *)probe_call_data(hit) != probe_retval(hit);
}

static void full_entry(struct probe_hit *hit, void *data)
{
	errno = 0;
	light_entry(hit, data);
}

static void full_return(struct probe_hit *hit, void *data)
{
	errno = 0;
	light_return(hit, data);
}

static void full_only(struct probe_hit *hit, void *data)
{
	errno = 0;
}

static void step_through_every_path(int flags)
{
	probe_handler *const kinds[][2] = {{NULL, NULL},
					   {full_only, NULL},
					   {bare_entry, bare_return},
					   {light_entry, light_return},
					   {full_entry, full_return}};
	void *frame;

	backtrace(&frame, 1);
	sigaction(SIGTRAP, &(struct sigaction){.sa_handler = on_step, .sa_flags = flags}, NULL);
	for (size_t kind = 0; kind < sizeof kinds / sizeof *kinds; kind++) {
		struct probe_opts opts =
			PROBE_OPTS(.on_entry = kinds[kind][0], .on_return = kinds[kind][1], .data = (void *)2,
				   .call_data_size = kinds[kind][1] ? 8 : 0, .flags = PROBE_NO_TRAP);
		struct probe *probes[3];

		probes[0] = attach("tail", opts);
		opts.data = (void *)1;
		probes[1] = attach("leaf", opts);
		probes[2] =
			attach_at(inside, (struct probe_opts)PROBE_OPTS(.on_after = full_only, .flags = PROBE_NO_TRAP));
		for (long n = 0; n < 3; n++)
			assert_int_equal(stepped(n), n + 2);
		assert_int_equal(wrong, 0);
		assert_int_equal(open_calls, 0);
		for (size_t i = 0; i < 3; i++)
			detach(probes[i]);
	}
	assert_true(steps > 1000);
}

TEST(a_signal_may_interrupt_every_instruction_of_a_hit)
{
	step_through_every_path(0);
}

TEST(the_signal_may_run_on_a_stack_above)
{
	char above[SIGNAL_STACK];

	assert_int_equal(sigaltstack(&(stack_t){.ss_sp = above, .ss_size = sizeof above}, NULL), 0);
	step_through_every_path(SA_ONSTACK);
}
