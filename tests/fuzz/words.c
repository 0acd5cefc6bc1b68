/* Target specs, filters and options: the first line is a spec, the second a filter, and the whole is PROBE. */
#include <stdlib.h>
#include <string.h>

#include "base/util.h"
#include "compile/compile.h"
#include "fuzz.h"
#include "query/option_parser.h"
#include "query/spec_parser.h"
#include "query/words.h"

/* A list that leads to itself, with a member of each kind. */
static const struct scope *small_scope(const struct asked_site *site)
{
	static struct type item, pointer = {"item *", TYPE_POINTER, .size = 8, .target = &item};
	static const struct type text = {"string", TYPE_STRUCT, TEXT_COUNTED, .size = 16, .length_offset = 8};
	static struct member members[4];
	static struct variable parameter;
	static const struct scope scope = {1, &parameter};

	(void)site;
	members[0] = (struct member){"next", &pointer};
	members[1] = (struct member){"bits", type_named("s64"), 67, 63};
	members[2] = (struct member){"weight", type_named("f32"), 192};
	members[3] = (struct member){"text", &text, 256};
	item = (struct type){"item", TYPE_STRUCT, .size = 48, .count = COUNT_OF(members), .members = members};
	parameter =
		(struct variable){"item", &pointer, location_of_value(node_leaf(OP_ARGUMENT, 0, 0, MOMENT_ENTRY), 8)};
	return &scope;
}

static void try_spec(char *text)
{
	const char *first = strsep(&text, "\n");
	struct options options = {
		.subcommand = &subcommands[MODE_TRACE], .filter = text, .shown = {&text, text ? sizeof text : 0}};
	struct objection *objections;
	struct compiled compiled;
	struct spec spec;

	if (!spec_parse(first, &spec))
		return;
	check_expressions(&options);
	compile_site(&options, &(struct asked_site){&spec, small_scope}, true, &compiled, &objections);
	nodes_forget();
	spec_free(&spec);
}

static void try_options(char *text)
{
	struct options options;
	struct vec words = {0};

	/* That option would read whatever file the input names. */
	if (words_split(text, &words)) {
		bool reads_file = false;

		for (char **word = words.data; *word; word++)
			reads_file |= starts_with(*word, "--targets");
		if (!reads_file) {
			options_parse(words.data, &options);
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
