/* What the back end concludes from reading: handlers, USDT operands, and a stopped thread's registers. */
#include <sys/auxv.h>
#include <sys/syscall.h>

#include "arch/arch.h"
#include "arch/ptrace_call.h"
#include "base/util.h"
#include "support.h"
#include "wreckers.h"

static size_t read_code(uintptr_t address, uint8_t *bytes, size_t size)
{
	memcpy(bytes, (void *)address, size);
	return size;
}

static size_t read_nothing(uintptr_t address, uint8_t *bytes, size_t size)
{
	return 0;
}

TEST(each_handler_gets_the_cheapest_path_that_is_safe)
{
	static const int paths[] = {[NEEDS_FULL] = PATH_FULL,
				    [NEEDS_MINIMAL] = PATH_MINIMAL,
				    [NEEDS_LIGHT] = PATH_LIGHT,
				    [NEEDS_WIDE] = PATH_WIDE,
				    [NEEDS_ATOMIC] = PATH_ATOMIC};

	assert_true(wreckers_end - wreckers > 20);
	for (const struct wrecker *wrecker = wreckers; wrecker < wreckers_end; wrecker++)
		if (arch_classify_handler(wrecker->handler, read_code) != paths[wrecker->path])
			fail_msg("%s gets path %d", wrecker->name, arch_classify_handler(wrecker->handler, read_code));
	assert_int_equal(arch_classify_handler(wreck_minimal, read_nothing), PATH_FULL);
	assert_int_equal(arch_classify_handler(wreck_sve, read_code), PATH_FULL);
}

static void uses_atomics(struct probe_hit *hit, void *data)
{
	uint64_t *words = data, seen = __atomic_fetch_add(&words[0], probe_arg(hit, 0), __ATOMIC_SEQ_CST);

	__atomic_compare_exchange_n(&words[1], &seen, arch_ticks(), false, __ATOMIC_ACQ_REL, __ATOMIC_ACQUIRE);
	__atomic_store_n(&words[2], __atomic_exchange_n(&words[3], seen, __ATOMIC_RELAXED), __ATOMIC_RELEASE);
}

TEST(outline_atomics_and_the_clock_stay_light)
{
	assert_int_not_equal(arch_classify_handler(uses_atomics, read_code), PATH_FULL);
	assert_in_range(arch_classify_handler(tally_entry, read_code), PATH_MINIMAL, PATH_ATOMIC);
}

TEST(a_system_call_is_light_only_without_scalable_vectors)
{
	bool scalable = getauxval(AT_HWCAP) & HWCAP_SVE || getauxval(AT_HWCAP2) >> 23 & 1;

	assert_null(arch_init((ptrdiff_t)((uintptr_t)&errno - arch_thread_pointer())));
	assert_int_equal(arch_classify_handler(makes_a_system_call, read_code), scalable ? PATH_FULL : PATH_WIDE);
}

TEST(a_symbolic_operand_ignores_its_page_register)
{
	struct operand operand;

	assert_true(arch_parse_operand("[x0, w1, sxtw 2]", &operand));
	assert_true(operand.index_form == INDEX_SIGNED_32 && operand.scale == 4);
	assert_true(arch_parse_operand("[x3, #:lo12:counter+8]", &operand));
	assert_true(operand.memory && operand.base < 0 && operand.index < 0);
	assert_string_equal(operand.symbol, "counter");
	assert_int_equal(operand.offset, 8);
}

TEST(malformed_operands_are_refused)
{
	static const char *const texts[] = {
		"",
		"[",
		"[]",
		"[x0",
		"[x0,]",
		"[x0, 8]!",
		"x31",
		"5x",
		"-",
		"[x0, w1]",
		"[x0, x1, lsl 9]",
		"[x0, x1, lsl]",
		"[x0, :lo12:]",
		"[x0, :lo12:a",
		"averyverylongname",
	};
	struct operand operand;

	for (size_t i = 0; i < COUNT_OF(texts); i++)
		if (arch_parse_operand(texts[i], &operand))
			fail_msg("\"%s\" is accepted", texts[i]);
}

enum { SP_WORD = 31, PC_WORD };

static struct remote_registers stopped_in(const struct remote_syscall *call, uint64_t x0, uintptr_t pc)
{
	struct remote_registers registers = {{[8] = call->number, [SP_WORD] = call->sp, [PC_WORD] = pc}};

	memcpy(registers.words, call->args, sizeof call->args);
	registers.words[0] = x0;
	return registers;
}

TEST(an_interrupted_system_call_starts_again_with_its_first_argument)
{
	struct remote_syscall call = {SYS_epoll_pwait, {5, 0x1000, 8, -1}, 0x8000, 0x4004};
	struct remote_registers registers = stopped_in(&call, -EINTR, call.pc);

	assert_int_equal(arch_remote_place(&registers, &call).syscall, SYS_epoll_pwait);
	arch_remote_restart(&registers, &call);
	assert_int_equal(registers.words[0], 5);
	assert_int_equal(registers.words[PC_WORD], 0x4000);
}

TEST(a_finished_system_call_is_left_alone)
{
	struct remote_syscall call = {SYS_read, {5, 0x1000, 8}, 0x8000, 0x4004};
	struct remote_registers registers = stopped_in(&call, 8, call.pc), before = registers;

	assert_int_equal(arch_remote_place(&registers, &call).syscall, -1);
	arch_remote_restart(&registers, &call);
	assert_memory_equal(&registers, &before, sizeof before);
}

TEST(a_sleep_goes_on_to_its_first_deadline)
{
	struct remote_syscall call = {SYS_clock_nanosleep, {1, 0, 0x1000}, 0x8000, 0x4004};
	struct remote_registers registers = stopped_in(&call, 1, call.pc - 4);

	assert_int_equal(arch_remote_place(&registers, &call).syscall, SYS_clock_nanosleep);
	arch_remote_restart(&registers, &call);
	assert_int_equal(registers.words[8], SYS_restart_syscall);
	assert_int_equal(registers.words[PC_WORD], 0x4000);
}
