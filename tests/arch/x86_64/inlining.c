/* Which handlers are copied into a routine, and that a copy does the same. The trap flag shows which ran. */
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "support.h"

#define HANDLER(name, code) ASM_FUNCTION(name, code) ".p2align 4\n"

/* clang-format off */
__asm__(".pushsection .text\n.p2align 4\n"
	HANDLER(subject, "mov $0,%eax; ret")
	HANDLER(stepped, "pushfq; orw $0x100,(%rsp); popfq; push %rax; call subject; pop %rax;"
		"pushfq; andw $~0x100,(%rsp); popfq; ret")
	".globl handlers_start; handlers_start:\n"
	/* Each adds 7 to `total`, given 7 as its data. */
	HANDLER(with_immediate, "addq $7,total(%rip); ret")
	HANDLER(with_landing_pad, "endbr64; lock addq $7,total(%rip); ret")
	HANDLER(with_data, "add %rsi,total(%rip); ret")
	HANDLER(with_rcx, "mov $7,%cl; movzbl %cl,%eax; add %rax,total(%rip); ret")
	HANDLER(with_rdx, "mov $7,%eax; cqo; add %rdx,%rax; add %rax,total(%rip); ret")
	HANDLER(with_clock, "rdtscp; addq $7,total(%rip); ret")
	HANDLER(with_address, "lea total(%rip),%r8; add %rsi,(%r8); ret")
	HANDLER(with_loop, "1: incq total(%rip); dec %esi; jnz 1b; ret")
	HANDLER(with_branch, "test %esi,%esi; jz 1f; add %rsi,total(%rip); 1: ret")
	HANDLER(longest, "addq $7,total(%rip); .skip 85,0x90; ret")
	HANDLER(too_long, "addq $7,total(%rip); .skip 86,0x90; ret")
	HANDLER(with_no_free_register, "mov %rsi,%rcx; add %rcx,total(%rip); ret")
	HANDLER(with_system_call, "mov $39,%eax; syscall; addq $7,total(%rip); ret")
	HANDLER(with_red_zone, "mov %rsi,-8(%rsp); mov -8(%rsp),%rax; add %rax,total(%rip); ret")
	HANDLER(with_push, "push %rsi; pop %rax; add %rax,total(%rip); ret")
	HANDLER(with_two_returns, "test %esi,%esi; jnz 1f; ret; 1: add %rsi,total(%rip); ret")
	HANDLER(with_branch_back_out, "test %esi,%esi; jnz with_data; ret")
	HANDLER(with_tail_call, "jmp with_data")
	HANDLER(rewritten, ".skip 8,0x90; addq $7,total(%rip); ret")
	HANDLER(alike, ".rept 10; addq $7,total(%rip); ret; .p2align 4; .endr")
	".globl handlers_end; handlers_end:\n"
	".popsection");
/* clang-format on */
void subject(void), stepped(void);
probe_handler with_immediate, with_landing_pad, with_data, with_rcx, with_rdx, with_clock, with_address, with_loop,
	with_branch, longest, too_long, with_no_free_register, with_system_call, with_red_zone, with_push,
	with_two_returns, with_branch_back_out, with_tail_call, rewritten;
extern const char handlers_start[], handlers_end[], alike[];

__attribute__((visibility("hidden"))) volatile long total;

static uint8_t amount = 7;
static volatile bool handler_ran;

static void on_step(int signal, siginfo_t *info, void *context)
{
	const char *pc = (const char *)((ucontext_t *)context)->uc_mcontext.gregs[REG_RIP];

	handler_ran |= pc >= handlers_start && pc < handlers_end;
}

/* The first call takes the general routines. */
static bool runs_as_copy(long runs)
{
	sigaction(SIGTRAP, &(struct sigaction){.sa_sigaction = on_step, .sa_flags = SA_SIGINFO}, NULL);
	for (int round = 0; round < 2; round++) {
		total = 0;
		handler_ran = false;
		stepped();
		assert_int_equal(total, amount * runs);
	}
	return !handler_ran;
}

static bool is_copied(probe_handler *on_entry, probe_handler *on_return)
{
	struct probe *probe = attach_at(subject, handlers(on_entry, on_return, (void *)7));
	bool copied = runs_as_copy(!!on_entry + !!on_return);

	detach(probe);
	return copied;
}

TEST(a_brief_handler_is_copied_for_an_entry)
{
	probe_handler *const brief[] = {with_immediate, with_landing_pad, with_data, with_rcx,
					with_rdx,	with_clock,	  longest,   with_address};

	for (size_t i = 0; i < sizeof brief / sizeof *brief; i++)
		assert_true(is_copied(brief[i], NULL));
}

TEST(a_brief_handler_is_copied_for_a_return)
{
	assert_true(is_copied(with_loop, with_branch));
	assert_true(is_copied(NULL, with_loop));
	assert_true(is_copied(with_address, with_data));
}

TEST(any_other_handler_is_called)
{
	probe_handler *const others[] = {too_long,  with_no_free_register, with_system_call,	 with_red_zone,
					 with_push, with_two_returns,	   with_branch_back_out, with_tail_call};

	for (size_t i = 0; i < sizeof others / sizeof *others; i++) {
		assert_false(is_copied(others[i], NULL));
		assert_false(is_copied(NULL, others[i]));
	}
}

TEST(eight_handlers_are_copied_and_keep_their_copies)
{
	for (size_t i = 0; i < 20; i++)
		assert_int_equal(is_copied((probe_handler *)(alike + 16 * (i % 10)), NULL), i % 10 < 8);
}

TEST(a_handler_that_was_rewritten_runs_as_it_is_now)
{
	uint8_t *immediate = (uint8_t *)rewritten + 15;

	assert_true(is_copied(rewritten, NULL));
	assert_int_equal(mprotect(immediate - (uintptr_t)immediate % 4096, 1, PROT_READ | PROT_WRITE | PROT_EXEC), 0);
	*immediate = amount = 9;
	assert_false(is_copied(rewritten, NULL));
}

/* The detach leaves one probe on the site, which is when its handler would be copied. */
TEST(a_handler_is_called_if_its_copy_cannot_be_written)
{
	struct sock_filter refuses_writing[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
		BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_mprotect, 3, 0),
		BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_pwrite64, 2, 0),
		BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_mremap, 1, 0),
		BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW),
		BPF_STMT(BPF_RET, SECCOMP_RET_ERRNO | EACCES),
	};
	struct probe *other = attach_at(subject, handlers(with_push, NULL, NULL));

	attach_at(subject, handlers(with_immediate, NULL, NULL));
	assert_refused("no_such_function", handlers(NULL, NULL, NULL), ENOENT, "no_such_function");
	assert_int_equal(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0), 0);
	assert_int_equal(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){6, refuses_writing}), 0);
	detach(other);
	assert_non_null(strstr(probe_last_error(), "no_such_function"));
	assert_false(runs_as_copy(1));
}
