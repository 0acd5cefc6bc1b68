/* BTI, pointer authentication and memory tags stay in force under probes. */
#include <execinfo.h>
#include <link.h>
#include <signal.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <ucontext.h>

#include <initializer_list>

#include "guarded.h"
#include "support.h"

static struct tally tally;

static void need_bti_and_pac()
{
	if (!(getauxval(AT_HWCAP2) & HWCAP2_BTI) || !(getauxval(AT_HWCAP) & HWCAP_PACA))
		skip_test("no BTI or no pointer authentication");
}

/* Through a pointer, so that the callee needs its landing pad. */
template <typename Function> static Function *opaque(Function *function)
{
	KEEP(function);
	return function;
}

/* The signal that the action raises in a child process, or 0. */
static int signal_from(void (*action)())
{
	pid_t child = fork();
	int status;

	if (!child) {
		for (int fault : {SIGILL, SIGSEGV})
			signal(fault, [](int number) { _exit(number); });
		action();
		_exit(0);
	}
	assert_int_equal(waitpid(child, &status, 0), child);
	assert_true(WIFEXITED(status));
	return WEXITSTATUS(status);
}

/* Runs the check under light handlers, full ones and traps, on the functions that calls pass through. */
static void under_each_kind(void (*check)())
{
	need_bti_and_pac();
	for (int kind = 0; kind < 3; kind++) {
		struct probe_opts opts =
			handlers(kind ? rude_entry : tally_entry, kind ? rude_return : tally_return, &tally);
		struct probe *probes[5] = {};
		size_t count = 0;

		opts.flags = kind == 2 ? PROBE_FORCE_TRAP : PROBE_NO_TRAP;
		for (const char *name : {"padded_leaf", "signed_a", "signed_b", "tail_calls", "signed_signal_handler"})
			probes[count++] = attach(name, opts);
		for (int run = 0; run < 2; run++) {
			tally = {};
			check();
		}
		for (struct probe *probe : probes)
			detach(probe);
	}
}

TEST(guarded_functions_are_called_through_pointers)
{
	under_each_kind([] {
		assert_int_equal(opaque(tail_calls)(1, padded_leaf), 3);
		assert_int_equal(opaque(signed_b)(1, padded_leaf), 3);
		assert_int_equal(tally.entries, 5);
		assert_int_equal(tally.returns, 5);
	});
}

TEST(pages_stay_guarded_after_a_patch)
{
	auto misses_a_pad = [] { opaque(unpadded)(0); };
	struct probe *probe;

	need_bti_and_pac();
	assert_int_equal(signal_from(misses_a_pad), SIGILL);
	probe = count_calls("padded_leaf", &tally);
	assert_int_equal(signal_from(misses_a_pad), SIGILL);
	detach(probe);
	assert_int_equal(signal_from(misses_a_pad), SIGILL);
}

TEST(a_forged_signature_is_not_made_good)
{
	auto forges = [] { forges_signature(0); };

	need_bti_and_pac();
	assert_int_not_equal(signal_from(forges), 0);
	for (probe_handler *on_return : {(probe_handler *)nullptr, tally_return, rude_return}) {
		struct probe *probe = attach("authenticates", handlers(tally_entry, on_return, &tally));

		assert_int_equal(authenticates(0), 1);
		assert_int_not_equal(signal_from(forges), 0);
		detach(probe);
	}
}

TEST(a_landing_pad_inside_a_function_takes_a_trap)
{
	struct probe_opts opts = handlers(tally_entry, nullptr, &tally);
	struct probe *probe;

	need_bti_and_pac();
	attach("jumps_inside+8", opts);
	probe = attach("jumps_inside+12", opts);
	assert_int_equal(info_of(probe).trap_sites, 1);
	assert_int_equal(jumps_inside(1), 3);
	assert_int_equal(tally.entries, 2);
	detach(probe);
	opts.flags = PROBE_NO_TRAP;
	assert_refused("jumps_inside+12", opts, ENOTSUP, "landing pad");
}

TEST(a_guarded_pad_takes_a_trap_when_a_loop_follows_it)
{
	struct probe *probe;

	need_bti_and_pac();
	probe = count_calls("counts_down", &tally);
	assert_int_equal(opaque(counts_down)(5), 0);
	assert_int_equal(tally.entries, 1);
	assert_int_equal(tally.returns, 1);
	assert_int_equal(info_of(probe).trap_sites, 1);
}

static long throws(long value)
{
	throw value;
}

TEST(exceptions_cross_signed_frames)
{
	under_each_kind([] {
		long caught = 0;

		try {
			tail_calls(7, [](long value) { return signed_b(value, throws); });
		} catch (long value) {
			caught = value;
		}
		assert_int_equal(caught, 7);
		assert_int_equal(tally.entries, 3);
		assert_int_equal(tally.returns, 0);
	});
}

static void *outermost;

static void *outermost_frame()
{
	void *frames[64];
	int count = backtrace(frames, 64);

	return frames[count - 1];
}

static long sees_the_whole_stack(long)
{
	assert_ptr_equal(outermost_frame(), outermost);
	return 0;
}

TEST(backtrace_crosses_signed_frames)
{
	outermost = outermost_frame();
	under_each_kind(
		[] { assert_int_equal(tail_calls(0, [](long) { return signed_b(0, sees_the_whole_stack); }), 2); });
}

TEST(a_signal_handler_is_probed_and_unwound_through)
{
	outermost = outermost_frame();
	in_handler = sees_the_whole_stack;
	signal(SIGUSR1, signed_signal_handler);
	under_each_kind([] {
		raise(SIGUSR1);
		assert_int_equal(tally.returns, 1);
	});
}

static void check_frames(struct probe_hit *hit, void *data)
{
	void *frames[64];
	int count = probe_backtrace(hit, frames, 64);

	assert_ptr_equal(frames[1], probe_caller(hit));
	assert_ptr_equal(frames[count - 1], outermost);
	for (int i = 0; i < count; i++)
		assert_int_equal((uintptr_t)frames[i] & UINT64_C(0xffff000000000003), 0);
	tally_entry(hit, data);
}

TEST(probe_backtrace_gives_plain_addresses)
{
	need_bti_and_pac();
	outermost = outermost_frame();
	for (const char *name : {"tail_calls", "signed_a", "signed_b", "padded_leaf"})
		attach(name, handlers(check_frames, check_frames, &tally));
	assert_int_equal(tail_calls(0, [](long value) { return signed_b(value, padded_leaf); }), 3);
	assert_int_equal(tally.entries, 8);
}

static void *frames[64];
static int frame_count;

static void keep_first_trace(struct probe_hit *hit, void *)
{
	if (!frame_count)
		frame_count = probe_backtrace(hit, frames, 64);
}

TEST(probe_backtrace_ends_at_a_return_address_that_does_not_authenticate)
{
	need_bti_and_pac();
	attach("padded_leaf", handlers(keep_first_trace, nullptr, nullptr));
	for (long in_slot : {8L, -8L, (long)signed_a + 8}) {
		frame_count = 0;
		assert_int_equal(misdescribed(in_slot, padded_leaf), in_slot + 1);
		/* One plain address in 128 is its own signed form. */
		if (frame_count > 2)
			assert_ptr_equal(frames[2], (char *)signed_a + 8);
		assert_in_range((uintptr_t)frames[1], (uintptr_t)misdescribed, (uintptr_t)misdescribed + 16);
	}
}

TEST(probe_backtrace_ends_at_a_signature_that_no_table_tells_of)
{
	need_bti_and_pac();
	attach("signs_unannounced+8", handlers(keep_first_trace, nullptr, nullptr));
	assert_int_equal(signs_unannounced(5), 5);
	assert_ptr_equal(frames[0], (char *)signs_unannounced + 8);
}

TARGET long calls_unbound(long value)
{
	return bound_late(value) + 1;
}

/* Some of glibc's releases give the caller a wrong stack pointer there. A trace may end, but must not go astray. */
TEST(probe_backtrace_is_true_from_inside_lazy_binding)
{
	void *outer[64];
	int count = backtrace(outer, 64), caller = 0;

	in_resolver = padded_leaf;
	attach("padded_leaf", handlers(keep_first_trace, nullptr, nullptr));
	assert_int_equal(calls_unbound(1), 3);
	while (caller < frame_count && (uintptr_t)frames[caller] - (uintptr_t)calls_unbound > 64)
		caller++;
	assert_in_range(caller, 3, frame_count - 1);
	if (frame_count > caller + 1) {
		assert_int_equal(frame_count, caller + 1 + count);
		assert_memory_equal(frames + caller + 2, outer + 1, (count - 1) * sizeof *outer);
	}
}

TEST(a_signed_function_is_skipped_and_counted)
{
	struct probe *counter;

	need_bti_and_pac();
	counter = attach("signed_b", handlers(nullptr, nullptr, nullptr));
	attach("signed_a", handlers([](struct probe_hit *hit, void *) { probe_skip(hit, 9); }, nullptr, nullptr));
	for (int run = 0; run < 3; run++)
		assert_int_equal(signed_a(0, throws) + signed_b(0, padded_leaf), 11);
	assert_int_equal(info_of(counter).hits, 3);
}

static long (*original)(long, step *);

static long doubles(long value, step *action)
{
	return 2 * original(value, action);
}

TEST(a_replaced_signed_function_stays_callable)
{
	need_bti_and_pac();
	for (const char *name : {"signed_a", "signed_b"}) {
		auto *function = opaque(name[7] == 'a' ? signed_a : signed_b);
		struct probe *probe, *counter;

		assert_int_equal(probe_replace(name, (void *)doubles, (void **)&original, &probe), 0);
		assert_int_equal(function(1, padded_leaf), 6);
		counter = count_calls(name, &tally);
		assert_int_equal(function(1, padded_leaf), 6);
		detach(counter);
		detach(probe);
		assert_int_equal(original(1, padded_leaf), 3);
	}
	assert_int_equal(tally.returns, 2);
}

static void resume_at_data(struct probe_hit *hit, void *pc)
{
	assert_int_equal(probe_resume_at(hit, pc), 0);
}

static void set_same_sp(struct probe_hit *hit, void *)
{
	uint64_t sp;

	probe_get_register(hit, probe_register("sp"), &sp, sizeof sp);
	assert_int_equal(probe_set_register(hit, probe_register("sp"), &sp, sizeof sp), 0);
}

static void check_resumed(probe_handler *handler, const void *pc, long result)
{
	struct probe *probe = attach("authenticates", handlers(handler, nullptr, (void *)pc));

	assert_int_equal(authenticates(100), result);
	detach(probe);
}

TEST(resuming_from_a_signed_entry_signs_only_for_its_own_body)
{
	need_bti_and_pac();
	check_resumed(resume_at_data, (const char *)authenticates + OTHER_END, 110);
	check_resumed(resume_at_data, (void *)unpadded, 103);
	check_resumed(resume_at_data, (void *)padded_leaf, 101);
	check_resumed(set_same_sp, nullptr, 1);
}

#define TAGGED_BYTES (1 << 18)
#define TAG(number) ((uintptr_t)(number) << 56)

static char *tagged_memory(unsigned tag)
{
	void *memory =
		mmap(nullptr, TAGGED_BYTES, PROT_READ | PROT_WRITE | PROT_MTE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	char *tagged = (char *)((uintptr_t)memory | TAG(tag));

	assert_ptr_not_equal(memory, MAP_FAILED);
	for (char *at = tagged; at < tagged + TAGGED_BYTES; at += 16)
		__asm__ volatile(".arch armv8.5-a+memtag\nstg %0,[%0]" : : "r"(at) : "memory");
	return tagged;
}

static char *tagged_data;

static long checks_tags(long pointer)
{
	char local = 0, *place = &local;

	KEEP(place);
	assert_int_equal((uintptr_t)place >> 56, 5);
	assert_ptr_equal(pointer, tagged_data);
	++*(char *)pointer;
	return pointer;
}

static void use_tagged_stack()
{
	under_each_kind([] {
		assert_ptr_equal(tail_calls((long)tagged_data, checks_tags), tagged_data + 1);
		assert_int_equal(tally.returns, 2);
	});
	check_resumed(set_same_sp, nullptr, 1);
}

TEST(tagged_pointers_and_stacks_keep_their_tags)
{
	static ucontext_t outer, inner;

	if (!(getauxval(AT_HWCAP2) & HWCAP2_MTE))
		skip_test("no MTE");
	if (is_emulated() && getpagesize() != 4096)
		skip_test("qemu-user crashes any program that uses MTE with larger pages");
	assert_int_equal(prctl(PR_SET_TAGGED_ADDR_CTRL, PR_TAGGED_ADDR_ENABLE | PR_MTE_TCF_SYNC, 0, 0, 0), 0);
	tagged_data = tagged_memory(9);
	if (signal_from([] {
		    __asm__ volatile("ldp q0,q1,[%0,#16]" : : "r"(tagged_data) : "v0", "v1");
	    }) ||
	    signal_from([] {
		    __asm__ volatile("stp q0,q1,[%0,#16]" : : "r"(tagged_data) : "memory");
	    }))
		skip_test("this emulator faults on rightly tagged pairs of vectors, with no probe attached");
	getcontext(&inner);
	inner.uc_stack.ss_sp = tagged_memory(5);
	inner.uc_stack.ss_size = TAGGED_BYTES;
	inner.uc_link = &outer;
	makecontext(&inner, use_tagged_stack, 0);
	swapcontext(&outer, &inner);
	assert_int_equal(*tagged_data, 6);
	assert_int_equal(signal_from([] { ++*(volatile char *)((uintptr_t)tagged_data ^ TAG(1)); }), SIGSEGV);
}

extern "C" TARGET long has_no_frame(long a)
{
	return a + 1;
}

extern "C" TARGET long looks_at_its_caller(long a)
{
	return a + (__builtin_return_address(0) != nullptr);
}

/* The system's files in the library may have no landing pads, so it is guarded only while hits run. */
static void guard_the_library(bool on)
{
	dl_iterate_phdr(
		[](dl_phdr_info *info, size_t, void *protection) {
			for (const ElfW(Phdr) *header = info->dlpi_phdr;
			     strstr(info->dlpi_name, "libprobe.so") && header < info->dlpi_phdr + info->dlpi_phnum;
			     header++)
				if (header->p_type == PT_LOAD && header->p_flags & PF_X) {
					uintptr_t start = info->dlpi_addr + header->p_vaddr,
						  page = start & -getpagesize();

					assert_int_equal(mprotect((void *)page, start - page + header->p_memsz,
								  (int)(intptr_t)protection),
							 0);
				}
			return 0;
		},
		(void *)(intptr_t)(PROT_READ | PROT_EXEC | (on ? PROT_BTI : 0)));
}

TEST(the_librarys_routines_have_landing_pads)
{
	probe_handler *reads = [](probe_hit *hit, void *) { tally.entries += (long)probe_arg(hit, 0); };
	probe_handler *skips = [](probe_hit *hit, void *) { probe_skip(hit, 2); };
	probe_handler *const kinds[] = {nullptr, tally_entry, reads, skips, rude_entry};

	need_bti_and_pac();
	for (probe_handler *kind : kinds) {
		for (bool returns : {false, true}) {
			struct probe_opts opts =
				handlers(kind, returns ? kind == skips ? reads : kind : nullptr, &tally);
			struct probe *probes[] = {attach("has_no_frame", opts), attach("looks_at_its_caller", opts)};

			guard_the_library(true);
			for (int run = 0; run < 2; run++)
				assert_int_equal(has_no_frame(1) + looks_at_its_caller(1), 4);
			guard_the_library(false);
			for (struct probe *probe : probes)
				detach(probe);
		}
	}
}

static bool is_guarded_in_smaps(const void *page)
{
	FILE *file = fopen("/proc/self/smaps", "r");
	bool is_reached = false;
	char line[512] = "", start[32];

	snprintf(start, sizeof start, "%lx-", (unsigned long)page);
	while (fgets(line, sizeof line, file) && !(is_reached && strncmp(line, "VmFlags:", 8) == 0))
		is_reached |= strncmp(line, start, strlen(start)) == 0;
	fclose(file);
	return is_reached && strstr(line, " bt");
}

TEST(generated_code_stays_guarded_or_not)
{
	static const uint32_t code[] = {0xd503245f /* bti c */, 0x91000400 /* add x0,x0,1 */, 0xd65f03c0 /* ret */};
	const size_t size = getpagesize();

	need_bti_and_pac();
	if (is_emulated())
		skip_test("the emulator shows its own smaps");
	for (int guard : {PROT_BTI, 0}) {
		char *page =
			(char *)mmap(nullptr, 3 * size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) +
			size;
		struct probe *probe;

		memcpy(page, code, sizeof code);
		__builtin___clear_cache(page, page + sizeof code);
		assert_int_equal(mprotect(page, size, PROT_READ | PROT_EXEC | guard), 0);
		probe = attach_at(page, handlers(nullptr, nullptr, nullptr));
		assert_int_equal(((long (*)(long))page)(1), 2);
		assert_int_equal(info_of(probe).hits, 1);
		assert_int_equal(is_guarded_in_smaps(page), guard != 0);
		detach(probe);
		assert_int_equal(is_guarded_in_smaps(page), guard != 0);
	}
}
