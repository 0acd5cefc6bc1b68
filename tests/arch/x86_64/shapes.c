/* Entries that are hard to patch, alone and among threads, and what is written there. */
#include <pthread.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include "support.h"

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define SET_MDWE 65
#define INT3 0xcc
#define FILL(count) ".fill " #count ",1,0xf4\n"

/* Each takes n >= 0. There is no padding within a short jump of the packed ones. */
/* clang-format off */
__asm__(".pushsection .text\n.p2align 12\n.globl shapes_start; shapes_start:\n"
	ASM_FUNCTION(wall, FILL(200))
	ASM_FUNCTION(only_returns, "ret")
	ASM_FUNCTION(pushes, "push %rdi; pop %rax; ret")
	ASM_FUNCTION(clears, "xor %eax,%eax; ret")
	ASM_FUNCTION(jumps, "jmp 1f")
	ASM_FUNCTION(adds, "1: lea 2(%rdi),%rax; ret")
	ASM_FUNCTION(loops_near_entry, "xor %eax,%eax; 1: add $3,%rax; dec %rdi; jns 1b; ret")
	ASM_FUNCTION(side_door, "mov $7,%eax; jmp 1f")
	ASM_FUNCTION(shares_its_tail, "xor %eax,%eax; 1: add %rdi,%rax; ret")
	ASM_FUNCTION(table_door, "lea 8f(%rip),%rcx; movslq (%rcx),%rax; add %rax,%rcx; mov $9,%eax; jmp *%rcx")
	ASM_FUNCTION(entered_by_table, "xor %eax,%eax; 1: sub %rdi,%rax; ret")
	".pushsection .rodata\n.p2align 2\n8: .long 1b - 8b\n.popsection\n"
	ASM_FUNCTION(pointer_door, "mov $11,%eax; jmp *8f(%rip)")
	ASM_FUNCTION(entered_by_pointer, "xor %eax,%eax; 1: xor %rdi,%rax; ret")
	".pushsection .data\n.p2align 3\n8: .quad 1b\n.popsection\n"
	ASM_FUNCTION(enters_itself, "xor %eax,%eax; 1: inc %eax; dec %rdi; js 2f; lea enters_itself(%rip),%rcx;"
		"movzbl 3f(%rip),%edx; add %rdx,%rcx; jmp *%rcx; 2: ret")
	".pushsection .rodata\n3: .byte 1b - enters_itself\n.popsection\n"
	/* As a displacement, the bytes after this return lead nowhere free. */
	ASM_FUNCTION(before_constant, "ret")
	ASM_FUNCTION(constant, "mov $1,%eax; ret")
	ASM_FUNCTION(framed, "push %rbp; mov %rsp,%rbp; mov %rdi,%rax; pop %rbp; ret")
	/* Only if its third instruction moves, which ends past all that a patch writes, do these spell a low address. */
	ASM_FUNCTION(ends_late, "push %rbp; mov %edi,%ebp; movabs $1 << 63,%rdx; mov %ebp,%eax; pop %rbp; ret")
	ASM_FUNCTION(calls_first, "call 1f; inc %rax; ret; 1: mov %rdi,%rax; ret")
	ASM_FUNCTION(lands, "endbr64; push %rdi; pop %rax; ret")
	ASM_FUNCTION(loops_after_landing, "endbr64; 1: dec %rdi; jns 1b; mov %rdi,%rax; ret")
	ASM_FUNCTION(sled_door, "jmp 1f")
	ASM_FUNCTION(sled, "nop; nop; 1: nop; nop; nop; lea 3(%rdi),%rax; ret")
	ASM_FUNCTION(long_nop, ".byte 0x0f,0x1f,0x44,0,0; lea 4(%rdi),%rax; ret")
	ASM_FUNCTION(skips_lock, "push %rdi; test %edi,%edi; .globl before_lock; before_lock: jz 1f;"
		".globl locked; locked: lock; 1: addq $0x30,(%rsp); pop %rax; ret")
	WITH_TABLE(reads, "xor %eax,%eax; .globl sleeps; sleeps: syscall; ret")
	ASM_FUNCTION(wall_to_line, FILL(200) ".p2align 6,0xf4\n" FILL(62))
	ASM_FUNCTION(crosses_line, "mov $0x11223344,%eax; add %rdi,%rax; ret")
	ASM_FUNCTION(wall_to_page, "hlt; .p2align 12,0xf4\n" FILL(4095))
	ASM_FUNCTION(crosses_page, "mov $0x55667788,%eax; add %rdi,%rax; ret")
	ASM_FUNCTION(last_wall, FILL(200))
	".globl shapes_end; shapes_end:\n.popsection");
/* clang-format on */
typedef long shape(long);
shape framed, ends_late, enters_itself, before_constant, constant, only_returns, pushes, clears, jumps, adds,
	loops_near_entry, side_door, shares_its_tail, table_door, entered_by_table, pointer_door, entered_by_pointer,
	calls_first, lands, loops_after_landing, sled_door, sled, long_nop, skips_lock, crosses_line, crosses_page;
long reads(int fd, void *buffer, size_t size);
extern uint8_t shapes_start[], shapes_end[], before_lock[], locked[], sleeps[];

#define NO_RESULT 12345

/* The results for 0 and 5. */
static const struct {
	shape *function;
	long results[2];
} shapes[] = {
	{only_returns, {NO_RESULT}},
	{pushes, {0, 5}},
	{clears, {0, 0}},
	{jumps, {2, 7}},
	{adds, {2, 7}},
	{loops_near_entry, {3, 18}},
	{side_door, {7, 12}},
	{shares_its_tail, {0, 5}},
	{table_door, {9, 4}},
	{entered_by_table, {0, -5}},
	{pointer_door, {11, 14}},
	{entered_by_pointer, {0, 5}},
	{enters_itself, {1, 6}},
	{before_constant, {NO_RESULT}},
	{constant, {1, 1}},
	{framed, {0, 5}},
	{ends_late, {0, 5}},
	{calls_first, {1, 6}},
	{lands, {0, 5}},
	{loops_after_landing, {-1, -1}},
	{sled_door, {3, 8}},
	{sled, {3, 8}},
	{long_nop, {4, 9}},
	{skips_lock, {0x30, 0x35}},
	{crosses_line, {0x11223344, 0x11223349}},
	{crosses_page, {0x55667788, 0x5566778d}},
};

static uint8_t pristine[3 * 4096];

__attribute__((constructor)) static void keep_pristine(void)
{
	memcpy(pristine, shapes_start, shapes_end - shapes_start);
}

static void assert_restored(void)
{
	assert_memory_equal(pristine, shapes_start, shapes_end - shapes_start);
}

static void run_all(void)
{
	for (size_t i = 0; i < COUNT_OF(shapes); i++)
		for (long n = 0; n < 2; n++)
			if (shapes[i].function(5 * n) != shapes[i].results[n] && shapes[i].results[0] != NO_RESULT)
				fail_msg("shape %zu has the wrong result", i);
}

static bool stopping;

static void *keep_running(void *run)
{
	while (!__atomic_load_n(&stopping, __ATOMIC_RELAXED))
		((void (*)(void))run)();
	return NULL;
}

static pthread_t start_running(void (*run)(void))
{
	pthread_t thread;

	stopping = false;
	assert_int_equal(pthread_create(&thread, NULL, keep_running, (void *)run), 0);
	return thread;
}

static void stop_running(pthread_t thread)
{
	__atomic_store_n(&stopping, true, __ATOMIC_RELAXED);
	pthread_join(thread, NULL);
}

static struct probe *attach_branch(const void *address, probe_handler *on_return, struct tally *tally)
{
	return attach_at(address, (struct probe_opts)PROBE_OPTS(.on_entry = tally_entry, .on_return = on_return,
								.data = tally, .flags = PROBE_NO_TRAP));
}

/*
 * Half of all displacements lead below address 0 in a program that is not position-independent. The landing pad after
 * `lands` cannot move, and spells an address that the heap covers in some runs.
 */
static bool may_need_trap(shape *function)
{
	return (uintptr_t)function < UINT32_MAX / 2 || function == lands;
}

static void probe_each_shape(void)
{
	for (size_t i = 0; i < COUNT_OF(shapes); i++) {
		struct tally tally = {0};
		struct probe *probe = attach_at(shapes[i].function, handlers(tally_entry, tally_return, &tally));
		long calls = shapes[i].function == adds ? 4 : 2;

		run_all();
		if (tally.entries != calls || tally.returns != calls)
			fail_msg("shape %zu: %ld entries, %ld returns", i, tally.entries, tally.returns);
		if (info_of(probe).trap_sites && !may_need_trap(shapes[i].function))
			fail_msg("shape %zu takes a trap", i);
		detach(probe);
		assert_restored();
	}
}

TEST(each_shape_alone)
{
	probe_each_shape();
}

TEST(each_shape_in_a_threaded_process)
{
	become_threaded();
	probe_each_shape();
}

static void toggle_at_random(int rounds)
{
	static struct tally tallies[COUNT_OF(shapes)];
	struct probe *probes[COUNT_OF(shapes)] = {0};
	unsigned seed = 1;

	for (int round = 0; round < rounds; round++) {
		size_t i = rand_r(&seed) % COUNT_OF(shapes);

		if (probes[i])
			detach(probes[i]);
		probes[i] = probes[i] ? NULL
				      : attach_at(shapes[i].function,
						  handlers(round % 3 ? tally_entry : NULL,
							   round % 2 ? tally_return : NULL, &tallies[i]));
		run_all();
	}
	for (size_t i = 0; i < COUNT_OF(shapes); i++)
		if (probes[i])
			detach(probes[i]);
	assert_restored();
}

TEST(shapes_come_and_go_under_a_running_thread)
{
	pthread_t thread = start_running(run_all);

	toggle_at_random(400);
	stop_running(thread);
}

TEST(shapes_come_and_go_where_writable_code_is_forbidden)
{
	pthread_t thread;

	if (prctl(SET_MDWE, 1, 0, 0, 0))
		skip_test("the kernel has no PR_SET_MDWE");
	probe_each_shape();
	thread = start_running(run_all);
	toggle_at_random(200);
	stop_running(thread);
}

/* Takes out of `left` the member that `order` picks next. */
static size_t pick(size_t *left, size_t count, size_t *order)
{
	size_t at = *order % count, picked = left[at];

	*order /= count;
	left[at] = left[count - 1];
	return picked;
}

static void probe_neighbours_in_every_order(void)
{
	enum { N = 4, ORDERS = 24 };

	for (size_t orders = 0; orders < (size_t)ORDERS * ORDERS; orders++) {
		struct tally tallies[N];
		struct probe *probes[N] = {0};
		size_t left[2][N] = {{0, 1, 2, 3}, {0, 1, 2, 3}}, order = orders;

		for (size_t step = 0; step < (size_t)2 * N; step++) {
			size_t i = pick(left[step / N], N - step % N, &order);

			if (probes[i])
				detach(probes[i]);
			probes[i] = probes[i] ? NULL
					      : attach_at(shapes[i].function, handlers(tally_entry, NULL, &tallies[i]));
			memset(tallies, 0, sizeof tallies);
			run_all();
			for (i = 0; i < N; i++)
				assert_int_equal(tallies[i].entries, probes[i] ? 2 : 0);
		}
		assert_restored();
	}
}

TEST(packed_neighbours_come_and_go_in_every_order)
{
	become_threaded();
	probe_neighbours_in_every_order();
}

TEST(a_probe_can_enter_a_window_once_threads_run)
{
	struct tally outer = {0}, inner = {0};
	struct probe *probe = attach_at(loops_near_entry, handlers(tally_entry, tally_return, &outer)), *second;
	pthread_t thread;

	attach_at(framed, handlers(tally_entry, NULL, &outer));
	thread = start_running(run_all);
	second = attach_at((char *)framed + 1, handlers(tally_entry, NULL, &inner));
	detach(probe);
	stop_running(thread);
	outer.entries = inner.entries = 0;
	run_all();
	assert_int_equal(outer.entries, 2);
	assert_int_equal(inner.entries, 2);
	detach(second);
	run_all();
}

TEST(a_long_instruction_is_moved_aside_by_its_first_bytes)
{
	struct tally tally = {0};

	become_threaded();
	attach_branch(ends_late, tally_return, &tally);
	run_all();
	assert_int_equal(tally.returns, 2);
}

TEST(a_landing_pad_stays)
{
	struct tally tally = {0};

	attach_at(lands, handlers(tally_entry, tally_return, &tally));
	assert_memory_equal(lands, "\xf3\x0f\x1e\xfa", 4);
}

TEST(a_jump_over_a_lock_prefix_still_finds_its_instruction)
{
	struct tally tally = {0};

	become_threaded();
	attach_at(before_lock, handlers(tally_entry, NULL, &tally));
	run_all();
	attach_at(locked, handlers(tally_entry, NULL, &tally));
	run_all();
	assert_int_equal(tally.entries, 5);
}

static void note_pc(struct probe_hit *hit, void *pc)
{
	probe_get_register(hit, probe_register("pc"), pc, sizeof(void *));
}

TEST(a_sled_of_nops_stays_one_when_its_probes_change)
{
	struct tally tally = {0};
	void *pc = NULL;

	become_threaded();
	attach_at(sled, handlers(NULL, NULL, NULL));
	attach_branch(sled, tally_return, &tally);
	run_all();
	attach_at(sled, (struct probe_opts)PROBE_OPTS(.on_after = note_pc, .data = &pc));
	run_all();
	assert_ptr_equal(pc, (char *)sled + 1);
}

#if __has_attribute(patchable_function_entry)
TARGET __attribute__((patchable_function_entry(5))) long patchable(long n)
{
	return n + 1;
}

TEST(a_compilers_patch_site_displaces_nothing)
{
	for (int threaded = 0; threaded < 2; threaded++) {
		const uint8_t *code = (const uint8_t *)patchable;
		size_t body = (code[0] == 0xf3 ? 4 : 0) + 5;
		struct tally tally = {0};
		struct probe *probe;
		uint8_t before[5];

		memcpy(before, code + body, sizeof before);
		probe = attach_branch(patchable, tally_return, &tally);
		assert_memory_equal(before, code + body, sizeof before);
		assert_int_equal(patchable(1), 2);
		assert_int_equal(tally.returns, 1);
		detach(probe);
		become_threaded();
	}
}
#endif

static int ends[2];

static void *read_a_byte(void *tid)
{
	char byte;

	__atomic_store_n((pid_t *)tid, gettid(), __ATOMIC_RELEASE);
	return (void *)reads(ends[0], &byte, 1);
}

static pthread_t fall_asleep(void)
{
	char path[64], line[64] = "";
	pthread_t thread;
	pid_t tid = 0;

	assert_int_equal(pthread_create(&thread, NULL, read_a_byte, &tid), 0);
	while (!strstr(line, ") S")) {
		FILE *stat;

		usleep(1000);
		snprintf(path, sizeof path, "/proc/self/task/%d/stat", __atomic_load_n(&tid, __ATOMIC_ACQUIRE));
		if ((stat = fopen(path, "r"))) {
			assert_non_null(fgets(line, sizeof line, stat));
			fclose(stat);
		}
	}
	return thread;
}

static void wake(pthread_t thread)
{
	void *result;

	assert_int_equal(write(ends[1], "", 1), 1);
	pthread_join(thread, &result);
	assert_int_equal((long)result, 1);
}

TEST(a_thread_sleeps_in_the_patched_bytes_through_attach_and_detach)
{
	const void *sites[] = {reads, sleeps, sleeps + 2};

	assert_int_equal(pipe(ends), 0);
	for (size_t i = 0; i < COUNT_OF(sites); i++) {
		struct tally tally = {0};
		pthread_t thread = fall_asleep();
		struct probe *probe = attach_at(sites[i], handlers(tally_entry, NULL, &tally));

		wake(thread);
		thread = fall_asleep();
		detach(probe);
		wake(thread);
		assert_int_equal(tally.entries, 1);
	}
}

/* Writes as a debugger does, and returns what was there. */
static uint8_t poke(void *address, uint8_t byte)
{
	void *page = (void *)((uintptr_t)address & -4096);
	uint8_t before = *(volatile uint8_t *)address;

	assert_int_equal(mprotect(page, 4096, PROT_READ | PROT_WRITE | PROT_EXEC), 0);
	*(volatile uint8_t *)address = byte;
	assert_int_equal(mprotect(page, 4096, PROT_READ | PROT_EXEC), 0);
	return before;
}

TEST(a_debuggers_breakpoint_is_neither_moved_nor_relied_on)
{
	struct tally tally = {0};
	struct probe_opts opts = PROBE_OPTS(.address = skips_lock, .on_entry = tally_entry, .data = &tally);
	uint8_t *next = (uint8_t *)skips_lock + 1, byte = poke(skips_lock, INT3);
	struct probe *probe;

	assert_refused(NULL, opts, ENOTSUP, "breakpoint");
	poke(skips_lock, byte);
	byte = poke(next, INT3);
	probe = attach(NULL, opts);
	assert_int_equal(poke(next, byte), INT3);
	run_all();
	assert_int_equal(tally.entries, 2);
	detach(probe);
	assert_restored();
}

TEST(a_patch_under_a_debuggers_breakpoint_is_taken_out_later)
{
	struct tally tally = {0};
	struct probe *probe = attach_branch(long_nop, NULL, &tally);
	uint8_t byte = poke(long_nop, INT3);

	detach(probe);
	assert_int_equal(poke(long_nop, byte), INT3);
	run_all();
	assert_int_equal(tally.entries, 0);
	detach(attach_branch(adds, NULL, &tally));
	assert_restored();
}

static shape *generated;

static void run_generated(void)
{
	assert_int_equal(generated(1), 0x11223345);
}

TEST(generated_code_is_probed_across_cache_lines_in_any_kind_of_mapping)
{
	static const int kinds[][2] = {{0, MAP_PRIVATE}, {PROT_WRITE, MAP_PRIVATE}, {0, MAP_SHARED}};

	for (size_t i = 0; i < 6 * COUNT_OF(kinds); i++) {
		uint8_t *pages = mmap(NULL, 8192, PROT_READ | PROT_WRITE, kinds[i / 6][1] | MAP_ANONYMOUS, -1, 0);
		struct tally tally = {0};
		struct probe *probe;
		pthread_t thread;

		generated = (shape *)memcpy(pages + 4091 + i % 6, crosses_line, 9);
		assert_int_equal(mprotect(pages, 8192, PROT_READ | PROT_EXEC | kinds[i / 6][0]), 0);
		thread = start_running(run_generated);
		probe = attach_at(generated, handlers(tally_entry, tally_return, &tally));
		run_generated();
		assert_int_equal(info_of(probe).trap_sites, 0);
		detach(probe);
		stop_running(thread);
		assert_true(tally.returns > 0);
		assert_memory_equal(generated, crosses_line, 9);
	}
}

static long refused_again;

/* Stands in for libc's, to see the library ask again for what it was just refused. */
/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
void *mmap(void *address, size_t size, int protection, int flags, int fd, off_t offset)
{
	static void *last_refused;
	void *result = (void *)syscall(SYS_mmap, address, size, protection, flags, fd, offset);

	if (result == MAP_FAILED && errno == EEXIST && protection & PROT_EXEC) {
		refused_again += address == last_refused;
		last_refused = address;
	}
	return result;
}

/* The kernel puts new mappings just below the lowest, and that is where these puns lead. */
TEST(a_pun_may_lead_to_where_the_library_has_just_put_its_own_memory)
{
	const size_t page = 4096, crowd = 2000;
	uint8_t *pages = mmap(NULL, crowd * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), *code;
	struct tally tally = {0};

	become_threaded();
	for (size_t i = 0; i < crowd; i += 2)
		assert_int_equal(mprotect(pages + i * page, page, PROT_READ), 0);
	/* So that all of that memory is there before the code is. */
	detach(count_calls("getppid", &tally));
	code = mmap(NULL, 1 << 24, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	fill_gaps((uintptr_t)code, getauxval(AT_BASE));
	for (int32_t below = 400; below > 0; below -= 7, code += 16) {
		int32_t immediate = -16 * below;

		/* push %rdx; mov $immediate,%eax; pop %rdx; ret */
		memcpy(code, "\x52\xb8....\x5a\xc3", 9);
		memcpy(code + 2, &immediate, sizeof immediate);
		attach_at(code, (struct probe_opts)PROBE_OPTS(.flags = PROBE_NO_TRAP));
		assert_int_equal(((int32_t(*)(void))code)(), immediate);
	}
	assert_int_equal(refused_again, 0);
}
