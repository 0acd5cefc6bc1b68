/* Shows a value by its type, as text or as JSON. */
#pragma once

#include "formats/writer.h"
#include "language/column.h"

/* `values` has one for each column, or NULL. Returns how many columns that was: this one, and its members. */
size_t print_column(struct out *out, const struct column *column, const struct put_value *const *values, bool json);
