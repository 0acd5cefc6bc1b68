#include "readings.h"

#include "core/modules/find_functions.h"
#include "core/modules/functions.h"

/* Why some instruction of the code is not confirmed, or NULL. */
static const char *objection_to(struct code_view code)
{
	const char *why = "not set";
	size_t offset = arch_confirm_code(code, code.size, &why);

	assert_int_equal(offset < code.size, why != NULL);
	return why;
}

void assert_confirmed(struct code_view code)
{
	const char *why = objection_to(code);
	char text[200];

	arch_disassemble(code, text, sizeof text);
	if (why)
		fail_msg("%s at %#lx: %s", text, code.address, why);
}

void assert_not_confirmed(struct code_view code, const char *words)
{
	const char *why = objection_to(code);

	if (!why || !strstr(why, words))
		fail_msg("expected \"%s\", got \"%s\"", words, why ? why : "no refusal");
}

void assert_text(struct code_view code, size_t length, const char *expected)
{
	char text[200], cut[4];

	assert_int_equal(arch_disassemble(code, text, sizeof text), length);
	assert_string_equal(text, expected);
	assert_int_equal(arch_disassemble(code, cut, sizeof cut), length);
	text[sizeof cut - 1] = '\0';
	assert_string_equal(cut, text);
	assert_int_equal(arch_disassemble(code, NULL, 0), length);
}

void assert_moved_without_capstone(long (*function)(long), const void *site)
{
	struct tally tally = {0};
	struct probe *probe;

	if (CS_API_MAJOR == 4)
		assert_null(disassemble(site, 8, (uintptr_t)site));
	probe = attach_at(site, handlers(tally_entry, NULL, &tally));
	assert_int_equal(function(21), 42);
	assert_int_equal(tally.entries, 1);
	detach(probe);
}

void assert_site_refused(const void *site, const char *words)
{
	struct probe_opts opts = PROBE_OPTS(.address = (void *)site);
	uint8_t before[4];

	memcpy(before, site, sizeof before);
	assert_refused(NULL, opts, ENOTSUP, words);
	opts.flags = PROBE_FORCE_TRAP;
	assert_refused(NULL, opts, ENOTSUP, words);
	assert_memory_equal(site, before, sizeof before);
}

TEST(readings_agree_only_in_length_use_and_target_together)
{
	struct reading jump = {4, PC_DIRECT_BRANCH, 0x1000};

	assert_null(compare_readings(jump, jump));
	assert_non_null(strstr(compare_readings(jump, (struct reading){8, PC_DIRECT_BRANCH, 0x1000}), "length"));
	assert_non_null(strstr(compare_readings(jump, (struct reading){4, PC_OPERAND, 0x1000}), "whether"));
	assert_non_null(strstr(compare_readings(jump, (struct reading){4, PC_DIRECT_BRANCH, 0x1004}), "address"));
}

TEST(no_code_has_no_text)
{
	assert_text((struct code_view){0}, 0, "");
}

/* Power's traceback tables are data within a function's extent, and follow a word of zeros. */
static bool starts_traceback_table(struct code_view code)
{
	return ARCH_ELF_MACHINE == EM_PPC64 && memcmp(code.bytes, &(uint32_t){0}, sizeof(uint32_t)) == 0;
}

/* So are its jump tables. An entry that leads forward has opcode 0, which the planner refuses as no instruction. */
static bool is_table_entry(struct code_view code)
{
	return ARCH_ELF_MACHINE == EM_PPC64 && code.bytes[3] >> 2 == 0;
}

TEST(both_readers_agree_on_every_instruction_of_libc)
{
	size_t total = 0, by_capstone = 0;
	struct module *libc;

	/* Attaching is what opens a module. */
	detach(attach("libc:getppid", handlers(NULL, NULL, NULL)));
	libc = module_libc();
	assert_int_equal(functions_load(libc), 0);
	EACH_FUNCTION(libc, function) {
		struct code_view rest = function_code(libc, function);

		/* A signal trampoline's unwind table starts before it. */
		if (function->flags & (FUNCTION_UNSIZED | FUNCTION_NOT_CALLED))
			continue;
		while (rest.size && !starts_traceback_table(rest)) {
			struct code_view insn = {rest.bytes, instruction_length(rest), rest.address};

			assert_int_not_equal(insn.size, 0);
			if (!is_table_entry(insn) && objection_to(insn))
				assert_confirmed(insn);
			total++;
			by_capstone += disassemble(insn.bytes, insn.size, insn.address) != NULL;
			rest = (struct code_view){rest.bytes + insn.size, rest.size - insn.size,
						  rest.address + insn.size};
		}
	}
	assert_true(total > 100000);
	assert_true(by_capstone > total * 95 / 100);
}

TEST(only_instructions_that_start_in_the_span_are_confirmed)
{
	/* Two that are sound, and one that nobody knows. */
#ifdef __x86_64__
	struct code_view code = CODE_OF(uint8_t, 0x48, 0x83, 0xc0, 1, 0x48, 0x83, 0xc0, 2, 0x06, 0x06, 0x06, 0x06);
#elif defined(__aarch64__)
	struct code_view code = CODE_OF(uint32_t, 0x91000400, 0x91000800, 0x02000000);
#else
	struct code_view code = CODE_OF(uint32_t, 0x38630001, 0x38630002, 0x14000000);
#endif
	const char *why;

	for (size_t span = 0; span <= 8; span++) {
		why = "not set";
		assert_true(arch_confirm_code(code, span, &why) >= span);
		assert_null(why);
	}
	for (size_t span = 9; span <= 16; span++) {
		assert_int_equal(arch_confirm_code(code, span, &why), 8);
		assert_non_null(why);
	}
	code.size = 8;
	assert_true(arch_confirm_code(code, 12, &why) >= 12);
	assert_null(why);
	code.size = 7;
	assert_int_equal(arch_confirm_code(code, 5, &why), 4);
	assert_string_equal(why, "the instruction cannot be decoded");
}
