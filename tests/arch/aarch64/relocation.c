/* Each pc-relative form does in a detour what it does in place, near and far. */
#include <sys/auxv.h>
#include <sys/mman.h>

#include "machine.h"

#define STATES 12
#define MB ((size_t)1 << 20)

/* A function with one instruction to probe. It ends at label 9, and leaves what x30 held there in x28. */
#define FORM(name, before, probed, rest)                                                                            \
	__asm__(".text\n.p2align 2\n.arch armv8.3-a+sve\n" ASM_FUNCTION(                                            \
		name, "str x30,[sp,#-16]!; mov x30,#77\n" before "\n.globl " #name "_site; " #name "_site: " probed \
		      "\n" rest "\n9: mov x28,x30; ldr x30,[sp],#16; ret"));                                        \
	extern const char(name)[], name##_site[]

#define TWO_WAYS "mov x27,#1; b 9f; 1: mov x27,#2"
#define CALLEE "mov x27,#1; b 9f; 1: hint #34; mov x26,x30; ret"
#define LITERAL "b 9f; .p2align 4; 1: .quad 0x8877665584332211, 0x0123456789abcdef"

FORM(adr_ahead, "", "adr x3,9f+1", "");
FORM(adr_back, "1: nop", "adr x30,1b", "");
FORM(adr_to_nothing, "", "adr xzr,9f", "");
FORM(adrp_data, "", "adrp x16,seed", "");
FORM(adrp_farthest_up, "", ".inst 0xf07fffe0", "");
FORM(adrp_farthest_down, "", ".inst 0x90800011", "");
FORM(literal_w, "", "ldr w0,1f", LITERAL);
FORM(literal_x, "", "ldr x17,1f", LITERAL);
FORM(literal_sw, "", "ldrsw x30,1f", LITERAL);
FORM(literal_zr, "", "ldr xzr,1f", LITERAL);
FORM(literal_s, "", "ldr s0,1f", LITERAL);
FORM(literal_d, "", "ldr d31,1f", LITERAL);
FORM(literal_q, "", "ldr q9,1f", LITERAL);
FORM(literal_behind, "b 2f; 1: .quad -5; 2:", "ldr x1,1b", "");
FORM(literal_prefetch, "", "prfm pldl1keep,1f", LITERAL);
FORM(jump, "", "b 1f", TWO_WAYS);
FORM(branch_eq, "", "b.eq 1f", TWO_WAYS);
FORM(branch_lt, "", "b.lt 1f", TWO_WAYS);
FORM(branch_always, "", "b.al 1f", TWO_WAYS);
FORM(branch_back, "mov x5,#3; 1: subs x5,x5,#1", "b.ne 1b", "");
FORM(branch_cbz, "", "cbz x0,1f", TWO_WAYS);
FORM(branch_cbnz, "", "cbnz w16,1f", TWO_WAYS);
FORM(branch_tbz, "", "tbz x1,#63,1f", TWO_WAYS);
FORM(branch_tbnz, "", "tbnz w17,#2,1f", TWO_WAYS);
FORM(call, "", "bl 1f", CALLEE);
FORM(call_x0, "adr x0,1f", "blr x0", CALLEE);
FORM(call_x1, "adr x1,1f", "blr x1", CALLEE);
FORM(call_x30, "adr x30,1f", "blr x30", "mov x16,#0; " CALLEE);
FORM(jump_x17, "adr x17,1f", "br x17", TWO_WAYS "; hint #36");
FORM(return_x5, "adr x5,1f", "ret x5", TWO_WAYS);
FORM(push_pair, "", "stp x29,x30,[sp,#-32]!", "ldp x3,x4,[sp],#32");
FORM(system_call, "mov x8,#172", "svc #0", "");
FORM(signed_call, "adr x4,1f; pacia x4,x5", "blraa x4,x5", CALLEE);
FORM(signed_jump, "adr x4,1f; pacizb x4", "brabz x4", TWO_WAYS);
FORM(signed_return, "adr x30,1f; paciasp", "retaa", TWO_WAYS "; xpaclri");
FORM(vector_prefix, "", "movprfx z3,z4", "add z3.b,z3.b,#1");

uint64_t seed = 1;
static struct tally tally;
static uint64_t arrived_at;

static void note_pc(struct probe_hit *hit, void *data)
{
	probe_get_register(hit, probe_register("pc"), &arrived_at, sizeof arrived_at);
	tally_entry(hit, data);
}

static void check(const void *function, const void *site, int mode, const char *name)
{
	static const struct probe_opts kinds[] = {
		PROBE_OPTS(.on_entry = tally_entry, .data = &tally, .flags = PROBE_NO_TRAP),
		PROBE_OPTS(.on_after = note_pc, .data = &tally, .flags = PROBE_NO_TRAP),
	};
	static struct machine start[STATES], expected[STATES], got;

	for (size_t i = 0; i < STATES; i++) {
		machine_randomise(&start[i], mode, &seed);
		expected[i] = start[i];
		machine_run(&expected[i], function);
	}
	for (size_t kind = 0; kind < sizeof kinds / sizeof *kinds; kind++) {
		struct probe *probe = attach_at(site, kinds[kind]);

		tally.entries = 0;
		for (size_t i = 0; i < STATES; i++) {
			got = start[i];
			machine_run(&got, function);
			assert_same_machine(&got, &expected[i], name);
		}
		assert_int_equal(tally.entries, function == branch_back ? 3 * STATES : STATES);
		detach(probe);
	}
}

#define CHECK(name) check(name, name##_site, MODE_NEON, #name)

/* Also that the handler after it saw the pc so many instructions on. */
#define CHECK_LEADS(name, instructions) \
	(CHECK(name), assert_int_equal(arrived_at - (uintptr_t)name##_site, sizeof(uint32_t) * (instructions)))

TEST(addresses_are_those_of_the_original_place)
{
	CHECK_LEADS(adr_ahead, 1);
	CHECK(adr_back);
	CHECK(adr_to_nothing);
	CHECK(adrp_data);
	CHECK(adrp_farthest_up);
	CHECK(adrp_farthest_down);
}

TEST(literals_load_at_every_width)
{
	CHECK(literal_w);
	CHECK(literal_x);
	CHECK(literal_sw);
	CHECK(literal_zr);
	CHECK(literal_s);
	CHECK(literal_d);
	CHECK(literal_q);
	CHECK(literal_behind);
	CHECK(literal_prefetch);
}

TEST(branches_go_both_ways)
{
	CHECK_LEADS(jump, 3);
	CHECK(branch_eq);
	CHECK(branch_lt);
	CHECK_LEADS(branch_always, 3);
	CHECK_LEADS(branch_back, 1);
	CHECK(branch_cbz);
	CHECK(branch_cbnz);
	CHECK(branch_tbz);
	CHECK(branch_tbnz);
	CHECK_LEADS(jump_x17, 3);
	CHECK_LEADS(return_x5, 3);
}

TEST(calls_leave_their_original_return_address)
{
	CHECK_LEADS(call, 3);
	CHECK_LEADS(call_x0, 3);
	CHECK_LEADS(call_x1, 3);
	CHECK_LEADS(call_x30, 4);
}

TEST(pushes_and_system_calls_run_as_they_are)
{
	CHECK_LEADS(push_pair, 1);
	CHECK_LEADS(system_call, 1);
}

TEST(authenticated_branches_still_authenticate)
{
	if (!(getauxval(AT_HWCAP) & HWCAP_PACA))
		skip_test("no pointer authentication");
	CHECK_LEADS(signed_call, 3);
	CHECK_LEADS(signed_jump, 3);
	CHECK_LEADS(signed_return, 3);
}

TEST(a_vector_prefix_becomes_a_move)
{
	if (widest_mode() != MODE_SVE)
		skip_test("no SVE");
	check(vector_prefix, vector_prefix_site, MODE_SVE, "movprfx");
}

static void place(char *at, const uint32_t *words, size_t size)
{
	assert_int_equal(mprotect(at, getpagesize(), PROT_READ | PROT_WRITE), 0);
	memcpy(at, words, size);
	assert_int_equal(mprotect(at, getpagesize(), PROT_READ | PROT_EXEC), 0);
	__builtin___clear_cache(at, at + size);
}

/* The only free space is 100 MB below the sites, and their targets lie 100 MB above. */
TEST(branches_reach_targets_that_their_detours_cannot)
{
	static const uint32_t sites[] = {
		0x14000000 | 100 * MB / 4,	 /* b */
		0xaa1e03fc,			 /* mov x28,x30 */
		0x94000000 | (100 * MB - 8) / 4, /* bl */
		0xaa1e03fb,			 /* mov x27,x30 */
		0xd2800010,			 /* mov x16,#0 */
		0xd65f0380,			 /* ret x28 */
	};
	static const uint32_t target[] = {0x91000400 /* add x0,x0,#1 */, 0xd65f03c0 /* ret */};
	char *space = mmap(NULL, 300 * MB, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);

	assert_ptr_not_equal(space, MAP_FAILED);
	place(space + 150 * MB, sites, sizeof sites);
	place(space + 250 * MB, target, sizeof target);
	assert_int_equal(munmap(space + 50 * MB, (size_t)getpagesize()), 0);
	check(space + 150 * MB, space + 150 * MB, widest_mode(), "far jump");
	assert_int_equal(arrived_at, (uintptr_t)space + 250 * MB);
	check(space + 150 * MB + 4, space + 150 * MB + 8, widest_mode(), "far call");
}
