/* What a probe would disturb is refused at the attach. This file is built without optimisation. */
#include <errno.h>
#include <unistd.h>

#include "support.h"

static struct tally tally;

#ifdef __powerpc64__
#define CALLER_OF(frame) ((void **)(frame)[0])[2]
#else
#define CALLER_OF(frame) (frame)[1]
#endif

TARGET void *reads_through_variable(void)
{
	void **frame = __builtin_frame_address(0);

	getppid();
	return CALLER_OF(frame);
}

TARGET void *reads_through_register(void)
{
	getppid();
	return CALLER_OF((void **)__builtin_frame_address(0));
}

TARGET long measures_depth(char *const *bases)
{
	char *frame = __builtin_frame_address(0);

	getppid();
	return bases[1] - frame;
}

TEST(a_read_of_the_caller_through_a_copied_frame_pointer_is_seen)
{
	assert_at_exits("reads_through_variable", true);
	assert_at_exits("reads_through_register", true);
	assert_at_exits("measures_depth", false);
	count_calls("measures_depth", &tally);
	measures_depth((char *[]){NULL, NULL});
	assert_int_equal(tally.returns, 1);
}

#ifndef __aarch64__
/* The instruction never runs, so the processor need not have it. */
#define HANDLER_WITH(name, instruction)                     \
	static void name##_inner(void)                      \
	{                                                   \
		__asm__ volatile(instruction);              \
	}                                                   \
	static void name(struct probe_hit *hit, void *data) \
	{                                                   \
		if (data)                                   \
			name##_inner();                     \
	}

#ifdef __x86_64__
HANDLER_WITH(uses_matrix, ".byte 0xc4,0xe2,0x7b,0x49,0xc0") /* tilezero %tmm0 */
HANDLER_WITH(uses_r16, ".byte 0xd5,0x18,0x89,0xc0")	    /* mov %rax,%r16 */
#else
HANDLER_WITH(uses_matrix, ".long 0x7c030162") /* xxsetaccz 0 */
#endif

TEST(a_handler_that_uses_unsaved_registers_is_refused)
{
	assert_refused("getppid", handlers(uses_matrix, NULL, &tally), ENOTSUP, "does not save");
	assert_refused("getppid", handlers(NULL, uses_matrix, &tally), ENOTSUP, "does not save");
#ifdef __x86_64__
	assert_refused("getppid", handlers(uses_r16, NULL, &tally), ENOTSUP, "APX");
#endif
}
#endif
