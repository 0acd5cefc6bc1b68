/* Runs seccomp filters as the kernel would, to learn beforehand what they make of a system call. */
#pragma once

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stdbool.h>
#include <stddef.h>

/* A list of filters is, for each, its number of instructions in 8 bytes and then those instructions. */
struct filter_list {
	const void *data;
	size_t size;
};

/* Whether the kernel would simply make the call. */
bool filters_let_pass(struct filter_list filters, const struct seccomp_data *call);
