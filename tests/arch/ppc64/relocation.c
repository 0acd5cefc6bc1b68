/* Every pc-relative instruction does in a detour what it does in place, and what cannot be moved is refused. */
#include <sys/mman.h>

#include "arch/arch.h"
#include "machine.h"

#define STATES 6

static uintptr_t led_to;

static void note_pc(struct probe_hit *hit, void *data)
{
	probe_get_register(hit, REGISTER_PC, &led_to, sizeof led_to);
	hits++;
}

/* CR and CTR take the values that decide a branch in all combinations. */
static struct machine state_number(int n)
{
	struct machine machine;

	random_seed(n + 1);
	machine = random_machine();
	machine.cr = n % 2 ? UINT32_MAX : 0;
	machine.ctr = n / 2;
	return machine;
}

/* Returns a bit for each value of r3 that the runs ended with, modulo 32. */
static uint32_t check_displaced(const struct program *program, const uint32_t *site)
{
	struct machine expected[STATES], got;
	uint32_t outcomes = 0;
	char what[40];

	snprintf(what, sizeof what, "instruction %#x", *site);
	for (int n = 0; n < STATES; n++) {
		expected[n] = run_program(program, state_number(n));
		outcomes |= 1U << expected[n].gpr[3] % 32;
	}
	for (int after = 0; after < 2; after++) {
		struct probe *probe = attach_at(site, after ? (struct probe_opts)PROBE_OPTS(.on_after = note_pc)
							    : probe_of(MINIMAL, BEFORE));

		for (int n = 0; n < STATES; n++) {
			got = run_program(program, state_number(n));
			assert_same(&expected[n], &got, what);
			/* Where each branch here can lead, an instruction loads r3. */
			if (after && *(uint32_t *)led_to >> 16 == ADDI(3, 0, 0) >> 16)
				assert_int_equal(*(uint32_t *)led_to, ADDI(3, 0, got.gpr[3]));
			else if (after)
				assert_true(led_to == (uintptr_t)(site + 1) || led_to == (uintptr_t)(site + 2));
		}
		assert_int_equal(take_hits(probe), STATES);
	}
	return outcomes;
}

static size_t read_anything(uintptr_t address, uint8_t *bytes, size_t size)
{
	memcpy(bytes, (const void *)address, size);
	return size;
}

TEST(the_harness_has_a_handler_for_each_path)
{
	static const int paths[] = {
		[MINIMAL] = PATH_MINIMAL, [LIGHT] = PATH_LIGHT, [WIDE] = PATH_WIDE, [FULL] = PATH_FULL};

	for (enum kind kind = MINIMAL; kind <= FULL; kind++)
		assert_int_equal(arch_classify_handler(probe_of(kind, BEFORE).on_entry, read_anything), paths[kind]);
}

/* The branch is to go 3 words ahead. */
static void check_branch(struct program *program, uint32_t branch, bool conditional)
{
	uint32_t *site = program->at;

	put(program, branch);
	put(program, ADDI(3, 0, 1));
	finish(program);
	put(program, ADDI(3, 0, 2));
	finish(program);
	assert_int_equal(check_displaced(program, site), conditional ? 6 : 4);
}

TEST(every_form_of_bc_and_bcl)
{
	struct program program = new_program();

	for (size_t i = 0; i < 2 * COUNT(branch_options); i++) {
		program.at = program.start;
		check_branch(&program, BC(branch_options[i / 2], i % 32, 12) | i % 2, branch_options[i / 2] != 20);
	}
}

TEST(b_and_bl_and_reading_the_pc)
{
	struct program program = new_program();

	check_branch(&program, B(12), false);
	program.at = program.start;
	check_branch(&program, B(12) | LINK, false);
	program.at = program.start;
	put(&program, BC(20, 31, 4) | LINK);
	put(&program, MFSPR(4, TO_LR));
	finish(&program);
	check_displaced(&program, program.start);
}

TEST(a_branch_backwards)
{
	struct program program = new_program();

	put(&program, B(12));
	put(&program, ADDI(3, 0, 2));
	finish(&program);
	put(&program, BC(12, 2, -8));
	put(&program, ADDI(3, 0, 1));
	finish(&program);
	assert_int_equal(check_displaced(&program, program.start + 3), 6);
}

static void check_indirect(unsigned spr)
{
	struct program program = new_program();

	for (size_t i = 0; i < 2 * COUNT(branch_options); i++) {
		unsigned bo = branch_options[i / 2], bi = i % 32;

		if (spr == TO_CTR && !(bo & 4))
			continue;
		program.at = program.start;
		put_target(&program, spr, 3);
		check_branch(&program,
			     (spr == TO_LR    ? BCLR(bo, bi)
			      : spr == TO_CTR ? BCCTR(bo, bi)
					      : BCTAR(bo, bi)) |
				     i % 2,
			     bo != 20);
	}
}

TEST(every_form_of_bclr)
{
	check_indirect(TO_LR);
}

TEST(every_form_of_bcctr)
{
	check_indirect(TO_CTR);
}

TEST(every_form_of_bctar)
{
	check_indirect(TO_TAR);
}

/* A detour may lie on the other side of its site, from where a branch does not reach. */
TEST(a_branch_at_the_end_of_its_reach)
{
	const size_t reach = 32 << 20;
	char *room = mmap(NULL, 2 * reach + (1 << 16), PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	uint32_t *middle = (uint32_t *)(room + reach), *low = (uint32_t *)room, *high = middle + reach / 4 - 1;

	assert_true(room != MAP_FAILED);
	/* The kernel puts the tables of the first attach into this gap too. */
	assert_int_equal(munmap(room + reach + (1 << 20), 24 << 20), 0);
	for (size_t i = 0; i < 3; i++)
		assert_int_equal(mprotect(room + i * reach - (i == 2 ? 1 << 16 : 0), i == 2 ? 2 << 16 : 1 << 16,
					  PROT_READ | PROT_WRITE | PROT_EXEC),
				 0);
	for (int i = 0; i < 4; i++) {
		struct program program = new_program(), far = {NULL, i % 2 ? high : low}, site = {NULL, middle};
		uintptr_t address = (uintptr_t)middle;

		put(&site, B((char *)far.at - (char *)middle) | i / 2);
		put(&far, ADDI(3, 0, 2));
		put(&far, MFSPR(4, TO_LR));
		put(&far, MTSPR(TO_LR, 5));
		put(&far, BLR);
		put(&program, MFSPR(5, TO_LR));
		put(&program, D_FORM(15, 12, 0, address >> 32));
		put(&program, D_FORM(24, 12, 12, address >> 16));
		put(&program, 0x798c83e4); /* sldi r12,r12,16 */
		put(&program, D_FORM(24, 12, 12, address));
		put(&program, MTSPR(TO_LR, 12));
		put(&program, BLR);
		assert_int_equal(check_displaced(&program, middle), 4);
	}
}

TEST(absolute_branches)
{
	uint32_t *low = mmap((void *)(16 << 20), 1 << 16, PROT_READ | PROT_WRITE | PROT_EXEC,
			     MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0);
	struct program program = new_program(), far = {low, low};

	assert_ptr_equal(low, 16 << 20);
	put(&far, ADDI(3, 0, 2));
	put(&far, MFSPR(4, TO_LR));
	put(&far, MTSPR(TO_LR, 5));
	put(&far, BLR);
	for (int link = 0; link < 2; link++) {
		program.at = program.start;
		put(&program, MFSPR(5, TO_LR));
		put(&program, B(16 << 20) | ABSOLUTE | link);
		assert_int_equal(check_displaced(&program, program.start + 1), 4);
	}
}

TEST(addpcis_into_any_register)
{
	static const int16_t distances[] = {0, 1, -1, 0x7fff, -0x8000, 0x1236};
	static const uint8_t registers[] = {0, 12, 11, 2, 31, 4};
	struct program program = new_program();

	if (!has_power9())
		skip_test("addpcis needs POWER9");
	for (size_t i = 0; i < COUNT(distances); i++) {
		program.at = program.start;
		put(&program, ADDPCIS(registers[i], distances[i]));
		put(&program, BLR);
		assert_int_equal(run_program(&program, state_number(0)).gpr[registers[i]],
				 (uintptr_t)(program.start + 1) + distances[i] * INT64_C(65536));
		check_displaced(&program, program.start);
	}
}

static struct program aligned_program(void)
{
	struct program program = new_program();

	if (!has_power10())
		skip_test("prefixed instructions need POWER10");
	while ((uintptr_t)program.at % 64)
		put(&program, NOP);
	return program;
}

/* Each store is followed by loads of what it wrote. */
TEST(prefixed_pc_relative_instructions)
{
	/* paddi, plbz, plhz, plha, plwz, plfs, plfd, pstb, psth, pstw, pstfs, pstfd */
	static const uint8_t modified[] = {14, 34, 40, 42, 32, 48, 50, 38, 44, 36, 52, 54};
	/* plwa, plxsd, plxssp, plxv twice, pld, plxvp, pstxsd, pstxssp, pstxv twice, pstd, pstxvp */
	static const uint8_t eight_byte[] = {41, 42, 43, 50, 51, 57, 58, 46, 47, 54, 55, 61, 62};
	struct program program = aligned_program();
	uint32_t *site = program.at + 2;
	uint64_t *data = (uint64_t *)(program.at + 1024);

	for (size_t i = 0; i < 4; i++)
		data[i] = random_number() | 0x8080808080808080;
	for (size_t i = 0; i < COUNT(modified) + COUNT(eight_byte); i++) {
		bool is_modified = i < COUNT(modified);

		program.at = site - 2;
		put_relative(&program, false, 61, 7, data);
		put_relative(&program, is_modified, is_modified ? modified[i] : eight_byte[i - COUNT(modified)],
			     i % 2 ? 12 : 0, data);
		put_relative(&program, false, 57, 8, data);
		put(&program, BLR);
		check_displaced(&program, site);
	}
}

TEST(a_prefixed_instruction_that_is_not_pc_relative_is_copied)
{
	struct program program = aligned_program();
	uint32_t *site = program.at;

	put(&program, 0x06012345); /* paddi r5,r6,0x123456789 */
	put(&program, ADDI(5, 6, 0x6789));
	put(&program, BLR);
	assert_int_equal(run_program(&program, state_number(0)).gpr[5], state_number(0).gpr[6] + 0x123456789);
	check_displaced(&program, site);
}

TEST(the_copy_of_a_prefixed_instruction_crosses_no_boundary)
{
	struct program program = aligned_program();
	uint32_t *site = program.at;

	for (size_t shift = 0; shift < 16; shift++) {
		struct detour_request request = {.address = (uintptr_t)site, .span = 8};
		struct program copy = {NULL, site + 64 + shift};
		struct detour_layout layout;
		size_t size;
		uint32_t code[DETOUR_MAX / 4];

		program.at = site;
		put_relative(&program, true, 14, 3, site - 100);
		put(&program, BLR);
		memcpy(request.original, site, request.span);
		assert_null(arch_build_detour(&request, (uintptr_t)copy.at, (uint8_t *)code, &size, &layout, NULL));
		assert_int_equal(code[0] == NOP, shift == 15);
		program.at = site;
		put(&program, B((char *)copy.at - (char *)site));
		for (size_t i = 0; i < size / 4U; i++)
			put(&copy, code[i]);
		assert_ptr_equal(run_program(&program, state_number(0)).gpr[3], site - 100);
	}
}

/* clang-format off */
__asm__(".pushsection .text\n.p2align 6\n"
	ASM_FUNCTION(prefixed, ".long 0x06000000, 0x38630001; blr")
	ASM_FUNCTION(increments, "nop; 1: ldarx 4,0,3; addi 4,4,1; stdcx. 4,0,3; bne 1b; blr")
	ASM_FUNCTION(rotated_swap, "b 2f; 1: stwcx. 5,0,3; beqlr; 2: lwarx 6,0,3; cmpw 6,4; beq 1b; blr")
	ASM_FUNCTION(reloads_toc, "bctrl; ld 2,24(1); ld 2,24(1); blr")
	ASM_FUNCTION(switches, "bctr; 1: .long 2f-1b, switches-1b; 2: blr; .long 0")
	ASM_FUNCTION(breaks, "trap; twge 2,2; .long 0x4e000420; blr")
	".popsection");
/* clang-format on */
void increments(uint64_t *counter);

static void assert_not_probed(const char *target, int error, const char *words)
{
	assert_refused(target, probe_of(MINIMAL, BEFORE), error, words);
}

TEST(part_of_an_instruction_is_refused)
{
	assert_not_probed("increments+2", EINVAL, "inside an instruction");
	assert_not_probed("prefixed+4", EINVAL, "second word");
	detach(attach("prefixed+8", probe_of(MINIMAL, BEFORE)));
}

TEST(sites_that_hold_a_reservation_are_refused)
{
	uint64_t counter = 0;

	assert_not_probed("increments+8", ENOTSUP, "load-and-reserve");
	assert_not_probed("increments+12", ENOTSUP, "load-and-reserve");
	assert_refused("increments+4", probe_of(MINIMAL, AFTER), ENOTSUP, "reservation");
	assert_not_probed("rotated_swap+4", ENOTSUP, "load-and-reserve");
	assert_not_probed("rotated_swap+16", ENOTSUP, "load-and-reserve");
	assert_not_probed("rotated_swap+20", ENOTSUP, "load-and-reserve");
	attach("rotated_swap+8", probe_of(MINIMAL, BEFORE));
	attach("rotated_swap+24", probe_of(MINIMAL, BEFORE));
	attach("increments+4", probe_of(MINIMAL, BEFORE));
	attach("increments+16", probe_of(MINIMAL, BEFORE));
	increments(&counter);
	assert_int_equal(counter, 1);
	assert_true(hits >= 2);
}

TEST(the_reload_of_the_toc_after_a_call_is_refused)
{
	assert_not_probed("reloads_toc+4", ENOTSUP, "unwinders");
	detach(attach("reloads_toc+8", probe_of(MINIMAL, BEFORE)));
}

TEST(data_and_breakpoints_are_refused)
{
	assert_not_probed("switches+4", ENOTSUP, "jump table");
	assert_not_probed("switches+8", ENOTSUP, "jump table");
	detach(attach("switches+12", probe_of(MINIMAL, BEFORE)));
	assert_not_probed("switches+16", ENOTSUP, "not an instruction");
	assert_not_probed("breaks", ENOTSUP, "breakpoint");
	assert_not_probed("breaks+4", ENOTSUP, "breakpoint");
	assert_not_probed("breaks+8", ENOTSUP, "invalid form");
}
