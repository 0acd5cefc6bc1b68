/* Strings in quotes, and how a value is compared with one. */
#pragma once

#include "language/value.h"
#include "query/scanner.h"

/* Passes over the one that comes next, and complains if it is malformed. */
bool literal_skip(struct scanner *scanner);

/* 0, 1 or null: whether the text equals a literal that was passed over, or fits it as a glob. */
const struct node *literal_match(const char *literal, bool is_glob, const struct text *text, enum moment moment);

/* The byte of a literal that has just one, or -1. */
int literal_byte(const char *literal);
