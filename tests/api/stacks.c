/*
 * Holds probe_backtrace() against libunwind, on random chains of calls. A forked copy of the test runs each chain with
 * no probes and lets libunwind walk it. Then the test runs the same chain, at the same addresses, with probes. So
 * libunwind never sees a detour, and its rivals to libgcc's functions never enter the probed process.
 */
#define UNW_LOCAL_ONLY

#include <alloca.h>
#include <dlfcn.h>
#include <libunwind.h>
#include <link.h>
#include <pthread.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <ucontext.h>

#include "support.h"

#define CHAINS 24
#define LEVELS 12
#define FRAMES_MAX 160

/* libunwind's names are macros for symbols that differ by ISA. */
#define QUOTED(symbol) #symbol
#define LOOK_UP(name) ((__typeof__(name) *)dlsym(libunwind.handle, QUOTED(name)))

/* How one level of a chain reaches the next. */
enum link { DIRECTLY, BY_RECURSION, BY_SIZED_FRAME, BY_QSORT, BY_SIGNAL, BY_THREAD, LINK_KINDS };

struct stack {
	int count;
	void *frames[FRAMES_MAX];
};

static struct {
	enum link link;
	int amount;
} chains[CHAINS][LEVELS];

/* The return addresses above visit(), by chain and level. It is shared with the forked copy. */
static struct stack (*expected)[LEVELS];

/* Loaded in the forked copy only. */
static struct {
	void *handle;
	__typeof__(unw_init_local) *init;
	__typeof__(unw_step) *step;
	__typeof__(unw_get_reg) *get;
} libunwind;

static unsigned seed;
static volatile int chain, level;
static volatile long compared;

void visit(void);

/* NOLINTBEGIN(misc-no-recursion): the chains are LEVELS deep */
TARGET void recurse(int times)
{
	if (times)
		recurse(times - 1);
	else
		visit();
	KEEP(times);
}

TARGET void with_sized_frame(int size)
{
	char *space = alloca(size);

	KEEP(space);
	visit();
	KEEP(space);
}

TARGET int compare_items(const void *a, const void *b)
{
	visit();
	return *(const int *)a - *(const int *)b;
}

TARGET void on_signal(int number)
{
	visit(); /* NOLINT(bugprone-signal-handler): raise() delivers it */
	KEEP(number);
}

TARGET void *thread_main(void *unused)
{
	visit();
	KEEP(unused);
	return unused;
}

/* Only this changes `level`, so it is right at every instruction of visit(). */
TARGET void descend(void)
{
	int items[] = {2, 1}, amount;
	pthread_t thread;

	if (level == LEVELS - 1)
		return;
	level++;
	amount = chains[chain][level].amount;
	switch (chains[chain][level].link) {
	case BY_RECURSION:
		recurse(amount % 5);
		break;
	case BY_SIZED_FRAME:
		with_sized_frame(1 + amount % 9000);
		break;
	case BY_QSORT:
		qsort(items, 2, sizeof *items, compare_items);
		break;
	case BY_SIGNAL:
		raise(SIGUSR1);
		break;
	case BY_THREAD:
		assert_int_equal(pthread_create(&thread, NULL, thread_main, NULL), 0);
		assert_int_equal(pthread_join(thread, NULL), 0);
		break;
	default:
		visit();
	}
	level--;
}

TARGET void consult_libunwind(void)
{
	struct stack *stack = &expected[chain][level];
	unw_cursor_t cursor;
	ucontext_t context;
	unw_word_t pc;
	Dl_info info;

	if (!libunwind.handle)
		return;
	getcontext(&context);
	assert_int_equal(libunwind.init(&cursor, (unw_context_t *)&context), 0);
	assert_true(libunwind.step(&cursor) > 0);
	assert_int_equal(libunwind.get(&cursor, UNW_REG_IP, &pc), 0);
	assert_true(dladdr((void *)pc, &info));
	assert_ptr_equal(info.dli_saddr, (void *)visit);
	while (libunwind.step(&cursor) > 0) {
		assert_true(stack->count < FRAMES_MAX - 1);
		assert_int_equal(libunwind.get(&cursor, UNW_REG_IP, &pc), 0);
		stack->frames[stack->count++] = (void *)pc;
	}
	assert_true(stack->count >= 2);
}

TARGET void visit(void)
{
	int kept = level; /* in a register that the prologue has to save */

	consult_libunwind();
	descend();
	KEEP(kept);
}

/* NOLINTEND(misc-no-recursion) */

static void print_stack(const char *walker, void *const *frames, int count)
{
	fprintf(stderr, "%s:\n", walker);
	for (int i = 0; i < count; i++) {
		Dl_info info = {0};

		dladdr(frames[i], &info);
		fprintf(stderr, "  %p %s\n", frames[i], info.dli_sname ? info.dli_sname : "");
	}
}

static void compare_stacks(struct probe_hit *hit, void *site)
{
	const struct stack *stack = &expected[chain][level];
	void *frames[FRAMES_MAX];
	int count = probe_backtrace(hit, frames, FRAMES_MAX) - 1;

	assert_ptr_equal(frames[0], site);
	if (count != stack->count || memcmp(frames + 1, stack->frames, count * sizeof *frames) != 0) {
		print_stack("libunwind", stack->frames, stack->count);
		print_stack("probe_backtrace", frames + 1, count);
		fail_msg("the stacks differ at visit+%#tx, level %d of chain %d, with STACKS_SEED=%u",
			 (char *)site - (char *)visit, level, chain, seed);
	}
	compared++;
}

static void make_chains(void)
{
	/* libunwind gets lost at qemu-user's signal trampoline, which has no unwind table. */
	bool with_signals = !is_emulated();
	const char *chosen = getenv("STACKS_SEED");
	unsigned state = seed = chosen ? strtoul(chosen, NULL, 0) : 1;

	for (int i = 0; i < CHAINS; i++) {
		for (int j = 0; j < LEVELS; j++) {
			/* The first chains repeat one link each, so that no seed leaves a kind out. */
			chains[i][j].link = i < LINK_KINDS ? i : rand_r(&state) % LINK_KINDS;
			chains[i][j].amount = rand_r(&state);
			if (chains[i][j].link == BY_SIGNAL && !with_signals)
				chains[i][j].link = DIRECTLY;
		}
	}
}

static void load_libunwind(void)
{
	libunwind.handle = dlopen("libunwind.so.8", RTLD_NOW | RTLD_LOCAL);
	if (!libunwind.handle)
		fail_msg("%s", dlerror());
	libunwind.init = LOOK_UP(unw_init_local);
	libunwind.step = LOOK_UP(unw_step);
	libunwind.get = LOOK_UP(unw_get_reg);
	assert_true(libunwind.init && libunwind.step && libunwind.get);
}

/* Attaches the probes of one round, after taking away those of the last. Returns false when no round is left. */
typedef bool round_setup(int round);

/* Both processes run the chains from the one call here, so their stacks are equal down to the first frame. */
TARGET void run_chains(void)
{
	for (chain = 0; chain < CHAINS; chain++) {
		level = -1;
		descend();
	}
}

TARGET bool prepare_round(round_setup *setup, int round)
{
	int status;
	pid_t child;

	if (libunwind.handle)
		_exit(0);
	if (round == 0) {
		child = fork();
		if (!child) {
			load_libunwind();
			return true;
		}
		assert_int_equal(waitpid(child, &status, 0), child);
		assert_int_equal(status, 0);
	}
	return setup(round);
}

/* Returns how many stacks were compared for each call of visit(). */
static long compare_rounds(round_setup *setup)
{
	static volatile int round;
	struct sigaction action = {.sa_handler = on_signal, .sa_flags = SA_NODEFER};

#ifdef __ARM_FEATURE_PAC_DEFAULT
	skip_test("libunwind cannot follow signed return addresses");
#endif
	if (is_emulated() && sysconf(_SC_PAGESIZE) > 4096)
		skip_test("libunwind crashes where qemu-user's pages are larger than the host's");
	expected = mmap(NULL, CHAINS * sizeof *expected, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	assert_ptr_not_equal(expected, MAP_FAILED);
	assert_int_equal(sigaction(SIGUSR1, &action, NULL), 0);
	make_chains();
	for (round = 0; prepare_round(setup, round); round++)
		run_chains();
	assert_int_equal(compared % ((long)CHAINS * LEVELS), 0);
	return compared / ((long)CHAINS * LEVELS);
}

/* Puts return stubs all through the stacks. */
static void probe_returns_of_links(void)
{
	static const char *const links[] = {"descend",	 "recurse",	"with_sized_frame", "compare_items",
					    "on_signal", "thread_main", "libc:qsort",	    "run_chains"};
	static struct tally tally;

	for (size_t i = 0; i < sizeof links / sizeof *links; i++)
		count_calls(links[i], &tally);
}

static bool at_entry(int round)
{
	if (round == 0)
		attach("visit", handlers(compare_stacks, NULL, (void *)visit));
	return round == 0;
}

TEST(stacks_at_entries_are_those_of_libunwind)
{
	assert_int_equal(compare_rounds(at_entry), 1);
}

static bool at_entry_and_return(int round)
{
	if (round == 0)
		attach("visit", handlers(compare_stacks, compare_stacks, (void *)visit));
	if (round == 1)
		probe_returns_of_links();
	return round < 2;
}

TEST(stacks_at_and_through_probed_returns_are_those_of_libunwind)
{
	assert_int_equal(compare_rounds(at_entry_and_return), 4);
}

static uint64_t instruction_flags;

/* On ppc64 a function's symbol also covers its traceback table, which starts with a word of zeros. */
static size_t size_of_code(const void *function)
{
	const Elf64_Sym *symbol;
	Dl_info info;

	assert_true(dladdr1(function, &info, (void **)&symbol, RTLD_DL_SYMENT));
#ifdef __powerpc64__
	for (size_t size = 0; size < symbol->st_size; size += 4)
		if (!((const uint32_t *)function)[size / 4])
			return size;
#endif
	return symbol->st_size;
}

/* Each round probes one more instruction of visit(), its prologue and epilogue included. */
static bool at_each_instruction(int round)
{
	static struct probe *probe;
	static size_t offset;

	if (round == 0)
		probe_returns_of_links();
	else
		detach(probe);
	while (offset < size_of_code((void *)visit)) {
		char *site = (char *)visit + offset++;
		struct probe_opts opts = handlers(compare_stacks, NULL, site);
		int error;

		opts.address = site;
		opts.flags = instruction_flags;
		error = probe_attach(NULL, &opts, &probe);
		if (!error)
			return true;
		if (error != -EINVAL)
			fail_msg("attach: %s", probe_last_error());
	}
	return false;
}

TEST(stacks_at_instructions_are_those_of_libunwind)
{
	assert_true(compare_rounds(at_each_instruction) >= 6);
}

TEST(stacks_at_breakpoints_are_those_of_libunwind)
{
	instruction_flags = PROBE_FORCE_TRAP;
	assert_true(compare_rounds(at_each_instruction) >= 6);
}
