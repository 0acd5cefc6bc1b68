/* A signal may come at any instruction of a hit. The trap flag sends one after each, and its handler makes hits too. */
#include <execinfo.h>
#include <signal.h>

#include "support.h"

#define SIGNAL_STACK (1 << 17)
#define RED_ZONE 128
#define SCRIBBLED 4096

/* clang-format off */
__asm__(".pushsection .text\n.p2align 4\n"
	ASM_FUNCTION(leaf, "mov %rdi,-128(%rsp); .globl inside; inside: mov -128(%rsp),%rax; inc %rax; ret")
	ASM_FUNCTION(tail, "lea 1(%rdi),%rdi; nop; jmp leaf")
	ASM_FUNCTION(stepped, ".cfi_startproc; push %rbp; .cfi_def_cfa_offset 16; .cfi_offset %rbp,-16; mov %rsp,%rbp;"
		".cfi_def_cfa_register %rbp; pushfq; orw $0x100,(%rsp); popfq; call tail;"
		"pushfq; andw $~0x100,(%rsp); popfq; pop %rbp; ret; .cfi_endproc")
	".popsection");
/* clang-format on */
long tail(long), stepped(long);
extern const char inside[];

static long steps, open_calls, wrong;

/* What lies below the red zone is any signal's to overwrite, so no unwind rule may point there. */
static void on_step(int signal, siginfo_t *info, void *context)
{
	char *sp = (char *)((ucontext_t *)context)->uc_mcontext.gregs[REG_RSP];
	void *frames[8];

	if (sp < (char *)frames)
		memset(sp - RED_ZONE - SCRIBBLED, 0x5a, SCRIBBLED);
	steps++;
	wrong += tail(steps) != steps + 2;
	backtrace(frames, 8);
}

static void minimal_entry(struct probe_hit *hit, void *data)
{
	open_calls++;
}

static void minimal_return(struct probe_hit *hit, void *data)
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

/* These are too long to be copied into a routine. */
static void long_minimal_entry(struct probe_hit *hit, void *data)
{
	__asm__ volatile(".skip 128,0x90");
	minimal_entry(hit, data);
}

static void long_light_entry(struct probe_hit *hit, void *data)
{
	__asm__ volatile(".skip 128,0x90");
	light_entry(hit, data);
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
					   {minimal_entry, minimal_return},
					   {long_minimal_entry, minimal_return},
					   {light_entry, light_return},
					   {long_light_entry, light_return},
					   {full_entry, full_return}};
	void *frame;

	backtrace(&frame, 1);
	sigaction(SIGTRAP, &(struct sigaction){.sa_sigaction = on_step, .sa_flags = SA_SIGINFO | flags}, NULL);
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
