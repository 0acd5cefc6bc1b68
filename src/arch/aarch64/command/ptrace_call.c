/*
 * Calls on another process's thread. Before a ptrace stop the kernel has already set up the restart of a system call,
 * with the pc back on its `svc`, and has forgotten its number. So only `before` shows that there was one.
 */
#include "arch/ptrace_call.h"

#include <errno.h>
#include <linux/futex.h>
#include <stdlib.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <time.h>

#include "arch/arch.h"
#include "base/file.h"
#include "base/util.h"

#define PSTATE_BTYPE 0xc00
#define SVC 0xd4000001
#define BL 0x94000000
#define BL_MASK 0xfc000000
#define BLR 0xd63f0000
#define BLR_MASK 0xfefff000 /* with or without authentication */
#define MOV_X8_SIGRETURN 0xd2801168
#define SIGNAL_FRAME_MAX (16 << 10)
#define SETUP_MAX 10	 /* instructions that load a system call's registers */
#define BRANCH_REACH 256 /* instructions around those, from which a branch could lead among them */

/* SME's register sets, which older headers lack. */
#define SET_STREAMING_SVE 0x40b
#define SET_ZA 0x40c
#define SET_ZT 0x40d

#define SET_GCS 0x410 /* the features that are enabled, those that are locked, and the pointer */

/* How the sets of SVE and ZA begin. */
struct scalable_header {
	uint32_t size, max_size;
	uint16_t vector_length, max_vector_length, flags, reserved;
};

#define HOLDS_SVE_REGISTERS 1

/* The words of NT_PRSTATUS. */
enum { X0, X1, X8 = 8, X30 = 30, SP, PC, PSTATE };

#define X_ZERO 31 /* in an instruction */

/* Writing ZA may clear ZT. NT_ARM_TLS holds TPIDR2, which a callee clears when it saves a dormant ZA. */
const unsigned arch_remote_register_sets[] = {NT_PRFPREG, NT_ARM_SVE, SET_ZA, SET_ZT, NT_ARM_TLS, SET_GCS, 0};
const bool arch_stop_keeps_arguments = false;
const struct syscall_instruction arch_syscall_instruction = {{SVC & 0xff, 0, 0, SVC >> 24}, 4, 4};

/* Anything after the header turns ZA on. */
size_t arch_remote_set_size(unsigned set, const void *contents, size_t size)
{
	return set == SET_ZA ? MIN(size, ((const struct scalable_header *)contents)->size) : size;
}

/* The streaming set holds registers only in streaming mode. */
bool arch_remote_can_run(pid_t tid)
{
	struct scalable_header header = {0};

	return ptrace(PTRACE_GETREGSET, tid, SET_STREAMING_SVE, &(struct iovec){&header, sizeof header}) ||
	       !(header.flags & HOLDS_SVE_REGISTERS);
}

bool arch_remote_has_shadow_stack(pid_t tid)
{
	uint64_t set[3] = {0};

	return ptrace(PTRACE_GETREGSET, tid, SET_GCS, &(struct iovec){set, sizeof set}) == 0 && set[0] & 1;
}

bool arch_is_signal_return(const uint8_t code[SIGNAL_RETURN_MAX])
{
	static const uint32_t words[] = {MOV_X8_SIGRETURN, SVC};

	return memcmp(code, words, sizeof words) == 0;
}

bool arch_ends_in_call(const uint8_t code[CALL_BYTES_MAX])
{
	uint32_t word;

	memcpy(&word, code + CALL_BYTES_MAX - sizeof word, sizeof word);
	return (word & BL_MASK) == BL || (word & BLR_MASK) == BLR;
}

static bool is_in_call(const uint64_t *words, const struct remote_syscall *before)
{
	return before->number >= 0 && words[X8] == (uint64_t)before->number && words[SP] == before->sp &&
	       memcmp(&words[X1], &before->args[1], sizeof before->args - sizeof *before->args) == 0;
}

static bool is_rewound(const uint64_t *words, const struct remote_syscall *before)
{
	return is_in_call(words, before) && words[PC] == before->pc - 4;
}

static bool is_interrupted(const uint64_t *words, const struct remote_syscall *before)
{
	return is_in_call(words, before) && words[PC] == before->pc && (int64_t)words[X0] == -EINTR;
}

struct remote_place arch_remote_place(const struct remote_registers *registers, const struct remote_syscall *before)
{
	const uint64_t *words = registers->words;
	bool cut_short = is_rewound(words, before) || is_interrupted(words, before);

	return (struct remote_place){words[PC], words[SP], cut_short ? before->number : -1};
}

/* The kernel keeps the deadline of these for restart_syscall(), but switches to that only at the stop that cut them. */
static bool waits_for_an_interval(const struct remote_syscall *call)
{
	return call->number == SYS_nanosleep ||
	       (call->number == SYS_clock_nanosleep && !(call->args[1] & TIMER_ABSTIME)) ||
	       (call->number == SYS_futex && (call->args[1] & FUTEX_CMD_MASK & UINT32_MAX) == FUTEX_WAIT &&
		call->args[3]);
}

void arch_remote_restart(struct remote_registers *registers, const struct remote_syscall *before)
{
	uint64_t *words = registers->words;

	if (is_interrupted(words, before)) {
		words[PC] -= 4;
		words[X0] = before->args[0];
	} else if (is_rewound(words, before) && waits_for_an_interval(before)) {
		words[X8] = SYS_restart_syscall;
	}
}

int arch_remote_call(pid_t tid, struct remote_registers *registers, uintptr_t stack, uintptr_t function, uint64_t a,
		     uint64_t b)
{
	uint64_t *words = registers->words;

	(void)tid;
	words[X0] = a;
	words[X1] = b;
	words[X30] = 0;
	words[SP] = align_down(stack, 16);
	words[PC] = function;
	words[PSTATE] &= ~PSTATE_BTYPE;
	return 0;
}

uint64_t arch_remote_result(const struct remote_registers *registers)
{
	return registers->words[X0];
}

const uint64_t *arch_remote_register(const struct remote_registers *registers, unsigned number)
{
	return number <= SP ? &registers->words[number] : NULL;
}

uintptr_t arch_remote_link_register(const struct remote_registers *registers)
{
	return registers->words[X30];
}

uintptr_t arch_remote_thread_pointer(pid_t tid)
{
	uintptr_t pointer = 0;

	ptrace(PTRACE_GETREGSET, tid, NT_ARM_TLS, &(struct iovec){&pointer, sizeof pointer});
	return pointer;
}

bool arch_remote_set_thread_pointer(pid_t tid, struct remote_registers *registers, uintptr_t pointer)
{
	uintptr_t both[2] = {0}; /* the second is TPIDR2, where there is one */
	struct iovec set = {both, sizeof both};

	(void)registers;
	if (ptrace(PTRACE_GETREGSET, tid, NT_ARM_TLS, &set))
		return false;
	both[0] = pointer;
	return ptrace(PTRACE_SETREGSET, tid, NT_ARM_TLS, &set) == 0;
}

void arch_remote_jump(struct remote_registers *registers, uintptr_t pc)
{
	registers->words[PC] = pc;
}

static bool read_memory(pid_t tid, uintptr_t address, void *to, size_t size)
{
	return process_vm_readv(tid, &(struct iovec){to, size}, 1, &(struct iovec){(void *)address, size}, 1, 0) ==
	       (ssize_t)size;
}

/* The return from a handler also leads to just after an `svc`. It leaves a copy of the registers below the stack. */
static bool has_left_handler(pid_t tid, const uint64_t *words)
{
	static uint8_t below[SIGNAL_FRAME_MAX];
	size_t size = sizeof below;

	while (size && !read_memory(tid, words[SP] - size, below, size))
		size -= 1024;
	return memmem(below, size, words, PSTATE * sizeof *words);
}

static bool set_syscall_number(pid_t tid, int number)
{
	return ptrace(PTRACE_SETREGSET, tid, NT_ARM_SYSTEM_CALL, &(struct iovec){&number, sizeof number}) == 0;
}

/*
 * The result has replaced x0. The kernel has a copy, which /proc shows while the thread counts as being in a call. But
 * some kernels overwrite the copy with x0 as soon as a tracer sets the number.
 */
static bool recover_first_argument(pid_t tid, struct remote_syscall *call)
{
	uint64_t result = call->args[0];
	struct vec text = {0};
	bool found = set_syscall_number(tid, (int)call->number) && !read_thread_file(tid, tid, "syscall", &text) &&
		     strchr(text.data, ' ');

	set_syscall_number(tid, -1);
	if (found)
		call->args[0] = strtoull(strchr(text.data, ' '), NULL, 16);
	vec_free(&text);
	return call->args[0] != result;
}

/* The register that a `mov` or `sxtw` copies; X_ZERO for a constant; or -1 for any other instruction. */
static int copied_register(uint32_t instruction)
{
	bool is_mov = (instruction & 0x7fe0ffe0) == 0x2a0003e0, is_sxtw = (instruction & 0xfffffc00) == 0x93407c00;
	bool is_movz = (instruction & 0x7f800000) == 0x52800000;

	return is_mov ? (int)(instruction >> 16 & 31) : is_sxtw ? (int)(instruction >> 5 & 31) : is_movz ? X_ZERO : -1;
}

/* How many instructions ahead a direct branch leads, or 0. */
static int32_t branch_distance(uint32_t instruction)
{
	bool is_b = (instruction & 0xfc000000) == 0x14000000, is_tbz = (instruction & 0x7e000000) == 0x36000000;
	bool is_conditional = (instruction & 0xff000000) == 0x54000000 || (instruction & 0x7e000000) == 0x34000000;

	if (is_b)
		return (int32_t)(instruction << 6) >> 6;
	return is_tbz ? (int32_t)(instruction << 13) >> 18 : is_conditional ? (int32_t)(instruction << 8) >> 13 : 0;
}

static bool branches_between(const uint32_t *code, int count, int after, int last)
{
	for (int i = 0; i < count; i++)
		if (branch_distance(code[i]) && i + branch_distance(code[i]) > after &&
		    i + branch_distance(code[i]) <= last)
			return true;
	return false;
}

/* libc's wrappers copy the descriptor into x0 from a register that the call leaves alone. */
static bool find_copy_of_descriptor(pid_t tid, const uint64_t *words, struct remote_syscall *call)
{
	uint32_t code[2 * BRANCH_REACH], overwritten = 1U << X0 | 1U << X_ZERO;

	if (!read_memory(tid, call->pc - 4 - BRANCH_REACH * sizeof *code, code, sizeof code))
		return false;
	for (int at = BRANCH_REACH - 1; at >= BRANCH_REACH - SETUP_MAX && copied_register(code[at]) >= 0; at--) {
		int from = copied_register(code[at]), to = (int)(code[at] & 31);

		overwritten |= 1U << to;
		if (to != X0)
			continue;
		if (overwritten >> from & 1 || words[from] > INT32_MAX ||
		    branches_between(code, COUNT_OF(code), at, BRANCH_REACH))
			return false;
		call->args[0] = words[from];
		return true;
	}
	return false;
}

struct remote_syscall arch_remote_ending_syscall(pid_t tid, const struct remote_registers *registers,
						 const struct remote_syscall *before)
{
	const uint64_t *words = registers->words;
	struct remote_syscall call = {(long)words[X8], {0}, words[SP], words[PC]};
	uint32_t previous;

	memcpy(call.args, words, sizeof call.args);
	if (!read_memory(tid, call.pc - sizeof previous, &previous, sizeof previous) || previous != SVC ||
	    has_left_handler(tid, words))
		return (struct remote_syscall){.number = -1};
	if (recover_first_argument(tid, &call) || find_copy_of_descriptor(tid, words, &call))
		return call;
	return is_in_call(words, before) ? *before : (struct remote_syscall){.number = -1};
}

void arch_remote_syscall(struct remote_registers *registers, const struct remote_syscall *call)
{
	uint64_t *words = registers->words;

	memcpy(words, call->args, sizeof call->args);
	words[X8] = call->number;
	words[PC] = call->pc - arch_syscall_instruction.size;
	words[PSTATE] &= ~PSTATE_BTYPE;
}

long arch_remote_syscall_result(const struct remote_registers *registers)
{
	return (long)registers->words[X0];
}

void arch_remote_set_syscall_result(struct remote_registers *registers, long result)
{
	registers->words[X0] = result;
}
