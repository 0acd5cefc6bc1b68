/* --if EXPR: compiled for each spec, and run inside handlers. */
#pragma once

#include "report/scanner.h"

#define FILTER_STEPS_MAX 64
#define FILTER_TEXTS_MAX 8

struct spec;

struct filter {
	size_t count;
	struct filter_step {
		long double number;
		uint8_t op, index;
	} steps[FILTER_STEPS_MAX];

	/* Strings are gone by the time of the return, so they are compared as they are read. */
	size_t text_count;
	struct filter_text {
		int field;
		size_t size;
		uint16_t items[256]; /* bytes, and in a glob also wildcards */
	} texts[FILTER_TEXTS_MAX];

	bool needs_return;
};

struct filter_input {
	const uint64_t *values; /* of the spec's fields */
	unsigned texts_matched; /* a bit for each of filter.texts */
	double duration_ns;
	int error_number, tid;
	uint32_t unreadable; /* a bit for each field */
};

/* Sets spec->filter. */
bool filter_compile(const char *text, struct spec *spec, struct complaint *complaint);

/* The bits for texts_matched that this field's contents earn. */
unsigned filter_match_texts(const struct filter *filter, int field, const char *bytes, size_t size);

bool filter_passes(const struct spec *spec, const struct filter_input *input);
