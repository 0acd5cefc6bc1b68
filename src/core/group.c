#include "core/group.h"

#include <stdlib.h>

#include "core/error.h"

static int path_of(const struct group *group)
{
	const struct probe *probe = group->probe;
	int path = MAX(probe->entry_path, probe->return_path);

	if (probe->counts && !group->guards)
		return PATH_COUNT;
	if (group->guards || group->markers || probe->opts.on_after)
		return PATH_GENERAL;
	if (probe->opts.on_return)
		return path + PATH_RETURNS;
	/* With no record, call data needs room on the stack. */
	return path != PATH_BARE && probe->opts.call_data_size ? PATH_GENERAL : path;
}

void group_set_paths(struct group *group)
{
	uint64_t path = (uint64_t)path_of(group) << KEY_PATH_SHIFT;

	EACH_HOOK_OF_GROUP(group, hook)
		STORE(hook->hot.key, (hook->hot.key & ~(UINT64_C(0xff) << KEY_PATH_SHIFT)) | path);
}

static struct probe_site describe(const struct module *module, uintptr_t address, const char *name)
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

/* A hook in the making. Its name is `name`, or else at `name_at` among the group's strings. */
struct draft {
	const struct match *match;
	const char *name;
	size_t name_at;
	void *data;
	uint32_t counter;
};

static bool draft_hook(const struct probe *probe, const struct match *match, bool guard, struct vec *drafts,
		       struct vec *strings)
{
	bool lasting;
	const char *name = match_name(match, &lasting);
	struct probe_site site = describe(match->module, match->address - match->inset, name);

	site.data = probe->opts.data;
	if (!guard && probe->opts.on_match && !probe->opts.on_match(&site, probe->opts.data))
		return true;
	return vec_append(drafts, &(struct draft){match, lasting ? name : NULL, strings->size, site.data, site.counter},
			  sizeof(struct draft)) &&
	       (lasting || vec_append(strings, name, strlen(name) + 1));
}

static bool fill_hook(struct hook *hook, const struct draft *draft, const char *strings)
{
	static uint64_t serial;
	const struct probe_opts *opts = &hook->group->probe->opts;
	const struct match *match = draft->match;
	struct marker_note note;

	hook->hot.on_entry = opts->on_entry ? opts->on_entry : no_handler;
	hook->hot.on_return = hook->group->guards ? NULL : opts->on_return;
	hook->hot.data = draft->data;
	hook->hot.key = ++serial << KEY_SERIAL_SHIFT | (align_up(opts->call_data_size, 16) + RECORD_SIZE);
	hook->name = draft->name ? draft->name : strings + draft->name_at;
	hook->counter = draft->counter;
	hook->inset = match->inset;
	hook->site = site_get(match->address);
	if (!hook->site)
		return false;
	if (match->refusal)
		hook_refuse(hook, match->error, match->refusal);
	else if (opts->thread_counters && draft->counter >= SITES_MAX)
		hook_refuse(hook, EINVAL, "its counter's index is past 1,048,575");
	else if (!hook->site->hooks || match->entry)
		hook->site->hot.entry = match->entry;
	if (match->note) {
		match_note(match, &note);
		marker_prepare(match->module, &note, &hook->group->markers[hook - hook->group->hooks]);
	}
	return true;
}

/* The hooks, the arrays beside them and their names are one allocation. */
static struct group *allocate(struct probe *probe, size_t count, bool guards, const struct vec *strings, char **names)
{
	size_t markers = probe->target.provider.text && !guards ? count : 0,
	       bases = probe->counts && !probe->counter_set ? count : 0;
	struct group *group = calloc(1, sizeof *group + count * sizeof(struct hook) + markers * sizeof(struct marker) +
						bases * sizeof(uint64_t) + strings->size);
	struct marker *after_hooks;

	if (!group)
		return NULL;
	after_hooks = (struct marker *)(group->hooks + count);
	*group = (struct group){.probe = probe, .count = count, .guards = guards};
	group->markers = markers ? after_hooks : NULL;
	group->bases = bases ? (uint64_t *)(after_hooks + markers) : NULL;
	*names = (char *)((uint64_t *)(after_hooks + markers) + bases);
	if (strings->size)
		memcpy(*names, strings->data, strings->size);
	return group;
}

static int make_group(struct probe *probe, const struct match *first, const struct match *end, bool guards,
		      struct group **groups)
{
	struct vec drafts = {0}, strings = {0};
	struct group *group = NULL;
	size_t fresh = 0;
	bool enough = true;
	char *names;
	int error;

	for (const struct match *match = first; enough && match < end; match++) {
		enough = draft_hook(probe, match, guards, &drafts, &strings);
		fresh += !site_find(match->address);
	}
	error = enough ? sites_reserve(fresh) : out_of_memory();
	if (!error)
		group = allocate(probe, VEC_COUNT(&drafts, struct draft), guards, &strings, &names);
	for (size_t i = 0; group && enough && i < group->count; i++) {
		group->hooks[i].group = group;
		enough = fill_hook(&group->hooks[i], VEC_AT(&drafts, struct draft, i), names);
	}
	vec_free(&drafts);
	vec_free(&strings);
	if (!group || !enough) {
		free(group);
		return error ? error : out_of_memory();
	}
	group->module = first->module;
	group_set_paths(group);
	group->next = *groups;
	*groups = group;
	return 0;
}

int groups_make(struct probe *probe, struct vec *matches, bool guards, struct group **groups)
{
	const struct match *all = matches->data;
	size_t count = VEC_COUNT(matches, struct match);
	int error = 0;

	for (size_t first = 0, end = 0; !error && first < count; first = end) {
		while (end < count && all[end].module == all[first].module)
			end++;
		error = make_group(probe, all + first, all + end, guards, groups);
	}
	return error;
}

void group_switch(struct group *group, bool on)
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

void hook_refuse(struct hook *hook, int error, const char *why)
{
	hook->error = error;
	hook->reason = reason_number(why);
	hook->method = PROBE_METHOD_NONE;
}

uint64_t hook_hits(const struct hook *hook)
{
	const struct group *group = hook->group;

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

int hook_describe(const struct hook *hook, struct probe_site *site)
{
	struct probe_site whole = describe(hook->group->module, hook->site->hot.address - hook->inset, hook->name);

	whole.reason = reason_text(hook->reason);
	whole.data = hook->hot.data;
	whole.hits = hook_hits(hook);
	whole.counter = hook->counter;
	whole.method = hook_method(hook);
	return copy_out(site, &whole, sizeof whole, offsetof(struct probe_site, method) + sizeof whole.method,
			"probe_site");
}

void group_add_sites(const struct group *group, struct site_set *set)
{
	for (size_t i = 0; i < group->count; i++)
		site_set_add(set, group->hooks[i].site->hot.id);
}

void probe_add_sites(const struct probe *probe, struct site_set *set)
{
	EACH_GROUP(probe, group)
		group_add_sites(group, set);
}
