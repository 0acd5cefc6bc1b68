#include "core/resolve/suggest.h"

#include <ctype.h>
#include <stdio.h>

#include "base/source_name.h"
#include "core/modules/demangle.h"
#include "core/modules/symbols.h"
#include "core/resolve/function_name.h"
#include "core/resolve/resolve.h"

#define SUGGESTIONS 3
#define SUGGESTION_MAX 80

struct suggestions {
	const char *wanted;
	uint64_t last_key; /* of a function's name, or 0 */
	struct {
		char name[SUGGESTION_MAX];
		size_t cost;
	} best[SUGGESTIONS];
	size_t count;
};

/* Edits that turn one name into the other, where case is free and swapping two letters is one. */
static size_t edit_distance(const char *a, const char *b)
{
	uint8_t rows[3][SUGGESTION_MAX];
	size_t a_length = strlen(a), b_length = strlen(b);

	for (size_t i = 0; i <= a_length; i++) {
		uint8_t *row = rows[i % 3], *above = rows[(i + 2) % 3], *second = rows[(i + 1) % 3];

		for (size_t j = 0; j <= b_length; j++) {
			if (!i || !j) {
				row[j] = i + j;
				continue;
			}
			row[j] = MIN(MIN(above[j], row[j - 1]) + 1, above[j - 1] + (tolower((unsigned char)a[i - 1]) !=
										    tolower((unsigned char)b[j - 1])));
			if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
				row[j] = MIN(row[j], second[j - 2] + 1);
		}
	}
	return rows[a_length % 3][b_length];
}

/* Dots may stand for anything, as in Server.Serve for Go's main.(*Server).Serve, or List.map for camlList__map_12. */
static bool holds_parts(const char *name, const char *wanted)
{
	char part[SUGGESTION_MAX];

	for (size_t length; name && *wanted; wanted += length + !!wanted[length]) {
		length = strcspn(wanted, ".");
		snprintf(part, sizeof part, "%.*s", (int)length, wanted);
		name = strcasestr(name, part);
		name = name ? name + length : NULL;
	}
	return name;
}

static void consider(struct suggestions *list, const char *name)
{
	size_t length = strlen(name), wanted = strlen(list->wanted), limit = MIN(1 + wanted / 4, 3), cost = SIZE_MAX,
	       at;

	if (length >= SUGGESTION_MAX || wanted >= SUGGESTION_MAX)
		return;
	if (list->last_key && strstr(name, "::") && name_last_key(name) == list->last_key)
		cost = strstr(name, list->wanted) ? 0 : limit;
	else if (distance(length, wanted) <= limit)
		cost = edit_distance(list->wanted, name);
	if (cost > limit && (wanted < 4 || !holds_parts(name, list->wanted)))
		return;
	cost = cost <= limit ? cost : limit + length;
	for (at = 0; at < list->count && list->best[at].cost <= cost; at++)
		if (strcmp(list->best[at].name, name) == 0)
			return;
	if (at == SUGGESTIONS)
		return;
	list->count = MIN(list->count + 1, SUGGESTIONS);
	memmove(list->best + at + 1, list->best + at, (list->count - at - 1) * sizeof list->best[0]);
	memcpy(list->best[at].name, name, length + 1);
	list->best[at].cost = cost;
}

static void consider_contents(struct suggestions *list, const struct target *target, struct module *module)
{
	struct bytes notes = module->file.markers;
	struct marker_note note;

	while (target->provider.text && marker_next(&notes, &note))
		consider(list, note.name);
	for (uint32_t number = 1; !target->provider.text && number < symbol_count(module); number++) {
		struct symbol symbol = symbol_get(module, number);

		if (symbol_is_function(module, symbol) && strcmp(symbol.name, list->wanted) != 0)
			consider(list, clone_kind(symbol.name, NULL) >= CLONE_PIECE
					       ? function_name(module, number, AS_SYMBOL)
					       : demangle_source(symbol.name));
	}
}

static void offer(const struct suggestions *list)
{
	for (size_t i = 0; i < list->count; i++)
		fail_more("%s%s", i ? ", " : "; did you mean ", list->best[i].name);
	if (list->count)
		fail_more("?");
}

static int fail_no_module(const struct target *target)
{
	struct suggestions list = {.wanted = target->module.text};

	fail(ENOENT, "%.120s: no module named %.80s is loaded", target->text, target->module.text);
	for (const struct module *module = modules; module; module = module->next) {
		char plain[SUGGESTION_MAX];

		snprintf(plain, sizeof plain, "%.*s", (int)strcspn(module->name, strchr(list.wanted, '.') ? "" : "."),
			 module->name);
		if (!module->is_own && !module->is_dependency)
			consider(&list, plain);
	}
	offer(&list);
	return -ENOENT;
}

int fail_no_match(const struct target *target, bool suggests)
{
	struct suggestions list = {.wanted = target->name.text};
	const struct module *first = NULL, *faulty = NULL;

	if (list.wanted)
		list.last_key = name_last_key(list.wanted);
	for (struct module *module = modules; module; module = module->next) {
		if (!target_covers(target, module) || (module->is_dependency && !target->module.text))
			continue;
		first = first ? first : module;
		faulty = faulty || !module->file_fault ? faulty : module;
		if (suggests && list.wanted && !target->name.is_glob)
			consider_contents(&list, target, module);
	}
	if (!first)
		return target->module.text ? fail_no_module(target)
					   : fail(ENOENT, "%.120s: no module is known", target->text);
	if (target->line)
		return fail(ENOENT, "%.120s: only the probe command can find a line of source", target->text);
	fail(ENOENT, "%.120s: no such %s in %s%s", target->text,
	     target->provider.text ? "marker"
	     : target->version	   ? "function or version"
				   : "function",
	     target->module.is_glob ? "those modules" : first->name,
	     target->module.text || (target->name.is_glob && !target->provider.text) ? "" : " or its libraries");
	if (faulty)
		fail_more("; %s shows only its exported names, because %s", faulty->name, faulty->file_fault);
	else if (!first->tables[LOCAL].count && !list.count && !target->provider.text && !target->module.is_glob)
		fail_more("; %s is stripped%s, so try an address, or install its debug symbols", first->name,
			  module_is_static(first) ? " and has no symbols" : "");
	offer(&list);
	return -ENOENT;
}
