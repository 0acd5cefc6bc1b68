/* Parses a target and its spec. */
#pragma once

#include "query/value_spec.h"

bool spec_parse(const char *text, struct spec *spec);
void spec_free(struct spec *spec);

/* N for the name argN, or -1. */
int argument_number(const char *name);

/* The index of the field with this name, or -1. */
int spec_find_field(const struct spec *spec, const char *name);
