/* A function that reads its caller sees the real one after a tail call from another module. */
#include <dlfcn.h>
#include <search.h>

#include "support.h"

typedef void *reader(void);
reader who_called, passes_to_hidden_reader;

TARGET void *passes_on(void)
{
	return who_called();
}

TARGET void ask(void **caller)
{
	*caller = passes_on();
}

TEST(a_reader_in_another_module_is_guarded)
{
	static struct tally tally;
	void *before, *after;

	ask(&before);
	count_calls("passes_on", &tally);
	ask(&after);
	assert_int_equal(tally.entries, 1);
	assert_int_equal(tally.returns, 1);
	assert_ptr_equal(after, before);
}

TARGET void *passes_on_twice(void)
{
	return passes_to_hidden_reader();
}

TARGET void *passes_to_pointer(reader *next)
{
	return next();
}

TARGET void *ask_through(reader *next)
{
	void *caller = next ? passes_to_pointer(next) : passes_on_twice();

	KEEP(caller);
	return caller;
}

static reader *load_reader(const char *name)
{
	void *library = dlopen(fixture(name), RTLD_NOW);

	assert_non_null(library);
	return (reader *)dlsym(library, "who_called");
}

TEST(a_reader_that_an_import_tail_calls_is_guarded)
{
	static struct tally tally;
	void *before = ask_through(NULL);

	count_calls("passes_on_twice", &tally);
	assert_ptr_equal(ask_through(NULL), before);
	assert_int_equal(tally.returns, 1);
}

TEST(a_reader_in_any_module_is_guarded_against_a_pointer)
{
	static struct tally tally;
	reader *large = load_reader("reader-3mb.so");
	void *before = ask_through(who_called), *before_large = ask_through(large);
	struct probe *probe = count_calls("passes_to_pointer", &tally);

	assert_ptr_equal(ask_through(who_called), before);
	assert_ptr_equal(ask_through(large), before_large);
	assert_int_equal(tally.returns, 2);
	assert_null(site_of(probe, 0).inexact);
}

static void *walks_caller;

TARGET void visits(const void *node, VISIT order, int depth)
{
	(void)node, (void)order, (void)depth;
	walks_caller = __builtin_return_address(0);
}

/* For a tree of one node, twalk() ends by a tail call through its pointer. */
TARGET void passes_to_libc(const void *tree)
{
	twalk(tree, visits);
}

TARGET void *ask_through_libc(const void *tree)
{
	passes_to_libc(tree);
	return walks_caller;
}

TEST(a_reader_that_libc_tail_calls_is_guarded)
{
	static struct tally tally;
	static void *tree;
	void *before;

	tsearch(&tally, &tree, (int (*)(const void *, const void *))strcmp);
	before = ask_through_libc(tree);
	count_calls("passes_to_libc", &tally);
	assert_ptr_equal(ask_through_libc(tree), before);
	assert_int_equal(tally.returns, 1);
}

TEST(a_reader_that_is_loaded_later_is_guarded)
{
	static struct tally tally;
	struct probe *probe = count_calls("passes_to_pointer", &tally);
	void *caller = ask_through(load_reader("reader-3mb.so"));

	assert_int_equal(tally.returns, 1);
	detach(probe);
	assert_ptr_equal(caller, ask_through(load_reader("reader-3mb.so")));
}

/* Not every compiler makes a tail call of that. */
#if defined(__x86_64__)
#define JUMP_TO_ARGUMENT ".skip 5,0x90; jmp *%rdi"
#elif defined(__aarch64__)
#define JUMP_TO_ARGUMENT "mov x16,x0; br x16"
#else
#define JUMP_TO_ARGUMENT "mr 12,3; mtctr 12; bctr"
#endif
__asm__(".pushsection .text\n.p2align 4\n" ASM_FUNCTION(jumps_to_pointer, JUMP_TO_ARGUMENT) ".p2align 4\n.popsection");

TEST(a_module_too_large_to_search_marks_only_tail_calls_through_pointers)
{
	static struct tally tally;
	struct probe *earlier = count_calls("jumps_to_pointer", &tally);

	load_reader("reader-9mb.so");
	assert_non_null(site_of(earlier, 0).inexact);
	assert_non_null(site_of(count_calls("jumps_to_pointer", &tally), 0).inexact);
	assert_null(site_of(count_calls("passes_on_twice", &tally), 0).inexact);
}
