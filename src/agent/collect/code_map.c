#include "agent/collect/code_map.h"

#include <stdlib.h>

#include "agent/collect/writer.h"
#include "agent/engine/ask_sites.h"
#include "agent/engine/process_state.h"
#include "core/hit/hit_memory.h"
#include "core/unwind/rule_cache.h"
#include "session/stacks.h"

#define NAME_BUCKETS 1024

/* Kept for good, since a hit may be reading it. */
struct known_name {
	struct known_name *next;
	uint64_t address, modules_hash;
	char text[];
};

static struct known_name *names[NAME_BUCKETS];

static const struct frame_module *module_holding(const struct collector *collector, uintptr_t address)
{
	const struct frame_module *outer = NULL;

	for (uint32_t i = 0; i < LOAD(collector->frame_module_count); i++) {
		const struct frame_module *module = &collector->frame_modules[i];
		uintptr_t size = LOAD(module->size);

		if (address - module->low >= size)
			continue;
		if (!module->holds_others)
			return module;
		outer = outer && outer->low > module->low ? outer : module;
	}
	return outer;
}

/* `probe` is asked while the process lives, and so can tell where its names will be. */
static uint32_t generated_file(struct collector *collector)
{
	uint32_t *file = &process_state->generated_files[collector->index];
	const uint32_t *answer = NULL;
	struct reply reply;

	if (LOAD(*file))
		return *file;
	if (!ask(&collector->link, REQUEST_GENERATED, NULL, 0, &reply))
		answer = MESSAGE_TAKE(&reply.message, uint32_t, 1);
	SWAP_IF(*file, &(uint32_t){0}, answer ? *answer : FRAME_FILE_GENERATED);
	reply_end(&reply);
	return LOAD(*file);
}

/* A return address may lie just past its module's end. */
struct stack_frame frame_at(struct collector *collector, uintptr_t address)
{
	const struct frame_module *module = module_holding(collector, address - 1);

	return module ? (struct stack_frame){address - module->low, module->file}
		      : (struct stack_frame){address, generated_file(collector)};
}

bool is_in_from_module(const struct collector *collector, uintptr_t address)
{
	const struct frame_module *module = module_holding(collector, address);

	return module && module->is_from;
}

static const char *learn_name(struct collector *collector, uintptr_t address, struct known_name **bucket)
{
	struct stack_frame frame = frame_at(collector, address + 1);
	struct known_name *name = NULL;
	struct reply reply;

	if (frame.file >= FRAME_FILE_GENERATED)
		return NULL;
	if (!ask(&collector->link, REQUEST_NAME, &(struct request_part){&frame, sizeof frame}, 1, &reply))
		name = hit_memory_take(sizeof *name + reply.message.left + 1);
	if (name) {
		*name = (struct known_name){LOAD(*bucket), address, LOAD(collector->modules_hash)};
		memcpy(name->text, reply.message.at, reply.message.left);
		while (!SWAP_IF(*bucket, &name->next, name))
			;
	} else {
		count_dropped(collector);
	}
	reply_end(&reply);
	return name ? name->text : NULL;
}

const char *function_name_at(struct collector *collector, uintptr_t address)
{
	struct known_name **bucket = &names[hash_word(address) % NAME_BUCKETS];

	for (const struct known_name *name = LOAD(*bucket); name; name = name->next)
		if (name->address == address && name->modules_hash == LOAD(collector->modules_hash))
			return name->text;
	return learn_name(collector, address, bucket);
}

static bool is_entry_of(const struct frame_module *entry, const struct asked_module *asked)
{
	return entry->size && entry->low == asked->module->low && entry->file == asked->file;
}

static void add_module(struct collector *collector, const struct asked_module *asked)
{
	struct frame_module *end = collector->frame_modules + collector->frame_module_count, *unused = end;
	bool holds_others = false;

	for (struct frame_module *entry = collector->frame_modules; entry < end; entry++) {
		if (is_entry_of(entry, asked))
			return;
		unused = entry->size ? unused : entry;
		entry->holds_others |= asked->module->low - entry->low < entry->size;
		holds_others |= entry->size && module_holds(asked->module, entry->low);
	}
	if (unused == collector->frame_modules + FRAME_MODULES_MAX)
		return;
	unused->low = asked->module->low;
	unused->file = asked->file;
	unused->is_from = asked->is_from;
	unused->holds_others = holds_others;
	STORE(unused->size, asked->module->high - asked->module->low);
	STORE(collector->frame_module_count, collector->frame_module_count + (unused == end));
}

/* Hits read the entries meanwhile, so those of modules that stay are left as they are. */
int code_map_update(struct collector *collector, const struct vec *asked_modules)
{
	uint64_t hash = HASH_SEED;

	if (!collector->frame_modules) {
		collector->frame_modules = calloc(FRAME_MODULES_MAX, sizeof *collector->frame_modules);
		process_state->generated_files[collector->index] = 0;
	}
	/* Now, since a sandbox may later forbid mapping memory. */
	if (!collector->frame_modules || (collector->link.settings.wants_stacks && !rule_cache && !rule_cache_open()))
		return out_of_memory();
	for (uint32_t i = 0; i < collector->frame_module_count; i++) {
		bool stays = false;

		VEC_EACH(asked_modules, const struct asked_module, asked)
			stays |= is_entry_of(&collector->frame_modules[i], asked);
		if (!stays)
			STORE(collector->frame_modules[i].size, 0);
	}
	VEC_EACH(asked_modules, const struct asked_module, asked) {
		add_module(collector, asked);
		hash = hash_bytes(hash + asked->file, &asked->module->low, sizeof asked->module->low);
	}
	STORE(collector->modules_hash, hash);
	rule_cache_note_load();
	return 0;
}
