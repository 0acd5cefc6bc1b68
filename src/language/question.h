/* All that is asked at one site, compiled: a program for the entry, and one for the return. It has no pointers. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define REGISTERS_MAX 64
#define SAVED_MAX 24
#define TEXT_BYTES_MAX 4096
#define PATTERN_MAX 256
#define KEYS_MAX 12

/* Register 0 always holds the step's own `value`. */
struct step {
	uint8_t operation, to, a, b;
	uint8_t size, flags;
	uint16_t jump; /* how many steps to go forward, if the result is null or the step jumps */
	uint64_t value;
};

enum wildcard { ANY_BYTE = 256, ANY_BYTES };

/* OP_MATCH's `value` is where one starts, in bytes from the question's start. */
struct text_pattern {
	uint32_t size;
	uint32_t needed; /* no more bytes than this have to be read */
	bool is_glob;
	_Alignas(8) uint16_t items[]; /* bytes and wildcards; if it is no glob, these hold plain bytes */
};

/* Which handlers ask it. */
enum question_role {
	QUESTION_PLAIN,
	QUESTION_GROUPS,	     /* of count or latency, with --by, --sum, --hist or --slowest */
	QUESTION_COUNTS_BY_ARGUMENT, /* such a one that asks for nothing but its `only_key` */
	QUESTION_STARTS_PAIR,	     /* of a target, with --until */
	QUESTION_ENDS_PAIR,
	QUESTION_OF_UNDER,
};

enum number_kind { NUMBER_NONE, NUMBER_UNSIGNED, NUMBER_SIGNED, NUMBER_FLOAT };

/* A number that the steps leave in that slot of the saved values. It is there once the call has been decided. */
struct kept_number {
	uint8_t kind, slot;
};

/* An argument in a register: its low bits, or the string that it points at. */
struct plain_argument {
	uint8_t index, bits;
	bool is_signed, is_text;
};

struct question {
	_Alignas(struct step) uint32_t size; /* in bytes, with the steps and patterns */
	uint32_t return_at;		     /* the index of the return's first step */
	uint32_t event_bytes;		     /* the most that its values and a pattern's text take */
	uint8_t saved_count;
	uint8_t float_result_size; /* or 0 */
	bool decides_at_return, needs_return, needs_full_path;
	bool reads_memory, reads_clock, reads_ids, names_code;
	uint8_t role;
	uint8_t key_count;  /* its first columns are those of --by */
	uint16_t late_keys; /* a bit for each that is put at the return */
	struct kept_number sum, hist;
	struct plain_argument only_key; /* it has no bits if the first key is anything else */
	bool times_groups, has_match;
	uint16_t slowest;
	uint32_t pair_end_at; /* a start's steps for the return put the value of --match. Those for the end follow */
	bool reads_call;      /* its arguments, its result or a register */
	bool reads_errno;
};

static inline bool question_has_spread(const struct question *question)
{
	return question->times_groups || question->hist.kind;
}

/* They follow it. */
static inline const struct step *steps_of(const struct question *question)
{
	return (const struct step *)(question + 1);
}

/* What the entry leaves for the return. */
struct saved_values {
	uint64_t present; /* a bit for each that is not null */
	uint64_t values[SAVED_MAX];
};

/* What OP_PUT_NUMBER and its kin append. Its bytes follow, padded to 8. A column that is null has none. */
enum put_status { PUT_WHOLE, PUT_CUT, PUT_BAD };

struct put_value {
	uint64_t bits; /* for PUT_BAD, the address that could not be read */
	uint32_t size;
	uint16_t column;
	uint8_t status;
	bool is_text;
};

static inline const struct put_value *next_put_value(const struct put_value *value)
{
	return (const struct put_value *)((const uint64_t *)(value + 1) + (value->size + 7) / 8);
}
