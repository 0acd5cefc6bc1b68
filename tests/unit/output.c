/* Escaping, durations, and the histogram's precision. */
#include "formats/writer.h"
#include "session/histogram.h"
#include "support.h"

static const char *text_of(struct out *out)
{
	out_bytes(out, "", 1);
	return out->text.data;
}

static const char *escaped(enum escaping how, const char *text)
{
	struct out out = {0};

	out_name(&out, how, text);
	return text_of(&out);
}

TEST(only_well_formed_printable_utf8_passes)
{
	assert_string_equal(escaped(AS_TEXT, "é€😀\"\\"), "é€😀\"\\");
	assert_string_equal(escaped(AS_TEXT, "\x1b[0m\x7f\xc2\x9b"), "\\x1b[0m\\x7f\\u009b");
	assert_string_equal(escaped(AS_TEXT, "\xc0\x80\xed\xa0\x80\xe2\x82"), "\\xc0\\x80\\xed\\xa0\\x80\\xe2\\x82");
	assert_string_equal(escaped(AS_JSON, "\x01\"\xff"), "\\u0001\\\"\\\\xff");
	assert_string_equal(escaped(AS_XML, "a<b>&"), "a&#60;b&#62;&#38;");
	assert_string_equal(escaped(AS_FRAME, "[u8; 4]\n"), "[u8, 4]\\n");
}

TEST(durations_have_three_digits)
{
	static const double times[] = {0, 999.4, 999.6, 12360, 99960, 1.5e6, 4e12};
	struct out out = {0};

	for (size_t i = 0; i < COUNT_OF(times); i++) {
		out_duration(&out, 0, times[i]);
		out_printf(&out, ",");
	}
	assert_string_equal(text_of(&out), "0 ns,999 ns,1.00 us,12.4 us,100 us,1.50 ms,4000 s,");
}

TEST(a_histogram_bucket_spans_at_most_one_part_in_32)
{
	for (uint64_t ticks = 1; ticks < UINT64_C(1) << 46; ticks += ticks / 100 + 1)
		assert_true(histogram_bucket(ticks + ticks / 32 + 1) > histogram_bucket(ticks));
	assert_int_equal(histogram_bucket(UINT64_MAX), HISTOGRAM_BUCKETS - 1);
}
