/* Registers by name, and where a hit keeps them. */
#include "arch/names.h"
#include "base/util.h"
#include "decode.h"

enum {
	LR = REGISTER_FIRST,
	CTR,
	CR,
	XER,
	FPSCR,
	VSCR,
	FIRST_INTEGER,
	FIRST_FLOAT = FIRST_INTEGER + 32,
	FIRST_VSX = FIRST_FLOAT + 32,
	FIRST_VECTOR = FIRST_VSX + 32,
	REGISTER_COUNT = FIRST_VECTOR + 32,
};

int arch_register_number(const char *name)
{
	static const char names[FIRST_INTEGER][6] = {"pc", "sp", "lr", "ctr", "cr", "xer", "fpscr", "vscr"};
	int reg;

	for (reg = 0; reg < FIRST_INTEGER; reg++)
		if (strcmp(name, names[reg]) == 0)
			return reg;
	if (*name == 'f')
		return numbered_register(name, "f", FIRST_FLOAT, 32);
	if (*name == 'v')
		return name[1] == 's' ? numbered_register(name, "vs", FIRST_VSX, 64)
				      : numbered_register(name, "v", FIRST_VECTOR, 32);
	reg = numbered_register(name, "r", FIRST_INTEGER, 32);
	return reg == FIRST_INTEGER + SP ? REGISTER_SP : reg;
}

static uint64_t *integer_register(struct frame *frame, int n)
{
	if (n == R3 && frame->state.phase == HIT_RETURN)
		return &frame->hit.retval;
	if (n < R3)
		return n == R0 ? &frame->r0 : n == SP ? &frame->sp : &frame->r2;
	return n < R11 ? &frame->hit.arg[n - R3] : &frame->high[n - R11];
}

/* A floating-point register is the high half of a vector-scalar one. */
static uint64_t *float_register(struct vectors *vectors, unsigned n)
{
	return &vectors->registers[n][vectors->halves_swapped];
}

/* Puts the halves of vs0 to vs31 in the order of memory, which is left until a handler asks. */
static uint64_t *vector_register(struct vectors *vectors, unsigned n)
{
	for (size_t i = 0; !vectors->halves_swapped && i < 32; i++) {
		uint64_t high = vectors->registers[i][0];

		vectors->registers[i][0] = vectors->registers[i][1];
		vectors->registers[i][1] = high;
	}
	vectors->halves_swapped = true;
	return vectors->registers[n];
}

void *arch_register(struct frame *frame, int reg, size_t *size)
{
	uint64_t *special[] = {&frame->pc, &frame->sp, &frame->lr, &frame->ctr, &frame->cr, &frame->xer};
	struct vectors *vectors = frame->state.vectors;

	*size = reg >= FIRST_VSX ? 16 : reg == VSCR ? 4 : 8;
	if (reg < 0 || reg >= REGISTER_COUNT)
		return NULL;
	if (reg >= FIRST_FLOAT)
		return reg < FIRST_VSX ? float_register(vectors, reg - FIRST_FLOAT)
				       : vector_register(vectors, reg - FIRST_VSX);
	if (reg >= FIRST_INTEGER)
		return integer_register(frame, reg - FIRST_INTEGER);
	if (reg == VSCR)
		return &vectors->vscr[0];
	return reg == FPSCR ? &vectors->fpscr : special[reg];
}

/* Arguments start at f1, and a float is held as a double. */
double arch_get_float(struct frame *frame, unsigned n, size_t size)
{
	double value;

	(void)size;
	memcpy(&value, float_register(frame->state.vectors, n + 1), sizeof value);
	return value;
}

void arch_set_float(struct frame *frame, unsigned n, size_t size, double value)
{
	if (size == sizeof(float))
		value = (float)value;
	memcpy(float_register(frame->state.vectors, n + 1), &value, sizeof value);
}
