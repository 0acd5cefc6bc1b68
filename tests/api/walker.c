/* probe_backtrace() on stacks that are unusual, that come and go, or that are damaged. */
#include <alloca.h>
#include <dlfcn.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <signal.h>
#include <stddef.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <ucontext.h>

#include "glibc_only.h"
#include "support.h"

#ifdef __SANITIZE_ADDRESS__
#define SANITIZED
#elif defined(__has_feature)
#if __has_feature(address_sanitizer)
#define SANITIZED
#endif
#endif

#define FRAMES_MAX 256
#define STACK_BYTES (256 << 10)
#define GUARD_BYTES (64 << 10)

static void *frames[FRAMES_MAX];
static volatile int count;

/* The return addresses that the functions on the way have noted, outermost first. */
static void *noted[FRAMES_MAX];
static volatile int depth;

#define USE(array) __asm__ volatile("" : : "r"(array) : "memory")

#define NOTING_CALLER(call)                                   \
	do {                                                  \
		noted[depth++] = __builtin_return_address(0); \
		call;                                         \
		depth--;                                      \
	} while (0)

TARGET void leaf(void)
{
	KEEP(count);
}

static void take(struct probe_hit *hit, void *unused)
{
	count = probe_backtrace(hit, frames, FRAMES_MAX);
}

static void watch_leaf(void)
{
	attach("leaf", handlers(take, NULL, NULL));
}

/* Whether the last stack has all that are noted, in their order. */
static bool has_noted_frames(void)
{
	int left = depth;

	for (int i = 0; i < count && left; i++)
		left -= frames[i] == noted[left - 1];
	return depth && !left;
}

/* The first walk fills the cache, and the second uses it. */
TARGET void check(void)
{
	for (int round = 0; round < 2; round++) {
		count = 0;
		NOTING_CALLER(leaf(); assert_true(has_noted_frames()));
	}
}

/* NOLINTNEXTLINE(misc-no-recursion) */
TARGET void descend(int levels, void (*last)(void))
{
	char space[200];

	USE(space);
	NOTING_CALLER(levels ? descend(levels - 1, last) : last());
}

TARGET void check_deeply(void)
{
	NOTING_CALLER(descend(100, check));
}

TARGET void with_realigned_frame(int size)
{
	_Alignas(256) char aligned[256];
	char *sized = alloca(size);

	USE(aligned);
	KEEP(sized);
	NOTING_CALLER(check_deeply());
}

TARGET void with_huge_frame(void)
{
	char space[1 << 20];

	USE(space);
	NOTING_CALLER(with_realigned_frame(5000));
}

TEST(realigned_and_huge_frames_are_crossed)
{
	watch_leaf();
	NOTING_CALLER(with_huge_frame());
}

/* Its frame is found by a register that a cached rule does not follow. */
void with_odd_base(void (*function)(void));
__asm__(".text\n"
#if defined(__x86_64__)
	WITH_TABLE(with_odd_base, "push %rbx; .cfi_def_cfa_offset 16; .cfi_offset %rbx,-16; mov %rsp,%rbx;"
				  ".cfi_def_cfa_register %rbx; sub $64,%rsp; call *%rdi; mov %rbx,%rsp; pop %rbx; ret")
#elif defined(__aarch64__)
	WITH_TABLE(with_odd_base, "stp x19,x30,[sp,#-16]!; .cfi_offset x19,-16; .cfi_offset x30,-8; mov x19,sp;"
				  ".cfi_def_cfa x19,16; sub sp,sp,#64; blr x0; mov sp,x19; ldp x19,x30,[sp],#16; ret")
#else
	WITH_TABLE(with_odd_base, "mflr 0; std 0,16(1); std 30,-16(1); .cfi_offset 65,16; .cfi_offset 30,-16; mr 30,1;"
				  ".cfi_def_cfa 30,0; stdu 1,-64(1); std 2,24(1); mr 12,3; mtctr 3; bctrl; ld 2,24(1);"
				  "mr 1,30; ld 30,-16(1); ld 0,16(1); mtlr 0; blr")
#endif
);

TARGET void with_second_odd_base(void)
{
	NOTING_CALLER(with_odd_base(check_deeply));
}

TEST(a_frame_may_be_found_by_any_preserved_register)
{
	static struct tally tally;

	watch_leaf();
	NOTING_CALLER(with_odd_base(with_second_odd_base));
	count_calls("with_odd_base", &tally);
	NOTING_CALLER(with_odd_base(with_second_odd_base));
}

static char *map_stack(void)
{
	char *area = mmap(NULL, STACK_BYTES + 2 * GUARD_BYTES, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);

	assert_int_equal(mprotect(area + GUARD_BYTES, STACK_BYTES, PROT_READ | PROT_WRITE), 0);
	return area + GUARD_BYTES;
}

static void run_coroutine(char *stack, size_t size, void (*function)(void))
{
	ucontext_t home, coroutine;
	int outer = depth;

	getcontext(&coroutine);
	coroutine.uc_stack = (stack_t){.ss_sp = stack, .ss_size = size};
	coroutine.uc_link = &home;
	makecontext(&coroutine, function, 0);
	depth = 0;
	swapcontext(&home, &coroutine);
	depth = outer;
}

/* The stack may lie in a frame of the thread's own, so that a frame pointer from before leads on from it. */
TEST(a_coroutines_stack_ends_at_its_base)
{
	char in_frame[STACK_BYTES];
	char *stacks[] = {map_stack(), in_frame};

	watch_leaf();
	for (size_t i = 0; i < 2; i++) {
		run_coroutine(stacks[i], STACK_BYTES, check_deeply);
		assert_ptr_equal(frames[count - 1], noted[0]);
	}
}

static void on_signal(int number)
{
	NOTING_CALLER(check_deeply());
}

TARGET void raise_signal(void)
{
	NOTING_CALLER(raise(SIGUSR1));
}

TEST(a_signals_own_stack_leads_back_to_the_threads)
{
	assert_int_equal(sigaltstack(&(stack_t){.ss_sp = map_stack(), .ss_size = STACK_BYTES}, NULL), 0);
	sigaction(SIGUSR1, &(struct sigaction){.sa_handler = on_signal, .sa_flags = SA_ONSTACK}, NULL);
	watch_leaf();
	descend(50, raise_signal);
}

static volatile int samples, wrong_samples;

static void sample(int number)
{
	count = 0;
	leaf();
	samples += count > 0;
	wrong_samples += count && !has_noted_frames();
}

TARGET long step(long value)
{
	return (3 * value + 1) % 1000;
}

TARGET void spin(void)
{
	setitimer(ITIMER_REAL, &(struct itimerval){{0, is_emulated() ? 1000 : 50}, {0, 50}}, NULL);
	for (long value = 0; samples < (is_emulated() ? 300 : 2000);)
		value = step(value);
	setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);
}

TEST(a_signal_may_stop_a_detour_a_routine_or_a_stub)
{
	static struct tally tally;

	watch_leaf();
	count_calls("step", &tally);
	sigaction(SIGALRM, &(struct sigaction){.sa_handler = sample}, NULL);
	descend(3, spin);
	assert_int_equal(wrong_samples, 0);
}

TEST(a_library_in_the_place_of_another_has_its_own_rules)
{
	void *places[4];

	NEEDS_GLIBC("unloading");
	watch_leaf();
	for (int i = 0; i < 4; i++) {
		void *library = dlopen(fixture(i % 2 ? "frame-20.so" : "frame-40.so"), RTLD_NOW);

		assert_non_null(library);
		places[i] = dlsym(library, "call_back");
		NOTING_CALLER(((void (*)(void (*)(void)))places[i])(check));
		assert_int_equal(dlclose(library), 0);
	}
	if (places[2] != places[3])
		skip_test("the two libraries were loaded at different addresses");
}

#define DAMAGED_WORDS 400

static uintptr_t *damaged, likely_words[64];
static unsigned damage_seed;

/* Overwrites its callers' frames, with real return addresses and stack addresses among the rubbish. */
TARGET void walk_over_damage(void)
{
	static uintptr_t saved[DAMAGED_WORDS];

	leaf();
	for (int i = 0; i < 64; i++)
		likely_words[i] = (uintptr_t)frames[i % count];
	memcpy(saved, damaged, sizeof saved);
	for (int round = 0; round < 1500; round++) {
		for (int i = 0; i < DAMAGED_WORDS; i++) {
			uintptr_t any = rand_r(&damage_seed), near = (uintptr_t)damaged + any % 0x40000 - 0x20000;
			const uintptr_t choices[] = {likely_words[any % 64],
						     likely_words[any % 64] + any % 200,
						     near,
						     near & -16,
						     (uintptr_t)&damaged[any % DAMAGED_WORDS],
						     any * any * any,
						     -(any % 3)};

			damaged[i] =
				rand_r(&damage_seed) % 8 <= round % 8 ? choices[rand_r(&damage_seed) % 7] : saved[i];
		}
		count = 0;
		leaf();
		assert_in_range(count, 2, FRAMES_MAX);
	}
	memcpy(damaged, saved, sizeof saved);
}

/* NOLINTNEXTLINE(misc-no-recursion) */
TARGET void under_damage(int levels)
{
	uintptr_t *sized = alloca(16 + levels % 3 * 16);

	KEEP(sized);
	damaged = sized;
	if (levels)
		under_damage(levels - 1);
	else
		walk_over_damage();
	KEEP(sized);
}

TARGET void start_damage(void)
{
	under_damage(DAMAGED_WORDS / 4);
}

static void damage_in_handler(int number)
{
	start_damage();
}

static void *damage_in_thread(void *unused)
{
	start_damage();
	return NULL;
}

TEST(a_damaged_stack_only_ends_the_walk)
{
	pthread_t thread;

#ifdef SANITIZED
	skip_test("the sanitizer objects to the damage itself");
#endif
	watch_leaf();
	start_damage();
	run_coroutine(map_stack(), STACK_BYTES, start_damage);
	sigaction(SIGUSR1, &(struct sigaction){.sa_handler = damage_in_handler}, NULL);
	raise(SIGUSR1);
	assert_int_equal(pthread_create(&thread, NULL, damage_in_thread, NULL), 0);
	assert_int_equal(pthread_join(thread, NULL), 0);
}

static void forbid_all_calls_but_exit(void)
{
	struct sock_filter steps[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_exit_group, 0, 1),
		BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW),
		BPF_STMT(BPF_RET, SECCOMP_RET_KILL_PROCESS),
	};

	if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) ||
	    prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){4, steps}))
		_exit(2);
}

TARGET void walk_again_in_sandbox(void)
{
	for (volatile int round = 0; round < 2; round++) {
		if (round)
			forbid_all_calls_but_exit();
		check_deeply();
	}
	_exit(0);
}

TEST(a_stack_that_was_seen_before_takes_no_system_call)
{
	int status;

	if (is_emulated())
		skip_test("qemu-user has no seccomp");
#ifdef SANITIZED
	skip_test("the sanitizer makes system calls before an exit");
#endif
	watch_leaf();
	for (int is_coroutine = 0; is_coroutine < 2; is_coroutine++) {
		pid_t child;

		if (is_coroutine)
			NEEDS_GLIBC("makecontext()");
		child = fork();
		if (!child && is_coroutine)
			run_coroutine(map_stack(), STACK_BYTES, walk_again_in_sandbox);
		if (!child)
			walk_again_in_sandbox();
		assert_int_equal(waitpid(child, &status, 0), child);
		assert_int_equal(status, 0);
	}
}
