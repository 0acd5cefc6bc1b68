/* What a recording holds beside its calls: the values of a spec, and the names of threads. */
#pragma once

#include "agent/collect/writer.h"

/* A run of struct put_value, as a question has put them. */
struct put_values {
	const char *bytes;
	size_t size;
};

/* These two write into room that was made: an event's worth, and the size of the values or the name. */
void record_values(struct writer *writer, const struct point *point, struct put_values values);
void record_thread_name(struct writer *writer);

/* While a filter waits for a call's return, the values of its entry are kept. */
void keep_entry_values(const struct passed_call *call);
struct put_values entry_values(const struct passed_call *call);
void release_entry_values(const struct passed_call *call);
