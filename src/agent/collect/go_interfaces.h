/* What a Go interface is shown as: the message of an error that holds one, or else the name of the value's type. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* For OP_GO_TEXT, whose `size` is `wanted`, and whose operands are the interface's words. Returns false for null. */
bool go_interface_text(uint64_t first, uint64_t data, unsigned wanted, uint64_t *result);
