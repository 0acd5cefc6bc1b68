/* Target specs, filters and options: the first line is a spec, the second a filter, and the whole is PROBE. */
#include <stdlib.h>

#include "fuzz.h"
#include "report/options.h"

static void try_spec(char *text)
{
	uint64_t values[FIELDS_MAX + 1] = {1, UINT64_MAX, 0x7ff8000000000000};
	const char *first = strsep(&text, "\n");
	struct complaint complaint;
	struct spec spec;

	if (!spec_parse(first, &spec, &complaint))
		return;
	if (text && filter_compile(text, &spec, &complaint))
		filter_passes(&spec,
			      &(struct filter_input){values, filter_match_texts(spec.filter, 0, first, strlen(first))});
	spec_free(&spec);
}

static void try_options(char *text)
{
	struct complaint complaint;
	struct options options;
	struct vec words = {0};

	/* That option would read whatever file the input names. */
	if (words_split(text, &words, &complaint)) {
		bool reads_file = false;

		for (char **word = words.data; *word; word++)
			reads_file |= starts_with(*word, "--targets");
		if (!reads_file) {
			options_parse(words.data, &options, &complaint);
			options_free(&options);
		}
	}
	vec_free(&words);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	char *one = strndup((const char *)data, size), *other = strdup(one);

	try_spec(one);
	try_options(other);
	free(one);
	free(other);
	return 0;
}
