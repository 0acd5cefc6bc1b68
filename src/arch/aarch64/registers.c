/* Registers by name, and where a hit keeps them. */
#include "arch/names.h"
#include "base/util.h"
#include "decode.h"

enum {
	FIRST_X = REGISTER_FIRST,
	FIRST_V = FIRST_X + 31,
	FIRST_Z = FIRST_V + 32,
	FIRST_P = FIRST_Z + 32,
	FFR = FIRST_P + 16,
	NZCV,
	FPSR,
	FPCR,
};

static const struct {
	char name[5];
	uint8_t number;
} named[] = {
	{"pc", REGISTER_PC}, {"sp", REGISTER_SP}, {"wsp", REGISTER_SP}, {"fp", FIRST_X + X29}, {"lr", FIRST_X + X30},
	{"ffr", FFR},	     {"nzcv", NZCV},	  {"fpsr", FPSR},	{"fpcr", FPCR},
};

static const struct {
	char letters[7];
	uint8_t first, count;
} numbered[] = {{"xw", FIRST_X, 31}, {"vqdshb", FIRST_V, 32}, {"z", FIRST_Z, 32}, {"p", FIRST_P, 16}};

int arch_register_number(const char *name)
{
	for (size_t i = 0; i < COUNT_OF(named); i++)
		if (strcmp(name, named[i].name) == 0)
			return named[i].number;
	for (size_t i = 0; name[0] && i < COUNT_OF(numbered); i++)
		if (strchr(numbered[i].letters, name[0]))
			return numbered_register(name + 1, "", numbered[i].first, numbered[i].count);
	return -1;
}

static void *vector_register(struct vectors *vectors, int reg, size_t *size)
{
	if (reg < FIRST_Z) {
		*size = 16;
		return vectors->registers + (reg - FIRST_V) * vectors->length;
	}
	if (!vectors->mode || (reg == FFR && vectors->mode >> SME_BIT & 1))
		return NULL;
	*size = reg < FIRST_P ? vectors->length : vectors->length / 8;
	return vectors->registers +
	       (reg < FIRST_P ? (reg - FIRST_Z) * *size : 32 * vectors->length + (reg - FIRST_P) * *size);
}

void *arch_register(struct frame *frame, int reg, size_t *size)
{
	struct vectors *vectors = frame->state.vectors;

	*size = sizeof(uint64_t);
	if (reg >= FIRST_V && reg <= FFR)
		return vector_register(vectors, reg, size);
	if (reg == FIRST_X && frame->state.phase == HIT_RETURN)
		return &frame->hit.retval;
	if (reg >= FIRST_X && reg < FIRST_V)
		return frame_x(frame, reg - FIRST_X);
	switch (reg) {
	case REGISTER_PC:
		return &frame->pc;
	case REGISTER_SP:
		return &frame->sp;
	case NZCV:
		return &frame->flags;
	case FPSR:
		return &vectors->fpsr;
	case FPCR:
		return &vectors->fpcr;
	default:
		return NULL;
	}
}

double arch_get_float(struct frame *frame, unsigned n, size_t size)
{
	const struct vectors *vectors = frame->state.vectors;
	double wide;
	float narrow;

	memcpy(&wide, vectors->registers + n * vectors->length, sizeof wide);
	memcpy(&narrow, vectors->registers + n * vectors->length, sizeof narrow);
	return size == sizeof narrow ? narrow : wide;
}

void arch_set_float(struct frame *frame, unsigned n, size_t size, double value)
{
	struct vectors *vectors = frame->state.vectors;
	float narrow = (float)value;

	if (size == sizeof narrow)
		memcpy(vectors->registers + n * vectors->length, &narrow, sizeof narrow);
	else
		memcpy(vectors->registers + n * vectors->length, &value, sizeof value);
}
