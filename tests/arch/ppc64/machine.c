#include "machine.h"

#include <inttypes.h>
#include <sys/auxv.h>
#include <sys/mman.h>

#define PROGRAM_ROOM (1 << 16)
#define XER_BITS 0xe000007f
#define FPSCR_BITS 0x7f003 /* the rounding mode and the last result's class */
#define FPSCR_DECIMAL_ROUNDING (UINT64_C(7) << 32)
#define FPSCR_INEXACT 0x82000000
#define VSCR_BITS 0x10001

_Static_assert(offsetof(struct machine, vscr) == M_VSCR && offsetof(struct machine, red_zone) == M_RED_ZONE, "layout");

void machine_call(struct machine *machine);
extern const uint32_t machine_done[];
probe_handler wreck_minimal, wreck_light, wreck_wide, wreck_full;

const uint8_t branch_options[17] = {0, 2, 4, 6, 7, 8, 10, 12, 14, 15, 16, 18, 20, 24, 25, 26, 27};
uint64_t hits;

static uint64_t random_state = 1;
static struct machine running;

void random_seed(uint64_t seed)
{
	random_state = seed;
}

uint64_t random_number(void)
{
	random_state = random_state * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
	return (random_state ^ random_state >> 29) * UINT64_C(0x9e3779b97f4a7c15) ^ random_state >> 32;
}

struct machine random_machine(void)
{
	static uint64_t fpscr_bits;
	struct machine machine;

	/* qemu-user cuts FPSCR to 32 bits whenever it restores a context, with or without probes. */
	if (!fpscr_bits)
		fpscr_bits = FPSCR_BITS | (is_emulated() ? 0 : FPSCR_DECIMAL_ROUNDING);
	for (size_t i = 0; i < sizeof machine / 8; i++)
		memcpy((char *)&machine + 8 * i, &(uint64_t){random_number()}, 8);
	machine.gpr[1] = machine.gpr[13] = machine.unused = 0;
	machine.gpr[30] = (uintptr_t)running.memory;
	machine.cr &= UINT32_MAX;
	machine.xer &= XER_BITS;
	machine.fpscr = (machine.fpscr & fpscr_bits) | (machine.lr & 1 ? FPSCR_INEXACT : 0);
	machine.vscr[0] &= VSCR_BITS;
	machine.vscr[1] = machine.vscr[2] = machine.vscr[3] = 0;
	return machine;
}

static struct machine run(void (*call)(struct machine *), struct machine machine)
{
	running = machine;
	call(&running);
	return running;
}

struct machine run_body(struct machine machine)
{
	return run(machine_call, machine);
}

static size_t harness_size(const uint32_t *up_to)
{
	return (uintptr_t)up_to - (uintptr_t)machine_call;
}

struct program new_program(void)
{
	char *room = mmap(NULL, PROGRAM_ROOM, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	struct program program = {(uint32_t *)room, (uint32_t *)room};

	assert_true(room != MAP_FAILED);
	for (const uint32_t *word = (const uint32_t *)machine_call; word != machine_body; word++)
		put(&program, *word);
	program.start = program.at;
	return program;
}

void put(struct program *program, uint32_t word)
{
	*program->at = word;
	__asm__ volatile("dcbst 0,%0\n\tsync\n\ticbi 0,%0\n\tsync\n\tisync" : : "r"(program->at) : "memory");
	program->at++;
}

static char *harness_of(const struct program *program)
{
	return (char *)program->start - harness_size(machine_body);
}

void finish(struct program *program)
{
	put(program, B(harness_of(program) + harness_size(machine_done) - (char *)program->at));
}

struct machine run_program(const struct program *program, struct machine machine)
{
	return run((void (*)(struct machine *))harness_of(program), machine);
}

void put_relative(struct program *program, bool modified, unsigned opcode, unsigned rt, const void *target)
{
	int64_t distance = (const char *)target - (char *)program->at;

	assert_int_not_equal((uintptr_t)program->at % 64, 60);
	put(program, (modified ? 0x06100000 : 0x04100000) | (distance >> 16 & 0x3ffff));
	put(program, D_FORM(opcode, rt, 0, distance));
}

void put_target(struct program *program, unsigned spr, int ahead)
{
	put(program, BC(20, 31, 4) | LINK);
	put(program, MFSPR(12, TO_LR));
	/* A branch ignores the low bits. */
	put(program, ADDI(12, 12, 12 + 4 * ahead + 1));
	put(program, MTSPR(spr, 12));
}

void assert_same(const struct machine *expected, const struct machine *got, const char *what)
{
	for (size_t at = 0; at < sizeof *got; at += 8) {
		uint64_t a, b;

		memcpy(&a, (const char *)expected + at, sizeof a);
		memcpy(&b, (const char *)got + at, sizeof b);
		if (a != b)
			fail_msg("%s: byte %zu of the machine has %#" PRIx64 ", not %#" PRIx64, what, at, b, a);
	}
}

bool has_power9(void)
{
	return getauxval(AT_HWCAP2) & PPC_FEATURE2_ARCH_3_00;
}

bool has_power10(void)
{
	return getauxval(AT_HWCAP2) & PPC_FEATURE2_ARCH_3_1;
}

struct probe_opts probe_of(enum kind kind, unsigned moments)
{
	static probe_handler *const by_kind[KINDS] = {wreck_minimal, wreck_light, wreck_wide,
						      wreck_full,    NULL,	  wreck_full};

	return (struct probe_opts)PROBE_OPTS(.on_entry = moments & BEFORE ? by_kind[kind] : NULL,
					     .on_return = moments & ON_RETURN ? by_kind[kind] : NULL,
					     .on_after = moments & AFTER ? by_kind[kind] : NULL, .data = &hits,
					     .flags = kind == TRAP ? PROBE_FORCE_TRAP : PROBE_NO_TRAP);
}

uint64_t take_hits(struct probe *probe)
{
	uint64_t total = hits + info_of(probe).hits;

	assert_int_equal(info_of(probe).missed, 0);
	detach(probe);
	hits = 0;
	return total;
}
