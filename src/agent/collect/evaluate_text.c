#include "agent/collect/evaluate_text.h"

#include "agent/reads/safe_read.h"
#include "base/util.h"

#define MATCHED_BYTES_MAX (1 << 20)

/* Just past the last star that was met, or 0; and how much of the text lies before what follows that star. */
struct last_star {
	size_t in_glob, in_text;
};

/* Goes on from the last star, for which `bytes` starts. */
static OUT_OF_LINE bool fits_glob(const struct text_pattern *glob, const char *bytes, size_t size,
				  struct last_star *star)
{
	size_t in_glob = star->in_glob, in_text = star->in_text = 0;

	while (in_text < size) {
		if (in_glob < glob->size && glob->items[in_glob] == ANY_BYTES) {
			*star = (struct last_star){++in_glob, in_text};
			if (in_glob == glob->size)
				return true;
		} else if (in_glob < glob->size &&
			   (glob->items[in_glob] == ANY_BYTE || glob->items[in_glob] == (uint8_t)bytes[in_text])) {
			in_glob++;
			in_text++;
		} else if (star->in_glob) {
			in_glob = star->in_glob;
			in_text = ++star->in_text;
		} else {
			return false;
		}
	}
	while (in_glob < glob->size && glob->items[in_glob] == ANY_BYTES)
		in_glob++;
	return in_glob == glob->size;
}

/* Both are padded to whole words. */
static ALWAYS_INLINE bool are_equal(const char *a, const char *b, size_t size)
{
	for (size_t at = 0; at < size; at += sizeof(uint64_t)) {
		uint64_t one, other;

		__builtin_memcpy(&one, a + at, sizeof one);
		__builtin_memcpy(&other, b + at, sizeof other);
		if (one != other)
			return size - at < sizeof one && !((one ^ other) << 8 * (sizeof one - (size - at)));
	}
	return true;
}

/* Returns its length, of at most `wanted`. Sets *is_cut if it goes on, or was not all there to read. */
static ALWAYS_INLINE size_t read_text(char *to, uintptr_t address, size_t wanted, bool ends_at_nul, bool *is_cut)
{
	size_t got = safe_copy(to, address, wanted, ends_at_nul);
	bool has_end = ends_at_nul && got && !to[got - 1];

	*is_cut = !has_end && got < wanted;
	return got - has_end;
}

/* A long string is read part by part. */
static OUT_OF_LINE bool match_glob(const struct text_pattern *glob, uintptr_t address, uint64_t limit, bool ends_at_nul,
				   char *room, uint64_t *fits)
{
	struct last_star star = {0};

	for (size_t done = 0; done < MATCHED_BYTES_MAX; done += star.in_text) {
		bool is_cut;
		size_t size = read_text(room, address + done, MIN(limit - done, glob->needed), ends_at_nul, &is_cut);

		*fits = fits_glob(glob, room, size, &star);
		if (size < TEXT_BYTES_MAX || size == limit - done || !star.in_glob || star.in_glob == glob->size)
			return size || !is_cut;
	}
	*fits = TOO_LONG_TO_TELL;
	return false;
}

static OUT_OF_LINE bool match_copy(const struct text_pattern *pattern, uintptr_t address, uint64_t limit,
				   bool ends_at_nul, char *room, uint64_t *fits)
{
	bool is_cut;
	size_t size;

	if (!ends_at_nul && limit != pattern->size)
		return true;
	size = read_text(room, address, MIN(limit, pattern->needed), ends_at_nul, &is_cut);
	*fits = size == pattern->size && are_equal(room, (const char *)pattern->items, size);
	return size || !is_cut;
}

/* Most strings that are compared differ in their first word. */
static ALWAYS_INLINE bool starts_otherwise(const struct text_pattern *pattern, uintptr_t address)
{
	uint64_t found, wanted;

	if (!pattern->size || address % PAGE_MIN > PAGE_MIN - sizeof found || !may_load_plainly(address) ||
	    !caught_load(address, sizeof found, &found))
		return false;
	__builtin_memcpy(&wanted, pattern->items, sizeof wanted);
	return (found ^ wanted) << 8 * (sizeof found - MIN(pattern->size, sizeof found));
}

bool match_text(const struct text_pattern *pattern, uintptr_t address, uint64_t limit, bool ends_at_nul, char *room,
		uint64_t *fits)
{
	*fits = false;
	if (pattern->is_glob)
		return match_glob(pattern, address, limit, ends_at_nul, room, fits);
	return starts_otherwise(pattern, address) || match_copy(pattern, address, limit, ends_at_nul, room, fits);
}

bool put_text(struct put_value *value, uintptr_t address, uint64_t limit, bool ends_at_nul)
{
	bool is_cut = false;
	size_t size =
		address ? read_text((char *)(value + 1), address, MIN(limit, TEXT_BYTES_MAX + 1), ends_at_nul, &is_cut)
			: 0;

	*value = (struct put_value){address, MIN(size, TEXT_BYTES_MAX),
				    .status = is_cut || size > TEXT_BYTES_MAX ? PUT_CUT : PUT_WHOLE, .is_text = true};
	return size || !is_cut;
}
