/*
 * Random instruction sequences leave the same registers, flags and memory whether they run in place or with every
 * instruction displaced. PROBE_TEST_SEED and PROBE_TEST_ROUNDS choose other and more of them.
 */
#include <inttypes.h>
#include <sys/mman.h>

#include "base/util.h"
#include "decode.h"
#include "machine.h"

#define LENGTH 48
#define STATES 3
#define SCRATCH 128 /* bytes of stack that a sequence works on */
#define AREA ((size_t)65536)

#define RET 0xd65f03c0

/* The code, and after it the constants that it may load, fill one area. The detours have a second. */
struct sequence {
	uint32_t *words;
	size_t count, first, end; /* the random instructions are those from `first` to `end` */
	uint64_t seed;
};

static uint8_t memory[SCRATCH];

static uint32_t pick(struct sequence *sequence, uint32_t below)
{
	return random_word(&sequence->seed) % below;
}

static void put(struct sequence *sequence, uint32_t word)
{
	sequence->words[sequence->count++] = word;
}

/* Opcodes, and the bits that may be anything. */
static const uint32_t computations[][2] = {
	{0x11000000, 0xc07ffdef}, /* add, sub immediate, not on sp */
	{0x31000000, 0xc07ffdff}, /* adds, subs immediate */
	{0x0a000000, 0xe0ff7fff}, /* logical */
	{0x0b000000, 0xe05f7fff}, /* add, sub shifted */
	{0x1a000000, 0xe01f03ff}, /* adc, sbc */
	{0x1a800000, 0xc01ff7ff}, /* csel and its kin */
	{0x3a400000, 0xc01ffbef}, /* ccmp, ccmn */
	{0x1b000000, 0x801fffff}, /* madd, msub */
	{0xd2800000, 0x207fffff}, /* movz, movk */
	{0x10000000, 0xe0ffffff}, /* adr, adrp */
	{0x9e660000, 0x000103ff}, /* fmov between the two kinds of register */
	{0x1e600800, 0x001f33ff}, /* fmul, fdiv, fadd, fsub */
	{0x1e602000, 0x001f03e0}, /* fcmp */
	{0x4e208400, 0x20df03ff}, /* add, sub vectors */
};

static void put_access(struct sequence *sequence)
{
	uint32_t any = (uint32_t)random_word(&sequence->seed);

	if (any & 0x100) /* ldr, str of w, x, s or d at sp */
		put(sequence, 0xb90003e0 | (any & 0x44403c1f));
	else /* ldp, stp of two different x registers at sp */
		put(sequence, 0xa90007e0 | (any & 0x0043f81e));
}

/* To a later instruction, so that every sequence ends. */
static uint32_t ahead(struct sequence *sequence)
{
	return 1 + pick(sequence, MIN(sequence->end - sequence->count, 4));
}

static void put_random(struct sequence *sequence)
{
	uint32_t any = (uint32_t)random_word(&sequence->seed);
	const uint32_t *computation = computations[pick(sequence, COUNT_OF(computations))];

	switch (pick(sequence, 14)) {
	case 0: /* b, bl */
		put(sequence, 0x14000000 | (any & 0x80000000) | ahead(sequence));
		break;
	case 1: /* b.cond */
		put(sequence, 0x54000000 | (any & 15) | ahead(sequence) << 5);
		break;
	case 2: /* cbz, cbnz */
		put(sequence, 0x34000000 | (any & 0x8100001f) | ahead(sequence) << 5);
		break;
	case 3: /* tbz, tbnz */
		put(sequence, 0x36000000 | (any & 0x81f8001f) | ahead(sequence) << 5);
		break;
	case 4: /* a literal of any kind */
	case 5:
		any &= any >> 30 == 3 ? 0xc000001f : 0xc400001f;
		put(sequence, 0x18000000 | any | (1024 + pick(sequence, 64) - (uint32_t)sequence->count) << 5);
		break;
	case 6:
	case 7:
		put_access(sequence);
		break;
	default:
		put(sequence, computation[0] | (any & computation[1]));
	}
}

/* Copies the scratch memory from or to `memory` through x0 and x1, which are kept above it meanwhile. */
static void put_copy(struct sequence *sequence, bool out)
{
	put(sequence, 0xa90007e0 | SCRATCH / 8 << 15);			     /* stp x0,x1,[sp,#SCRATCH] */
	put(sequence, 0x58000000 | (1022 - (uint32_t)sequence->count) << 5); /* ldr x0,=memory */
	for (uint32_t at = 0; at < SCRATCH / 8; at++) {
		put(sequence, 0xf9400001 | at << 10 | (out ? 0x3e0 : 0)); /* ldr x1 */
		put(sequence, 0xf9000001 | at << 10 | (out ? 0 : 0x3e0)); /* str x1 */
	}
	put(sequence, 0xa94007e0 | SCRATCH / 8 << 15); /* ldp x0,x1,[sp,#SCRATCH] */
}

static void protect(const struct sequence *sequence, int protection)
{
	assert_int_equal(mprotect(sequence->words, 2 * AREA, PROT_READ | protection), 0);
	if (protection == PROT_EXEC)
		__builtin___clear_cache((char *)sequence->words, (char *)sequence->words + 2 * AREA);
}

static void generate(struct sequence *sequence)
{
	protect(sequence, PROT_WRITE);
	sequence->count = 0;
	put(sequence, 0xf81f0ffe);			  /* str x30,[sp,#-16]! */
	put(sequence, 0xd10003ff | (SCRATCH + 16) << 10); /* sub sp,sp */
	put_copy(sequence, false);
	sequence->first = sequence->count;
	sequence->end = sequence->first + LENGTH;
	while (sequence->count < sequence->end)
		put_random(sequence);
	put(sequence, 0xca1e03bd); /* eor x29,x29,x30 */
	put_copy(sequence, true);
	put(sequence, 0x910003ff | (SCRATCH + 16) << 10); /* add sp,sp */
	put(sequence, 0xf84107fe);			  /* ldr x30,[sp],#16 */
	put(sequence, RET);
	memcpy(&sequence->words[1022], &(uint8_t *){memory}, sizeof(void *));
	for (size_t i = 1024; i < 1024 + 68; i++)
		sequence->words[i] = (uint32_t)random_word(&sequence->seed);
	protect(sequence, PROT_EXEC);
}

static void displace_directly(struct sequence *sequence)
{
	uint8_t *detour = (uint8_t *)sequence->words + AREA;

	protect(sequence, PROT_WRITE);
	for (uint32_t *site = sequence->words + sequence->first; site < sequence->words + sequence->end; site++) {
		struct detour_request request = {.address = (uintptr_t)site, .span = sizeof *site};
		struct detour_layout layout;
		size_t size;

		memcpy(request.original, site, sizeof *site);
		assert_null(arch_build_detour(&request, (uintptr_t)detour, detour, &size, &layout, NULL));
		arch_encode_hop((uint8_t *)site, (uintptr_t)site, (uintptr_t)detour);
		detour += size;
	}
	protect(sequence, PROT_EXEC);
}

static struct tally tally;

static void displace_by_probes(struct sequence *sequence)
{
	for (size_t i = sequence->first; i < sequence->end; i++) {
		uint32_t kind = pick(sequence, 16);

		attach_at(sequence->words + i,
			  (struct probe_opts)PROBE_OPTS(.on_entry = kind & 1 ? rude_entry : NULL,
							.on_after = kind & 2 ? rude_return : NULL, .data = &tally,
							.flags = kind >= 12 ? PROBE_FORCE_TRAP : PROBE_NO_TRAP));
	}
}

static void run(const struct sequence *sequence, uint64_t seed, struct machine *machine)
{
	machine_randomise(machine, widest_mode(), &seed);
	for (size_t i = 0; i < SCRATCH; i++)
		memory[i] = random_word(&seed);
	machine_run(machine, sequence->words);
}

static uint64_t setting(const char *name, uint64_t otherwise)
{
	return getenv(name) ? strtoull(getenv(name), NULL, 0) : otherwise;
}

static void compare(uint64_t rounds, void (*displace)(struct sequence *))
{
	static struct machine expected[STATES], got;
	uint8_t expected_memory[STATES][SCRATCH];

	for (uint64_t seed = setting("PROBE_TEST_SEED", 1); rounds--; seed++) {
		struct sequence sequence = {mmap(NULL, 2 * AREA, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0),
					    .seed = seed << 32};
		char what[32];

		snprintf(what, sizeof what, "seed %" PRIu64, seed);
		generate(&sequence);
		for (size_t i = 0; i < STATES; i++) {
			run(&sequence, seed * STATES + i, &expected[i]);
			memcpy(expected_memory[i], memory, SCRATCH);
		}
		displace(&sequence);
		for (size_t i = 0; i < STATES; i++) {
			run(&sequence, seed * STATES + i, &got);
			assert_same_machine(&got, &expected[i], what);
			if (memcmp(memory, expected_memory[i], SCRATCH) != 0)
				fail_msg("%s: the memory differs", what);
		}
		if (displace == displace_directly)
			munmap(sequence.words, 2 * AREA);
	}
}

TEST(displaced_sequences_compute_the_same)
{
	compare(setting("PROBE_TEST_ROUNDS", 200), displace_directly);
}

TEST(sequences_with_a_probe_on_every_instruction_compute_the_same)
{
	compare(setting("PROBE_TEST_ROUNDS", 200) / 50 + 1, displace_by_probes);
	assert_true(tally.entries > 0 && tally.returns > 0);
}

#define WORDS 4000

static sigjmp_buf faulted;

static void on_fault(int signal)
{
	siglongjmp(faulted, 1);
}

/* With the base register, if there is one, in the middle of some memory. Returns false if the word cannot run. */
static bool run_word(const struct insn *insn, const struct machine *start, struct machine *machine)
{
	static _Alignas(64) uint8_t area[2 * AREA];

	*machine = *start;
	if (insn_is(insn, 0x0a000000, 0x08000000) && !insn_is_literal(insn))
		machine->x[insn_rn(insn)] = (uintptr_t)area + AREA;
	if (sigsetjmp(faulted, 1))
		return false;
	machine_run(machine, (void *)insn->address);
	return true;
}

/* The handler analysis rests on this. */
TEST(plain_instructions_write_only_the_registers_that_the_decoder_names)
{
	struct sequence sequence = {mmap(NULL, 2 * AREA, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0),
				    .seed = setting("PROBE_TEST_SEED", 1)};
	struct code_view code = {(uint8_t *)sequence.words, AREA, (uintptr_t)sequence.words};
	static struct machine start, got, expected;
	struct insn insn;
	size_t ran = 0;

	while (sequence.count < (size_t)2 * WORDS) {
		sequence.words[sequence.count] = (uint32_t)random_word(&sequence.seed);
		decode(code, INSN_SIZE * sequence.count, &insn);
		if (insn.plain && insn.flow == FLOW_NEXT &&
		    !((insn.reads | insn.writes) & (BIT_OF(X30) | BIT_OF(SP)))) {
			sequence.count++;
			put(&sequence, RET);
		}
	}
	protect(&sequence, PROT_EXEC);
	signal(SIGILL, on_fault);
	signal(SIGSEGV, on_fault);
	signal(SIGBUS, on_fault);
	machine_randomise(&start, MODE_NEON, &sequence.seed);
	for (size_t i = 0; i < WORDS; i++) {
		struct insn nothing;
		char what[16];

		decode(code, 8 * i, &insn);
		nothing = insn;
		nothing.address += INSN_SIZE;
		if (!run_word(&insn, &start, &got) || !run_word(&nothing, &start, &expected))
			continue;
		for (unsigned n = 0; n < X30; n++)
			expected.x[n] = insn.writes & BIT_OF(n) ? got.x[n] : expected.x[n];
		expected.nzcv = got.nzcv;
		snprintf(what, sizeof what, "%#x", insn.word);
		assert_same_machine(&got, &expected, what);
		ran++;
	}
	assert_true(ran > WORDS / 4);
}
