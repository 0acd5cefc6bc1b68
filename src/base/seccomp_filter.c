#include "base/seccomp_filter.h"

#include <stdint.h>

struct machine {
	uint32_t a, x, memory[BPF_MEMWORDS];
};

static uint32_t load(const struct machine *machine, const struct sock_filter *step, const struct seccomp_data *call)
{
	switch (BPF_MODE(step->code)) {
	case BPF_ABS:
		return ((const uint32_t *)call)[step->k % sizeof *call / sizeof(uint32_t)];
	case BPF_MEM:
		return machine->memory[step->k % BPF_MEMWORDS];
	case BPF_LEN:
		return sizeof *call;
	default:
		return step->k;
	}
}

static uint32_t calculate(unsigned operation, uint32_t a, uint32_t b)
{
	switch (operation) {
	case BPF_ADD:
		return a + b;
	case BPF_SUB:
		return a - b;
	case BPF_MUL:
		return a * b;
	case BPF_DIV:
		return b ? a / b : 0;
	case BPF_AND:
		return a & b;
	case BPF_OR:
		return a | b;
	case BPF_XOR:
		return a ^ b;
	case BPF_LSH:
		return a << b % 32;
	case BPF_RSH:
		return a >> b % 32;
	default:
		return -a;
	}
}

/* How many instructions a jump skips. */
static uint32_t jump(const struct sock_filter *step, uint32_t a, uint32_t b)
{
	switch (BPF_OP(step->code)) {
	case BPF_JA:
		return step->k;
	case BPF_JEQ:
		return a == b ? step->jt : step->jf;
	case BPF_JGT:
		return a > b ? step->jt : step->jf;
	case BPF_JGE:
		return a >= b ? step->jt : step->jf;
	default:
		return a & b ? step->jt : step->jf;
	}
}

static uint32_t verdict_of(const struct sock_filter *filter, size_t count, const struct seccomp_data *call)
{
	struct machine machine = {0};

	for (size_t pc = 0; pc < count; pc++) {
		const struct sock_filter *step = &filter[pc];
		uint32_t operand = BPF_SRC(step->code) == BPF_X ? machine.x : step->k;

		switch (BPF_CLASS(step->code)) {
		case BPF_LD:
			machine.a = load(&machine, step, call);
			break;
		case BPF_LDX:
			machine.x = load(&machine, step, call);
			break;
		case BPF_ST:
		case BPF_STX:
			machine.memory[step->k % BPF_MEMWORDS] =
				BPF_CLASS(step->code) == BPF_ST ? machine.a : machine.x;
			break;
		case BPF_ALU:
			machine.a = calculate(BPF_OP(step->code), machine.a, operand);
			break;
		case BPF_JMP:
			pc += jump(step, machine.a, operand);
			break;
		case BPF_RET:
			return BPF_RVAL(step->code) == BPF_A ? machine.a : step->k;
		default:
			if (BPF_MISCOP(step->code) == BPF_TAX)
				machine.x = machine.a;
			else
				machine.a = machine.x;
		}
	}
	return SECCOMP_RET_KILL_PROCESS;
}

bool filters_let_pass(struct filter_list filters, const struct seccomp_data *call)
{
	const uint64_t *word = filters.data;

	for (size_t left = filters.size / sizeof *word; left && *word < left; left -= 1 + *word, word += 1 + *word) {
		uint32_t action =
			verdict_of((const struct sock_filter *)(word + 1), *word, call) & SECCOMP_RET_ACTION_FULL;

		if (action != SECCOMP_RET_ALLOW && action != SECCOMP_RET_LOG)
			return false;
	}
	return true;
}
