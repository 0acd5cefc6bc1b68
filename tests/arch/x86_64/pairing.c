/*
 * Each return goes to where the matching call was made, as a hardware shadow stack demands. A child is stepped. No
 * patch here moves a call, which does not pair up and is refused under a shadow stack.
 */
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/user.h>
#include <sys/wait.h>

#include "decode.h"
#include "support.h"

#define DEPTH_MAX 256

/* clang-format off */
__asm__(".pushsection .text\n.p2align 4\n"
	ASM_FUNCTION(leaf, "lea 1(%rdi),%rax; ret")
	ASM_FUNCTION(tail, "inc %rdi; jmp leaf")
	ASM_FUNCTION(loops, "dec %rdi; jns loops; jmp tail")
	ASM_FUNCTION(outer, "mov $0,%eax; push %rbx; call loops; mov %rax,%rdi; call leaf; pop %rbx; ret")
	".popsection");
/* clang-format on */
long outer(long);

static void run_stepped(void)
{
	if (ptrace(PTRACE_TRACEME, 0, 0, 0))
		_exit(1);
	/* A raw breakpoint, so that no frame is entered before the steps start and left during them. */
	__asm__ volatile("int3" ::: "memory");
	/* The first call makes the return stubs, and the second finds them. */
	for (int i = 0; i < 2; i++)
		outer(2);
	_exit(0);
}

static struct insn next_instruction(pid_t child, uintptr_t pc)
{
	static long words[2];
	struct insn insn;

	for (size_t i = 0; i < 2; i++)
		words[i] = ptrace(PTRACE_PEEKTEXT, child, pc + 8 * i, 0);
	assert_true(decode((struct code_view){(const uint8_t *)words, sizeof words, pc}, 0, &insn));
	return insn;
}

static void assert_paired(void)
{
	uintptr_t shadow[DEPTH_MAX];
	size_t depth = 0, returns = 0;
	struct insn last = {0};
	pid_t child = fork();
	int status;

	if (!child)
		run_stepped();
	while (waitpid(child, &status, 0) == child && WIFSTOPPED(status)) {
		struct user_regs_struct registers;

		assert_int_equal(WSTOPSIG(status), SIGTRAP);
		assert_int_equal(ptrace(PTRACE_GETREGS, child, 0, &registers), 0);
		assert_true(last.flow != FLOW_FAR && depth < DEPTH_MAX);
		if (insn_calls(&last))
			shadow[depth++] = insn_end(&last);
		if (last.flow == FLOW_RETURN && (!depth || shadow[--depth] != registers.rip))
			fail_msg("the return at %#lx has no call", last.address);
		returns += last.flow == FLOW_RETURN;
		last = next_instruction(child, registers.rip);
		assert_int_equal(ptrace(PTRACE_SINGLESTEP, child, 0, 0), 0);
	}
	if (WIFEXITED(status) && WEXITSTATUS(status) == 1)
		skip_test("ptrace is not allowed");
	assert_int_equal(status, 0);
	assert_true(returns >= 10);
}

static void light(struct probe_hit *hit, void *tally)
{
	((struct tally *)tally)->entries += (long)probe_arg(hit, 0);
}

static void full(struct probe_hit *hit, void *data)
{
	errno = 0;
}

static void skips(struct probe_hit *hit, void *data)
{
	probe_skip(hit, 1);
}

TEST(calls_and_returns_pair_up_on_every_path)
{
	static const char *const names[] = {"outer", "loops", "tail", "leaf"};
	probe_handler *const kinds[][2] = {{tally_entry, tally_return}, {light, light}, {full, full}, {skips, light}};
	struct tally tally = {0};

	for (size_t kind = 0; kind < 4; kind++) {
		struct probe *probes[4];

		for (size_t i = 0; i < 4; i++)
			probes[i] = attach(names[i], handlers(kinds[kind][0] == skips && i < 2 ? NULL : kinds[kind][0],
							      kinds[kind][1], &tally));
		assert_paired();
		for (size_t i = 0; i < 4; i++)
			detach(probes[i]);
	}
}
