/* Our decoder, relocator and planner against the instructions of a real library. */
#include "base/util.h"
#include "core/modules/file_module.h"
#include "core/modules/find_functions.h"
#include "core/modules/functions.h"
#include "core/modules/module_file.h"
#include "disassembler.h"
#include "support.h"

#define SITES_MOST 1100

/* Attaching is what opens a module. */
static struct module *open_libc(void)
{
	attach("libc:getppid", handlers(NULL, NULL, NULL));
	return module_libc();
}

static void check_instruction(const struct insn *insn, size_t *known)
{
	const cs_insn *second = disassemble(insn->bytes, 15, insn->address);
	struct detour_request request = {.address = insn->address, .span = insn->length};
	struct memory_operand memory;
	bool is_relative = false;
	struct detour_layout layout;
	uint8_t code[DETOUR_MAX];
	const char *why;

	/* Capstone takes fwait for a prefix. */
	if (second && insn->bytes[0] != 0x9b) {
		for (size_t i = 0; i < second->detail->x86.op_count; i++)
			is_relative |= second->detail->x86.operands[i].type == X86_OP_MEM &&
				       second->detail->x86.operands[i].mem.base == X86_REG_RIP;
		if (second->size != insn->length || is_relative != (insn_memory(insn, &memory) && memory.base == RIP))
			fail_msg("%s %s at %#lx is read otherwise", second->mnemonic, second->op_str, insn->address);
		++*known;
	}
	memcpy(request.original, insn->bytes, insn->length);
	why = arch_build_detour(&request, insn->address + (1 << 24), code, &(size_t){0}, &layout, NULL);
	if (why)
		fail_msg("%#lx: %s", insn->address, why);
}

TEST(every_instruction_is_read_as_capstone_does_and_can_be_moved)
{
	struct module *libc = open_libc();
	size_t known = 0;

	EACH_FUNCTION(libc, function) {
		struct code_view code = function_code(libc, function);
		struct insn insn;

		/* The signal trampoline's unwind table starts a byte before it. */
		if (function->flags & (FUNCTION_UNSIZED | FUNCTION_NOT_CALLED))
			continue;
		for (size_t at = 0; at < code.size; at += insn.length) {
			if (!decode(code, at, &insn))
				fail_msg("%#lx cannot be decoded", code.address + at - libc->bias);
			check_instruction(&insn, &known);
		}
	}
	assert_true(known > 100000);
}

TEST(the_quick_sweep_of_a_function_finds_what_decoding_it_does)
{
	struct module *libc = open_libc();

	EACH_FUNCTION(libc, function) {
		struct code_view code = function_code(libc, function);
		unsigned facts = function_scan(libc, function, NULL, NULL) & FLOW_FACTS & ~FACT_LOOPS_EARLY;
		struct insn insn;

		assert_int_equal(arch_scan_flow(code, function->fde) & ~FACT_LOOPS_EARLY, facts);
		for (size_t at = 0, stop = 0; decode(code, at, &insn); at += insn.length) {
			assert_true(at <= stop);
			stop = at == stop ? MAX(skip_plain(code, at), at + insn.length) : stop;
			if (insn.flow == FLOW_BRANCH && insn_target(&insn) - code.address < 16)
				assert_true(arch_branches_to(code, insn_target(&insn) - code.address));
		}
	}
}

static int compare(const void *a, const void *b)
{
	return strverscmp(a, b);
}

static uint64_t work(void)
{
	char words[12][8];
	uint64_t hash = HASH_SEED;

	for (size_t i = 0; i < COUNT_OF(words); i++) {
		char *copy = malloc(100 << i), word[8] = {'a', (char)('0' + i * 7 % 10), (char)('0' + i % 3)};

		memcpy(words[i], word, sizeof word);
		copy = realloc(memset(copy, (int)i, 100 << i), 300 << i);
		hash = hash_bytes(hash, copy, 100) + strtol(word + 1, NULL, 10);
		free(copy);
	}
	qsort(words, COUNT_OF(words), sizeof *words, compare);
	return hash_bytes(hash, words, sizeof words);
}

/* Takes the functions that work() runs, as far as they fit. */
static size_t list_instructions(struct module *libc, uintptr_t *addresses)
{
	struct probe *all = attach("libc:*", handlers(NULL, NULL, NULL));
	struct probe_site site = {.size = sizeof site};
	size_t count = 0;

	work();
	for (size_t i = 0; !probe_get_site(all, i, &site); i++) {
		const struct function *function = site.hits ? function_at(libc, (uintptr_t)site.address) : NULL;
		struct code_view code = function ? function_code(libc, function) : (struct code_view){0};
		struct insn insn;

		for (size_t at = 0; count < SITES_MOST && decode(code, at, &insn); at += insn.length)
			addresses[count++] = insn.address;
	}
	detach(all);
	return count;
}

static void probe_every_instruction(size_t stride)
{
	static uintptr_t addresses[SITES_MOST];
	static struct probe *probes[SITES_MOST];
	size_t count = list_instructions(open_libc(), addresses), attached = 0;
	uint64_t expected = work();
	struct tally tally = {0};

	for (size_t i = 0; i < count; i++) {
		struct probe_opts opts =
			PROBE_OPTS(.address = (void *)addresses[i * stride % count], .on_entry = tally_entry,
				   .on_after = i % 3 ? NULL : tally_return, .data = &tally);
		int error = probe_attach(NULL, &opts, &probes[i]);

		if (error && error != -ENOTSUP)
			fail_msg("%s", probe_last_error());
		attached += !error;
	}
	assert_true(count > 1000 && attached > count * 95 / 100);
	assert_int_equal(work(), expected);
	assert_true(tally.entries > (long)count && tally.returns > 0);
	for (size_t i = 0; i < count; i++) {
		if (probes[i])
			detach(probes[i]);
		if (i % 100 == 0)
			assert_int_equal(work(), expected);
	}
	for (size_t i = 0; i < count; i++)
		assert_int_equal(*(uint8_t *)addresses[i], *module_text(module_libc(), addresses[i], 1).bytes);
}

TEST(every_instruction_of_some_functions_is_probed_at_once)
{
	probe_every_instruction(1);
}

TEST(every_instruction_is_probed_in_scattered_order_in_a_threaded_process)
{
	become_threaded();
	probe_every_instruction(7919);
}
