/*
 * Random instruction sequences leave the same registers, flags and memory in place as with a probe on each instruction.
 * SEED and ROUNDS in the environment choose other ones, and more.
 */
#include <inttypes.h>

#include "machine.h"

#define STEPS 10
#define STATES 6
#define WORDS_MAX (STEPS * 6 + 1)

static unsigned below(unsigned limit)
{
	return (random_number() >> 16) % limit;
}

#define PICK(...) ((const uint16_t[]){__VA_ARGS__}[below(COUNT(((const uint16_t[]){__VA_ARGS__})))])

/* Mostly the registers that detours use. */
static unsigned any_register(void)
{
	return PICK(0, 2, 3, 3, 4, 5, 8, 9, 10, 11, 11, 12, 12, 14, 31);
}

/* Functions, so that the compiler cannot order the draws. */
static uint32_t x_form(unsigned opcode, unsigned extended, unsigned (*field)(void))
{
	unsigned rt = field(), ra = field(), rb = field();

	return X_FORM(opcode, rt, ra, rb, extended);
}

static unsigned any_field(void)
{
	return below(32);
}

static uint32_t plain_instruction(void)
{
	unsigned rt = any_register(), bit = below(2), word = below(16);

	switch (below(9)) {
	case 0: /* addc, adde, subfe, add, mulld, with and without OE and Rc */
		return x_form(31, PICK(10, 138, 136, 266, 233, 522, 650, 778, 745), any_register) | bit;
	case 1: /* and, xor, srad, sld */
		return x_form(31, PICK(28, 316, 794, 27), any_register) | bit;
	case 2: /* crxor, cror, creqv */
		return x_form(19, PICK(193, 449, 289), any_field);
	case 3:
		return MFSPR(rt, bit ? TO_LR : word % 2 ? TO_CTR : 1);
	case 4:
		return MTSPR(bit ? TO_LR : TO_CTR, rt);
	case 5: /* ld and std, in the red zone */
		return D_FORM(bit ? 58 : 62, rt, 1, -288 + 16 * (int)word + 32 * (word > 8));
	case 6: /* lwz, stb, lfd, stfd */
		return D_FORM(PICK(32, 38, 50, 54), rt, 30, 8 * word);
	case 7: /* fadd, fdiv */
		return x_form(63, PICK(21, 18), any_field) | bit;
	default: /* vaddsws, which sets VSCR, and vxor */
		return x_form(4, PICK(448, 610), any_field);
	}
}

/* A step is what no branch enters. Direct branches are aimed once all steps are placed. */
static void put_step(struct program *program, const void *data)
{
	unsigned bo = branch_options[below(COUNT(branch_options))], bi = below(32), link = below(2),
		 rt = any_register();
	unsigned choice = below(10);

	if (choice < 2) {
		put(program, BC(bo, bi, 0) | link);
	} else if (choice == 2) {
		put(program, B(0) | link);
	} else if (choice == 3) {
		put_target(program, bo & 4 ? TO_CTR : TO_LR, 2);
		put(program, (bo & 4 ? BCCTR(bo, bi) : BCLR(bo, bi)) | link);
		put(program, plain_instruction());
	} else if (choice == 4 && has_power9()) {
		unsigned distance = below(1 << 16);

		put(program, ADDPCIS(rt, distance));
	} else if (choice == 5 && has_power10() && (uintptr_t)program->at % 64 != 60) {
		put_relative(program, link, link ? 14 : 57, rt, data);
	} else {
		put(program, plain_instruction());
	}
}

static void generate(struct program *program)
{
	uint32_t *steps[STEPS + 1];

	program->at = program->start;
	for (int i = 0; i < STEPS; i++) {
		steps[i] = program->at;
		put_step(program, program->start - 8);
	}
	steps[STEPS] = program->at;
	finish(program);
	for (int i = 0; i < STEPS; i++) {
		struct program branch = {NULL, steps[i]};
		unsigned opcode = *steps[i] >> 26, to = i + 1 + below(i + 2 < STEPS ? 3 : 1);

		if ((opcode == 16 || opcode == 18) && !(*steps[i] & 0xfffc))
			put(&branch, *steps[i] | 4 * (steps[to] - steps[i]));
	}
}

static void check_sequence(struct program *program, uint64_t seed)
{
	struct machine before[STATES], expected[STATES];
	struct probe *probes[WORDS_MAX];
	size_t count = 0;
	char what[32];

	snprintf(what, sizeof what, "seed %" PRIu64, seed);
	random_seed(seed);
	generate(program);
	for (int i = 0; i < STATES; i++) {
		before[i] = random_machine();
		before[i].ctr = i % 2 ? before[i].ctr : 1;
		expected[i] = run_program(program, before[i]);
	}
	for (uint32_t *site = program->start; site < program->at;) {
		size_t words = *site >> 26 == 1 ? 2 : 1;
		enum kind kind = below(KINDS);

		probes[count++] = attach_at(site, probe_of(kind, PICK(BEFORE, BEFORE, AFTER, BEFORE | AFTER)));
		site += words;
	}
	for (int i = 0; i < STATES; i++) {
		struct machine got = run_program(program, before[i]);

		assert_same(&expected[i], &got, what);
	}
	assert_true(take_hits(probes[0]) >= STATES);
	while (--count)
		take_hits(probes[count]);
}

static uint64_t setting(const char *name, uint64_t otherwise)
{
	return getenv(name) ? strtoull(getenv(name), NULL, 0) : otherwise;
}

TEST(displaced_sequences_do_what_they_do_in_place)
{
	struct program program = new_program();

	/* This trap stays, so that the library does not take and give back SIGTRAP in each round. */
	attach_at(machine_body, probe_of(TRAP, BEFORE));
	for (uint64_t round = 0; round < setting("ROUNDS", 25); round++)
		check_sequence(&program, setting("SEED", 1) + round);
}
