/*
 * Runs the back end as it is built for the agent, on any ISA. This file is the least of cores: it calls detours as if
 * they were functions, and its side of the general routines only counts the hits that come there.
 */
#define AGENT

#include <dlfcn.h>
#include <pthread.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unwind.h>

#include "agent_calls.h"
#include "arch/common/relocate.h"
#include "support.h"

#define POOL_BYTES ((size_t)POOL_SIZE)
#define SLOTS_BYTES ((size_t)RETURN_SLOTS * SLOT_SIZE)
#define PAGE_MAX 65536
#ifdef __powerpc64__
#define FAST_PATHS 3
#else
#define FAST_PATHS 4
#endif

uint32_t return_buckets[RETURN_BUCKETS];
char *return_stubs = NO_RETURN_STUBS;
struct return_slot *return_slots;

static struct hot_thread thread;
static struct hot_hook hook;
static struct hot_site site = {.sole = &hook, .tag = 1, .entry = ENTRY_FUNCTION};
static uint8_t *tables;
static long general_entries, general_returns, handled;
static bool forgets_thread;

void hit_enter(struct frame *frame, const struct hot_site *hot)
{
	general_entries++;
	frame->state = (struct hit_state){.site = hot, .vectors = frame->state.vectors, .phase = HIT_ENTRY};
	frame_open(frame);
	frame_exit_resume(frame, hot->resume);
}

void hit_leave(struct frame *frame, const struct hot_site *hot)
{
	general_returns++;
	frame->state = (struct hit_state){.site = hot, .vectors = frame->state.vectors, .phase = HIT_RETURN};
	frame_open(frame);
	frame_exit_return(frame);
}

/* No test here has an after-handler, or a handler that asks for anything or is unwound. */
void hit_after(struct frame *frame, const struct hot_site *hot)
{
	abort();
}

void hit_finish_entry(struct frame *frame, uintptr_t stub)
{
	abort();
}

void hit_finish_return(struct frame *frame)
{
	abort();
}

int hit_personality(int version, int actions, uint64_t exception_class, void *exception, void *context)
{
	abort();
}

/* No instruction is displaced, so a detour ends by going to the site. */
void relocate(struct code *code, const struct detour_request *request, struct detour_layout *layout)
{
	uint8_t jump[ARCH_HOP_SIZE];

	arch_encode_hop(jump, code_here(code), request->address);
	emit_bytes(code, jump, sizeof jump);
}

/* libgcc asks this for the tables of each frame. */
/* NOLINTNEXTLINE(bugprone-reserved-identifier,readability-inconsistent-declaration-parameter-name) */
int _dl_find_object(void *address, struct dl_find_object *found)
{
	if ((uintptr_t)address - (uintptr_t)return_stubs >= POOL_BYTES)
		return ((typeof(&_dl_find_object))dlsym(RTLD_NEXT, "_dl_find_object"))(address, found);
	*found = (struct dl_find_object){
		.dlfo_map_start = return_stubs, .dlfo_map_end = tables + STUB_TABLES_MAX, .dlfo_eh_frame = tables};
	return 0;
}

static struct trace {
	uintptr_t pcs[64];
	size_t count;
} trace;

static _Unwind_Reason_Code note_frame(struct _Unwind_Context *context, void *unused)
{
	int exact;
	uintptr_t pc = _Unwind_GetIPInfo(context, &exact);

	/* A stub is a signal frame, which gives the return address less one. */
	trace.pcs[trace.count++] = pc + exact;
	return trace.count < COUNT_OF(trace.pcs) ? _URC_NO_REASON : _URC_END_OF_STACK;
}

TARGET long subject(long value)
{
	trace.count = 0;
	_Unwind_Backtrace(note_frame, NULL);
	if (forgets_thread)
		*hot_thread_place() = NULL;
	return value + 1;
}

/*
 * The handler is in assembly, so that it keeps within the minimal path's registers however this file is compiled. The
 * site is a jump, which on ppc64 leads to the subject's local entry.
 */
/* clang-format off */
__asm__(".pushsection .text\n.p2align 2\n"
#ifdef __x86_64__
	ASM_FUNCTION(count_hit, "incq (%rsi); ret")
	ASM_FUNCTION(jump_to_subject, "jmp subject")
#elif defined(__aarch64__)
	ASM_FUNCTION(count_hit, "ldr x2,[x1]; add x2,x2,#1; str x2,[x1]; ret")
	ASM_FUNCTION(jump_to_subject, "b subject")
#else
	ASM_FUNCTION(count_hit, "ld 9,0(4); addi 9,9,1; std 9,0(4); blr")
#ifdef __PCREL__
	ASM_FUNCTION(jump_to_subject, "b subject@notoc")
#else
	ASM_FUNCTION(jump_to_subject, "b subject")
#endif
#endif
#ifdef __powerpc64__
	ASM_FUNCTION(only_return, "blr")
#else
	ASM_FUNCTION(only_return, "ret")
#endif
	".popsection");
/* clang-format on */
typedef long function(long);
function jump_to_subject, only_return;
probe_handler count_hit;

static size_t sizeof_pthread;

__attribute__((constructor)) static void start_back_end(void)
{
	sizeof_pthread = *(const uint32_t *)dlsym(RTLD_DEFAULT, "_thread_db_sizeof_pthread");
	arch_place_thread_word(arch_pthread_offset(sizeof_pthread) + PTHREAD_SPARE_WORD);
	assert_null(arch_init((ptrdiff_t)((uintptr_t)&errno - arch_thread_pointer())));
}

TARGET void call(function *callee)
{
	assert_int_equal(callee(41), 42);
	KEEP(callee);
}

static function *build_for(struct detour_request request)
{
	static uint8_t memory[2 * PAGE_MAX];
	uint8_t *at = (uint8_t *)align_up((uintptr_t)memory, PAGE_MAX);
	struct detour_layout layout;
	size_t size;

	request.site = &site;
	request.entry = ENTRY_FUNCTION;
	request.function = request.address;
	hot_site_open(&site, request.address);
	assert_int_equal(mprotect(at, PAGE_MAX, PROT_READ | PROT_WRITE | PROT_EXEC), 0);
	assert_null(arch_build_detour(&request, (uintptr_t)at, at, &size, &layout, NULL));
	arch_flush_code((uintptr_t)at, size);
	site.resume = (uintptr_t)at + layout.resume;
	return (function *)at;
}

static function *build_detour(bool counts)
{
	return build_for((struct detour_request){.address = (uintptr_t)jump_to_subject,
						 .counts = counts,
						 .counter_set = COUNTER_SETS - 1,
						 .counter = 1});
}

/* Returns whether this back end has a fast routine for the path. */
static bool take_path(int path)
{
	static _Alignas(16) struct call_record records[4];
	struct hit_routines routines = arch_routines(path, ENTRY_FUNCTION);

	records[0].sp = UINTPTR_MAX;
	thread.top = (char *)&records[1];
	thread.limit = (char *)&records[COUNT_OF(records)];
	hook = (struct hot_hook){count_hit, &handled, count_hit, (uint64_t)path << KEY_PATH_SHIFT | RECORD_SIZE};
	site.enter = routines.enter;
	site.leave = routines.leave;
	general_entries = general_returns = handled = 0;
	return routines.enter != arch_routines(PATH_GENERAL, ENTRY_FUNCTION).enter;
}

static void check_hit(function *detour, struct hot_thread *word, long fast, long entries, long returns)
{
	general_entries = general_returns = handled = 0;
	*hot_thread_place() = word;
	call(detour);
	assert_int_equal(handled, fast);
	assert_int_equal(general_entries, entries);
	assert_int_equal(general_returns, returns);
	assert_int_equal(thread.mark, 0);
}

/* Terabytes from this program where there is that much address space, and never within reach of 32 bits. */
static char *map_far_away(size_t size)
{
	for (unsigned bit = 45; bit > 33; bit--) {
		uintptr_t wanted = align_down((uintptr_t)&site, PAGE_MAX) ^ UINT64_C(1) << bit;
		char *memory = mmap((void *)wanted, size, PROT_READ | PROT_WRITE | PROT_EXEC,
				    MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

		if (memory == MAP_FAILED)
			continue;
		if (distance((uintptr_t)memory, (uintptr_t)&site) > UINT64_C(1) << 33)
			return memory;
		munmap(memory, size);
	}
	fail_msg("no address space is free far away");
	return NULL;
}

/* Maps the stubs, their slots and their tables. The second stub stands for the call that returns to `caller`. */
static void map_pool_for(uintptr_t caller)
{
	char *memory = map_far_away(POOL_BYTES + SLOTS_BYTES + 2 * (size_t)PAGE_MAX);
	char *pool = (char *)align_up((uintptr_t)memory, RETURN_POOL_ALIGN);

	for (size_t at = 0; at < 2 * (size_t)ARCH_STUB_SIZE; at += ARCH_STUB_SIZE)
		arch_write_stub((uint8_t *)pool + at, at);
	arch_flush_code((uintptr_t)pool, 2 * (size_t)ARCH_STUB_SIZE);
	tables = (uint8_t *)pool + POOL_BYTES + SLOTS_BYTES;
	assert_in_range(arch_write_stub_tables(tables, (uintptr_t)pool), 1, STUB_TABLES_MAX);
	return_stubs = pool;
	return_slots = (struct return_slot *)(pool + POOL_BYTES);
	return_slots[1] = (struct return_slot){caller, &site, caller};
	return_buckets[(caller + (uintptr_t)&site) % RETURN_BUCKETS] = SLOT_SIZE;
}

/* For the call in call(). */
static void map_pool(void)
{
	call(subject);
	map_pool_for(trace.pcs[1]);
}

static void *use_spare_word(void *unused)
{
	struct hot_thread *first = *hot_thread_place();
	char text[32];

	*hot_thread_place() = &thread;
	free(strdup(strerror(ENOENT)));
	snprintf(text, sizeof text, "%f", (double)sched_getcpu());
	return (void *)(uintptr_t)(!first && *hot_thread_place() == &thread);
}

TEST(the_spare_word_starts_as_zero_and_libc_leaves_it_alone)
{
	pthread_t other;
	void *sound;

	assert_non_null(use_spare_word(NULL));
	assert_int_equal(pthread_create(&other, NULL, use_spare_word, NULL), 0);
	assert_int_equal(pthread_join(other, &sound), 0);
	assert_non_null(sound);
	assert_ptr_equal(*hot_thread_place(), &thread);
}

TEST(the_spare_word_starts_as_zero_on_a_stack_that_the_program_gave)
{
	static _Alignas(64) char stack[1 << 20];
	pthread_attr_t attributes;
	pthread_t other;
	void *sound;

	memset(stack, 0xff, sizeof stack);
	assert_int_equal(pthread_attr_init(&attributes), 0);
	assert_int_equal(pthread_attr_setstack(&attributes, stack, sizeof stack), 0);
	assert_int_equal(pthread_create(&other, &attributes, use_spare_word, NULL), 0);
	assert_int_equal(pthread_join(other, &sound), 0);
	assert_non_null(sound);
	pthread_attr_destroy(&attributes);
}

static void *check_cached_tid(void *unused)
{
	/* Its bits, its count and its offset. */
	const uint32_t *tid_field = dlsym(RTLD_DEFAULT, "_thread_db_pthread_tid");
	uintptr_t start = arch_thread_pointer() + arch_pthread_offset(sizeof_pthread);

	assert_int_equal(start, pthread_self());
	assert_int_equal(*(const pid_t *)(start + tid_field[2]), gettid());
	return NULL;
}

TEST(struct_pthread_is_found_from_the_thread_pointer)
{
	uintptr_t start = arch_thread_pointer() + arch_pthread_offset(sizeof_pthread);
	pthread_t other;

	assert_int_equal(start, pthread_self());
	assert_in_range((uintptr_t)hot_thread_place() - start, 8, 23 * 8);
	/* A test runs in a child of fork(), where qemu-user may leave the parent's tid. */
	if (!is_emulated())
		check_cached_tid(NULL);
	assert_int_equal(pthread_create(&other, NULL, check_cached_tid, NULL), 0);
	assert_int_equal(pthread_join(other, NULL), 0);
}

TEST(a_counting_detour_counts_for_a_thread_that_has_the_array_even_if_it_is_marked)
{
	function *detour = build_detour(true);
	uint64_t counters[2] = {0}, *sets[COUNTER_SETS] = {0};

	take_path(PATH_COUNTING);
	thread.counters = sets;
	check_hit(detour, &thread, 0, 1, 0);
	sets[COUNTER_SETS - 1] = counters;
	check_hit(detour, NULL, 0, 1, 0);
	assert_int_equal(counters[1], 0);
	check_hit(detour, &thread, 0, 0, 0);
	assert_int_equal(counters[1], 1);
	check_hit(detour, &(struct hot_thread){.mark = 1, .counters = sets}, 0, 0, 0);
	assert_int_equal(counters[1], 2);
	assert_int_equal(counters[0], 0);
	thread.counters = NULL;
}

static function *counting_detour;
static volatile sig_atomic_t interruptions;

static void hit_from_signal(int signal)
{
	counting_detour(0);
	interruptions++;
}

TEST(no_count_is_lost_to_a_signal_handler_that_hits_the_same_site)
{
	uint64_t count = 0, calls = 0, *sets[COUNTER_SETS] = {&count};

	counting_detour = build_for((struct detour_request){.address = (uintptr_t)only_return, .counts = true});
	take_path(PATH_COUNTING);
	thread.counters = sets;
	*hot_thread_place() = &thread;
	signal(SIGALRM, hit_from_signal);
	ualarm(200, 200);
	for (; interruptions < 500; calls++)
		counting_detour(0);
	ualarm(0, 0);
	signal(SIGALRM, SIG_IGN);
	assert_int_equal(count, calls + interruptions);
	assert_int_equal(general_entries, 0);
	thread.counters = NULL;
}

TEST(entries_are_fast_only_for_a_thread_that_has_state)
{
	function *detour = build_detour(false);
	int paths = 0;

	for (int path = PATH_MINIMAL; path <= PATH_FULL; path++) {
		if (!take_path(path))
			continue;
		paths++;
		check_hit(detour, NULL, 0, 1, 0);
		check_hit(detour, &thread, 1, 0, 0);
	}
	assert_int_equal(paths, FAST_PATHS);
}

TEST(returns_go_through_a_pool_that_was_mapped_later)
{
	function *detour = build_detour(false);
	int paths = 0;

	map_pool();
	for (int path = PATH_MINIMAL_RETURN; path <= PATH_FULL_RETURN; path++) {
		if (!take_path(path))
			continue;
		paths++;
		forgets_thread = false;
		check_hit(detour, NULL, 0, 1, 0);
		check_hit(detour, &thread, 2, 0, 0);
		forgets_thread = true;
		check_hit(detour, &thread, 1, 0, 1);
	}
	assert_int_equal(paths, FAST_PATHS);
}

TEST(the_written_tables_lead_an_unwinder_across_a_stub)
{
	function *detour = build_detour(false);
	struct trace plain;

	map_pool();
	take_path(PATH_MINIMAL_RETURN);
	call(subject);
	plain = trace;
	*hot_thread_place() = &thread;
	call(detour);
	assert_true(plain.count > 4 && plain.count < COUNT_OF(plain.pcs) - 1);
	assert_int_equal(trace.count, plain.count + 1);
	assert_int_equal(trace.pcs[1], (uintptr_t)return_stubs + ARCH_STUB_SIZE + ARCH_STUB_RETURN);
	assert_int_equal(trace.pcs[2], plain.pcs[1]);
	/* The two calls of call() differ, and all beyond them is the same. */
	assert_memory_equal(&trace.pcs[4], &plain.pcs[3], (plain.count - 3) * sizeof *plain.pcs);
}

TEST(tables_are_not_written_for_a_pool_out_of_their_reach)
{
	_Alignas(8) uint8_t to[STUB_TABLES_MAX] = {0};
	const uintptr_t reach = UINT64_C(1) << 31;

	assert_int_equal(arch_write_stub_tables(to, (uintptr_t)to + reach), 0);
	assert_int_equal(arch_write_stub_tables(to, (uintptr_t)to - reach), 0);
	assert_int_equal(to[0], 0);
	assert_int_not_equal(arch_write_stub_tables(to, (uintptr_t)to + reach - 1), 0);
	assert_int_not_equal(arch_write_stub_tables(to, (uintptr_t)to - reach + STUB_TABLES_MAX), 0);
}

static void refuse_jump(void *context, uintptr_t target)
{
	fail();
}

TEST(short_and_long_functions_are_scanned_to_their_ends)
{
#ifdef __x86_64__
	const uint32_t nops = 0x90909090, returns = 0xc3909090;
#elif defined(__aarch64__)
	const uint32_t nops = 0xd503201f, returns = 0xd65f03c0;
#else
	const uint32_t nops = 0x60000000, returns = 0x4e800020;
#endif
	static const size_t lengths[] = {40, 256, 257, 20000};
	static uint32_t words[20000];

	for (size_t i = 0; i < COUNT_OF(lengths); i++) {
		struct code_view code = {(const uint8_t *)words, lengths[i] * sizeof *words, PAGE_MAX};

		for (size_t at = 0; at < lengths[i]; at++)
			words[at] = nops;
		assert_int_equal(arch_scan_function(code, NULL, 0, refuse_jump, NULL), FACT_FALLS_THROUGH);
		words[lengths[i] - 1] = returns;
		assert_int_equal(arch_scan_function(code, NULL, 0, refuse_jump, NULL), 0);
	}
}

static void check_integer_handler(int path, long runs)
{
	function *detour = build_for((struct detour_request){.address = (uintptr_t)only_return});
	uint64_t before[CALL_REGISTERS + 2] = {0}, after[CALL_REGISTERS + 2];

	for (size_t i = 0; i < CALL_REGISTERS; i++)
		before[i] = UINT64_C(0x0101010101010101) * (i + 1);
	memcpy(after, before, sizeof after);
	assert_true(take_path(path));
	hook.on_entry = hook.on_return = integer_handler;
	*hot_thread_place() = &thread;
	assert_int_equal(call_with_registers(detour, after), 0);
	assert_memory_equal(after, before, sizeof before);
	assert_int_equal(handled, runs * getpid());
	assert_int_equal(general_entries + general_returns, 0);
	assert_int_equal(thread.mark, 0);
}

TEST(the_integer_path_keeps_registers_from_a_handler_with_calls_and_system_calls)
{
	check_integer_handler(ARCH_INTEGER_PATH, 1);
	map_pool_for((uintptr_t)after_call_with_registers);
	check_integer_handler(ARCH_INTEGER_PATH + PATH_RETURNS, 2);
}

static function *replace_with(const void *replacement, int path)
{
	take_path(path);
	*hot_thread_place() = &thread;
	return build_for(
		(struct detour_request){.address = (uintptr_t)only_return, .replacement = (uintptr_t)replacement});
}

/* How many frames the trace has after that of call_with_registers(). */
static size_t frames_beyond_the_call(void)
{
	for (size_t i = 0; i < trace.count; i++)
		if (trace.pcs[i] == (uintptr_t)after_call_with_registers)
			return trace.count - i - 1;
	return 0;
}

/* The replacement is the unwinder itself: it is in another module, and must find its way back to the caller. */
static void check_replacement(int path, long runs)
{
	function *detour = replace_with(_Unwind_Backtrace, path);
	uint64_t registers[CALL_REGISTERS + 2] = {(uintptr_t)note_frame};
	size_t depth;

	trace.count = 0;
	_Unwind_Backtrace(note_frame, NULL);
	depth = trace.count;
	trace.count = 0;
	assert_int_equal(call_with_registers(detour, registers), 0);
	assert_int_equal(frames_beyond_the_call(), depth);
	assert_int_equal(handled, runs);
}

TEST(a_function_is_replaced_with_no_pool)
{
	return_stubs = NO_RETURN_STUBS;
	return_slots = NULL;
	check_replacement(PATH_GENERAL, 0);
	check_replacement(ARCH_INTEGER_PATH, 1);
}

TEST(a_replacement_returns_through_a_distant_pool)
{
	map_pool_for((uintptr_t)after_call_with_registers);
	check_replacement(ARCH_INTEGER_PATH, 1);
	check_replacement(ARCH_INTEGER_PATH + PATH_RETURNS, 2);
	call(replace_with(subject, ARCH_INTEGER_PATH));
}

TEST(a_child_of_vfork_may_end_in_a_replacement)
{
	static uint64_t registers[CALL_REGISTERS + 2] = {7};
	function *detour = replace_with(_exit, ARCH_INTEGER_PATH);
	int status;
	/* NOLINTBEGIN(clang-analyzer-security.insecureAPI.vfork,clang-analyzer-unix.Vfork): the call is to _exit() */
	pid_t child = vfork();

	if (!child) {
		call_with_registers(detour, registers);
		_exit(1);
	}
	/* NOLINTEND(clang-analyzer-security.insecureAPI.vfork,clang-analyzer-unix.Vfork) */
	assert_int_equal(waitpid(child, &status, 0), child);
	assert_int_equal(status, W_EXITCODE(7, 0));
	check_replacement(ARCH_INTEGER_PATH, 1);
}
