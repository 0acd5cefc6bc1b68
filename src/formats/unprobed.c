#include "formats/unprobed.h"

#include <errno.h>
#include <inttypes.h>

#include "base/hash_map.h"

bool unprobed_add(struct vec *list, pid_t pid, const char *program, const char *reason, bool is_whole)
{
	size_t count = VEC_COUNT(list, struct unprobed);
	struct unprobed added = {pid, .is_whole = is_whole};

	memcpy(added.program, program, strnlen(program, sizeof added.program - 1));
	memcpy(added.reason, reason, strnlen(reason, sizeof added.reason - 1));
	/* A process may say the same for each library that it loads. */
	if (count && memcmp(VEC_AT(list, struct unprobed, count - 1), &added, offsetof(struct unprobed, is_whole)) == 0)
		return true;
	return vec_append(list, &added, sizeof added);
}

size_t unprobed_count(const struct vec *list)
{
	size_t count = 0;

	VEC_EACH(list, const struct unprobed, entry)
		count += !entry->is_whole;
	return count;
}

static void print_member(const struct vec *list, bool is_whole, struct out *out)
{
	size_t printed = 0;

	out_printf(out, ",\"%s\":[", is_whole ? "hazards" : "unprobed");
	VEC_EACH(list, const struct unprobed, entry) {
		if (entry->is_whole != is_whole)
			continue;
		out_printf(out, "%s{\"pid\":%d,\"program\":\"", printed++ ? "," : "", entry->pid);
		out_name(out, AS_JSON, entry->program);
		out_printf(out, "\",\"reason\":\"");
		out_name(out, AS_JSON, entry->reason);
		out_printf(out, "\"}");
	}
	out_printf(out, "]");
}

void unprobed_json(const struct vec *list, struct out *out)
{
	print_member(list, false, out);
	if (unprobed_count(list) < VEC_COUNT(list, struct unprobed))
		print_member(list, true, out);
}

/* Both strings are padded with zeros. */
static uint64_t kind_of(const struct unprobed *entry)
{
	return hash_bytes(HASH_SEED, entry->program, sizeof entry->program + sizeof entry->reason) | 1;
}

void unprobed_text(const struct vec *list, struct out *out)
{
	struct hash_map counts = {0};

	VEC_EACH(list, const struct unprobed, entry) {
		uint64_t *count = hash_map_put(&counts, kind_of(entry));

		if (!count)
			out->error = ENOMEM;
		else
			++*count;
	}
	VEC_EACH(list, const struct unprobed, entry) {
		uint64_t count = hash_map_get(&counts, kind_of(entry));

		if (!count)
			continue;
		*hash_map_put(&counts, kind_of(entry)) = 0;
		out_printf(out, "probe: %s: ", entry->is_whole ? "hazard" : "not probed");
		out_name(out, AS_TEXT, entry->program);
		out_printf(out, count > 1 ? " (process %d and %" PRIu64 " more): " : " (process %d): ", entry->pid,
			   count - 1);
		out_name(out, AS_TEXT, entry->reason);
		out_printf(out, "\n");
	}
	hash_map_free(&counts);
}
