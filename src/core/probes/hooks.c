#include "core/probes/hooks.h"

#include <stdlib.h>

#include "core/hit/dispatch.h"
#include "core/hit/site_table.h"
#include "core/hit/thread.h"
#include "core/patch/inline_handler.h"
#include "core/patch/plan_batch.h"

static int path_of(const struct module_hooks *group)
{
	const struct probe *probe = group->probe;
	int path = MAX(probe->entry_path, probe->return_path);

	if (probe->counts && !group->assists)
		return PATH_COUNTING;
	if (group->assists || group->markers || probe->opts.on_after)
		return PATH_GENERAL;
	if (probe->opts.on_return)
		return path + PATH_RETURNS;
	/* With no record, call data needs room on the stack. */
	return path != PATH_MINIMAL && probe->opts.call_data_size ? PATH_GENERAL : path;
}

void group_set_paths(struct module_hooks *group)
{
	uint64_t path = (uint64_t)path_of(group) << KEY_PATH_SHIFT;

	EACH_HOOK_OF_GROUP(group, hook)
		STORE(hook->hot.key, (hook->hot.key & ~(UINT64_C(0xff) << KEY_PATH_SHIFT)) | path);
}

struct probe_site site_description(const struct module *module, uintptr_t address, const char *name)
{
	return (struct probe_site){
		.size = sizeof(struct probe_site),
		.address = (void *)address,
		.module_address = address - (module ? module->bias : 0),
		.module = module ? module->name : "",
		.path = module ? module->path : "",
		.name = name,
	};
}

static bool fill_hook(struct hook *hook, const struct place *place, const char *copied_name)
{
	static uint64_t serial;
	const struct probe_opts *opts = &hook->group->probe->opts;

	hook->hot.on_entry = opts->on_entry ? opts->on_entry : no_handler;
	hook->hot.on_return = hook->group->assists ? NULL : opts->on_return;
	if (!hook->group->assists)
		hook->hot.data = place->data;
	hook->hot.key = ++serial << KEY_SERIAL_SHIFT | (align_up(opts->call_data_size, 16) + RECORD_SIZE);
	hook->name = place->name ? place->name : copied_name;
	hook->counter = place->counter;
	hook->inset = place->inset;
	hook->site = site_get(place->address);
	if (!hook->site)
		return false;
	hook->passes_by_pointer = place->passes_by_pointer;
	hook->skips_loop = place->skips_loop;
	hook->counts_passes = place->counts_passes;
	if (place->refusal.why)
		hook_refuse(hook, place->refusal);
	else if (opts->thread_counters && !hook->group->assists && place->counter >= SITES_MAX)
		hook_refuse(hook, refuse(EINVAL, "its counter's index is past 1,048,575"));
	else if (!hook->site->hooks || place->entry)
		hook->site->hot.entry = place->entry;
	return true;
}

/* Places of one module, by their indexes. */
struct span {
	const struct places *places;
	size_t first, end;
};

static const struct place *place_at(const struct places *places, size_t index)
{
	return VEC_AT(&places->list, const struct place, index);
}

/* The hooks, the arrays beside them and their names are one allocation. */
static struct module_hooks *allocate(struct probe *probe, struct span span, char **names)
{
	const struct places *places = span.places;
	size_t count = span.end - span.first, names_start = place_at(places, span.first)->name_at;
	size_t names_end = span.end < VEC_COUNT(&places->list, struct place) ? place_at(places, span.end)->name_at
									     : places->names.size;
	size_t markers = places->markers.size ? count : 0,
	       bases = probe->counts && !probe->counter_set && !places->assists.size ? count : 0;
	size_t assists = places->assists.size ? count : 0;
	struct module_hooks *group =
		calloc(1, sizeof *group + count * sizeof(struct hook) + assists * sizeof(struct assist) +
				  markers * sizeof(struct marker) + bases * sizeof(uint64_t) + names_end - names_start);
	struct marker *after_hooks;

	if (!group)
		return NULL;
	after_hooks = (struct marker *)((struct assist *)(group->hooks + count) + assists);
	*group = (struct module_hooks){.probe = probe, .count = count, .module = place_at(places, span.first)->module};
	group->assists = assists;
	group->low = group->module ? group->module->low : 0;
	group->high = group->module ? group->module->high : 0;
	for (size_t i = 0; i < assists; i++)
		group->hooks[i].hot.data =
			memcpy((struct assist *)(group->hooks + count) + i,
			       VEC_AT(&places->assists, struct assist, span.first + i), sizeof(struct assist));
	if (markers)
		group->markers = memcpy(after_hooks, VEC_AT(&places->markers, struct marker, span.first),
					markers * sizeof(struct marker));
	group->bases = bases ? (uint64_t *)(after_hooks + markers) : NULL;
	*names = (char *)((uint64_t *)(after_hooks + markers) + bases);
	if (names_end > names_start)
		memcpy(*names, (char *)places->names.data + names_start, names_end - names_start);
	return group;
}

static int reserve_sites(size_t count)
{
	int error = sites_reserve(count);

	if (error == -ENOSPC)
		return fail(ENOMEM, "a process can have at most %d sites", SITES_MAX);
	return error ? out_of_memory() : 0;
}

static int make_group(struct probe *probe, struct span span, struct module_hooks **groups)
{
	const struct place *places = place_at(span.places, span.first);
	struct module_hooks *group;
	size_t fresh = 0;
	char *names;
	int error;

	for (size_t i = 0; i < span.end - span.first; i++)
		fresh += !site_find(places[i].address);
	error = reserve_sites(fresh);
	if (error)
		return error;
	group = allocate(probe, span, &names);
	if (!group)
		return out_of_memory();
	for (size_t i = 0; i < group->count; i++) {
		group->hooks[i].group = group;
		if (!fill_hook(&group->hooks[i], &places[i], names + (places[i].name_at - places->name_at))) {
			free(group);
			return out_of_memory();
		}
	}
	group_set_paths(group);
	group->next = *groups;
	*groups = group;
	return 0;
}

int hooks_make(struct probe *probe, const struct places *places, struct module_hooks **groups)
{
	size_t count = VEC_COUNT(&places->list, struct place);
	int error = 0;

	for (struct span span = {places}; !error && span.first < count; span.first = span.end) {
		while (span.end < count && place_at(places, span.end)->module == place_at(places, span.first)->module)
			span.end++;
		error = make_group(probe, span, groups);
	}
	return error;
}

void group_switch(struct module_hooks *group, bool on)
{
	if (group->on == on)
		return;
	group->on = on;
	for (size_t i = 0; i < group->count; i++) {
		if (group->hooks[i].reason)
			continue;
		if (group->bases)
			group->bases[i] += on ? -threads_count(group->hooks[i].site->hot.id)
					      : threads_count(group->hooks[i].site->hot.id);
		if (group->markers && group->markers[i].semaphore)
			ADD(*group->markers[i].semaphore, on ? 1 : -1);
	}
}

/* There are few different ones, so a hook keeps its own by number. */
static struct refusal refusals[UINT8_MAX + 1];

void hook_refuse(struct hook *hook, struct refusal refusal)
{
	uint8_t number = 1;

	while (number < UINT8_MAX && refusals[number].why &&
	       (refusals[number].why != refusal.why || refusals[number].error != refusal.error))
		number++;
	refusals[number] = refusal;
	hook->reason = number;
	hook->method = PROBE_METHOD_NONE;
}

struct refusal hook_refusal(const struct hook *hook)
{
	return refusals[hook->reason];
}

uint64_t hook_hits(const struct hook *hook)
{
	const struct module_hooks *group = hook->group;

	if (!group->bases)
		return 0;
	return group->bases[hook - group->hooks] + (group->on && !hook->reason ? threads_count(hook->site->hot.id) : 0);
}

enum probe_method hook_method(const struct hook *hook)
{
	return !hook->reason && hook->group->on ? hook->site->hot.method : hook->method;
}

int copy_out(void *to, const void *from, size_t size, size_t least, const char *type)
{
	size_t wanted = to ? *(size_t *)to : 0;

	if (wanted < least || wanted > STRUCT_SIZE_MAX)
		return fail(EINVAL, "the struct %s is NULL, or its size is not set", type);
	probe_mute();
	memset(to, 0, wanted);
	memcpy(to, from, MIN(wanted, size));
	probe_unmute();
	*(size_t *)to = wanted;
	return 0;
}

static bool is_watched(const struct hook *hook)
{
	EACH_HOOK_OF_SITE(hook->site, other) {
		const struct assist *assist = hook_assist(other);

		if (assist && other->group->probe == hook->group->probe && assist->kind == ASSIST_ARRIVAL &&
		    assist->need)
			return true;
	}
	return false;
}

/* Or NULL. */
static const char *doubt_of(const struct hook *hook)
{
	const struct module_hooks *group = hook->group;
	const struct marker *marker = group->markers ? &group->markers[hook - group->hooks] : NULL;

	for (size_t i = 0; marker && !group->probe->counts && i < marker->count; i++)
		if (marker->arguments[i].is_unreadable)
			return "one of its arguments cannot be read, and is given as 0";
	if (hook->passes_by_pointer && group->probe->lacks_guards)
		return UNGUARDED_DOUBT;
	if (hook->doubt)
		return doubt_text(hook->doubt);
	return hook->counts_passes ? "each pass of the loop at its first instruction counts as a call" : NULL;
}

int hook_describe(const struct hook *hook, struct probe_site *site)
{
	struct probe_site whole =
		site_description(hook->group->module, hook->site->hot.address - hook->inset, hook->name);

	whole.reason = hook_refusal(hook).why;
	whole.data = hook_replacement(hook) ? NULL : hook->hot.data;
	whole.hits = hook_hits(hook);
	whole.counter = hook->counter;
	whole.method = hook_method(hook);
	whole.at_exits = is_watched(hook);
	whole.inexact = doubt_of(hook);
	return copy_out(site, &whole, sizeof whole, offsetof(struct probe_site, method) + sizeof whole.method,
			"probe_site");
}

void group_add_sites(const struct module_hooks *group, struct site_set *set)
{
	for (size_t i = 0; i < group->count; i++)
		site_set_add(set, group->hooks[i].site->hot.id);
}

void probe_add_sites(const struct probe *probe, struct site_set *set)
{
	EACH_GROUP(probe, group)
		group_add_sites(group, set);
}

static unsigned kind_bit(const struct hook *hook)
{
	return hook_assist(hook) ? 1U << hook_assist(hook)->kind : ORDINARY_HOOKS;
}

void site_link(struct hook *hook)
{
	struct hook **end = &hook->site->hooks;

	inline_handlers_avoid(hook->site);
	site_slow_down(hook->site);
	STORE(hook->site->hook_kinds, hook->site->hook_kinds | kind_bit(hook));
	while (*end)
		end = &(*end)->next;
	STORE(*end, hook);
}

/* The hook keeps its `next`, for a hit that stands on it. */
void site_unlink(struct hook *hook)
{
	struct hook **link = &hook->site->hooks;
	unsigned kinds = 0;

	site_slow_down(hook->site);
	while (*link && *link != hook)
		link = &(*link)->next;
	if (*link)
		STORE(*link, hook->next);
	EACH_HOOK_OF_SITE(hook->site, other)
		kinds |= kind_bit(other);
	STORE(hook->site->hook_kinds, kinds);
	site_retag(hook->site);
}

void site_refresh(struct site *site)
{
	struct hook *sole = NULL;
	struct hit_routines routines;
	uint8_t entry = site->hot.entry;
	size_t live = 0;

	EACH_HOOK_OF_SITE(site, hook) {
		/* A return handler's exception must come from the caller's call, as an entry handler's does. */
		if (hook_assist(hook) && hook_assist(hook)->is_plain_return)
			entry |= ENTRY_FUNCTION;
		if (hook_is_live(hook) && !hook->group->probe->replaces) {
			sole = hook;
			live++;
		}
	}
	if (live != 1 || sole->skips_loop || site_has_assists(site))
		sole = NULL;
	routines = arch_routines(sole ? hook_path(sole) : PATH_GENERAL, entry);
	if (sole && sole->group->probe->armed)
		routines = inline_handlers(sole, routines);
	site_set_routines(site, routines, sole);
	/* Pairs with a handler that turns the probe off and calls site_slow_down(): one of us has the last word. */
	if (sole && __atomic_load_n(&sole->group->probe->off, __ATOMIC_SEQ_CST))
		site_slow_down(site);
}

void hook_code(const struct hook *hook, struct site_code *code)
{
	uintptr_t bias = hook->group->module ? hook->group->module->bias : 0;

	patch_preview(hook->site, hook->group->probe, hook->group->count, code);
	code->address -= bias;
	code->detour_address -= bias;
}
