/* Growable arrays and sorting on mapped memory: they leave the program's heap alone, and give their pages back. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

struct vec {
	void *data;
	size_t size; /* in bytes, like the capacity */
	size_t capacity;
	bool on_heap; /* for one that holds heap pointers: a leak checker does not look into mapped memory */
};

/* Appends zeroed bytes and returns them, or NULL when memory is out. Earlier pointers into the array go stale. */
void *vec_grow(struct vec *vec, size_t bytes);
bool vec_append(struct vec *vec, const void *data, size_t bytes);
void vec_free(struct vec *vec);

/* Gives back the few mappings that vec_free() keeps for the next array. */
void vec_unmap_spares(void);

/* A stable sort. Returns false, with the order unchanged, when memory is out. */
bool vec_sort(struct vec *vec, size_t item_size, int (*compare)(const void *, const void *));

/* Sorts, and keeps one of each run of equal items: the first, after `merge` has seen each of the others. */
bool vec_sort_unique(struct vec *vec, size_t item_size, int (*compare)(const void *, const void *),
		     void (*merge)(void *kept, const void *other, const void *context), const void *context);

#define VEC_PUSH(vec, type) ((type *)vec_grow(vec, sizeof(type)))
#define VEC_COUNT(vec, type) ((vec)->size / sizeof(type))
#define VEC_AT(vec, type, index) ((type *)(vec)->data + (index))
/* NOLINTNEXTLINE(bugprone-macro-parentheses): these arguments are a type and a name */
#define VEC_EACH(vec, type, it) for (type *it = (vec)->data; it && it < VEC_AT(vec, type, VEC_COUNT(vec, type)); it++)
