/* Local and global calls, and the TOC that each caller expects to find after a return or an exception. */
#include <dlfcn.h>
#include <execinfo.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/wait.h>

#include "support.h"

#define WITH_TOC(name) "0: addis 2,12,(.TOC.-0b)@ha; addi 2,2,(.TOC.-0b)@l; .localentry " #name ",.-" #name ";"

/* Calls with the arguments that it got, and stores how far the call moved r2. */
#define LOCAL_CALLER(name, callee)                                                                                    \
	ASM_FUNCTION(name, ".cfi_startproc;" WITH_TOC(name) "mflr 0; std 0,16(1); stdu 1,-128(1);"                    \
							    ".cfi_def_cfa_offset 128; .cfi_offset 65,16;"             \
							    "std 2,120(1); li 0,9; std 0,96(1); bl " #callee "; nop;" \
							    "ld 9,120(1); subf 10,9,2; mr 2,9;"                       \
							    "addis 9,2,toc_moved@toc@ha; std 10,toc_moved@toc@l(9);"  \
							    "addi 1,1,128; ld 0,16(1); mtlr 0; blr; .cfi_endproc")

/* clang-format off */
__asm__(".pushsection .text\n.p2align 4\n"
	ASM_FUNCTION(uses_toc, ".cfi_startproc;" WITH_TOC(uses_toc)
		     "addis 9,2,answer@toc@ha; ld 3,answer@toc@l(9); blr; .cfi_endproc")
	ASM_FUNCTION(needs_no_toc, ".cfi_startproc; li 3,7; blr; .cfi_endproc")
	/* Keeps its argument as far below the stack pointer as hashst can store. */
	ASM_FUNCTION(stores_deep, "std 3,-512(1); std 3,-296(1); nop; ld 3,-512(1); ld 4,-296(1); add 3,3,4; blr")
	/* Calls its second argument, with the first where its unwind table says that the return address is. */
	ASM_FUNCTION(misdescribed, ".cfi_startproc; mflr 0; std 0,16(1); stdu 1,-48(1); std 3,40(1); .cfi_def_cfa_offset 48;"
		     ".cfi_offset 65,-8; std 2,24(1); mr 12,4; mtctr 12; bctrl; ld 2,24(1); addi 1,1,48; ld 0,16(1); mtlr 0;"
		     "blr; .cfi_endproc")
	LOCAL_CALLER(calls_uses_toc, uses_toc)
	LOCAL_CALLER(calls_needs_no_toc, needs_no_toc)
	/* Only an FDE says that a function starts here. */
	".Lunnamed: .cfi_startproc; 0: addis 2,12,(.TOC.-0b)@ha; addi 2,2,(.TOC.-0b)@l; .Lunnamed_local:"
	"addis 9,2,answer@toc@ha; ld 3,answer@toc@l(9); blr; .cfi_endproc\n"
	LOCAL_CALLER(calls_unnamed, .Lunnamed_local)
	".section .data.rel.ro\n.p2align 3\n.globl unnamed\nunnamed: .quad .Lunnamed\n"
	".popsection");
/* clang-format on */

typedef long function(...);

extern "C" {
function uses_toc, needs_no_toc, calls_uses_toc, calls_needs_no_toc, calls_unnamed, stores_deep, misdescribed;
extern function *const unnamed;
long answer = 42, toc_moved;
}

static struct tally tally;

static function *opaque(function *pointer)
{
	KEEP(pointer);
	return pointer;
}

static void check_both_entries(function *callee, function *local_caller)
{
	struct probe *probe = attach_at((void *)callee, handlers(tally_entry, tally_return, &tally));

	assert_ptr_equal(site_of(probe, 0).address, callee);
	for (int i = 0; i < 2; i++) {
		assert_int_equal(opaque(callee)(), 42);
		assert_int_equal(local_caller(), 42);
		assert_int_equal(toc_moved, 0);
	}
	assert_int_equal(tally.entries, 4);
	assert_int_equal(tally.returns, 4);
}

TEST(local_and_global_calls_both_hit)
{
	check_both_entries(uses_toc, calls_uses_toc);
}

TEST(a_function_with_no_symbol_is_probed_at_its_local_entry)
{
	check_both_entries(unnamed, calls_unnamed);
}

static struct probe *replace(const char *target, void *replacement, function **original = nullptr)
{
	struct probe *probe;

	if (probe_replace(target, replacement, (void **)original, &probe))
		fail_msg("%s", probe_last_error());
	return probe;
}

/* The ninth argument is on the stack. */
static void check_printing(function *caller)
{
	char text[32] = "";

	toc_moved = -1;
	assert_int_equal(caller(text, sizeof text, "%ld%ld%ld%ld%ld%ld", 4L, 5L, 6L, 7L, 8L), 6);
	assert_string_equal(text, "456789");
	assert_int_equal(toc_moved, 0);
}

TEST(a_local_caller_keeps_its_toc_across_a_replacement_in_another_module)
{
	replace("uses_toc", dlsym(RTLD_DEFAULT, "snprintf"));
	replace("needs_no_toc", dlsym(RTLD_DEFAULT, "snprintf"));
	check_printing(calls_uses_toc);
	check_printing(calls_needs_no_toc);
	count_calls("uses_toc", &tally);
	check_printing(calls_uses_toc);
	check_printing(calls_uses_toc);
	assert_int_equal(tally.returns, 2);
}

static function *original;

static long one_more(const char *text)
{
	return original(text, nullptr, 10) + answer - 41;
}

TEST(a_replacement_and_its_original_each_get_their_own_toc)
{
	function *parse = (function *)dlsym(RTLD_DEFAULT, "strtol"),
		 *via_libc = (function *)dlsym(RTLD_DEFAULT, "atol");
	struct probe *probe = replace("libc.so.6:strtol", (void *)one_more, &original);

	assert_int_equal(parse("12", nullptr, 10), 13);
	assert_int_equal(via_libc("12"), 13);
	detach(probe);
	assert_int_equal(original("12", nullptr, 10), 12);
}

static int throws(const void *, const void *)
{
	throw 5;
}

static void *frames[32];
static int frame_count;

static int looks_back(const void *, const void *)
{
	frame_count = backtrace(frames, 32);
	return 0;
}

/* The handler needs the TOC to reach `answer`, and to call the C++ runtime. */
extern "C" TARGET long sort_and_catch(function *sort, int (*compare)(const void *, const void *))
{
	int numbers[2] = {2, 1};

	try {
		sort(numbers, 2L, sizeof *numbers, compare);
	} catch (int thrown) {
		return thrown + answer;
	}
	return 0;
}

static bool has_frame_in(const char *name)
{
	Dl_info where;

	for (int i = 0; i < frame_count; i++)
		if (dladdr(frames[i], &where) && where.dli_sname && strcmp(where.dli_sname, name) == 0)
			return true;
	return false;
}

static void check_unwinding(function *sort)
{
	for (int i = 0; i < 3; i++) {
		assert_int_equal(sort_and_catch(sort, throws), 47);
		assert_int_equal(sort_and_catch(sort, looks_back), 0);
		assert_true(has_frame_in("main"));
	}
}

TEST(an_exception_from_another_module_restores_the_toc_across_a_return_stub)
{
	count_calls("libc.so.6:qsort", &tally);
	count_calls("libc.so.6:qsort_r", &tally);
	check_unwinding((function *)dlsym(RTLD_DEFAULT, "qsort"));
	assert_int_equal(tally.returns, 6);
}

TEST(exceptions_and_backtraces_cross_a_replacement_in_another_module)
{
	replace("uses_toc", dlsym(RTLD_DEFAULT, "qsort"));
	check_unwinding(uses_toc);
	check_unwinding(calls_uses_toc);
	assert_true(has_frame_in("calls_uses_toc"));
	count_calls("uses_toc", &tally);
	check_unwinding(calls_uses_toc);
	assert_true(has_frame_in("calls_uses_toc"));
	assert_int_equal(tally.returns, 3);
}

static void look_back_and_stop(int)
{
	frame_count = backtrace(frames, 32);
	raise(has_frame_in("calls_uses_toc") && has_frame_in("main") ? SIGUSR2 : SIGABRT);
}

static int resume(pid_t child, enum __ptrace_request how, long signal)
{
	int status;

	assert_int_equal(ptrace(how, child, nullptr, signal), 0);
	assert_int_equal(waitpid(child, &status, 0), child);
	assert_true(WIFSTOPPED(status));
	return WSTOPSIG(status);
}

/* Steps a child through a call, and has it take a signal at each instruction of the library. Returns how many. */
static int unwind_at_each_step(void)
{
	struct sigaction action = {};
	struct pt_regs registers;
	int status, checked = 0;
	pid_t child;
	Dl_info where;

	action.sa_handler = look_back_and_stop;
	action.sa_flags = SA_NODEFER;
	sigaction(SIGUSR1, &action, nullptr);
	backtrace(frames, 1);
	child = fork();
	if (!child) {
		ptrace(PTRACE_TRACEME, 0, nullptr, nullptr);
		raise(SIGSTOP);
		calls_uses_toc(1L);
		_exit(0);
	}
	assert_int_equal(waitpid(child, &status, 0), child);
	while (resume(child, PTRACE_SINGLESTEP, 0) == SIGTRAP) {
		assert_int_equal(ptrace(PTRACE_GETREGS, child, nullptr, &registers), 0);
		if (!dladdr((void *)registers.nip, &where))
			continue;
		if (where.dli_saddr == calls_uses_toc && checked)
			break;
		if (!strstr(where.dli_fname, "libprobe.so"))
			continue;
		if (resume(child, PTRACE_CONT, SIGUSR1) != SIGUSR2)
			fail_msg("no trace from libprobe+%#lx", registers.nip - (uintptr_t)where.dli_fbase);
		assert_int_equal(ptrace(PTRACE_SETREGS, child, nullptr, &registers), 0);
		checked++;
	}
	kill(child, SIGKILL);
	waitpid(child, &status, 0);
	return checked;
}

/* No handler here has a reservation, which stepping would take away for ever. */
static void ignores_hit(struct probe_hit *, void *)
{
}

static void reads_hit(struct probe_hit *hit, void *caller)
{
	*(void **)caller = probe_caller(hit);
}

static void changes_hit(struct probe_hit *hit, void *)
{
	probe_set_arg(hit, 1, 0);
}

TEST(a_signal_handler_can_unwind_from_every_instruction_of_a_hit)
{
	probe_handler *const kinds[] = {ignores_hit, reads_hit, changes_hit};
	void *caller;

	if (is_emulated())
		skip_test("the emulator has no ptrace");
	for (int i = 0; i < 6; i++) {
		struct probe *probe =
			attach("uses_toc", handlers(kinds[i / 2], i % 2 ? kinds[i / 2] : nullptr, &caller));

		calls_uses_toc();
		assert_true(unwind_at_each_step() > 30);
		detach(probe);
	}
	replace("uses_toc", dlsym(RTLD_DEFAULT, "toupper"));
	assert_true(unwind_at_each_step() > 30);
	/* Two probes take the general routines. */
	for (int i = 0; i < 2; i++)
		attach("uses_toc", handlers(ignores_hit, ignores_hit, nullptr));
	calls_uses_toc(1L);
	assert_true(unwind_at_each_step() > 300);
}

static void throwing_handler(struct probe_hit *, void *)
{
	throw 5;
}

TEST(an_exception_from_a_handler_restores_the_toc)
{
	for (int on_return = 0; on_return < 2; on_return++) {
		struct probe_opts opts = handlers(on_return ? nullptr : throwing_handler,
						  on_return ? throwing_handler : nullptr, nullptr);
		struct probe *local = attach("uses_toc", opts), *global = attach("libc.so.6:getppid", opts);

		assert_int_equal(sort_and_catch(calls_uses_toc, nullptr), 47);
		assert_int_equal(sort_and_catch((function *)dlsym(RTLD_DEFAULT, "getppid"), nullptr), 47);
		detach(local);
		detach(global);
	}
}

static void note_backtrace(struct probe_hit *hit, void *)
{
	frame_count = probe_backtrace(hit, frames, 32);
}

/* The frame is pushed at +16, and from +20 on the unwind rules say so. */
TEST(a_backtrace_works_before_and_after_the_frame_is_pushed)
{
	for (int i = 0; i < 4; i++) {
		struct probe_opts opts = handlers(i % 2 ? nullptr : note_backtrace, nullptr, nullptr);
		struct probe *probe;

		opts.on_after = i % 2 ? note_backtrace : nullptr;
		probe = attach(i / 2 ? "calls_uses_toc+20" : "calls_uses_toc+16", opts);
		frame_count = 0;
		assert_int_equal(calls_uses_toc(), 42);
		assert_true(has_frame_in("main"));
		assert_true(frames[1] != (char *)frames[0] + 4);
		detach(probe);
	}
}

TEST(a_backtrace_works_after_a_call_instruction)
{
	struct probe_opts opts = handlers(nullptr, nullptr, nullptr);

	opts.on_after = note_backtrace;
	attach("calls_uses_toc+32", opts);
	assert_int_equal(calls_uses_toc(), 42);
	assert_true(has_frame_in("main"));
}

TEST(a_backtrace_ends_where_an_unwind_table_is_wrong)
{
	attach("uses_toc", handlers(note_backtrace, nullptr, nullptr));
	assert_int_equal(misdescribed(8L, opaque(calls_uses_toc)), 42);
	assert_int_equal(frame_count, 3);
}

TEST(a_hit_spares_what_hashst_stores_below_the_red_zone)
{
	attach("stores_deep+8", handlers(rude_entry, nullptr, &tally));
	assert_int_equal(stores_deep(21L), 42);
	assert_int_equal(tally.entries, 1);
}

extern "C" TARGET void *returns_its_caller(void)
{
	return __builtin_return_address(0);
}

extern "C" TARGET long prints_its_caller(char *text)
{
	return snprintf(text, 32, "%d", 1) + snprintf(text, 32, "%p", __builtin_return_address(0));
}

TEST(compiled_functions_that_read_their_caller_are_probed_at_their_exits)
{
	assert_at_exits("returns_its_caller", true);
	assert_at_exits("prints_its_caller", true);
}

/* At this setting the compiler has the linker's routines save and restore registers. */
extern "C" TARGET __attribute__((optimize("Os"))) long keeps_many(long a, long b, long c, long d, long e, long f)
{
	long g = opaque(uses_toc)(), h = opaque(uses_toc)();

	return opaque(uses_toc)() + a * b + c * d + e * f + g * h;
}

TEST(register_saving_routines_work_with_everything_probed)
{
	struct probe *probe = count_calls("keeps_many", &tally);

	assert_int_equal(keeps_many(1, 2, 3, 4, 5, 6), 1850);
	assert_int_equal(tally.returns, 1);
	detach(probe);
	count_calls("*", &tally);
	assert_int_equal(keeps_many(1, 2, 3, 4, 5, 6), 1850);
	assert_true(tally.returns >= 5);
}

TEST(libc_can_be_probed_with_no_free_address_space_in_reach)
{
	const int32_t *local_entry = (const int32_t *)dlsym(RTLD_DEFAULT, "getppid") + 2;
	uintptr_t page = (uintptr_t)local_entry & -getpagesize();
	Dl_info detour;

	fill_gaps(page - (40 << 20), page + (40 << 20));
	count_calls("libc.so.6:getppid", &tally);
	getppid();
	assert_int_equal(tally.returns, 1);
	assert_true(dladdr((const char *)local_entry + ((int32_t)((uint32_t)*local_entry << 6) >> 6), &detour));
	assert_non_null(strstr(detour.dli_fname, "libprobe.so"));
}
