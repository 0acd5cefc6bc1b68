/* The program cannot tell: the whole processor state survives each path, whatever the handler overwrites. */
#include <fenv.h>

#include "machine.h"

#define ROUNDS 24
#define HANDLER(name, code) ASM_FUNCTION(name, "incq (%rsi);" code "; ret")
/* Small, at about the size of the largest gap for a copy, and past that. */
#define HANDLER_FORMS(name, code) \
	HANDLER(name, code) HANDLER(name##_brief, ".skip 60,0x90;" code) HANDLER(name##_long, ".skip 200,0x90;" code)
#define WRECK_MINIMAL "mov $-1,%rax; mov %rax,%rcx; mov %rax,%rdx; mov %rax,%rsi; add %rax,%rax;"
#define WRECK_LIGHT WRECK_MINIMAL ".irp r,rdi,r8,r9,r10,r11; mov %rax,%\\r; .endr;"

/* clang-format off */
__asm__(".pushsection .text\n.p2align 4\n"
	ASM_FUNCTION(subject, "xchg %ax,%ax; lea 0(%rax),%rax; ret")
	".p2align 4\n"
	/* Fills the red zone from rbx, and afterwards sums it into rbx without touching the flags. */
	ASM_FUNCTION(uses_red_zone,
		".set at,8; .rept 16; mov %rbx,-at(%rsp); lea 1(%rbx,%rbx,2),%rbx; .set at,at+8; .endr\n"
		".globl inside; inside: lea 1(%rdx),%rdx\n"
		".set at,8; .rept 16; mov -at(%rsp),%rbp; lea (%rbp,%rbx,2),%rbx; .set at,at+8; .endr\n"
		".globl last; last: ret")
	".p2align 4\n"
	HANDLER_FORMS(wreck_minimal, WRECK_MINIMAL)
	HANDLER_FORMS(wreck_light, WRECK_LIGHT)
	/* Its store faults unless the stack is aligned. */
	HANDLER(wreck_wide, WRECK_LIGHT ".irp n,0,1,2,3,4,5,6,7; pcmpeqb %xmm\\n,%xmm\\n; .endr; movaps %xmm0,-24(%rsp)")
	ASM_FUNCTION(wreck_sse, ".irp n,0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15; pcmpeqb %xmm\\n,%xmm\\n; .endr;"
		".rept 8; fldpi; .endr; .rept 8; fstp %st; .endr;" WRECK_LIGHT "ret")
	ASM_FUNCTION(wreck_avx, ".irp n,0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15; vcmptrueps %ymm0,%ymm0,%ymm\\n; .endr; ret")
	ASM_FUNCTION(wreck_avx512, ".irp n,0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31;"
		"vpternlogd $255,%zmm0,%zmm0,%zmm\\n; .endr; .irp n,0,1,2,3,4,5,6,7; kxnorq %k0,%k0,%k\\n; .endr; ret")
	ASM_FUNCTION(many_handlers, ".rept 1000; incq (%rsi); ret; .endr; .skip 8,0xcc")
	/* Fills 8 bytes at data + 8, as a compiler clears a struct. */
	HANDLER(fill_forwards, "lea 8(%rsi),%rdi; mov $8,%ecx; mov $1,%al; rep stosb")
	".popsection");
/* clang-format on */
probe_handler wreck_minimal, wreck_minimal_brief, wreck_minimal_long, wreck_light, wreck_light_brief, wreck_light_long,
	wreck_wide, fill_forwards;
void subject(void), uses_red_zone(void), wreck_sse(void), wreck_avx(void), wreck_avx512(void);
extern const char inside[], last[], many_handlers[];

static void wreck_full(struct probe_hit *hit, void *data)
{
	volatile long double third = 1;

	assert_false(__builtin_ia32_readeflags_u64() & DIRECTION_FLAG);
	assert_int_equal(fegetround(), FE_TONEAREST);
	third /= 3;
	assert_true(third > 0.3 && third < 0.4);
	fesetround(FE_UPWARD);
	feraiseexcept(FE_ALL_EXCEPT);
	errno = EDOM;
	++*(long *)data;
	if (machine_vector_bytes == 64)
		wreck_avx512();
	else if (machine_vector_bytes == 32)
		wreck_avx();
	wreck_sse();
}

/* The ABI has the x87 stack empty at a call and two results on it at a return; elsewhere it may be full. */
static void check(const void *code, const void *site, struct probe_opts opts, long per_run, const char *what)
{
	static struct machine before[ROUNDS], expected[ROUNDS], got;
	struct probe *probe;
	long hits = 0;

	for (size_t i = 0; i < ROUNDS; i++) {
		machine_randomize(&before[i], 16 << i % 3, (int)(i % (site == code ? 3 : 9)));
		before[i].flags |= i % 4 ? 0 : DIRECTION_FLAG;
		machine_run(code, &before[i], &expected[i]);
	}
	opts.data = &hits;
	probe = attach_at(site, opts);
	for (size_t i = 0; i < ROUNDS; i++) {
		errno = EXDEV;
		machine_run(code, &before[i], &got);
		assert_int_equal(errno, EXDEV);
		assert_same_machine(&expected[i], &got, what);
	}
	assert_int_equal(per_run ? hits : (long)info_of(probe).hits, ROUNDS * (per_run ? per_run : 1));
	detach(probe);
}

static void check_every_place(probe_handler *handler)
{
	for (uint64_t flags = PROBE_NO_TRAP; flags <= PROBE_FORCE_TRAP; flags++) {
		struct probe_opts entry = PROBE_OPTS(.on_entry = handler, .flags = flags);
		struct probe_opts after = PROBE_OPTS(.on_after = handler, .flags = flags);
		struct probe_opts leave = PROBE_OPTS(.on_return = handler, .flags = flags);
		struct probe_opts both =
			PROBE_OPTS(.on_entry = handler, .on_return = handler, .call_data_size = 48, .flags = flags);

		check(subject, subject, entry, !!handler, "entry");
		check(subject, subject, leave, !!handler, "return");
		check(subject, subject, both, 2L * !!handler, "entry and return");
		check(uses_red_zone, inside, entry, !!handler, "inside");
		check(uses_red_zone, inside, after, !!handler, "after");
		check(uses_red_zone, last, after, !!handler, "after a return");
	}
}

TEST(counting_changes_nothing)
{
	check_every_place(NULL);
}

TEST(a_minimal_handler_changes_nothing)
{
	check_every_place(wreck_minimal);
	check_every_place(wreck_minimal_brief);
	check_every_place(wreck_minimal_long);
}

TEST(a_light_handler_changes_nothing)
{
	check_every_place(wreck_light);
	check_every_place(wreck_light_brief);
	check_every_place(wreck_light_long);
}

TEST(a_wide_handler_changes_nothing)
{
	check_every_place(wreck_wide);
}

TEST(a_full_handler_changes_nothing)
{
	check_every_place(wreck_full);
}

TEST(handlers_on_a_shared_site_change_nothing_in_a_threaded_process)
{
	long hits = 0;

	become_threaded();
	attach_at(subject, handlers(wreck_light, wreck_minimal, &hits));
	check_every_place(wreck_full);
}

TEST(a_handlers_string_instruction_runs_forwards)
{
	struct machine before, after;
	uint64_t data[2] = {0};

	attach_at(subject, handlers(fill_forwards, NULL, data));
	machine_randomize(&before, 16, 0);
	before.flags |= DIRECTION_FLAG;
	for (int i = 0; i < 2; i++)
		machine_run(subject, &before, &after);
	assert_int_equal(data[0], 2);
	assert_int_equal(data[1], 0x0101010101010101);
}

TEST(ever_new_handlers_use_no_more_memory)
{
	long hits = 0, before = 0;

	for (size_t i = 0; i < 1000; i++) {
		struct probe *probe =
			attach_at(subject, handlers((probe_handler *)(many_handlers + 4 * i), NULL, &hits));

		subject();
		detach(probe);
		before = i == 100 ? status_kb("RssAnon") : before;
	}
	assert_int_equal(hits, 1000);
	assert_true(status_kb("RssAnon") < before + 64);
}

static struct machine seen, wanted;

static void exchange(struct probe_hit *hit, const char *name, void *old, const void *new, size_t size)
{
	assert_int_equal(probe_get_register(hit, probe_register(name), old, size), 0);
	assert_int_equal(probe_set_register(hit, probe_register(name), new, size), 0);
}

static void exchange_registers(struct probe_hit *hit, void *resume)
{
	static const char *const names[] = {"rax", "rcx", "rdx", "rbx", NULL,  "rbp", "rsi", "rdi",
					    "r8",  "r9",  "r10", "r11", "r12", "r13", "r14", "r15"};
	char name[16];

	for (size_t i = 0; i < 16; i++)
		if (names[i])
			exchange(hit, names[i], &seen.integers[i], &wanted.integers[i], 8);
	for (int i = 0; i < (machine_vector_bytes == 64 ? 32 : 16); i++) {
		snprintf(name, sizeof name, "xmm%d", i);
		exchange(hit, name, seen.vectors[i], wanted.vectors[i], machine_vector_bytes);
	}
	for (int i = 0; machine_vector_bytes == 64 && i < 8; i++) {
		snprintf(name, sizeof name, "k%d", i);
		exchange(hit, name, &seen.masks[i], &wanted.masks[i], 8);
	}
	exchange(hit, "rflags", &seen.flags, &wanted.flags, 8);
	exchange(hit, "mxcsr", &seen.mxcsr, &wanted.mxcsr, 4);
	if (resume)
		assert_int_equal(probe_resume_at(hit, resume), 0);
}

TEST(every_register_can_be_read_and_written_in_every_phase)
{
	const struct probe_opts phases[] = {
		PROBE_OPTS(.on_entry = exchange_registers),
		PROBE_OPTS(.on_return = exchange_registers),
		PROBE_OPTS(.on_after = exchange_registers),
		PROBE_OPTS(.on_entry = exchange_registers, .data = (char *)subject + 2),
		PROBE_OPTS(.on_entry = exchange_registers, .data = (void *)last, .flags = PROBE_FORCE_TRAP),
	};

	for (size_t i = 0; i < 6 * sizeof phases / sizeof *phases; i++) {
		struct machine before, unprobed, got;
		struct probe *probe;

		machine_randomize(&before, 16 << i % 3, 0);
		machine_randomize(&got, 64, 0);
		(i % 2 ? &got : &before)->flags |= DIRECTION_FLAG;
		memcpy(got.x87, before.x87, sizeof got.x87);
		machine_run(subject, &got, &wanted);
		machine_run(subject, &before, &unprobed);
		seen = wanted;
		probe = attach_at(subject, phases[i / 6]);
		/* The first hit from a call site takes the general routines. */
		for (size_t runs = 0; runs <= i / 3 % 2; runs++)
			machine_run(subject, &before, &got);
		detach(probe);
		assert_same_machine(&wanted, &got, "written");
		assert_same_machine(&unprobed, &seen, "read");
	}
}
