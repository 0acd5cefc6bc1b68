/*
 * The child's rdssp and incssp are done here, on a stack that it can read, so it behaves as it would with the hardware.
 * Its code is read from our own copy.
 */
#include <dlfcn.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/user.h>
#include <sys/wait.h>

#include "decode.h"
#include "support.h"

#include "cet_model.h"

#define DEPTH_MAX 1024
#define NOTRACK 0x3e
#define SIGNAL_TOKEN UINT64_MAX
#define NO_PTRACE 2

static uintptr_t shadow[DEPTH_MAX];

struct model {
	pid_t child;
	uintptr_t *top;
	struct user_regs_struct registers;
	struct model_outcome outcome;
};

static void push(struct model *model, uintptr_t value)
{
	assert_true(model->top > shadow);
	*--model->top = value;
	assert_int_equal(ptrace(PTRACE_POKEDATA, model->child, model->top, value), 0);
}

static bool pops(struct model *model, uintptr_t value)
{
	return model->top < shadow + DEPTH_MAX && *model->top++ == value;
}

static struct insn instruction_at(uintptr_t pc)
{
	struct insn insn;

	/* A page may end after any instruction. */
	for (size_t size = 1; !decode((struct code_view){(const uint8_t *)pc, size, pc}, 0, &insn); size++)
		assert_true(size < INSN_MAX);
	return insn;
}

/* The system's libraries need have no landing pads. */
static bool must_have_pad(uintptr_t target)
{
	Dl_info found, own;

	return !dladdr((void *)target, &found) || strstr(found.dli_fname, "libprobe") ||
	       (dladdr((void *)must_have_pad, &own) && own.dli_fbase == found.dli_fbase);
}

static const char *check_step(struct model *model, const struct insn *done, bool was_sigreturn)
{
	struct insn next = instruction_at(model->registers.rip);

	if (insn_calls(done))
		push(model, insn_end(done));
	model->outcome.returns += done->flow == FLOW_RETURN;
	if (done->flow == FLOW_RETURN && !pops(model, next.address))
		return "a return does not match the shadow stack";
	if (done->flow == FLOW_FAR || (was_sigreturn && !pops(model, SIGNAL_TOKEN)))
		return "a far return has no token";
	if ((done->flow != FLOW_CALL_INDIRECT && done->flow != FLOW_JUMP_INDIRECT) ||
	    memchr(done->bytes, NOTRACK, done->opcode_at) || !must_have_pad(next.address))
		return NULL;
	model->outcome.landings++;
	return insn_is_endbr(&next) ? NULL : "an indirect branch has no landing pad";
}

static unsigned long long *operand_of(struct user_regs_struct *all, const struct insn *insn)
{
	unsigned long long *const by_number[] = {&all->rax, &all->rcx, &all->rdx, &all->rbx, &all->rsp, &all->rbp,
						 &all->rsi, &all->rdi, &all->r8,  &all->r9,  &all->r10, &all->r11,
						 &all->r12, &all->r13, &all->r14, &all->r15};

	return by_number[(insn->bytes[insn->modrm_at] & 7) | (insn->rex & 1) << 3];
}

static bool emulate(struct model *model, const struct insn *insn)
{
	if (insn->map != 1 || insn->bytes[0] != 0xf3 || !insn->modrm_at || insn->bytes[insn->modrm_at] >> 6 != 3)
		return false;
	if (insn->opcode == 0x1e && insn_extension(insn) == 1) {
		*operand_of(&model->registers, insn) = (uintptr_t)model->top;
	} else if (insn->opcode == 0xae && insn_extension(insn) == 5) {
		model->outcome.unstacked += (uint8_t)*operand_of(&model->registers, insn);
		model->top += (uint8_t)*operand_of(&model->registers, insn);
	} else {
		return false;
	}
	model->registers.rip = insn_end(insn);
	assert_int_equal(ptrace(PTRACE_SETREGS, model->child, 0, &model->registers), 0);
	return true;
}

static int step(struct model *model, long signal)
{
	int status;

	assert_int_equal(ptrace(PTRACE_SINGLESTEP, model->child, 0, signal), 0);
	assert_int_equal(waitpid(model->child, &status, 0), model->child);
	if (WIFSTOPPED(status))
		assert_int_equal(ptrace(PTRACE_GETREGS, model->child, 0, &model->registers), 0);
	return status;
}

/* The kernel pushes a token, and the handler's return address. */
static int deliver(struct model *model, int signal)
{
	int status = step(model, signal);

	push(model, SIGNAL_TOKEN);
	push(model, ptrace(PTRACE_PEEKDATA, model->child, model->registers.rsp, 0));
	return status;
}

static void run_child(bool (*work)(void))
{
	if (ptrace(PTRACE_TRACEME, 0, 0, 0))
		_exit(NO_PTRACE);
	/* A raw breakpoint, so that no frame is entered before the steps start and left during them. */
	__asm__ volatile("int3" ::: "memory");
	_exit(!work());
}

struct model_outcome run_in_model(bool (*work)(void))
{
	struct model model = {fork(), shadow + DEPTH_MAX};
	int status;

	if (!model.child)
		run_child(work);
	assert_int_equal(waitpid(model.child, &status, 0), model.child);
	if (WIFEXITED(status) && WEXITSTATUS(status) == NO_PTRACE)
		skip_test("ptrace is not allowed");
	assert_int_equal(ptrace(PTRACE_GETREGS, model.child, 0, &model.registers), 0);
	while (WIFSTOPPED(status) && !model.outcome.fault) {
		struct insn insn = instruction_at(model.registers.rip);
		bool is_sigreturn = insn_is_syscall(&insn) && model.registers.rax == SYS_rt_sigreturn;

		if (emulate(&model, &insn))
			continue;
		status = step(&model, 0);
		model.outcome.at = (void *)insn.address;
		if (WIFSTOPPED(status) && WSTOPSIG(status) != SIGTRAP)
			status = deliver(&model, WSTOPSIG(status));
		else if (WIFSTOPPED(status))
			model.outcome.fault = check_step(&model, &insn, is_sigreturn);
	}
	if (model.outcome.fault) {
		kill(model.child, SIGKILL);
		waitpid(model.child, &status, 0);
	} else if (status) {
		model.outcome.fault = "the work went wrong";
	}
	return model.outcome;
}
