/* Registers by name, and where a hit keeps them. */
#include "arch/arch.h"
#include "arch/names.h"
#include "base/util.h"

#define ARITHMETIC_FLAGS UINT64_C(0x8d5)

static const struct {
	char names[4][7]; /* by falling width */
	uint8_t offset;
} integers[] = {
	[REGISTER_PC] = {{"rip", "pc"}, F_PC},	  [REGISTER_SP] = {{"rsp", "esp", "sp", "spl"}, F_SP},
	{{"rax", "eax", "ax", "al"}, F_RAX},	  {{"rbx", "ebx", "bx", "bl"}, F_RBX},
	{{"rcx", "ecx", "cx", "cl"}, F_RCX},	  {{"rdx", "edx", "dx", "dl"}, F_RDX},
	{{"rsi", "esi", "si", "sil"}, F_RSI},	  {{"rdi", "edi", "di", "dil"}, F_RDI},
	{{"rbp", "ebp", "bp", "bpl"}, F_RBP},	  {{"r8", "r8d", "r8w", "r8b"}, F_R8},
	{{"r9", "r9d", "r9w", "r9b"}, F_R9},	  {{"r10", "r10d", "r10w", "r10b"}, F_R10},
	{{"r11", "r11d", "r11w", "r11b"}, F_R11}, {{"r12", "r12d", "r12w", "r12b"}, F_R12},
	{{"r13", "r13d", "r13w", "r13b"}, F_R13}, {{"r14", "r14d", "r14w", "r14b"}, F_R14},
	{{"r15", "r15d", "r15w", "r15b"}, F_R15}, {{"rflags", "eflags", "flags"}, F_FLAGS},
};

enum {
	FIRST_VECTOR = COUNT_OF(integers),
	FIRST_MASK = FIRST_VECTOR + 32,
	FIRST_X87 = FIRST_MASK + 8,
	MXCSR = FIRST_X87 + 8,
};

int arch_register_number(const char *name)
{
	for (size_t reg = 0; *name && reg < COUNT_OF(integers); reg++)
		for (size_t width = 0; width < 4; width++)
			if (strcmp(name, integers[reg].names[width]) == 0)
				return (int)reg;
	if (*name >= 'x' && *name <= 'z')
		return numbered_register(name + 1, "mm", FIRST_VECTOR, 32);
	if (*name == 'k')
		return numbered_register(name, "k", FIRST_MASK, 8);
	return strcmp(name, "mxcsr") == 0 ? MXCSR : numbered_register(name, "st", FIRST_X87, 8);
}

static uint8_t *low_vector(struct vectors *vectors, size_t n)
{
	return vectors->width == 16 ? (uint8_t *)vectors->registers + 16 * n : vectors->registers[n];
}

/* Stores the zero upper parts that were left out, so that they can be read and changed. */
static void widen(struct vectors *vectors)
{
	if (vectors->width == vector_width)
		return;
	for (size_t n = 16; n--;) {
		memmove(vectors->registers[n], low_vector(vectors, n), vectors->width);
		memset(vectors->registers[n] + vectors->width, 0, vector_width - vectors->width);
	}
	vectors->width = vector_width;
}

/* In hit.S, since compilers give their own pushf no unwind rule. */
uint64_t read_flags(void);

/* No handler changes the system flags, so ours are the program's. */
static void complete(struct frame *frame)
{
	bool returned = frame->state.phase == HIT_RETURN;

	frame->pc = returned ? (uintptr_t)frame->hit.caller : frame->state.site->address;
	frame->sp = (uintptr_t)(frame_top(frame) + returned);
	frame->flags |= read_flags() & ~ARITHMETIC_FLAGS;
	((struct vectors *)frame->state.vectors)->partial = false;
}

void *arch_register(struct frame *frame, int reg, size_t *size)
{
	struct vectors *vectors = frame->state.vectors;
	bool avx512 = vector_width == 64;

	*size = sizeof(uint64_t);
	if (reg < 0 || reg > MXCSR)
		return NULL;
	if (vectors->partial)
		complete(frame);
	if (reg < FIRST_VECTOR) {
		bool is_result = integers[reg].offset == F_RAX && frame->state.phase == HIT_RETURN;

		return (char *)frame + (is_result ? F_RETVAL : integers[reg].offset);
	}
	if (reg < FIRST_MASK) {
		widen(vectors);
		*size = vector_width;
		if (reg - FIRST_VECTOR < 16)
			return low_vector(vectors, reg - FIRST_VECTOR);
		return avx512 ? vectors->registers[reg - FIRST_VECTOR] : NULL;
	}
	if (reg < FIRST_X87)
		return avx512 ? &vectors->masks[reg - FIRST_MASK] : NULL;
	*size = reg == MXCSR ? sizeof(uint32_t) : 10;
	if (reg == MXCSR)
		return (char *)frame + F_MXCSR;
	return vectors->x87_saved ? vectors->x87 + 28 + *size * (reg - FIRST_X87) : NULL;
}

double arch_get_float(struct frame *frame, unsigned n, size_t size)
{
	struct vectors *vectors = frame->state.vectors;
	double wide;
	float narrow;

	memcpy(&wide, low_vector(vectors, n), sizeof wide);
	memcpy(&narrow, low_vector(vectors, n), sizeof narrow);
	return size == sizeof narrow ? narrow : wide;
}

void arch_set_float(struct frame *frame, unsigned n, size_t size, double value)
{
	struct vectors *vectors = frame->state.vectors;
	float narrow = (float)value;

	if (size == sizeof narrow)
		memcpy(low_vector(vectors, n), &narrow, sizeof narrow);
	else
		memcpy(low_vector(vectors, n), &value, sizeof value);
}
