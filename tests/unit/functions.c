/* A module's functions are listed block by block, which must not show at the edges of the blocks. */
#include <pthread.h>

#include "core/modules/branch_targets.h"
#include "core/modules/functions.h"
#include "core/modules/symbols.h"
#include "support.h"

#define GAP 10000 /* bytes, which is more than two blocks */
#define FILL ".fill 10000,1,0\n"
#define LABEL(name) ".type " #name ",%function\n" #name ":\n"

/* clang-format off */
__asm__(".text\n.p2align 4\n"
	WITH_TABLE(outer, FILL LABEL(inner) ".fill 16,1,0\n.size inner,16\n" FILL)
	LABEL(unsized) FILL
	ASM_FUNCTION(after_unsized, ".fill 16,1,0\n"));

#ifdef __x86_64__
#define PROLOGUE(label) "push %rbp\n" label ": mov %rsp,%rbp\npop %rbp\nret\n.p2align 5"
__asm__(".text\n.p2align 12\n.fill 4064,1,0xcc\n"
	ASM_FUNCTION(before_edge, "jmp 1f\n.p2align 5")
	ASM_FUNCTION(entered_from_near, PROLOGUE("1"))
	ASM_FUNCTION(entered_from_far, PROLOGUE("2"))
	ASM_FUNCTION(entered_by_table, PROLOGUE("3"))
	ASM_FUNCTION(not_entered, PROLOGUE("4"))
	FILL
	ASM_FUNCTION(far_away, "je 2b\nlea 5f(%rip),%rax\nret")
	".pushsection .rodata\n.p2align 2\n5: .long 3b-5b\n.popsection");
#endif
/* clang-format on */

static struct module *program;

static uintptr_t address_of(const char *name)
{
	uint32_t number;

	/* Attaching is what makes the list of modules. */
	if (!program) {
		detach(attach("libc:getppid", handlers(NULL, NULL, NULL)));
		program = module_at((uintptr_t)address_of);
		assert_int_equal(functions_load(program), 0);
	}
	number = symbol_find(program, name, 0);
	assert_int_not_equal(number, 0);
	return program->bias + symbol_get(program, number).elf->st_value;
}

static const struct function *function_named(const char *name)
{
	uintptr_t address = address_of(name);
	const struct function *function = function_at(program, address);

	assert_non_null(function);
	assert_string_equal(symbol_get(program, function->symbol).name, name);
	return function;
}

TEST(a_function_is_known_to_be_nested_before_the_one_around_it_is_read)
{
	const struct function *inner = function_named("inner"), *outer = function_named("outer");

	assert_true(inner->flags & FUNCTION_NESTED);
	assert_int_equal(inner->fde, outer->fde);
	assert_ptr_equal(function_at(program, address_of("inner") + GAP), outer);
}

TEST(a_function_with_no_size_reaches_across_empty_blocks)
{
	const struct function *unsized = function_named("unsized");

	assert_int_equal(unsized->size, GAP);
	assert_ptr_equal(function_next(program, unsized), function_named("after_unsized"));
}

TEST(functions_come_in_order_whichever_were_read_first)
{
	const struct function *last = NULL;

	function_named("after_unsized");
	function_named("outer");
	EACH_FUNCTION(program, function) {
		assert_true(!last || last->start < function->start);
		assert_ptr_equal(function_previous(program, function), last);
		last = function;
	}
	assert_ptr_equal(function_before(program, UINTPTR_MAX), last);
}

#ifdef __x86_64__
static bool is_entered_at_second_byte(const char *name)
{
	const struct function *function = function_named(name);

	assert_true(branch_targets_load(program));
	return function_entered(program, function) & 2;
}

static void *search_program(void *has_started)
{
	__atomic_store_n((bool *)has_started, true, __ATOMIC_RELEASE);
	branch_targets_load(program);
	return NULL;
}

TEST(a_search_on_another_thread_is_not_seen_half_done)
{
	const struct function *function = function_named("entered_by_table");
	bool has_started = false;
	pthread_t thread;

	assert_int_equal(pthread_create(&thread, NULL, search_program, &has_started), 0);
	while (!__atomic_load_n(&has_started, __ATOMIC_ACQUIRE))
		sched_yield();
	usleep(100);
	assert_true(branch_targets_load(program));
	assert_true(function_entered(program, function) & 2);
	pthread_join(thread, NULL);
}

TEST(a_way_into_a_function_is_found_from_near_and_far)
{
	assert_true(is_entered_at_second_byte("entered_from_near"));
	assert_true(is_entered_at_second_byte("entered_from_far"));
	assert_true(is_entered_at_second_byte("entered_by_table"));
	assert_false(is_entered_at_second_byte("not_entered"));
}
#endif
