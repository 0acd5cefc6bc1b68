/* The calls that `latency --slowest` shows. */
#pragma once

#include "report/view.h"

struct slowest_call {
	uint64_t ticks;
	uint32_t function, question;
	uint32_t pid, tid;
	uint32_t stack; /* in the reporter's profile */
	bool is_left;
	size_t size;
	uint64_t goroutine; /* its id, or 0 */
	uint64_t values[];  /* whole struct put_value, each of one of the question's columns */
};

/* In these, `calls` is of struct slowest_call *. */

/* Adds those of one function in one lane. */
void slowest_gather(const struct gathering *gathering, uint32_t function, shared_offset list, struct vec *calls);

/* Sorts them by function, and then slowest first. */
void slowest_sort(struct vec *calls);
void slowest_free(struct vec *calls);

/* For one function's, in order. The first is a member of a JSON object. */
void slowest_print_json(struct reporter *reporter, struct slowest_call *const *calls, size_t count);
void slowest_print_text(struct reporter *reporter, struct slowest_call *const *calls, size_t count);
