/* Random instruction sequences do the same in place and with random probes on them. */
#include <sys/mman.h>
#include <sys/syscall.h>

#include "machine.h"

#define PROGRAMS 100
#define STEPS 14
#define STATES 6
#define PAGE 4096
#define DATA_BYTES 512
#define RED_ZONE_COPY 384 /* offsets into the data */
#define HELPER_POINTER 376
#define OPERAND_BYTES 256

#define PUT(...) put((const uint8_t[]){__VA_ARGS__}, sizeof((const uint8_t[]){__VA_ARGS__}))
#define INSN(...) (start(), PUT(__VA_ARGS__))

static uint8_t *text, *data, *here, *helper, *starts[8 * STEPS];
static size_t start_count;

static void start(void)
{
	starts[start_count++] = here;
}

static void put(const void *bytes, size_t size)
{
	here = mempcpy(here, bytes, size);
}

static void put_random(size_t size)
{
	uint64_t word = random_word();

	put(&word, size);
}

/* A displacement, and then a random immediate. */
static void put_relative(const uint8_t *target, size_t immediate_size)
{
	int32_t displacement = (int32_t)(target - (here + 4 + immediate_size));

	put(&displacement, sizeof displacement);
	put_random(immediate_size);
}

static uint8_t any_register(void)
{
	size_t reg = random_below(7);

	return reg + (reg >= M_RSP);
}

static uint8_t any_rex(void)
{
	return 0x40 | (random_word() & 0xd);
}

static uint8_t any_operation(void)
{
	return random_below(8) << 3;
}

static void put_pc_relative(void)
{
	size_t immediate_size = 0;

	switch (random_below(machine_vector_bytes == 64 ? 11 : machine_vector_bytes == 32 ? 9 : 8)) {
	case 0:
		INSN(any_rex(), any_operation() | 1 | (random_word() & 2), any_register() << 3 | 5);
		break;
	case 1:
		INSN(any_rex(), 0x8d, any_register() << 3 | 5); /* lea */
		break;
	case 2:
		INSN(0x80, any_operation() | 5);
		immediate_size = 1;
		break;
	case 3:
		INSN(0x66, 0xc7, 5); /* movw */
		immediate_size = 2;
		break;
	case 4:
		INSN(0xf0, 0x48, 0x81, 5); /* lock addq */
		immediate_size = 4;
		break;
	case 5:
		INSN(0xf7, 5); /* test */
		immediate_size = 4;
		break;
	case 6:
		INSN(0x66, 0x0f, 0x70, any_register() << 3 | 5); /* pshufd */
		immediate_size = 1;
		break;
	case 7:
		INSN(0x0f, 0x58, any_register() << 3 | 5); /* addps */
		break;
	case 8:
		INSN(0xc4, 0xe3, 0x7d, 0x0c, any_register() << 3 | 5); /* vblendps */
		immediate_size = 1;
		break;
	case 9:
		INSN(0x62, 0xe3, 0x7d, 0x49, 0x25, any_register() << 3 | 5); /* vpternlogd, masked */
		immediate_size = 1;
		break;
	default:
		INSN(0xc4, 0xe1, 0xf8, 0x90, any_register() << 3 | 5); /* kmovq */
	}
	put_relative(data + 16 * random_below(OPERAND_BYTES / 16), immediate_size);
}

static void put_plain(void)
{
	switch (random_below(9)) {
	case 0:
		INSN(any_rex(), any_operation() | 1, 0xc0 | any_register() << 3 | any_register());
		break;
	case 1:
		INSN(any_operation() | 1, 0xc0 | any_register() << 3 | any_register());
		break;
	case 2:
		INSN(0x0f, 0x90 | random_below(16), 0xc0 | any_register()); /* setcc */
		break;
	case 3: /* xchg with the red zone */
		INSN(0x48, 0x87, 0x44 | any_register() << 3, 0x24, -8 * (1 + random_below(16)));
		break;
	case 4:
		INSN((const uint8_t[]){0x90, 0x91, 0x99, 0x9f, 0xf5, 0xfc, 0xfd}[random_below(7)]);
		break;
	case 5:
		INSN(0x48, 0xb8 | any_register()); /* movabs */
		put_random(8);
		break;
	default:
		put_pc_relative();
	}
}

/* A branch of any kind over one instruction. */
static void put_branch(void)
{
	uint8_t condition = random_below(16), *from;
	size_t size = 1;

	switch (random_below(7)) {
	case 0:
		INSN(0x70 | condition, 0);
		break;
	case 1:
		INSN(0x3e, 0x0f, 0x80 | condition, 0, 0, 0, 0);
		size = 4;
		break;
	case 2:
		INSN(0xe0 | condition % 4, 0); /* loop and jrcxz */
		break;
	case 3:
		INSN(0x67, 0xe0 | condition % 4, 0);
		break;
	case 4:
		INSN(0xeb, 0);
		break;
	default:
		INSN(0x48, 0x8d, 0x05, 0, 0, 0, 0); /* lea to rax */
		size = 4;
	}
	from = here;
	if (starts[start_count - 1][0] == 0x48 && condition % 2) {
		INSN(0x3e, 0xff, 0xe0); /* notrack jmp *%rax */
	} else if (starts[start_count - 1][0] == 0x48) {
		INSN(0x48, 0x89, 0x44, 0x24, -128);
		INSN(0xff, 0x64, 0x24, -128); /* jmp through the red zone */
	}
	put_plain();
	from[-size] = here - from;
}

static void put_call(void)
{
	switch (random_below(4)) {
	case 0:
		INSN(0xe8);
		put_relative(helper, 0);
		break;
	case 1:
		INSN(0xff, 0x15);
		put_relative(data + HELPER_POINTER, 0);
		break;
	case 2:
		INSN(0x4c, 0x8d, 0x25); /* lea to r12 */
		put_relative(helper, 0);
		INSN(0x41, 0xff, 0xd4);
		break;
	default:
		INSN(0xff, 0x35); /* push */
		put_relative(data + HELPER_POINTER, 0);
		INSN(0xff, 0x14, 0x24); /* call *(%rsp) */
		INSN(0x58 | any_register());
	}
}

static void put_step(void)
{
	switch (random_below(10)) {
	case 0:
	case 1:
		put_branch();
		break;
	case 2:
		put_call();
		break;
	case 3:
		INSN(random_below(2) ? 0x9c : 0x50 | any_register()); /* pushf or push */
		INSN(0x58 | any_register());
		break;
	case 4:
		INSN(0xb8, SYS_getuid, 0, 0, 0);
		INSN(0x0f, 0x05);
		break;
	default:
		put_plain();
	}
}

/* The program starts by filling its red zone, and ends by copying that to the data. */
static const uint8_t *generate(void)
{
	const uint8_t *entry;

	helper = text;
	here = text;
	start_count = 0;
	/* It shows its return address, and uses the stack as any callee may. */
	PUT(0x48, 0x8b, 0x14, 0x24, 0x52, 0x5a, 0xc3);
	entry = here += 16 + random_below(64);
	for (int slot = 1; slot <= 16; slot++)
		PUT(0x48, 0x89, 0x44 | any_register() << 3, 0x24, -8 * slot);
	for (int step = 0; step < STEPS; step++)
		put_step();
	for (size_t slot = 1; slot <= 16; slot++) {
		PUT(0x4c, 0x87, 0x7c, 0x24, -8 * slot, 0x4c, 0x89, 0x3d);
		put_relative(data + RED_ZONE_COPY + 8 * (slot - 1), 0);
	}
	PUT(0xc3);
	return entry;
}

struct outcome {
	struct machine machine;
	uint8_t data[DATA_BYTES];
};

static void run(const void *entry, const struct outcome *from, struct outcome *to)
{
	memcpy(data, from->data, DATA_BYTES);
	machine_run(entry, &from->machine, &to->machine);
	memcpy(to->data, data, DATA_BYTES);
}

static struct probe *attach_any_kind(const void *address, struct tally *tally)
{
	probe_handler *handler = random_below(2) ? tally_entry : rude_entry;
	size_t kind = random_below(4);

	return attach_at(address, (struct probe_opts)PROBE_OPTS(.on_entry = kind & 1 ? handler : NULL,
								.on_after = kind & 2 ? handler : NULL, .data = tally,
								.flags = random_below(16) ? 0 : PROBE_FORCE_TRAP));
}

static void check_program(int number, struct tally *tally)
{
	static struct outcome before[STATES], expected[STATES], got;
	struct probe *probes[STEPS];
	uint8_t original[PAGE];
	const uint8_t *entry;
	char what[32];

	snprintf(what, sizeof what, "program %d", number);
	assert_int_equal(mprotect(text, PAGE, PROT_READ | PROT_WRITE), 0);
	entry = generate();
	assert_int_equal(mprotect(text, PAGE, PROT_READ | PROT_EXEC), 0);
	memcpy(original, text, PAGE);
	for (size_t i = 0; i < STATES; i++) {
		machine_randomize(&before[i].machine, 16 << i % 3, (int)i);
		before[i].machine.integers[M_RCX] &= i < 2 ? 1 : i < 3 ? 0xffffffff00000001 : ~0UL;
		for (size_t byte = 0; byte < DATA_BYTES; byte++)
			before[i].data[byte] = random_word();
		memcpy(before[i].data + HELPER_POINTER, (void *)&helper, sizeof helper);
		run(entry, &before[i], &expected[i]);
	}
	for (size_t i = 0; i < STEPS; i++)
		probes[i] = attach_any_kind(starts[random_below(start_count)], tally);
	for (size_t i = 0; i < STEPS; i++) {
		run(entry, &before[i % STATES], &got);
		assert_same_machine(&expected[i % STATES].machine, &got.machine, what);
		assert_memory_equal(expected[i % STATES].data, got.data, DATA_BYTES);
		detach(probes[i]);
	}
	assert_memory_equal(original, text, PAGE);
}

TEST(random_sequences_run_the_same_when_probed)
{
	struct tally tally = {0};

	text = mmap(NULL, (size_t)2 * PAGE, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	data = text + PAGE;
	for (int number = 0; number < PROGRAMS; number++)
		check_program(number, &tally);
	assert_true(tally.entries > (long)PROGRAMS * STEPS);
}
