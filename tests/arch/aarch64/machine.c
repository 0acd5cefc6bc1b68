#include "machine.h"

#include <inttypes.h>
#include <sys/auxv.h>

_Static_assert(offsetof(struct machine, nzcv) == M_NZCV && offsetof(struct machine, mode) == M_MODE &&
		       offsetof(struct machine, vectors) == M_VECTORS,
	       "offsets");

#define FPSR_FLAGS 0x0800009f
#define FPCR_MODES 0x03c00000

uint64_t random_word(uint64_t *seed)
{
	uint64_t word = *seed += UINT64_C(0x9e3779b97f4a7c15);

	word = (word ^ word >> 32) * UINT64_C(0xd6e8feb86659fd93);
	word = (word ^ word >> 32) * UINT64_C(0xd6e8feb86659fd93);
	return word ^ word >> 32;
}

/* A quarter of the registers are zero, so that branches go both ways. */
void machine_randomise(struct machine *machine, int mode, uint64_t *seed)
{
	for (size_t n = 0; n < 31; n++)
		machine->x[n] = random_word(seed) % 4 ? random_word(seed) : 0;
	machine->nzcv = random_word(seed) & 0xf0000000;
	machine->fpsr = random_word(seed) & FPSR_FLAGS;
	machine->fpcr = random_word(seed) & FPCR_MODES;
	machine->mode = mode;
	machine->sp = 0;
	for (size_t at = 0; at < sizeof machine->vectors; at += 8)
		memcpy(machine->vectors + at, &(uint64_t){random_word(seed)}, 8);
}

int widest_mode(void)
{
	return getauxval(AT_HWCAP) & HWCAP_SVE ? MODE_SVE : MODE_NEON;
}

void assert_same_machine(const struct machine *got, const struct machine *expected, const char *what)
{
	static const char *const others[] = {"nzcv", "fpsr", "fpcr", "mode", "sp"};
	uint64_t a[36], b[36];

	memcpy(a, got, sizeof a);
	memcpy(b, expected, sizeof b);
	for (size_t n = 0; n < 36; n++)
		if (a[n] != b[n] && n < 31)
			fail_msg("%s: x%zu is %#" PRIx64 ", not %#" PRIx64, what, n, a[n], b[n]);
		else if (a[n] != b[n])
			fail_msg("%s: %s is %#" PRIx64 ", not %#" PRIx64, what, others[n - 31], a[n], b[n]);
	if (memcmp(got->vectors, expected->vectors, sizeof got->vectors) != 0)
		fail_msg("%s: the vector registers differ", what);
}
