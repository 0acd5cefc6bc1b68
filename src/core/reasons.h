/* Why a site was skipped. Reasons are string constants, kept in a hook by number. */
#pragma once

#include <stdint.h>

uint8_t reason_number(const char *text);
const char *reason_text(uint8_t number); /* NULL for 0 */
