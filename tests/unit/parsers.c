/* The grammars of targets, specs and words, and of smaps. */
#include <sys/mman.h>

#include "base/proc_maps.h"
#include "base/source_name.h"
#include "base/util.h"
#include "query/options.h"
#include "query/spec_parser.h"
#include "query/words.h"
#include "support.h"

static struct target parsed(const char *text)
{
	static struct target target;
	struct target_fault fault;

	target_free(&target);
	assert_int_equal(target_parse(text, &target, &fault), 0);
	return target;
}

TEST(a_module_ends_at_the_first_single_colon)
{
	assert_null(parsed("ns::Class::method").module.text);
	assert_string_equal(parsed("app:ns::f").module.text, "app");
	assert_string_equal(parsed("app:ns::f").name.text, "ns::f");
	assert_string_equal(parsed("/a\\:b/app:f").module.text, "/a:b/app");
	assert_string_equal(parsed("app:usdt:python:gc").provider.text, "python");
}

TEST(a_plus_is_an_offset_only_before_a_final_number)
{
	assert_int_equal(parsed("f+0x1c").offset, 0x1c);
	assert_int_equal(parsed("f+010").offset, 10);
	assert_string_equal(parsed("A::operator++").name.text, "A::operator++");
	assert_string_equal(parsed("A::operator++4").name.text, "A::operator+");
	assert_string_equal(parsed("f\\+4").name.text, "f+4");
	assert_string_equal(parsed("libstdc++:f+4x").name.text, "f+4x");
}

TEST(only_unescaped_wildcards_make_a_glob)
{
	assert_true(parsed("str*").name.is_glob && parsed("a[bc]").name.is_glob && parsed("0x4*").name.is_glob);
	assert_false(parsed("A::operator[]").name.is_glob || parsed("A::operator\\*").name.is_glob);
}

TEST(modules_match_by_short_name_but_not_by_prefix)
{
	assert_true(pattern_matches_module((struct pattern){"libssl"}, "libssl.so.1.1", "/lib/x"));
	assert_true(pattern_matches_module((struct pattern){"libssl.so"}, "libssl.so.1.1", "/lib/x"));
	assert_true(pattern_matches_module((struct pattern){"libglib"}, "libglib-2.0.so.0", "/lib/x"));
	assert_false(pattern_matches_module((struct pattern){"libc"}, "libcap.so.2", "/lib/libcap.so.2"));
	assert_false(pattern_matches_module((struct pattern){"redis"}, "redis-server", "/bin/redis-server"));
}

TEST(brackets_in_cpp_names_do_not_start_a_signature)
{
	static const char *const cases[][2] = {
		{"A::operator()(n:s32)", "A::operator()"},
		{"A::operator->", "A::operator->"},
		{"A::operator<< (n:u8) -> void", "A::operator<<"},
		{"(anonymous namespace)::f -> s32", "(anonymous namespace)::f"},
		{"g<void (int)>(n:s32)", "g<void (int)>"},
		{"/opt/app (old)/bin:f(n:s32)", "/opt/app (old)/bin:f"},
	};
	struct spec spec;

	for (size_t i = 0; i < COUNT_OF(cases); i++) {
		assert_true(spec_parse(cases[i][0], &spec));
		assert_string_equal(spec.text, cases[i][1]);
		spec_free(&spec);
	}
}

TEST(a_rust_trait_is_shortened_like_its_type)
{
	const char *shown = "<app::Square as app::Shape>::area";

	assert_true(name_shortens("<Square as Shape>::area", shown));
	assert_false(name_may_mean("<Square as Solid>::area", shown));
	assert_false(name_may_mean("<Disc as Shape>::area", shown));
	assert_false(name_may_mean("<Square as Shape>::area", "<app::Square>::area"));
}

TEST(template_parameters_stand_for_any_arguments_as_a_last_resort)
{
	assert_true(name_may_mean("Map<K, V>::get", "<app::Map<u8, u32>>::get"));
	assert_false(name_shortens("Map<A>::get", "Map<B>::get"));
	assert_false(name_may_mean("Map<Key>::get", "Map<int>::get"));
}

TEST(default_template_arguments_may_be_left_out_as_a_last_resort)
{
	const char *nested = "Box<std::vector<int, std::allocator<int> >, 2>::get";
	const char *of_strings =
		"Box<std::__cxx11::basic_string<char, std::char_traits<char>, std::allocator<char> >, 2>::get";

	assert_true(name_may_mean("Box<std::vector<int>, 2>::get", nested));
	assert_true(name_may_mean("Box<std::vector<int>>::get", nested));
	assert_true(name_may_mean("Box<std::string>::get", of_strings));
	assert_false(name_shortens("Box<std::vector<int>, 2>::get", nested));
	assert_false(name_may_mean("Box<std::vector<int>, 3>::get", nested));
	assert_false(name_may_mean("Box<std::vector<in>>::get", nested));
	assert_false(name_may_mean("Box<std::string>::get", nested));
}

TEST(a_local_class_needs_no_parameters_in_its_scope)
{
	assert_true(name_may_mean("parse::Local::get", "parse(int)::Local::get"));
	assert_false(name_may_mean("pars::Local::get", "parse(int)::Local::get"));
}

TEST(a_glob_sees_a_rust_method_under_its_type)
{
	assert_true(glob_means("app::*", "<app::Cell<u8>>::get", OMITS_DETAILS));
	assert_true(glob_means("app::Cell::*", "<app::Cell<T> as core::ops::Drop>::drop", OMITS_DETAILS));
	assert_true(glob_means("Cell<u8>::*", "<app::Cell<u8>>::get", OMITS_OUTER_SCOPES));
	assert_false(glob_means("Cell<u16>::*", "<app::Cell<u8>>::get", OMITS_INNER_NAMESPACES));
	assert_false(glob_means("core::*", "<app::Cell<T> as core::ops::Drop>::drop", OMITS_INNER_NAMESPACES));
	assert_false(glob_means("g*", "<app::Cell<u8>>::get", OMITS_INNER_NAMESPACES));
}

TEST(words_split_as_in_a_shell)
{
	char text[] = " a\\ b 'c \"\\d' \"e \\\"\\f\"g '' $h ";
	const char *const expected[] = {"a b", "c \"\\d", "e \"\\fg", "", "$h"};
	struct vec words = {0};

	assert_true(words_split(text, &words));
	assert_int_equal(VEC_COUNT(&words, char *), COUNT_OF(expected) + 1);
	for (size_t i = 0; i < COUNT_OF(expected); i++)
		assert_string_equal(*VEC_AT(&words, char *, i), expected[i]);
}

TEST(a_mapping_has_its_own_flags)
{
	size_t page = getpagesize();
	char *pages = mmap(NULL, 2 * page, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	struct maps maps = {0};

	if (is_emulated())
		skip_test("the emulator shows its own smaps");
	assert_int_equal(madvise(pages, page, MADV_DONTDUMP) | maps_read_with_flags(0, &maps), 0);
	assert_true(mapping_has_flag(maps_find(&maps, (uintptr_t)pages), "dd"));
	assert_false(mapping_has_flag(maps_find(&maps, (uintptr_t)pages + page), "dd"));
	maps_free(&maps);
}
