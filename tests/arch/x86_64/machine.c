#include "machine.h"

#define X87_ENVIRONMENT 28
#define X87_REGISTER 10

_Static_assert(offsetof(struct machine, x87) == M_X87 && offsetof(struct machine, vectors) == M_VECTORS, "offsets");

size_t machine_vector_bytes;

__attribute__((constructor)) static void find_vector_bytes(void)
{
	__builtin_cpu_init();
	machine_vector_bytes = __builtin_cpu_supports("avx512bw") ? 64 : __builtin_cpu_supports("avx") ? 32 : 16;
}

uint64_t random_word(void)
{
	static uint64_t state;

	if (!state) {
		const char *seed = getenv("TEST_SEED");

		state = 0x9e3779b97f4a7c15 * (1 + (seed ? strtoull(seed, NULL, 0) : 0));
	}
	state ^= state << 13;
	state ^= state >> 7;
	state ^= state << 17;
	return state;
}

size_t random_below(size_t limit)
{
	return (random_word() >> 16) % limit;
}

void machine_randomize(struct machine *machine, size_t vector_bytes, int x87_values)
{
	uint16_t control = random_below(2) ? 0x37f : 0x37f | random_below(4) << 10;
	uint16_t status = (-x87_values & 7) << 11 | (random_word() & 0x3f), tags = 0xffff >> 2 * x87_values;

	memset(machine, 0, sizeof *machine);
	for (size_t i = 0; i < 16; i++)
		machine->integers[i] = random_word();
	for (size_t i = 0; i < 8; i++)
		machine->masks[i] = random_word();
	for (size_t i = 0; i < 32; i++)
		for (size_t byte = 0; byte < vector_bytes; byte++)
			machine->vectors[i][byte] = random_word();
	machine->flags = random_word() & ARITHMETIC_FLAGS;
	machine->mxcsr = 0x1f80 | (random_word() & (random_below(2) ? 0x3f : 0xe07f));
	memcpy(machine->x87, &control, sizeof control);
	memcpy(machine->x87 + 4, &status, sizeof status);
	memcpy(machine->x87 + 8, &tags, sizeof tags);
	for (size_t i = 0; i < (size_t)x87_values; i++) {
		long double value = (long double)random_word() / 3;

		memcpy(machine->x87 + X87_ENVIRONMENT + X87_REGISTER * i, &value, X87_REGISTER);
	}
}

static void assert_same(const void *expected, const void *got, size_t size, const char *what, const char *part,
			size_t n)
{
	if (memcmp(expected, got, size) != 0)
		fail_msg("%s: %s %zu differs", what, part, n);
}

void assert_same_machine(const struct machine *expected, const struct machine *got, const char *what)
{
	unsigned top = expected->x87[5] >> 3 & 7, tags = expected->x87[8] | expected->x87[9] << 8;

	for (size_t i = 0; i < 16; i++)
		assert_same(&expected->integers[i], &got->integers[i], 8, what, "integer register", i);
	assert_same(&expected->flags, &got->flags, 8, what, "flags", 0);
	assert_same(&expected->mxcsr, &got->mxcsr, 4, what, "mxcsr", 0);
	for (size_t i = 0; i < 3; i++)
		assert_same(expected->x87 + 4 * i, got->x87 + 4 * i, 2, what, "x87 environment word", i);
	for (size_t i = 0, at = X87_ENVIRONMENT; i < 8; i++, at += X87_REGISTER)
		if ((tags >> 2 * ((top + i) % 8) & 3) != 3)
			assert_same(expected->x87 + at, got->x87 + at, X87_REGISTER, what, "x87 register", i);
	for (size_t i = 0; machine_vector_bytes == 64 && i < 8; i++)
		assert_same(&expected->masks[i], &got->masks[i], 8, what, "mask register", i);
	for (size_t i = 0; i < (machine_vector_bytes == 64 ? 32 : 16); i++)
		assert_same(expected->vectors[i], got->vectors[i], machine_vector_bytes, what, "vector register", i);
}
