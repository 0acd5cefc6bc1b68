/* Explains why a target matched nothing, and finds the names that were probably meant. */
#include <ctype.h>
#include <stdio.h>

#include "core/error.h"
#include "core/resolve.h"

#define SUGGESTIONS 3
#define SUGGESTION_MAX 80

struct suggestions {
	const char *wanted;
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

static void consider(struct suggestions *list, const char *name)
{
	size_t length = strlen(name), wanted = strlen(list->wanted), limit = MIN(1 + wanted / 4, 3), cost = SIZE_MAX,
	       at;

	if (length >= SUGGESTION_MAX || wanted >= SUGGESTION_MAX)
		return;
	if (distance(length, wanted) <= limit)
		cost = edit_distance(list->wanted, name);
	if (cost > limit && (wanted < 4 || !strcasestr(name, list->wanted)))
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

static void consider_contents(struct suggestions *list, const struct target *target, const struct module *module)
{
	struct bytes notes = module->file.markers;
	struct marker_note note;

	while (target->provider.text && marker_next(&notes, &note))
		consider(list, note.name);
	for (uint32_t number = 1; !target->provider.text && number < symbol_count(module); number++) {
		struct symbol symbol = symbol_get(module, number);

		if (symbol_is_function(module, symbol) && strcmp(symbol.name, list->wanted) != 0)
			consider(list, demangle(symbol.name));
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

int fail_no_match(const struct target *target)
{
	struct suggestions list = {.wanted = target->name.text};
	const struct module *first = NULL, *faulty = NULL;

	for (struct module *module = modules; module; module = module->next) {
		if (!target_covers(target, module) || (module->is_dependency && !target->module.text))
			continue;
		first = first ? first : module;
		faulty = faulty || !module->file_fault ? faulty : module;
		if (!target->name.is_glob)
			consider_contents(&list, target, module);
	}
	if (!first)
		return target->module.text ? fail_no_module(target)
					   : fail(ENOENT, "%.120s: no module is known", target->text);
	fail(ENOENT, "%.120s: no such %s in %s%s", target->text,
	     target->provider.text ? "marker"
	     : target->version	   ? "function or version"
				   : "function",
	     target->module.is_glob ? "those modules" : first->name,
	     target->module.text || (target->name.is_glob && !target->provider.text) ? "" : " or its libraries");
	if (faulty)
		fail_more("; %s shows only its exported names, because %s", faulty->name, faulty->file_fault);
	else if (!first->tables[LOCAL].count && !list.count && !target->provider.text && !target->module.is_glob)
		fail_more("; %s is stripped, so try an address, or install its debug symbols", first->name);
	offer(&list);
	return -ENOENT;
}
